"""Independent data from a law: exactly wherever that is affordable, and otherwise with a check."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdrate.families.continuous import ContinuousModel
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.discrete import BinaryModel, DiscreteModel
from cdrate.families.samplers.by_classes import ByClasses
from cdrate.families.samplers.contract import SamplingMethod
from cdrate.families.samplers.elimination import Elimination
from cdrate.families.samplers.enumeration import Enumeration
from cdrate.families.samplers.long_chains import LongChains
from cdrate.families.samplers.mixed_chains import MixedChains
from cdrate.families.samplers.perfect import PerfectSampling
from cdrate.families.samplers.tempering import POOR_ACCEPTANCE, Tempering
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import Multinomial, stream

UPDATE_NANOSECONDS = 30  # of one site of one datum, for forecasts
LATEST_SAMPLERS = 2  # version 1 knew only tables, perfect sampling and long chains


@dataclass(frozen=True, eq=False)
class Sampler:
    model: Model
    theta: Floats
    method: SamplingMethod | None  # None where the family's own table or sampler serves

    @classmethod
    def choose(cls, model: Model, theta: Floats, version: int = LATEST_SAMPLERS) -> "Sampler":
        """The choice rests on pilots with a stream of their own, so it depends on the law alone."""
        model = model.under(version)
        if model.enumerable or not isinstance(model, DiscreteModel):
            return cls(model, theta, None)
        if version > 1 and model.classes is not None:
            return cls(model, theta, ByClasses(model.classes, theta))
        return cls(model, theta, _past_enumeration(model, theta, version))

    @property
    def source(self) -> str:
        return self.method.source if self.method else "exact"

    @property
    def is_outside(self) -> bool:
        """Whether the data come from outside the model, and theta is only its closest point."""
        return self.method is not None and self.method.outside is not None

    @property
    def law(self) -> Dataset | None:
        """Of the data, as weighted states."""
        outside = self.method.outside if self.method else None
        return outside or self.model.law(self.theta)

    @property
    def in_doubt(self) -> bool:
        """Whether it is known beforehand that the data may not follow the law."""
        return self.method is not None and self.method.in_doubt

    @property
    def nanoseconds_a_datum(self) -> float:
        sweeps = self.method.sweeps_a_datum if self.method else 1
        return UPDATE_NANOSECONDS * self.model.site_count * sweeps

    @cached_property
    def _on_the_table(self) -> Multinomial:
        return Multinomial(self.model.table.probabilities(self.theta))

    def draw_lumped(self, n: int, rng: Rng) -> Dataset:
        """The same dataset, in which a datum may be shown by another member of its class."""
        if isinstance(self.method, ByClasses):
            return self.method.draw_lumped(n, rng)
        return self.draw(n, rng)

    def draw(self, n: int, rng: Rng) -> Dataset:
        model = self.model
        if self.method is not None:
            return self.method.draw(n, rng)
        if not isinstance(model, ContinuousModel):
            return Dataset(model.table.states, self._on_the_table.draw(n, rng))
        states = np.array(model.sample(self.theta, n, rng), dtype=float)
        if states.shape != (n, model.site_count):
            raise InputError(
                f"the family's sample has shape {states.shape}, not {(n, model.site_count)}"
            )
        return model.dataset(states)


def _past_enumeration(model: DiscreteModel, theta: Floats, version: int) -> SamplingMethod:
    rng = stream("sampler pilot")
    exact: SamplingMethod | None = None
    if isinstance(model, BinaryModel):
        exact = PerfectSampling.prepare(model, theta, rng)
    if version == 1:
        return exact or LongChains.prepare(model, theta, rng)
    energies = model.pair_energies(theta)
    if exact is None and energies is not None:
        exact = Elimination.prepare(energies)
    exact = exact or Enumeration.prepare(model, theta)
    if exact is not None:
        return exact
    chains, ends = MixedChains.prepare(model, theta, rng)
    if chains.forgets:
        return chains
    tempering = Tempering.prepare(model, theta, ends, rng)
    # Rejection at a poor rate could take for ever, and its data would be in doubt all the same.
    return tempering if tempering and tempering.acceptance >= POOR_ACCEPTANCE else chains
