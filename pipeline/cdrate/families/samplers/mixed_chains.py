"""One Gibbs chain a datum, where chains from scattered starts are seen to forget where they were."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdrate.families.dataset import Dataset, SamplingMethod
from cdrate.families.discrete import DiscreteModel
from cdrate.families.samplers.checks import memory_z
from cdrate.families.walking import GIBBS_SWEEP, fastest_walker, gibbs_sweep
from cdrate.foundation.arrays import Floats, Rng, States

PILOT_CHAINS = 1024
MOST_PILOT_SWEEPS = 128
PILOT_Z = 2.0
# The pilot sees a correlation of about 0.15, and this power of it is under one in a million.
SAFETY_FACTOR = 8


@dataclass(frozen=True, eq=False)
class MixedChains(SamplingMethod):
    source = "mixed_chains"
    model: DiscreteModel
    theta: Floats
    sweeps: int
    in_doubt: bool

    @classmethod
    def prepare(cls, model: DiscreteModel, theta: Floats, rng: Rng) -> tuple[Self, States]:
        """Find the chains' length by a trial run. Its last states are returned too, as they show the modes."""
        starts = scattered_starts(model, PILOT_CHAINS, rng)
        lag = 2
        states = walked(model, theta, starts, lag, rng)
        while True:
            before = states
            states = walked(model, theta, before, lag, rng)
            memory = max(memory_z(model, theta, earlier, states) for earlier in (starts, before))
            if memory <= PILOT_Z or lag >= MOST_PILOT_SWEEPS:
                return cls(model, theta, SAFETY_FACTOR * lag, not memory <= PILOT_Z), states
            lag *= 2

    def draw(self, n: int, rng: Rng) -> Dataset:
        model, theta = self.model, self.theta
        starts = scattered_starts(model, n, rng)
        halfway = walked(model, theta, starts, self.sweeps // 2, rng)
        states = walked(model, theta, halfway, self.sweeps // 2, rng)
        if self.in_doubt:
            return Dataset.of_rows(states, self.source, math.inf)
        memory = max(memory_z(model, theta, earlier, states) for earlier in (starts, halfway))
        return Dataset.of_rows(states, self.source, memory)


def scattered_starts(model: DiscreteModel, count: int, rng: Rng) -> States:
    """Draw starts of which each is uniform, or else has all its sites at one level."""
    uniform = rng.integers(model.levels, size=(count, model.site_count), dtype=np.uint8)
    level = rng.integers(model.levels.max(), size=(count, 1), dtype=np.uint8)
    constant = np.minimum(level, (model.levels - 1).astype(np.uint8))
    return np.where(rng.random((count, 1)) < 0.5, uniform, constant)


def walked(model: DiscreteModel, theta: Floats, states: States, sweeps: int, rng: Rng) -> States:
    """Return the states after so many Gibbs sweeps."""
    latent = model.latent
    walker = (
        latent.block_walker(rng) if latent else fastest_walker(model, gibbs_sweep, GIBBS_SWEEP, rng)
    )
    moved = walker.arrange(states)
    walker.walk(theta, moved, sweeps)
    return np.ascontiguousarray(moved)
