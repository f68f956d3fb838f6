"""Data from outside the model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cdrate.families.contract import FamilyModel
from cdrate.families.dataset import Dataset, SamplingMethod
from cdrate.families.reading import parse_model, parse_truth
from cdrate.families.sampling import Sampler
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import Multinomial
from cdrate.inputs.settings import Tables, under
from cdrate.inputs.settings.section import check_keys, take
from cdrate.inputs.settings.values import as_list, in_range


@dataclass(frozen=True, eq=False)
class OutsideLaw(SamplingMethod):
    """The law of a study's [data] table, on the sites of the model that is fitted."""

    identity: Tables
    points: Dataset
    sampler: Sampler | None = None  # of a continuous family

    @classmethod
    def read(cls, entries: Tables, model: FamilyModel, folder: Path) -> "OutsideLaw":
        if model.finite and not model.tables.enumerable:
            raise InputError(
                "the closest point in the model needs one that can be enumerated; use a smaller model"
            )
        if "family" not in entries:
            given = take(dict(entries), "probabilities", "probabilities = [...], or another family")
            check_keys(entries, ["probabilities"])
            with under("probabilities"):
                weights = _weights(given, model)
            return cls({"probabilities": weights.tolist()}, _on_the_table(model, weights))
        other = parse_model(entries, folder)
        given = take(dict(entries), "theta", f"theta = [...] with {other.dimension} values")
        with under("theta"):
            theta = parse_truth(given, other)
        identity = other.identity() | {"theta": theta.tolist()}
        _check_sites(model, other)
        points = other.law(theta)
        if points is None:
            raise InputError(
                "this family has no exact means to find the closest point from; use another"
            )
        if model.finite:
            return cls(identity, _on_the_table(model, points.counts))
        return cls(identity, points, Sampler(other, theta, None))

    def draw(self, n: int, rng: Rng) -> Dataset:
        if self.sampler is not None:
            return self.sampler.draw(n, rng)
        return Dataset(self.points.states, Multinomial(self.points.frequencies).draw(n, rng))


def _weights(given: object, model: FamilyModel) -> Floats:
    if not model.finite:
        raise InputError("a continuous model has no list of states; name another family")
    weights = np.array([in_range(value, least=0) for value in as_list(given)])
    if len(weights) != len(model.tables.states):
        raise InputError(
            f"has {len(weights):,} values, and the model has {len(model.tables.states):,} states; "
            "give one for each, in counting order"
        )
    if not weights.any():
        raise InputError("they are all zero; give some state a weight")
    weights /= weights.max()
    return np.array([float(f"{value:.14g}") for value in weights / weights.sum()])


def _on_the_table(model: FamilyModel, weights: Floats) -> Dataset:
    if weights[np.isinf(model.tables.states.log_carrier)].any():
        raise InputError("it gives weight to a state that the model's carrier forbids; remove that")
    return Dataset(model.tables.states.states, weights)


def _check_sites(model: FamilyModel, other: FamilyModel) -> None:
    if other.site_count != model.site_count:
        raise InputError(
            f"it has {other.site_count} sites, and the model has {model.site_count}; match them"
        )
    if model.finite and other.finite:
        if not np.array_equal(model.finite.levels, other.finite.levels):
            raise InputError("its sites have other numbers of values than the model's; match them")
    elif model.continuous and other.continuous:
        low, high = model.continuous.bounds
        if other.continuous.bounds[0] < low or other.continuous.bounds[1] > high:
            raise InputError(
                f"its data can leave the model's interval, {low:g} to {high:g}; widen that"
            )
    else:
        raise InputError("one of the two families is discrete and the other continuous; match them")
