"""From what the user gave to a family, a dataset, and an account of how the input was read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cdrate.experiments.cd.estimation.problem import tallied
from cdrate.families import FAMILIES
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.fvbm_pseudo_likelihood import unseen_combination
from cdrate.families.reading import model_for
from cdrate.foundation.arrays import States
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.wording import counted
from cdrate.inputs.cleaning import part
from cdrate.inputs.layouts import Arranged, Request, arrange
from cdrate.inputs.observations import Observations
from cdrate.inputs.settings import under
from cdrate.inputs.usercode import is_reference
from cdrate.inputs.values import choose, show

ADD_A_PENALTY = "add a penalty, such as l2=0.01 (--l2 0.01)"
MOST_NAMES_SHOWN = 6


@dataclass(frozen=True)
class Reading:
    layout: str
    rows: int
    columns: list[str]
    coding: str
    left_out: list[str]
    shape: str  # of one network or grid
    named: bool

    def sentence(self, n: int) -> str:
        if self.layout == "rows":
            names = ", ".join(self.columns[:MOST_NAMES_SHOWN])
            names += ", ..." if len(self.columns) > MOST_NAMES_SHOWN else ""
            what = f"{counted(self.rows, 'row')} of {counted(len(self.columns), 'column')}"
            what += f" ({names})" if self.named else " with no header"
        else:
            noun = "grid" if self.layout == "grid" else "network"
            what = f"{counted(self.rows, noun)} of {self.shape}"
        forms = {
            "edges": "given by its edges",
            "adjacency": f"as an adjacency matrix coded {self.coding}",
        }
        form = forms.get(self.layout, f"coded {self.coding}")
        weighted = f", with counts that sum to {n:,}" if n != self.rows else ""
        left_out = "; ".join(self.left_out) or "nothing"
        return f"Read {what}, {form}{weighted}. Left out: {left_out}."


class Intake(NamedTuple):
    source: str
    model: Model
    dataset: Dataset
    names: list[str]  # of the parameters
    reading: Reading


def take_in(data: Any, model: Any, request: Request, penalised: bool) -> Intake:
    entries = dict(model) if isinstance(model, Mapping) else {"family": model}
    name = entries.get("family")
    layouts = Model.layouts
    if isinstance(name, str) and not is_reference(name):
        with under("model.family"):
            layouts = choose(name, FAMILIES).layouts
    arranged = arrange(data, request, layouts, entries)
    table = arranged.table
    entries = arranged.sizes | entries
    family = _model_of(entries, arranged)
    states = family.states_of(_colours_from_zero(table, family))
    names = family.names_for(table.columns) if table.named else family.param_names
    if family.couplings is not None:
        constant = states.min(axis=0) == states.max(axis=0)
        if penalised and constant.any() and not constant.all():
            table = _without_columns(table, constant)
            states = states[:, ~constant]
            names = np.array(names)[
                ~constant[np.array(family.couplings.pairs)].any(axis=0)
            ].tolist()
            family = model_for(entries | family.sizes_for(len(table.columns)), table)
        _check_variation(states, table, penalised)
    reading = Reading(
        layout=arranged.layout,
        rows=len(states),
        columns=table.columns if arranged.layout == "rows" else [],
        coding=arranged.coding,
        left_out=list(table.left_out),
        shape=" by ".join(map(str, arranged.sizes.values()))
        + " nodes" * ("nodes" in arranged.sizes),
        named=table.named,
    )
    return Intake(table.source, family, tallied(family, states, arranged.counts), names, reading)


def _model_of(entries: dict[str, Any], arranged: Arranged) -> Model:
    for key, size in arranged.sizes.items():
        if entries[key] != size:
            raise InputError(
                f"{arranged.table.source}: it has {size} {key}, and the model {show(entries[key])}; "
                f"correct or remove `{key}`"
            )
    return model_for(entries, arranged.table)


def _colours_from_zero(table: Observations, model: Model) -> Observations:
    """R numbers q colours from 1 to q."""
    if model.finite is None or "grid" not in model.layouts:
        return table
    colours = model.finite.levels.max()
    if colours > 2 and np.nanmin(table.values) >= 1 and np.nanmax(table.values) == colours:
        warn(f"{table.source}: its colours go from 1 to {colours}, so `field` is that of colour 1")
        return replace(table, values=table.values - 1)
    return table


def _without_columns(table: Observations, constant: Any) -> Observations:
    """Such a unit's bias is infinite, its penalised couplings are zero, and it changes no other."""
    names = [name for name, is_constant in zip(table.columns, constant, strict=True) if is_constant]
    note = f"{counted(len(names), 'constant column')} ({show(names)[1:-1]})"
    warn(f"{table.source}: {note} left out, as such a column has no finite bias")
    return replace(part(table, slice(None), ~constant), left_out=(*table.left_out, note))


def _check_variation(states: States, table: Observations, penalised: bool) -> None:
    """Each unit and each pair has a parameter of its own, which an unseen value sends to infinity."""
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
