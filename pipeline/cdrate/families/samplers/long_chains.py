"""Chains from the lowest and highest states: version 1 of the numerics, kept for its stores.

The two halves can agree with each other and still miss the weights of the modes.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdrate.families.dataset import Dataset
from cdrate.families.discrete import DiscreteModel
from cdrate.families.samplers.contract import SamplingMethod
from cdrate.families.walking import GIBBS_SWEEP, fastest_walker, gibbs_sweep
from cdrate.foundation.arrays import Floats, Rng, States, row_blocks

PILOT_CHAINS = 512
MOST_PILOT_SWEEPS = 256
PILOT_Z = 2
SAFETY_FACTOR = 8
FEWEST_CHECKED = 4


@dataclass(frozen=True, eq=False)
class LongChains(SamplingMethod):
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
        walker = fastest_walker(self.model, gibbs_sweep, GIBBS_SWEEP, rng)
        states = walker.arrange(states)
        walker.walk(self.theta, states, self.sweeps)
        states = np.ascontiguousarray(states)
        mixing_z = self._between_halves(states) if n >= FEWEST_CHECKED else math.nan
        return Dataset.of_rows(states, self.source, mixing_z)

    def _between_halves(self, states: States) -> float:
        """The larger z-score, of the energy and of the mean level."""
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
