"""`estimate`: CD on real data, with standard errors and the exact estimates beside it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr, ndtri

from cdrate.cd.run.settings import MAX_M, MAX_STEPS
from cdrate.estimation.fitting import SETTLED, DataFit, NoEstimateError, fit, run_on
from cdrate.estimation.intake import Intake, take_in
from cdrate.estimation.problem import Problem
from cdrate.estimation.solving import likelihood_variances
from cdrate.estimation.uncertainty import Uncertainty, bootstrap_errors, sandwich_errors
from cdrate.families import FamilyModel
from cdrate.foundation.arrays import Rng
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.streams import digest, stream
from cdrate.inference.reasons import REASONS
from cdrate.inputs.data.layouts import LAYOUTS, DataRequest
from cdrate.inputs.settings import Flag, Section, Seed, one_of, real, under, whole
from cdrate.inputs.settings.values import Text
from cdrate.kernels.reading import parse_kernel

SPIN_COUPLING = 0.25  # of the same coupling between 0/1 units
CODINGS = {(0, 1): "01", (-1, 1): "spin"}
MOVED_FAR = 1.0  # standard errors, past which those errors are worked out again


class Arguments(Section):
    m: Annotated[int, whole(1, MAX_M)]
    steps: Annotated[int, whole(2, MAX_STEPS)] | None
    resamples: Annotated[int, whole(2, 10**6)]
    errors: Annotated[str, one_of("sandwich", "bootstrap")]
    seed: Seed
    layout: Annotated[str, one_of(*LAYOUTS)] | None
    coding: Annotated[str, one_of(*CODINGS.values())] | None
    l2: Annotated[float, real(least=0, most=1e12)]
    missing: Annotated[str, one_of("refuse", "drop")]
    sheet: Text | None
    level: Annotated[float, real(above=0, below=1)]
    progress: Flag


def estimate(
    data: Any,
    model: Any = "fvbm",
    *,
    m: int = 1,
    kernel: Any = "gibbs-sweep",
    steps: int | None = None,
    errors: str = "sandwich",
    resamples: int = 100,
    seed: int = 0,
    columns: Sequence[Any] | None = None,
    header: bool | None = None,
    exclude: Sequence[Any] | None = None,
    layout: str | None = None,
    coding: str | None = None,
    l2: float = 0.0,
    missing: str = "refuse",
    weights: Any = None,
    sheet: str | None = None,
    level: float = 0.95,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit a family to observations by contrastive divergence, with standard errors.

    Args:
        data: A file, a DataFrame, an array or a networkx graph, or a list of networks or grids.
        model: A family's name, a `Family`, or a [model] table without theta.
        m: Markov transitions in one step.
        kernel: A kernel's name or table, or a function that returns its matrix.
        steps: Steps of CD, of which the first half is burn-in. By default, until it has settled.
        errors: "sandwich" or "bootstrap". With few observations, both draw on the fitted model.
        resamples: The number of bootstrap resamples.
        seed: The seed of the chains and the resamples.
        columns: The columns to use: by label in any letter case, or by number from 1 in an array
            or a file with no header.
        header: Whether a file's first row holds names. By default it is detected.
        exclude: The columns to leave out, named in the same way.
        layout: "rows", "adjacency", "edges" or "grid". By default it is detected.
        coding: For fvbm, "01" (the default) or "spin": the units that the parameters are for.
        l2: The mean log-likelihood loses l2 |theta|^2 / 2. The biases of fvbm and the
            fields of spins are not penalised.
        missing: "refuse" a missing value, or "drop" its row.
        weights: How often each row was seen: the name of a column, or the counts themselves.
        sheet: The sheet of a workbook, by default the first, or the array of a .mat or .npz file.
        level: The confidence level of the intervals.
        progress: Whether slow stages show a bar on standard error.

    Returns:
        A row for each parameter, with `estimate`, `se`, `mle`, `mle_se`, `mple`, `z`, `p_value`, and
        the interval from `low` to `high`. Its `attrs` say how the input was read and the fit made.
    """
    given = Arguments.of_arguments(
        m=m, steps=steps, resamples=resamples, errors=errors, seed=seed, layout=layout,
        coding=coding, l2=l2, missing=missing, sheet=sheet, level=level, progress=progress,
    )  # fmt: skip
    request = DataRequest(
        given.layout, columns, exclude, header, given.sheet, weights, given.missing
    )
    intake = take_in(data, model, request, penalised=given.l2 > 0)
    problem = _problem(intake.model, kernel, given)
    try:
        fitted, found = _fit_with_errors(problem, intake, given, stream("estimate", given.seed))
    except NoEstimateError as error:
        raise InputError(f"{intake.source}: {error}") from None
    converged = found.own_error(problem, fitted.solution) <= SETTLED
    if given.errors == "bootstrap":
        rng = stream("bootstrap", given.seed)
        found = bootstrap_errors(
            found, problem, intake.dataset, fitted.solution, given.resamples, rng
        )
    cautions = _cautions(found, converged)
    for caution in cautions:
        warn(caution)
    result = _table(problem, intake, fitted, found, given.level)
    if found.degeneracy is not None:
        result["degenerate"] = True  # so that no copy of the table loses the mark
    result.attrs = {
        "n": intake.dataset.n,
        "steps": fitted.solution.steps,
        "schedule": fitted.solution.schedule,
        "notes": [*_notes(problem, intake, fitted, given), *found.notes],
        "warnings": cautions,
        "simulated": fitted.run is not None,
        "converged": converged,
        "degenerate": found.degeneracy is not None,
        "degeneracy": found.degeneracy,
        "errors": found.method,
        "family": intake.model.family,
        "coding": given.coding or _own_coding(intake.model),
        "l2": given.l2,
        "level": given.level,
        **intake.account,
        "order": digest(intake.names),  # lets a picture notice that the rows were sorted
    }
    return result


def _own_coding(model: FamilyModel) -> str | None:
    if model.finite is None or set(model.finite.levels) != {2}:
        return None
    extremes = np.repeat(np.array([[0], [1]], dtype=np.uint8), model.site_count, axis=1)
    values = np.unique(model.finite.values(extremes), axis=1)
    return CODINGS.get(tuple(values.ravel()))


def _problem(model: FamilyModel, kernel: Any, given: Arguments) -> Problem:
    with under("kernel"):
        transition = parse_kernel(kernel, model, Path())
    report = sparse.eye_array(model.dimension, format="csr")
    penalty = given.l2 * model.penalised
    if model.couplings is not None:
        if given.coding == "spin":
            report = model.couplings.to_spins
            penalty *= SPIN_COUPLING**2
    elif given.coding is not None and given.coding != _own_coding(model):
        raise InputError(
            "coding: it chooses the parameters of fvbm, and this family's are fixed; remove it, as "
            "the data's own coding is detected"
        )
    return Problem(model, transition, given.m, penalty, report, given.progress)


def _fit_with_errors(
    problem: Problem, intake: Intake, given: Arguments, rng: Rng
) -> tuple[DataFit, Uncertainty]:
    dataset = intake.dataset
    fitted = fit(problem, dataset, given.steps, rng)
    first = fitted.solution
    found = sandwich_errors(problem, dataset, first.theta, rng)
    if fitted.run is None or given.steps is not None:
        return fitted, found
    final = run_on(fitted.run, first, partial(found.own_error, problem))
    if (np.abs(problem.report @ (final.theta - first.theta)) > MOVED_FAR * found.errors).any():
        found = sandwich_errors(problem, dataset, final.theta, rng)
    return fitted._replace(solution=final), found


def _cautions(found: Uncertainty, converged: bool) -> list[str]:
    cautions = []
    if found.degeneracy is not None:
        cautions.append(
            f"the fitted model is degenerate: {found.degeneracy}. It is a poor account of "
            "how the data arose, and no setting of CD can mend that; try other statistics"
        )
    if np.isnan(found.errors).any():
        cautions.append(
            "some standard errors could not be found, so the data may not identify these "
            "parameters; try another kernel, a penalty (l2), or fewer statistics"
        )
    if not converged:
        cautions.append(
            "the estimate was still moving, or may be off by more than a quarter of its standard "
            "error; raise steps"
        )
    return [*cautions, *found.warnings]


def _notes(problem: Problem, intake: Intake, fitted: DataFit, given: Arguments) -> list[str]:
    notes = []
    if fitted.mle.theta is None:
        notes.append(f"no MLE: {REASONS[fitted.mle.reason]}")
    if fitted.mple.theta is None:
        notes.append(f"no pseudo-likelihood estimate: {REASONS[fitted.mple.reason]}")
    has_couplings = problem.model.couplings is not None
    if has_couplings and given.coding is None and "-1" in intake.account["values"]:
        notes.append(
            'the data are -1/1, but the parameters are for units of 0 and 1; coding="spin" '
            "(--coding spin) gives fields and couplings"
        )
    if intake.account["values"] == "1/2" and _own_coding(problem.model) is not None:
        notes.append("the data are 1/2, and 2 was taken to mean on; if 1 means yes, recode them")
    if problem.penalised:
        what = "parameters" if problem.model.penalised.all() else "couplings"
        notes.append(
            f"l2 = {given.l2:g} pulls the {what} toward zero in every column of estimates, and the "
            "standard errors allow for that bias only on average"
        )
    return notes


def _table(
    problem: Problem, intake: Intake, fitted: DataFit, found: Uncertainty, level: float
) -> pd.DataFrame:
    report = problem.report
    dimension = problem.model.dimension
    theta = report @ fitted.solution.theta
    errors = found.errors
    if fitted.solution.noise is not None:
        errors = np.hypot(errors, fitted.solution.noise)
    reach = ndtri((1 + level) / 2) * errors
    columns = {
        "estimate": theta,
        "se": errors,
        "mle": report @ fitted.mle.vector(dimension),
        "mle_se": np.sqrt(likelihood_variances(problem, fitted.mle, intake.dataset.n)),
        "mple": report @ fitted.mple.vector(dimension),
        "z": theta / errors,
        "p_value": 2 * ndtr(-np.abs(theta / errors)),
        "low": theta - reach,
        "high": theta + reach,
    }
    return pd.DataFrame(columns, index=pd.Index(intake.names, name="parameter"))
