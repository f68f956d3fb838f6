"""Looking into a store: its `status`, and the `replay` of one cell."""

import json
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from cdrate.api.outputs import PathLike
from cdrate.foundation.errors import DamagedStoreError, InputError, describe
from cdrate.foundation.provenance import environment, environment_changes
from cdrate.inputs.settings import show, suggestion
from cdrate.rates.completeness import count_cells
from cdrate.store.cells import CellStore, inner_positions
from cdrate.store.compatibility import merge
from cdrate.store.damage import find_damage
from cdrate.store.layout import DONE, FAILED, REASON, STATUS, STATUSES, Axis, Layout, Point
from cdrate.store.location import storage_errors
from cdrate.store.lock import holder
from cdrate.store.reader import open_cells

MOST_REASONS = 10


def status(store: PathLike) -> dict[str, Any]:
    """Counts of cells, the reasons for failures, damaged chunks, and the driver at work, if any."""
    while True:
        cells = open_cells(store)
        try:
            with storage_errors(cells.folder, InputError):
                found = _status(cells)
        except (ValueError, RuntimeError):
            if open_cells(store).header.generation == cells.header.generation:
                raise
        if open_cells(store).header.generation == cells.header.generation:  # else it grew while we read
            return found


def _status(store: CellStore) -> dict[str, Any]:
    layout, damage = store.layout, find_damage(store)
    done, codes = store.whole(DONE, damage.blocks), store.whole(STATUS, damage.blocks)
    failed = done & (codes == FAILED)
    reasons, examples = Counter[str](), dict[str, int]()
    for block in store.header.blocks():
        if (here := failed[region := store.header.region(block)]).any():
            places = np.argwhere(here) + [span.start for span in region]
            for reason, cell in zip(
                store.read(REASON, block)[here],
                np.ravel_multi_index(tuple(places.T), layout.shape),
                strict=True,
            ):
                reasons[reason] += 1
                examples.setdefault(reason, int(cell))
    return {
        "name": store.header.study["name"],
        "experiment": layout.experiment,
        "dimensions": {name: len(layout.axis(name)) for name in layout.dims},
        **count_cells(codes, done),
        "failures": [
            {"reason": reason, "cells": count, "example": layout.describe(examples[reason])}
            for reason, count in reasons.most_common(MOST_REASONS)
        ],
        "damaged": damage.keys,
        "driver": holder(store.folder),
    }


def replay(store: PathLike, cell: dict[str, Any], study: Any = None, *, trajectory: bool = False) -> dict[str, Any]:
    """Run one cell again in this process, and compare it with the store.

    `cell` gives a label for each dimension. `study` is needed only where the study has code of its own.
    """
    from cdrate.experiments.study import as_study, study_of_cell

    cells = open_cells(store)
    point = _point(cells.layout, cell)
    experiment = (
        study_of_cell(cells.layout, cells.header.study, point) if study is None else as_study(study)
    )._experiment
    merge(cells.layout, experiment.layout, str(cells.folder))
    own = {axis.name: point[axis.name] if axis.shown else axis.labels[0] for axis in experiment.layout.axes}
    for axis in experiment.layout.axes[:-1]:
        if own[axis.name] not in axis.labels or (
            cells.layout.axis(axis.name).shown and own[axis.name] != point[axis.name]
        ):
            raise InputError(f"the study has no {axis.name} = {show(point[axis.name])}; add it, or name another study")
    stored = _stored(cells, cells.layout, point)
    if stored[DONE.name] and stored[STATUS.name] != FAILED:
        experiment = experiment.as_stored(cells.layout, stored)
    stored = _stored(cells, experiment.layout, point)
    columns = None
    try:
        with threadpool_limits(1):
            outcome, columns = experiment.trajectory(own) if trajectory else (experiment.whole_run(own), None)
        values, code = outcome
    except Exception as error:
        values, code = {REASON.name: describe(error)}, FAILED
    compared = [v for v in experiment.layout.variables if v.repeatable and FAILED not in (code, stored[STATUS.name])]
    different = [
        v.name
        for v in compared
        if not np.array_equal(
            np.asarray(values.get(v.name, experiment.layout.blank(v, ())), v.dtype),
            stored[v.name],
            equal_nan=True,
        )
    ]
    return {
        "cell": {name: point[name] for name in cells.layout.dims},
        "status": STATUSES[code],
        "stored_status": STATUSES[stored[STATUS.name]] if stored[DONE.name] else "pending",
        "matches": (code == stored[STATUS.name] and not different) if stored[DONE.name] else None,
        "different": different if stored[DONE.name] else [],
        "environment_changes": min((environment_changes(old, environment()) for old in cells.header.versions), key=len),
        "values": values,
        "trajectory": None if columns is None else pd.DataFrame(columns),
    }


def _point(layout: Layout, cell: dict[str, Any]) -> Point:
    for name in cell:
        if name not in layout.dims:
            raise InputError(f"the store has no dimension {show(name)}; {suggestion(name, layout.dims)}")
    return {axis.name: _label(axis, cell) for axis in layout.axes}


def _label(axis: Axis, cell: dict[str, Any]) -> Any:
    some = ", ".join(map(str, axis.labels[:8])) + (", ..." if len(axis) > 8 else "")
    if axis.name not in cell:
        if len(axis) > 1:
            raise InputError(f"name the cell's {axis.name}, as in {axis.name}={axis.labels[0]} (one of {some})")
        return axis.labels[0]
    given = cell[axis.name]
    try:
        given = json.loads(given) if axis.numeric and isinstance(given, str) else given
        return axis.labels[axis.labels.index(given)]
    except ValueError:
        raise InputError(f"the store has no {axis.name} = {show(given)}; use one of {some}") from None


def _stored(store: CellStore, part: Layout, point: Point) -> dict[str, Any]:
    layout = store.layout
    block, within = zip(
        *(divmod(a.labels.index(point[a.name]), c) for a, c in zip(layout.axes, store.header.chunks, strict=True)),
        strict=True,
    )
    values: dict[str, Any] = {}
    for variable in reversed(layout.stored):  # `done` first
        if (not values or values[DONE.name] or variable == STATUS) and not store.is_sound(variable, block):
            key = store.header.chunk_key(variable, block)
            raise DamagedStoreError(
                f"{store.folder}: chunk {key} is damaged or missing; run the study again to recompute it"
            )
        values[variable.name] = np.asarray(store.read(variable, block)[within])[inner_positions(layout, part, variable)]
    return values
