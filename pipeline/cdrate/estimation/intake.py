"""From what the user gave to a family, a dataset, and an account of how the input was read."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from cdrate.families import FAMILIES, Dataset, FamilyModel
from cdrate.families.reading import model_for
from cdrate.families.sample import tallied
from cdrate.foundation.arrays import Mask, States
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.wording import counted, some_of
from cdrate.inference.unit_regressions import unseen_combination
from cdrate.inputs.code.usercode import is_reference
from cdrate.inputs.data.cleaning import part
from cdrate.inputs.data.layouts import Arranged, DataRequest, arrange
from cdrate.inputs.data.observations import Observations
from cdrate.inputs.settings import show, under
from cdrate.inputs.settings.values import choose

ADD_A_PENALTY = "add a penalty, such as l2=0.01 (--l2 0.01)"


def _account(arranged: Arranged) -> dict[str, Any]:
    """Return the keys of a result's `attrs` that say how the input was read."""
    table, counts, layout, coding, _ = arranged
    sentence = f"Read {_what_was_read(arranged)}"
    if (counts != 1).any():
        sentence += f", with counts that sum to {counts.sum():,}"
    return {
        "read": f"{sentence}. Left out: {'; '.join(table.left_out) or 'nothing'}.",
        "layout": layout,
        "rows": len(counts),  # or networks, or grids
        "columns": table.columns if layout == "rows" else [],
        "values": coding,
        "left_out": list(table.left_out),
    }


def _what_was_read(arranged: Arranged) -> str:
    table, counts, layout, coding, sizes = arranged
    if layout == "grid":
        return (
            f"{counted(len(counts), 'grid')} of {sizes['rows']} by {sizes['cols']}, coded {coding}"
        )
    if layout != "rows":
        edges = counted(int(table.values.sum()), "edge") + (" in all" if len(counts) > 1 else "")
        form = "its edges" if len(counts) == 1 else "their edges"
        if layout == "adjacency":
            form = f"an adjacency matrix coded {coding}"
        return (
            f"{counted(len(counts), 'network')} of {sizes['nodes']} nodes and {edges}, from {form}"
        )
    header = f"({some_of(table.columns)})" if table.named else "with no header"
    size = f"{counted(len(counts), 'row')} of {counted(len(table.columns), 'column')}"
    return f"{size} {header}, coded {coding}"


class Intake(NamedTuple):
    source: str
    model: FamilyModel
    dataset: Dataset
    names: list[str]  # of the parameters
    account: dict[str, Any]


def take_in(data: Any, model: Any, request: DataRequest, penalised: bool) -> Intake:
    entries = dict(model) if isinstance(model, Mapping) else {"family": model}
    name = entries.get("family")
    layouts = FamilyModel.layouts
    if isinstance(name, str) and not is_reference(name):
        with under("model.family"):
            layouts = choose(name, FAMILIES).layouts
            if not layouts:
                raise InputError("hidden units have no standard errors here; train with cdrate.RBM")
    arranged = arrange(data, request, layouts, entries)
    table = arranged.table
    entries = arranged.sizes | entries
    family = _model_of(entries, arranged)
    states = family.states_of(_colours_from_zero(table, family))
    names = family.names_for(table.columns) if table.named else family.param_names
    if family.couplings is not None:
        constant = states.min(axis=0) == states.max(axis=0)
        if penalised and constant.any() and not constant.all():
            first, second = family.couplings.pairs
            names = list(compress(names, ~constant[first] & ~constant[second]))
            table = _without_columns(table, constant)
            states = states[:, ~constant]
            family = model_for(entries | family.sizes_for(len(table.columns)), table)
        _check_variation(states, table, penalised)
    dataset = tallied(family, states, arranged.counts)
    return Intake(table.source, family, dataset, names, _account(arranged._replace(table=table)))


def _model_of(entries: dict[str, Any], arranged: Arranged) -> FamilyModel:
    for key, size in arranged.sizes.items():
        if entries[key] != size:
            raise InputError(
                f"{arranged.table.source}: it has {size} {key}, and the model {show(entries[key])}; "
                f"correct or remove `{key}`"
            )
    return model_for(entries, arranged.table)


def _colours_from_zero(table: Observations, model: FamilyModel) -> Observations:
    """Shift colours that are numbered from 1 to q, as R numbers them."""
    if model.finite is None or "grid" not in model.layouts:
        return table
    colours = model.finite.levels.max()
    if colours > 2 and np.nanmin(table.values) >= 1 and np.nanmax(table.values) == colours:
        warn(f"{table.source}: its colours go from 1 to {colours}, so `field` is that of colour 1")
        return replace(table, values=table.values - 1)
    return table


def _without_columns(table: Observations, constant: Mask) -> Observations:
    """Leave out constant units. Their biases are infinite, and they change no other estimate."""
    names = list(compress(table.columns, constant))
    note = f"{counted(len(names), 'constant column')} ({show(names)[1:-1]})"
    warn(f"{table.source}: {note} left out, as such a column has no finite bias")
    return replace(part(table, slice(None), ~constant), left_out=(*table.left_out, note))


def _check_variation(states: States, table: Observations, penalised: bool) -> None:
    """Refuse data in which a unit or a pair never takes some value, which sends its parameter to infinity."""
    constant = states.min(axis=0) == states.max(axis=0)
    if constant.any():
        fix = "add data" if constant.all() else f"exclude it, or {ADD_A_PENALTY}"
        raise InputError(
            f"{table.source}: {table.column_name(int(constant.argmax()))} is constant, "
            f"so no finite estimate exists; {fix}"
        )
    unseen = None if penalised else unseen_combination(states)
    if unseen is not None:
        one, other, *levels = unseen
        first, second = (
            table.cells.item(int((states[:, unit] == level).argmax()), unit)
            for unit, level in zip((one, other), levels, strict=True)
        )
        raise InputError(
            f"{table.source}: no row has {first} in {table.column_name(one)} with {second} in "
            f"{table.column_name(other)}, so no finite estimate exists; exclude one, or {ADD_A_PENALTY}"
        )
