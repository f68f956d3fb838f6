"""From a table of observations to a model and its states."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cdrate.experiments.cd.schedules.reading import parse_model
from cdrate.families.contract import BinaryModel, DiscreteModel, Model
from cdrate.families.fvbm import Fvbm
from cdrate.foundation.arrays import States
from cdrate.foundation.errors import InputError
from cdrate.inputs.observations import Observations
from cdrate.inputs.settings import from_source, under


def model_for(given: Any, observations: Observations) -> Model:
    """`given` is a [model] table without theta, or just its family. Sizes follow from the columns where they can."""
    entries = dict(given) if isinstance(given, Mapping) else {"family": given}
    columns = len(observations.columns)
    if entries.get("family") == "fvbm":
        entries.setdefault("p", columns)
    elif entries.get("family") == "ergm":
        entries.setdefault("nodes", max(3, math.isqrt(2 * columns) + 1))
    with from_source(observations.source), under("model"):
        model = parse_model(entries, Path())
    if model.site_count != columns:
        raise InputError(
            f"{observations.source}: it has {columns} columns, and the model has {model.site_count} sites; "
            "give one column for each site"
        )
    return model


def states_of(model: Model, observations: Observations) -> States:
    values = observations.values
    if not isinstance(model, DiscreteModel):
        observations.refuse(~np.isfinite(values), "is not a number")
        return values
    if isinstance(model, BinaryModel):
        states = observations.binary()
    else:
        matches = [values[:, [site]] == np.array(options) for site, options in enumerate(model.site_values)]
        known = np.column_stack([match.any(axis=1) for match in matches])
        observations.refuse(
            ~known, f"is not one of the site's values, {model.site_values[int(known.all(axis=0).argmin())]}"
        )
        states = np.column_stack([match.argmax(axis=1) for match in matches]).astype(np.uint8)
        for row in np.flatnonzero(np.isinf(model.log_carrier(states)))[:1]:
            raise InputError(f"{observations.source}: row {observations.rows[row]} is impossible: its carrier is zero")
    if isinstance(model, Fvbm):
        _check_variation(states, observations)
    return states


def _check_variation(states: States, observations: Observations) -> None:
    """Each unit and each pair has a parameter of its own, which an unseen value sends to infinity."""
    for column in np.flatnonzero(states.min(axis=0) == states.max(axis=0))[:1]:
        raise InputError(
            f"{observations.source}: {observations.column_name(column)} is constant, so no finite estimate exists; "
            "leave it out"
        )
    sides = 1.0 - states, states.astype(float)
    for first, second in np.ndindex(2, 2):
        for j, k in np.argwhere(np.triu(sides[first].T @ sides[second] == 0, 1))[:1]:
            raise InputError(
                f"{observations.source}: no row has {first} in {observations.column_name(j)} with {second} in "
                f"{observations.column_name(k)}, so no finite estimate exists; leave one out, or add data"
            )


def parameter_names(model: Model, observations: Observations) -> list[str]:
    if not (isinstance(model, Fvbm) and observations.named):
        return model.param_names
    names = observations.columns
    return [names[j] if j == k else f"{names[j]}:{names[k]}" for j, k in zip(*model.pairs, strict=True)]
