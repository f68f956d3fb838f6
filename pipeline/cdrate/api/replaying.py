"""Running one stored cell again: `replay`."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from cdrate.engine.checking import OutcomeCheck
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.experiments.registry import stored_kind
from cdrate.experiments.study import ParsedStudy, Study, parsed
from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import DamagedStoreError, InputError, describe
from cdrate.foundation.folders import PathLike
from cdrate.foundation.provenance import environment, environment_changes
from cdrate.inputs.settings import show
from cdrate.inputs.settings.values import suggestion
from cdrate.store.cells import CellStore, damage_message, inner_positions
from cdrate.store.compatibility import merge
from cdrate.store.damage import bad_chunks
from cdrate.store.format import aliases
from cdrate.store.layout import DONE, FAILED, PENDING, STATUS, STATUSES, Axis, Layout, Point, Values
from cdrate.store.reader import open_cells

MOST_LABELS_SHOWN = 8


class Replay(TypedDict):
    cell: Point
    status: str
    stored_status: str
    matches: bool | None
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
) -> Replay:
    """Run one cell again in this process, under the store's version of the numerics, and compare it with the store.

    Args:
        store: A folder that `run` wrote, or an s3:// address.
        cell: A label for each dimension that has several.
        study: Needed only where the study has code of its own, which a store never holds.
        trajectory: Also return every step.

    Returns:
        Whether it "matches" bit for bit (None if the store has no result yet), the variables that are
        "different", the cell's "values" and "status", any "environment_changes", and its "trajectory".
    """
    cells = open_cells(store)
    point = _point(cells.layout, cell)
    source = ParsedStudy.of_cell(cells.header, point) if study is None else parsed(study)
    experiment = source.experiment(cells.layout)
    merge(cells.layout, experiment.layout, str(cells.folder))
    own = _own_point(experiment.layout, cells.layout, point)
    stored = _stored(cells, point)
    done = bool(stored[DONE.name])
    stored_status = int(stored[STATUS.name]) if done else PENDING
    if done and stored_status != FAILED:
        experiment = experiment.as_stored(cells.layout, stored)
    outcome, columns = _attempt(experiment, own, trajectory)
    comparable = done and FAILED not in (outcome.status, stored_status)
    different = _different(cells, stored, experiment.layout, outcome.values) if comparable else []
    changes = [environment_changes(old, environment()) for old in cells.header.versions]
    return Replay(
        cell={name: point[name] for name in cells.layout.dims},
        status=STATUSES[outcome.status],
        stored_status=STATUSES[stored_status],
        matches=(outcome.status == stored_status and not different) if done else None,
        different=different,
        environment_changes=min(changes, key=len),
        values=outcome.values,
        trajectory=None if columns is None else pd.DataFrame(columns),
    )


def headline(store: PathLike, values: Values) -> Values:
    """Those of a cell's values that fit on a line, and mean something without a legend."""
    layout = open_cells(store).layout
    series = stored_kind(layout.experiment).headline
    flags = [variable.name for variable in layout.variables if variable.flags]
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
        with threadpool_limits(1):
            if trajectory:
                outcome, columns = experiment.trajectory(point)
            else:
                outcome = experiment.whole_run(point)
    except Exception as error:
        return Outcome.failure(describe(error)), None
    return OutcomeCheck(experiment.layout)(outcome), columns


def _different(store: CellStore, stored: Values, layout: Layout, values: Values) -> list[str]:
    names = []
    for variable in layout.variables:
        if not variable.repeatable or not store.layout.has_variable(variable.name):
            continue
        old = stored[variable.name][inner_positions(store.layout, layout, variable)]
        blank = layout.blank(variable, ())
        new = np.asarray(values.get(variable.name, blank), variable.memory_dtype)
        missing = np.full_like(old, store.layout.variable(variable.name).fill)
        predates_it = variable.name in store.header.added and _same(old, missing)
        if not predates_it and not _same(old, new):
            names.append(variable.name)
    return names


def _same(first: Array, second: Array) -> bool:
    return np.array_equal(first, second, equal_nan=np.asarray(second).dtype.kind == "f")


def _point(layout: Layout, given: Mapping[str, Any]) -> Point:
    first_names = {alias.variable.name: alias.variable.dims[0] for alias in aliases(layout)}
    cell = {first_names.get(name, name): label for name, label in given.items()}
    for name in cell:
        if name not in layout.dims:
            raise InputError(
                f"the store has no dimension {show(name)}; {suggestion(name, layout.dims)}"
            )
    return {axis.name: _label(axis, cell) for axis in layout.axes}


def _label(axis: Axis, cell: Mapping[str, Any]) -> Any:
    some = ", ".join(map(str, axis.labels[:MOST_LABELS_SHOWN]))
    if len(axis) > MOST_LABELS_SHOWN:
        some += ", ..."
    if axis.name not in cell:
        if len(axis) > 1:
            raise InputError(
                f"name the cell's {axis.name}, as in {axis.name}={axis.labels[0]} (one of {some})"
            )
        return axis.labels[0]
    given = cell[axis.name]
    try:
        given = json.loads(given.lower()) if axis.numeric and isinstance(given, str) else given
        return axis.labels[axis.labels.index(given)]
    except ValueError:
        raise InputError(
            f"the store has no {axis.name} = {show(given)}; use one of {some}"
        ) from None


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
