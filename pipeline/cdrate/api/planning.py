"""Before any run: `theory` says what will come out, and `plan` what it will cost."""

from typing import NotRequired, TypedDict, cast

import numpy as np

from cdrate.cd.theory.records import Theory
from cdrate.engine.batching import row_costs
from cdrate.engine.experiment import Experiment
from cdrate.engine.warm import ENDED, process_for
from cdrate.experiments.parametric.theory import chosen_runs
from cdrate.experiments.study import Study, parsed
from cdrate.foundation.errors import InputError, describe, in_callers_words
from cdrate.foundation.folders import PathLike
from cdrate.foundation.jsonsafe import json_safe
from cdrate.store.cells import CellStore
from cdrate.store.damage import find_damage
from cdrate.store.layout import Point
from cdrate.store.location import locate, storage_errors
from cdrate.store.request import Request, cells_of, cells_to_do, joined
from cdrate.store.revising import StudyInStore
from cdrate.store.staging import check_ours

PILOT_ROWS = 6
PILOT_SECONDS = 5.0  # estimated


class PrecisionForecast(TypedDict):
    seeds: int | None
    max_seeds: int
    cpu_seconds: float
    cpu_seconds_at_cap: float


class Plan(TypedDict):
    store: str
    total: int
    done: int
    to_do: int
    cpu_seconds: float
    store_bytes: int
    chosen: list[str]
    warnings: list[str]
    precision: NotRequired[PrecisionForecast]


def theory(study: Study | PathLike) -> Theory:
    """Predict the result of a CD study or an estimators study, without running it.

    Args:
        study: A `Study`, or a study file.

    Returns:
        JSON values. Each entry of "groups" has the audit of the theorem's "assumptions", its "constants", the
        limit law ("sandwich"), and the predicted error and horizon "by_n".
    """
    read = parsed(study)
    if read.reading.predict is None:
        raise InputError(
            f"{read.source}: experiment: theory is for CD studies and rival estimators; "
            "`cdrate plan` serves every kind"
        )
    return cast(Theory, read.theory())


def plan(study: Study | PathLike, store: PathLike | None = None) -> Plan:
    """Forecast what a run would do. It writes nothing.

    Args:
        study: A `Study`, or a study file.
        store: As in `run`.

    Returns:
        The cells in "total", "done" and "to_do"; "cpu_seconds" from a short trial run; "store_bytes" before
        compression; the runs that were "chosen"; "warnings" about the design; and a forecast for any
        [precision] table.
    """
    read = parsed(study)
    folder = locate(read.default_store if store is None else store)
    with storage_errors(folder, InputError):
        check_ours(folder)
        existing = CellStore.at(folder)
        experiment = read.experiment(existing.header if existing else None)
        layout = experiment.layout
        everything = cells_of(read.resolved, layout)
        grown = layout
        todo = everything
        if existing:
            seen = StudyInStore(existing, layout)
            request = Request(layout, read.resolved, experiment.goal)
            grown = joined(existing, seen.edited, request)
            todo = cells_to_do(existing, request, find_damage(existing).blocks)
    predicted = read.theory_for(layout, existing.header.theory if existing else {})
    warnings = list(predicted["warnings"])
    if existing and seen.is_edited:
        warnings.append(
            in_callers_words("the code has changed: the cells that are done count only with --keep")
        )
    costs = row_costs(experiment, everything)
    seconds = costs * _pace(experiment, costs, warnings)
    skipped = seen.skipped_cells() if existing else 0
    result = Plan(
        store=str(folder),
        total=int(everything.sum()) - skipped,
        done=int((everything & ~todo).sum()) - skipped,
        to_do=int(todo.sum()),
        cpu_seconds=float(seconds @ todo.reshape(len(costs), -1).sum(axis=1)),
        store_bytes=grown.size * grown.cell_bytes,
        chosen=chosen_runs(predicted.get("groups", []), layout.dims),
        warnings=warnings,
    )
    if read.precision:
        seeds = read.kind.seeds_for(read.precision.half_width, predicted, layout)
        cap = read.precision.max_seeds
        likely = min(max(seeds or cap, layout.shape[-1]), cap)
        result["precision"] = PrecisionForecast(
            seeds=seeds,
            max_seeds=cap,
            cpu_seconds=float(seconds.sum() * likely),
            cpu_seconds_at_cap=float(seconds.sum() * cap),
        )
    return json_safe(result)


def _pace(experiment: Experiment, costs: np.ndarray, warnings: list[str]) -> np.ndarray:
    """Measured over estimated seconds for each row, from pilots spread evenly over the total cost."""
    rows = _pilot_rows(experiment, costs)
    if not len(rows):
        warnings.append(
            "the pilot was skipped, as even a short one would take long: the CPU time is a guess"
        )
        return np.ones(len(costs))
    points = [experiment.layout.point(int(row) * experiment.layout.shape[-1]) for row in rows]
    try:
        with process_for(experiment) as process:
            measured = process.call(_pilots, points) or ENDED
    except InputError as error:
        measured = str(error)
    if isinstance(measured, str):
        warnings.append(f"in a pilot, {measured}, so the CPU time is a guess")
        return np.ones(len(costs))
    levels, level_of = np.unique(costs[rows], return_inverse=True)
    return np.interp(
        costs, levels, np.bincount(level_of, measured / costs[rows]) / np.bincount(level_of)
    )


def _pilots(experiment: Experiment, points: list[Point]) -> list[float] | str:
    """Return the seconds of each, or what went wrong."""
    try:
        return [experiment.pilot(point) for point in points]
    except Exception as error:
        return f"a cell raised {describe(error)}"


def _pilot_rows(experiment: Experiment, costs: np.ndarray) -> np.ndarray:
    """Those that fit the budget. If none does, the cheapest of all may."""
    order = np.argsort(costs)
    shares = (np.arange(PILOT_ROWS) + 0.5) / PILOT_ROWS * costs.sum()
    wanted = order[np.unique(np.searchsorted(np.cumsum(costs[order]), shares))]
    for rows in (wanted, order[:1]):
        points = (experiment.layout.point(int(row) * experiment.layout.shape[-1]) for row in rows)
        fit = np.cumsum([experiment.pilot_cost(point) for point in points]) <= PILOT_SECONDS
        if fit.any():
            break
    return rows[fit]
