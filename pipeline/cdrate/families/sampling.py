"""Independent data from a law: exactly wherever that is affordable, and otherwise with a check."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from cdrate.families.contract import FamilyModel
from cdrate.families.dataset import Dataset, SamplingMethod
from cdrate.families.discrete import DiscreteModel
from cdrate.families.samplers.elimination import Elimination
from cdrate.families.samplers.enumeration import ByClasses, Enumeration
from cdrate.families.samplers.hidden_first import HiddenFirst
from cdrate.families.samplers.mixed_chains import MixedChains
from cdrate.families.samplers.perfect import PerfectSampling
from cdrate.families.samplers.tempering import POOR_ACCEPTANCE, Tempering
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.streams import Multinomial, stream
from cdrate.inputs.settings import SettingError

UPDATE_NANOSECONDS = 30  # of one site of one datum, for forecasts
MAX_DATASET_BYTES = 2**29


@dataclass(frozen=True, eq=False)
class Sampler:
    model: FamilyModel
    theta: Floats
    method: SamplingMethod | None  # None where the family's own table or sampler serves
    # What theory has found for this law, by key. It travels to the workers, which need not repeat it.
    found: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def choose(cls, model: FamilyModel, theta: Floats) -> Self:
        """Pick the sampler by a short trial run.

        The trial has its own random numbers, so every dataset of one model at one theta uses the
        same sampler.
        """
        return cls(model, theta, _sampling_method(model, theta))

    @property
    def source(self) -> str:
        return self.method.source if self.method else "exact"

    @property
    def is_outside(self) -> bool:
        """Whether the data come from outside the model, and theta is only its closest point."""
        return self.method is not None and self.method.points is not None

    @property
    def law(self) -> Dataset | None:
        """Of the data, as weighted states."""
        outside = self.method.points if self.method else None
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
        return Multinomial(self.model.tables.states.probabilities(self.theta))

    def draw_lumped(self, n: int, rng: Rng) -> Dataset:
        """Return the same dataset, in which a datum may be shown by another member of its class."""
        if isinstance(self.method, ByClasses):
            return self.method.draw_lumped(n, rng)
        return self.draw(n, rng)

    def draw(self, n: int, rng: Rng) -> Dataset:
        if self.method is not None:
            return self.method.draw(n, rng)
        if self.model.continuous:
            return Dataset.of_rows(self.model.continuous.sample(self.theta, n, rng))
        return Dataset(self.model.tables.states.states, self._on_the_table.draw(n, rng))


def check_held(model: FamilyModel, count: int, key: str = "") -> None:
    """Refuse more data than memory holds one by one."""
    most = MAX_DATASET_BYTES // (model.site_count * (1 if model.finite else 8))
    if count > most:
        raise SettingError(
            key, f"past the limit for a model whose data are held one by one; use {most:,} or less"
        )


def _sampling_method(model: FamilyModel, theta: Floats) -> SamplingMethod | None:
    """Choose the first method that serves: the exact ones, then checked chains, then tempering."""
    if model.tables.enumerable or not isinstance(model, DiscreteModel):
        return None
    if model.tables.classes is not None:
        return ByClasses(model.tables.classes, theta)
    rng = stream("sampler pilot")
    if model.latent:
        return HiddenFirst.prepare(model.latent, theta) or MixedChains.prepare(model, theta, rng)[0]
    energies = model.pair_energies(theta)
    exact = (
        PerfectSampling.prepare(model, theta, rng)
        or (None if energies is None else Elimination.prepare(energies))
        or Enumeration.prepare(model, theta)
    )
    if exact is not None:
        return exact
    chains, ends = MixedChains.prepare(model, theta, rng)
    if not chains.in_doubt:
        return chains
    tempering = Tempering.prepare(model, theta, ends, rng)
    # Rejection at a poor rate could take for ever, and its data would be in doubt all the same.
    return tempering if tempering and tempering.acceptance >= POOR_ACCEPTANCE else chains
