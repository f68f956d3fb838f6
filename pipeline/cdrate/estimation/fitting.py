"""One fit: the exact estimates, the evidence that one exists, and CD's root from there."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cdrate.estimation.intake import ADD_A_PENALTY
from cdrate.estimation.problem import Problem
from cdrate.estimation.solving import Solution, exact_root, linear_root, pseudo_likelihood_estimate
from cdrate.estimation.stepping import PreconditionedRun
from cdrate.families import Dataset, Estimate
from cdrate.foundation.arrays import Rng
from cdrate.foundation.errors import InputError
from cdrate.inference.likelihood import has_mle, maximum_likelihood
from cdrate.inference.penalty import Penalty

FIRST_STEPS = 100
MOST_STEPS = 50_000
# A run's own error, as a share of the standard error. It goes on until the first is met, or for
# longer until the second is; the seconds are the cost model's, so timing never changes a result.
PRECISE = 0.015
PRECISE_SECONDS = 1
SETTLED = 0.25
SETTLED_SECONDS = 120


class NoEstimateError(InputError):
    """The message says what is known: that none exists, or only that none was found."""


class DataFit(NamedTuple):
    mle: Estimate
    mple: Estimate
    solution: Solution
    run: PreconditionedRun | None = None  # where the drift is simulated


def fit(
    problem: Problem, dataset: Dataset, steps: int | None, rng: Rng, like: Solution | None = None
) -> DataFit:
    """Find CD's estimate, in `steps` if the user gave them. A fit to data `like` these speeds the search."""
    model = problem.model
    first_guess = (
        model.default_start if has_mle(model) or model.continuous else np.zeros(model.dimension)
    )
    guess = first_guess if like is None else like.theta
    mple = pseudo_likelihood_estimate(problem, dataset, guess)
    near = guess if like or mple.theta is None else mple.theta
    mle = maximum_likelihood(model, dataset, near, Penalty(problem.penalty))
    _require_a_start(problem, dataset, mle, mple)
    start = next(theta for theta in (mle.theta, mple.theta, guess) if theta is not None)
    if problem.is_pseudo_likelihood and mple.theta is not None:
        return DataFit(mle, mple, Solution.at_root(mple.theta, steps or 1))
    if problem.is_linear:
        plain = maximum_likelihood(model, dataset, guess).vector(model.dimension)
        return DataFit(
            mle, mple, Solution.at_root(linear_root(problem, dataset, plain), steps or 1)
        )
    if problem.has_exact_drift:
        known = None if like is None else like.jacobian
        solution = exact_root(problem, dataset, start, steps, rng, known)
        if solution is None and mle.theta is not None and mple.theta is not None:
            solution = exact_root(problem, dataset, mple.theta, steps, rng)
        if solution is None:
            raise _no_root(problem, mle)
        return DataFit(mle, mple, solution)
    run = PreconditionedRun(problem, dataset, start, rng)
    total = steps or FIRST_STEPS
    run.advance(total // 2)
    solution = run.advance(total - total // 2)
    if not np.isfinite(solution.theta).all():
        raise _no_root(problem, mle)
    return DataFit(mle, mple, solution, run)


def run_on(
    run: PreconditionedRun, solution: Solution, own_error: Callable[[Solution], float]
) -> Solution:
    """Double the run until its own error is small beside the standard errors, or time is up."""
    while 2 * solution.steps <= MOST_STEPS:
        error = own_error(solution)
        seconds = SETTLED_SECONDS if error > SETTLED else PRECISE_SECONDS
        if not error > PRECISE or 2 * solution.steps * run.step_seconds > seconds:
            break
        solution = run.advance(solution.steps)
    return solution


def _require_a_start(problem: Problem, dataset: Dataset, mle: Estimate, mple: Estimate) -> None:
    stronger = "raise l2" if problem.penalised else ADD_A_PENALTY
    if mle.reason == "does_not_exist":
        raise NoEstimateError(
            f"{_extremity(problem, dataset)}, so no finite estimate exists; {stronger}"
        )
    needs_a_start = mle.theta is None and not problem.has_exact_drift
    if not (problem.is_pseudo_likelihood or needs_a_start):
        return
    role = "to which random-scan CD-1 tends" if problem.is_pseudo_likelihood else "where CD starts"
    if mple.reason == "does_not_exist":
        known = "may or may not exist;" if mle.theta is None else "exists; raise m, or"
        raise NoEstimateError(
            f"the pseudo-likelihood has no finite maximum, {role}: the statistics predict some "
            f"sites perfectly, as in a network with no triangle. The MLE {known} {stronger}"
        )
    if mple.reason == "undetermined":
        raise NoEstimateError(
            f"the search for the pseudo-likelihood's maximum, {role}, did not settle. "
            f"Some columns may predict another perfectly; {stronger}"
        )


def _extremity(problem: Problem, dataset: Dataset) -> str:
    model = problem.model
    if model.tables.enumerable:
        possible = model.tables.states.phi[np.isfinite(model.tables.states.log_carrier)]
        seen = model.tables.states.phi[dataset.counts > 0]
        for word, edge in (("least", possible.min(axis=0)), ("greatest", possible.max(axis=0))):
            always = (seen == edge).all(axis=0)
            if always.any():
                name = model.param_names[int(always.argmax())]
                return f"the statistic of {name} has its {word} possible value in every observation"
    return "the data's statistics lie on the edge of those that the family can produce"


def _no_root(problem: Problem, mle: Estimate) -> NoEstimateError:
    known = ", although the MLE exists" if mle.theta is not None else ""
    stronger = "raise l2" if problem.penalised else ADD_A_PENALTY
    return NoEstimateError(
        f"CD-{problem.m} with {problem.kernel.label} found no point at which to settle{known}; "
        f"raise m, or {stronger}"
    )
