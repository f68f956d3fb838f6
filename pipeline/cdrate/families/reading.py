"""From a study's entries to a family and its parameter."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cdrate.families import FAMILIES, Estimate
from cdrate.families.contract import FamilyModel
from cdrate.families.custom import CustomModel, Family
from cdrate.families.custom_continuous import ContinuousFamily, CustomContinuousModel
from cdrate.families.estimates import NONEXISTENT, UNDETERMINED
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.foundation.wording import counted, some_of
from cdrate.inputs.code.usercode import is_reference, load_reference
from cdrate.inputs.settings import Positive, Section, Seed, Tables, show, under
from cdrate.inputs.settings.section import check_keys, from_source, take
from cdrate.inputs.settings.values import as_list, as_real, choose

if TYPE_CHECKING:
    from cdrate.inputs.data.observations import Observations

MAX_THETA = 1e6


class RandomTheta(Section):
    seed: Seed
    scale: Positive


def parse_model(table: Tables, folder: Path) -> FamilyModel:
    """Read a [model] table. Its theta is left for `parse_vector`."""
    entries = dict(table)
    family = take(entries, "family", 'family = "fvbm"')
    with under("family"):
        if is_reference(family):
            family = load_reference(family, folder)
            if not isinstance(family, Family | ContinuousFamily):
                raise InputError(
                    "that object is not a cdrate.Family; define it as cdrate.Family(sites, values, phi)"
                )
    if isinstance(family, Family | ContinuousFamily):
        check_keys(entries, ["theta"])
        with under("family"):
            if isinstance(family, ContinuousFamily):
                return CustomContinuousModel.checked(family)
            return CustomModel.checked(family)
    with under("family"):
        chosen = choose(family, FAMILIES)
    if "side" in entries and "rows" in chosen.model_fields:
        with under("side"):
            if "rows" in entries or "cols" in entries:
                raise InputError("it sets rows and cols together; remove those")
            entries["rows"] = entries["cols"] = chosen.parse_value("rows", entries.pop("side"))
    check_keys(entries, ["theta", *chosen.model_fields])
    entries.pop("theta", None)
    return chosen.parse(entries)


def model_for(entries: Tables, observations: "Observations") -> FamilyModel:
    """Read a [model] table for a user's data, whose columns give the sizes."""
    columns = len(observations.columns)
    family = entries.get("family")
    with from_source(observations.source), under("model"):
        if isinstance(family, str) and family in FAMILIES:
            entries = FAMILIES[family].keys_for(entries, observations.columns)
        model = parse_model(entries, Path())
    if model.site_count != columns:
        raise InputError(
            f"{observations.source}: it has {counted(columns, 'column')}, and the model has "
            f"{counted(model.site_count, 'site')}; give one column for each site"
        )
    return model


def in_parameter_order(given: Any, model: FamilyModel) -> Any:
    """Return a vector in the model's order, if it is a Series or DataArray that names the parameters."""
    labels: Any = getattr(given, "indexes", {}).get("param", getattr(given, "index", None))
    if (
        hasattr(labels, "get_indexer")
        and set(labels) == set(model.param_names)
        and labels.is_unique
    ):
        return np.asarray(given)[labels.get_indexer(model.param_names)]
    return given


def parameters_text(model: FamilyModel) -> str:
    return f"({some_of(model.param_names)})"


def parse_vector(given: object, model: FamilyModel) -> Floats:
    if isinstance(given, dict):
        drawn = RandomTheta.parse(given)
        # Rounded, so that the stored study is short, and the same on every machine.
        noise = stream("theta", drawn.seed).normal(0, drawn.scale, model.dimension)
        given = model.random_parameter(noise).round(6)
    vector = np.array([as_real(value) for value in as_list(in_parameter_order(given, model))])
    if len(vector) != model.dimension:
        raise InputError(
            f"has {len(vector)} values, but this model has {model.dimension} parameters; "
            f"give {parameters_text(model)}"
        )
    if np.abs(vector).max() > MAX_THETA:
        raise InputError(f"a value is past the limit; keep each within {MAX_THETA:g} of zero")
    return vector


def parse_truth(given: object, model: FamilyModel) -> Floats:
    theta = parse_vector(given, model)
    model.check_parameter(theta)
    return theta


def as_estimate(returned: Any, model: FamilyModel) -> Estimate:
    """Read a user's estimate. An infinite entry says that none exists, and NaN that none was found."""
    wanted = f"return theta, as {counted(model.dimension, 'number')}"
    theta = np.asarray(in_parameter_order(returned, model))
    if theta.dtype.kind not in "biuf":
        raise InputError(f"it returned {show(returned)}; {wanted}")
    if theta.size != model.dimension or np.squeeze(theta).ndim > 1:
        raise InputError(f"it returned shape {theta.shape}; {wanted}")
    if np.isinf(theta).any():
        return NONEXISTENT
    return UNDETERMINED if np.isnan(theta).any() else Estimate(theta.astype(float).ravel())


def size_keys(model: Tables) -> list[str]:
    """The keys of a built-in family that are whole numbers."""
    family = model.get("family")
    fields = FAMILIES[family].model_fields if isinstance(family, str) and family in FAMILIES else {}
    return [name for name, declared in fields.items() if declared.annotation is int]


def swept_keys(model: Tables) -> list[str]:
    """Return the keys of [model] that may move to [grid]."""
    sizes = size_keys(model)
    return [*sizes, *(["side"] if "rows" in sizes else []), "beta"]
