"""From a study's entries to a family and its parameter."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cdrate.families import FAMILIES
from cdrate.families.contract import Model
from cdrate.families.custom import CustomModel, Family
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.inputs.settings import Section, Tables, check_keys, from_source, take, under
from cdrate.inputs.usercode import is_reference, load_reference
from cdrate.inputs.values import Positive, Seed, as_list, as_real, choose

if TYPE_CHECKING:
    from cdrate.inputs.observations import Observations

MAX_THETA = 1e6


class RandomTheta(Section):
    seed: Seed
    scale: Positive


def parse_model(table: Tables, folder: Path) -> Model:
    """From a [model] table. Its theta is left for `parse_vector`."""
    entries = dict(table)
    family = take(entries, "family", 'family = "fvbm"')
    with under("family"):
        if is_reference(family):
            family = load_reference(family, folder)
            if not isinstance(family, Family):
                raise InputError(
                    "that object is not a cdrate.Family; define it as cdrate.Family(sites, values, phi)"
                )
    if isinstance(family, Family):
        check_keys(entries, ["theta"])
        with under("family"):
            return CustomModel.checked(family)
    with under("family"):
        chosen = choose(family, FAMILIES)
    check_keys(entries, ["theta", *chosen.model_fields])
    entries.pop("theta", None)
    return chosen.parse(entries)


def model_for(given: object, observations: "Observations") -> Model:
    """From a [model] table without theta, or just its family. Sizes follow from the columns where they can."""
    entries = dict(given) if isinstance(given, Mapping) else {"family": given}
    columns = len(observations.columns)
    family = entries.get("family")
    if isinstance(family, str) and family in FAMILIES:
        entries = FAMILIES[family].sizes_for(columns) | entries
    with from_source(observations.source), under("model"):
        model = parse_model(entries, Path())
    if model.site_count != columns:
        raise InputError(
            f"{observations.source}: it has {columns} columns, and the model has {model.site_count} sites; "
            "give one column for each site"
        )
    return model


def parse_vector(given: object, model: Model) -> Floats:
    if isinstance(given, dict):
        drawn = RandomTheta.parse(given)
        # Rounded, so that the stored study is short, and the same on every machine.
        given = stream("theta", drawn.seed).normal(0, drawn.scale, model.dimension).round(6)
    labels = getattr(given, "indexes", {}).get("param", getattr(given, "index", None))
    if isinstance(labels, pd.Index) and sorted(map(str, labels)) == sorted(model.param_names):
        given = np.asarray(given)[labels.get_indexer(pd.Index(model.param_names))]
    vector = np.array([as_real(value) for value in as_list(given)])
    if len(vector) != model.dimension:
        names = ", ".join(model.param_names[:6]) + (", ..." if model.dimension > 6 else "")
        raise InputError(
            f"has {len(vector)} values, but this model has {model.dimension} parameters; give ({names})"
        )
    if np.abs(vector).max() > MAX_THETA:
        raise InputError(f"a value is past the limit; keep each within {MAX_THETA:g} of zero")
    return vector
