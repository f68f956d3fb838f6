"""Version 1 of the numerics, which its stores go on using. Nothing else in the families knows of it.

It has the same laws, with fewer shortcuts: no classes of states, and compiled updates for pairwise
models only. Past enumeration its samplers are perfect sampling and long chains.
"""

import functools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from cdrate.families.abilities import BoundingChains, CompiledUpdates
from cdrate.families.contract import FamilyModel
from cdrate.families.dataset import Dataset, SamplingMethod
from cdrate.families.discrete import BinaryModel, DiscreteModel
from cdrate.families.ergm import Ergm
from cdrate.families.pairwise import PairwiseModel
from cdrate.families.samplers.mixed_chains import walked
from cdrate.families.samplers.perfect import PerfectSampling
from cdrate.families.state_tables import StateTables
from cdrate.foundation.arrays import Array, Floats, Rng, States, row_blocks
from cdrate.foundation.streams import stream

PILOT_CHAINS = 512
MOST_PILOT_SWEEPS = 256
PILOT_Z = 2
SAFETY_FACTOR = 8
FEWEST_CHECKED = 4


@dataclass(frozen=True, eq=False)
class LongChains(SamplingMethod):
    """Chains from the lowest and highest states. Both halves can agree, and still miss a mode's weight."""

    source = "long_chains"
    model: DiscreteModel
    theta: Floats
    sweeps: int

    @classmethod
    def prepare(cls, model: DiscreteModel, theta: Floats, rng: Rng) -> Self:
        sweeps = 2
        while sweeps < MOST_PILOT_SWEEPS:
            if cls(model, theta, sweeps).draw(PILOT_CHAINS, rng).mixing_z <= PILOT_Z:
                break
            sweeps *= 2
        return cls(model, theta, SAFETY_FACTOR * sweeps)

    @property
    def sweeps_a_datum(self) -> float:
        return self.sweeps

    def draw(self, n: int, rng: Rng) -> Dataset:
        states = np.zeros((n, self.model.site_count), dtype=np.uint8)
        states[1::2] = self.model.levels - 1
        states = walked(self.model, self.theta, states, self.sweeps, rng)
        mixing_z = self._between_halves(states) if n >= FEWEST_CHECKED else math.nan
        return Dataset.of_rows(states, self.source, mixing_z)

    def _between_halves(self, states: States) -> float:
        """Return the larger z-score between the halves' means, of the energy and of the level."""
        blocks = row_blocks(len(states), self.model.dimension)
        energy = np.concatenate(
            [self.model.statistics(states[rows]) @ self.theta for rows in blocks]
        )
        summaries = np.column_stack([energy, states.mean(axis=1)])
        low = summaries[::2]
        high = summaries[1::2]
        variance = low.var(axis=0, ddof=1) / len(low) + high.var(axis=0, ddof=1) / len(high)
        difference = np.abs(low.mean(axis=0) - high.mean(axis=0))
        return float(np.max(difference / (np.sqrt(variance) + 1e-12)))


def first_sampling_method(model: FamilyModel, theta: Floats) -> SamplingMethod | None:
    """Choose how to draw from a law, or return None where its table or its own sampler serves."""
    if model.tables.enumerable or not isinstance(model, DiscreteModel):
        return None
    rng = stream("sampler pilot")
    exact = PerfectSampling.prepare(model, theta, rng) if isinstance(model, BinaryModel) else None
    return exact or LongChains.prepare(model, theta, rng)


@dataclass(frozen=True)
class _GraphBounds(BoundingChains):
    model: Ergm

    def bounding_sweep(self, theta: Floats, low: Array, high: Array, rng: Rng) -> None:
        for site in range(self.model.site_count):
            threshold = rng.logistic(size=len(low))
            # Every change statistic grows with the graph, so each term's extremes are at the two ends.
            ends = [self.model.change(end, np.full(len(low), site)) * theta for end in (low, high)]
            low[:, site] = threshold < np.minimum(*ends).sum(axis=1)
            high[:, site] = threshold < np.maximum(*ends).sum(axis=1)


class _FirstShortcuts:
    """Stands before a discrete family among the bases of a class, and hides its later shortcuts."""

    @property
    def bounding_chains(self: Any) -> BoundingChains:
        return _GraphBounds(self) if isinstance(self, Ergm) else super().bounding_chains  # type: ignore[misc]

    @cached_property
    def tables(self: Any) -> StateTables:
        return StateTables(self, lumps=False)

    @property
    def compiled(self) -> CompiledUpdates | None:
        return self.lanes if isinstance(self, PairwiseModel) else None

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return with_first_shortcuts, (_rebuilt(self, type(self).__bases__[1]),)


def with_first_shortcuts(model: FamilyModel) -> FamilyModel:
    """Return the same law, computed as version 1 computed it."""
    if not model.finite or isinstance(model, _FirstShortcuts):
        return model
    return _rebuilt(model, _first_form(type(model)))


@functools.cache
def _first_form(family: Any) -> type[FamilyModel]:
    return type(family)(family.__name__, (_FirstShortcuts, family), {"__module__": __name__})


def _rebuilt(model: FamilyModel, family: type[FamilyModel]) -> FamilyModel:
    return family.model_construct(**{name: getattr(model, name) for name in family.model_fields})
