"""Running one stored cell again: `replay`."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from cdrate.api.labels import point_of
from cdrate.engine.checking import OutcomeCheck
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.engine.warm import ENDED, process_for
from cdrate.experiments.registry import stored_kind
from cdrate.experiments.study import ParsedStudy, Study, parsed
from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import DamagedStoreError, InputError, Skip, describe
from cdrate.foundation.folders import PathLike
from cdrate.foundation.provenance import PACKAGE, changes_among
from cdrate.inputs.settings import show
from cdrate.store.attributes import Environment
from cdrate.store.cells import CellStore, damage_message, inner_positions
from cdrate.store.comparing import agree
from cdrate.store.compatibility import differences, listed, merge
from cdrate.store.damage import bad_chunks
from cdrate.store.layout import DONE, FAILED, PENDING, STATUS, STATUSES, Layout, Point, Values
from cdrate.store.location import locate
from cdrate.store.migrations import is_retired
from cdrate.store.reader import open_cells
from cdrate.store.revising import StudyInStore


class Replay(TypedDict):
    cell: Point
    status: str
    stored_status: str
    matches: bool | None
    bit_for_bit: bool
    different: list[str]
    environment_changes: list[str]
    values: Values
    trajectory: pd.DataFrame | None


def replay(
    store: PathLike,
    cell: Mapping[str, Any],
    study: Study | PathLike | None = None,
    *,
    trajectory: bool = False,
    debug: bool = False,
) -> Replay:
    """Run one cell again, and compare it with the store.

    Args:
        store: A folder that `run` wrote, or an s3:// address.
        cell: A label for each dimension that has several.
        study: Needed only where the study has code of its own, which a store never holds.
        trajectory: Also return every step.
        debug: Run the study's code as it is now, in this process, and let its exception through. Nothing is
            compared, and the store need not exist.

    Returns:
        Whether it "matches" to rounding (None if the store has no result yet) and "bit_for_bit", the variables that are
        "different", the cell's "values" and "status", any "environment_changes", and its "trajectory".
    """
    if debug:
        return _debugged(store, cell, study)
    cells = open_cells(store)
    point = point_of(cells.layout, cell, "store")
    source = ParsedStudy.of_cell(cells.header, point) if study is None else parsed(study)
    experiment = source.experiment(cells.header)
    if StudyInStore(cells, experiment.layout).is_edited:
        raise InputError(
            f"the study's code has changed since it was last run into {cells.folder}: "
            f"{listed(differences(cells.layout, experiment.layout))}. Replay with --debug to run it as it is now"
        )
    merge(
        cells.layout, replace(experiment.layout, numerics=cells.layout.numerics), str(cells.folder)
    )
    own = _own_point(experiment.layout, cells.layout, point)
    stored = _stored(cells, point)
    done = bool(stored[DONE.name])
    stored_status = int(stored[STATUS.name]) if done else PENDING
    if done and stored_status != FAILED:
        experiment = experiment.as_stored(cells.layout, stored)
    with process_for(experiment) as process:
        answer = process.call(_attempt, own, trajectory)
    outcome, columns = answer or (Outcome.failure(ENDED), None)
    comparable = done and FAILED not in (outcome.status, stored_status)
    here = [experiment.environment()]
    reasons = min((changes_among([old], here) for old in _makers(cells.header.versions)), key=len)
    pairs = _pairs(cells, stored, experiment.layout, outcome.values) if comparable else {}
    different = [
        name
        for name, (old, new) in pairs.items()
        if not agree(old[None], new[None], bool(reasons))[0]
    ]
    if is_retired(cells.layout):
        reasons.append(f"numerics {cells.layout.numerics} against {experiment.layout.numerics}")
    return Replay(
        cell={name: point[name] for name in cells.layout.dims},
        status=STATUSES[outcome.status],
        stored_status=STATUSES[stored_status],
        matches=(outcome.status == stored_status and not different) if done else None,
        bit_for_bit=bool(pairs) and all(itertools.starmap(_same, pairs.values())),
        different=different,
        environment_changes=reasons,
        values=outcome.values,
        trajectory=None if columns is None else pd.DataFrame(columns),
    )


def _makers(versions: list[Environment]) -> list[Environment]:
    """Leave out a record that another repeats and adds to, as a GPU's worker does to its driver's."""
    return [
        each for each in versions if not any(each.items() < other.items() for other in versions)
    ]


def _debugged(store: PathLike, cell: Mapping[str, Any], study: Study | PathLike | None) -> Replay:
    cells: CellStore | None
    if study is None:
        cells = open_cells(store)
        source = ParsedStudy.of_cell(cells.header, point_of(cells.layout, cell, "store"))
    else:
        cells = CellStore.at(locate(store))
        source = parsed(study)
    experiment = source.reading.untried or source.experiment(cells.header if cells else None)
    point = point_of(experiment.layout, cell, "study")
    try:
        with threadpool_limits(1):
            outcome = experiment.debug(point)
    except Skip as skip:
        outcome = Outcome.skipped(f"skipped: {skip}")
    except Exception as error:
        raise _as_the_user_raised_it(error)  # noqa: B904
    return Replay(
        cell={name: point[name] for name in experiment.layout.dims},
        status=STATUSES[outcome.status],
        stored_status="",
        matches=None,
        bit_for_bit=False,
        different=[],
        environment_changes=[],
        values=outcome.values,
        trajectory=None,
    )


def _as_the_user_raised_it(error: BaseException) -> BaseException:
    """Return an exception without our account of it, and without our frames above the user's."""
    if isinstance(error, InputError) and error.__context__:
        error = error.__context__
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(str(PACKAGE)):
        frames = frames.tb_next
    return error.with_traceback(frames or error.__traceback__)


def headline(store: PathLike, values: Values) -> Values:
    """Those of a cell's values that fit on a line, and mean something without a legend."""
    cells = CellStore.at(locate(store))
    series = stored_kind(cells.layout.experiment).headline if cells else ()
    flags = [each.name for each in cells.layout.variables if each.flags] if cells else []
    shown = {}
    for name, value in values.items():
        if name in series:
            shown[name] = value[-1]
        elif np.ndim(value) == 0 and name not in flags:
            shown[name] = value
    return shown


def _attempt(
    experiment: Experiment, point: Point, trajectory: bool
) -> tuple[Outcome, dict[str, Array] | None]:
    columns = None
    try:
        if trajectory:
            outcome, columns = experiment.trajectory(point)
        else:
            outcome = experiment.whole_run(point)
        if experiment.take_unplaced():  # it has labels that the store lacks
            outcome = Outcome(outcome.values)
    except Exception as error:
        return Outcome.failure(describe(error)), None
    return OutcomeCheck(experiment.layout)(outcome), columns


def _pairs(
    store: CellStore, stored: Values, layout: Layout, values: Values
) -> dict[str, tuple[Array, Array]]:
    """Return the stored and the new value of each variable that should repeat."""
    pairs = {}
    for variable in layout.variables:
        if not variable.repeatable or not store.layout.has_variable(variable.name):
            continue
        old = stored[variable.name][inner_positions(store.layout, layout, variable)]
        blank = layout.blank(variable, ())
        new = np.asarray(values.get(variable.name, blank), variable.memory_dtype)
        missing = np.full_like(old, store.layout.variable(variable.name).fill)
        predates_it = variable.name in store.header.added and _same(old, missing)
        if not predates_it:
            pairs[variable.name] = np.asarray(old), new
    return pairs


def _same(first: Array, second: Array) -> bool:
    return np.array_equal(first, second, equal_nan=np.asarray(second).dtype.kind == "f")


def _own_point(own: Layout, stored: Layout, point: Point) -> Point:
    """The cell in the study's labels, which may name a fixed setting otherwise, or have one that the store lacks."""
    result = {}
    for axis in own.axes[:-1]:
        meaning = axis.default
        if axis.name in point:
            meaning = stored.axis(axis.name).meaning(point[axis.name])
        labels = [label for label in axis.labels if axis.meaning(label) == meaning]
        if not labels:
            label = point.get(axis.name, meaning)
            raise InputError(
                f"the study has no {axis.name} = {show(label)}; add it, or name another study"
            )
        result[axis.name] = labels[0]
    return result | {"seed": point["seed"]}


def _stored(store: CellStore, point: Point) -> Values:
    layout = store.layout
    places = tuple(np.array([axis.labels.index(point[axis.name])]) for axis in layout.axes)
    (share,) = store.grid.shares(places)
    bad = bad_chunks(store, share.block)
    if bad:
        raise DamagedStoreError(damage_message(store.folder, bad[0], "damaged or missing"))
    done_first = reversed(layout.stored)
    return {each.name: np.asarray(store.take(each, places)[0]) for each in done_first}
