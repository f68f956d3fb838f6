"""Standard errors: from the data's own spread where they are many, and else from the fitted model."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import chdtri

from cdrate.estimation.fitted_law import draw_from_fit
from cdrate.estimation.fitting import NoEstimateError, fit
from cdrate.estimation.problem import Problem
from cdrate.estimation.sandwich import ROUGH, ErrorSource, sandwich_over
from cdrate.estimation.solving import Solution, likelihood_variances
from cdrate.families import Dataset, Estimate
from cdrate.families.sample import tallied
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.errors import CdrateWarning
from cdrate.foundation.progress import tracked
from cdrate.inference.drift import linear_form

FEWEST_FOR_ROBUST = 30
DRAWN_VALUES = 2**22  # of sites, over the draws behind the model's errors
FEWEST_DRAWS = 256
MOST_DRAWS = 1024
DRAWS_TO_CHECK = 128
WHOLE_LAW = 2**50  # an exact law, as counts
OVERDISPERSION_LEVEL = 0.01
IMPLAUSIBLE = 1e-4  # a variance, as a share of the MLE's


@dataclass
class Uncertainty:
    method: str
    variances: Floats  # of the reported parameters
    sandwich: ErrorSource
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    degeneracy: str | None = None

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.where(self.variances > 0, self.variances, np.nan))

    def own_error(self, problem: Problem, solution: Solution) -> float:
        """Return how far a solution may be from the root, as the largest share of any standard error."""
        if solution.striding:
            return math.inf
        if solution.noise is None and not solution.drift.any():
            return 0.0
        # A run that is stuck has stopped moving, but its drift has not gone.
        remaining = problem.report @ self.sandwich.to_root(solution.drift)
        # The noise is added to the reported errors, so twice as much of it does no harm.
        noise = 0.0 if solution.noise is None else solution.noise / 2
        return float((np.maximum(np.abs(remaining), noise) / self.errors).max())


def rests_on_model(problem: Problem, dataset: Dataset) -> bool:
    """Return whether the data are too few to show their own spread."""
    if linear_form(problem.model, None) is not None:
        return dataset.n < 2
    if dataset.n < FEWEST_FOR_ROBUST:
        return True
    # Many copies of one network are as few. A machine's parameters each need only two columns.
    distinct = int(np.count_nonzero(dataset.counts))
    too_alike = distinct <= min(problem.model.dimension, FEWEST_FOR_ROBUST)
    return too_alike and problem.model.couplings is None


def sandwich_errors(problem: Problem, dataset: Dataset, theta: Floats, rng: Rng) -> Uncertainty:
    """Return standard errors from J^-1 V J^-T / n, over the data or, if they are few, over the fitted law."""
    if rests_on_model(problem, dataset):
        found = _from_the_model(problem, dataset, theta, rng)
    else:
        sandwich = sandwich_over(problem, dataset, theta, rng)
        found = Uncertainty("robust sandwich", sandwich.variances() / dataset.n, sandwich)
        if len(problem.model.layouts) > 1:  # networks and lattices
            draws = draw_from_fit(problem, dataset, theta, DRAWS_TO_CHECK, rng)
            found.degeneracy = draws.degeneracy
    if problem.model.tables.enumerable:
        # No estimate beats the MLE a hundredfold: psi has lost its variance, as periodic chains do.
        least = likelihood_variances(problem, Estimate(theta), dataset.n)
        found.variances[found.variances < IMPLAUSIBLE * least] = np.nan
    if found.sandwich.caveat == ROUGH:
        found.warnings.append(ROUGH)
    elif found.sandwich.caveat:
        found.notes.append(found.sandwich.caveat)
    return found


def _from_the_model(problem: Problem, dataset: Dataset, theta: Floats, rng: Rng) -> Uncertainty:
    model = problem.model
    count = int(np.clip(DRAWN_VALUES // model.site_count, FEWEST_DRAWS, MOST_DRAWS))
    draws = draw_from_fit(problem, dataset, theta, count, rng)
    if model.tables.enumerable:
        law = model.tables.states.probabilities(theta)
        rows = Dataset(model.tables.states.states, np.rint(WHOLE_LAW * law).astype(np.int64))
    else:
        rows = tallied(model, draws.states)
    sandwich = sandwich_over(problem, rows, theta, rng)
    variances = sandwich.variances() / dataset.n
    found = Uncertainty("model-based sandwich", variances, sandwich, degeneracy=draws.degeneracy)
    found.notes.append(
        "the observations are too few to show their own spread, so the standard errors assume that "
        "the model is right"
    )
    found.warnings += [draws.caveat] if draws.caveat else []
    if np.count_nonzero(dataset.counts) > 1:
        _allow_for_overdispersion(found, problem, dataset, theta, rng)
    return found


def _allow_for_overdispersion(
    found: Uncertainty, problem: Problem, dataset: Dataset, theta: Floats, rng: Rng
) -> None:
    """Widen the errors if a chi-squared test finds that a few observations vary more than the model allows."""
    freedom = dataset.n - 1
    robust = sandwich_over(problem, dataset, theta, rng).variances() / freedom
    level = OVERDISPERSION_LEVEL / problem.model.dimension
    if (robust > found.variances * chdtri(freedom, level) / freedom).any():
        found.variances = np.fmax(found.variances, robust)
        found.warnings.append(
            "the observations differ from each other more than the model allows, so the standard "
            f"errors were widened to the spread of these {dataset.n}, which is itself uncertain"
        )


def bootstrap_errors(
    found: Uncertainty, problem: Problem, dataset: Dataset, solution: Solution, count: int, rng: Rng
) -> Uncertainty:
    """Refit resamples of the data, or draws from the fit. `found` are the sandwich errors."""
    parametric = rests_on_model(problem, dataset)
    resamples = _resamples(problem, dataset, solution.theta, count, parametric, rng)
    quiet = replace(problem, progress=False)
    estimates = []
    with warnings.catch_warnings(action="ignore", category=CdrateWarning):
        for _ in tracked(range(count), "bootstrap", problem.progress):
            try:
                refit = fit(quiet, next(resamples), None, rng, like=solution)
            except NoEstimateError:
                continue
            estimates.append(problem.report @ refit.solution.theta)
    variances = np.full(problem.model.dimension, math.nan)
    if len(estimates) > 1:
        variances = np.var(estimates, axis=0, ddof=1)
    if problem.penalised:
        variances += found.sandwich.variances(sampling=False) / dataset.n
    notes = [note for note in found.notes if note != found.sandwich.caveat]
    if len(estimates) < count:
        notes.append(
            f"{count - len(estimates)} of {count} resamples have no finite estimate that could be "
            "found, and were dropped: errors are too small"
        )
    method = "parametric bootstrap" if parametric else "bootstrap"
    cautions = [caution for caution in found.warnings if caution != ROUGH]
    return replace(found, method=method, variances=variances, notes=notes, warnings=cautions)


def _resamples(
    problem: Problem, dataset: Dataset, theta: Floats, count: int, parametric: bool, rng: Rng
) -> Iterator[Dataset]:
    model = problem.model
    if model.tables.enumerable or not parametric:
        law = model.tables.states.probabilities(theta) if parametric else dataset.frequencies
        for _ in range(count):
            yield Dataset(dataset.states, rng.multinomial(dataset.n, law))
        return
    at_once = min(count, max(1, DRAWN_VALUES // (dataset.n * model.site_count)))
    while True:
        draws = draw_from_fit(problem, dataset, theta, at_once * dataset.n, rng)
        yield from (tallied(model, states) for states in np.split(draws.states, at_once))
