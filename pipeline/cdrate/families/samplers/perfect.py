"""Exact draws by coupling from the past (Propp & Wilson, 1996), through a bounding chain."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdrate.families.dataset import Dataset, SamplingMethod
from cdrate.families.discrete import DiscreteModel
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.streams import stream

PILOT_DATA = 32
FIRST_SWEEPS = 4
MOST_PILOT_SWEEPS = 64
BLOCK = 1024


@dataclass(frozen=True, eq=False)
class PerfectSampling(SamplingMethod):
    source = "perfect_sampling"
    model: DiscreteModel
    theta: Floats
    sweeps: int

    @classmethod
    def prepare(cls, model: DiscreteModel, theta: Floats, rng: Rng) -> Self | None:
        """Return None if a trial run does not coalesce. Giving up on a slow sample later would bias the data."""
        if model.updates.bounding_sweep is None:
            return None
        pilot = couple_from_the_past(model, theta, PILOT_DATA, rng, FIRST_SWEEPS, MOST_PILOT_SWEEPS)
        return None if pilot is None else cls(model, theta, pilot[1])

    def draw(self, n: int, rng: Rng) -> Dataset:
        blocks = []
        for first in range(0, n, BLOCK):
            size = min(BLOCK, n - first)
            block = couple_from_the_past(self.model, self.theta, size, rng, self.sweeps)
            assert block is not None
            blocks.append(block[0])
        return Dataset.of_rows(np.concatenate(blocks), self.source)


def couple_from_the_past(
    model: DiscreteModel, theta: Floats, n: int, rng: Rng, sweeps: int, give_up: float = math.inf
) -> tuple[States, int] | None:
    """Return the draws, and the sweeps that they took."""
    form, bounding_sweep = model.updates.sweeps, model.updates.bounding_sweep
    assert form is not None and bounding_sweep is not None
    key = int(rng.integers(2**63))
    empty = np.zeros((1, model.site_count), dtype=np.uint8)
    while sweeps <= give_up:
        low = np.repeat(form.pack(empty), n, axis=0)
        high = np.repeat(form.pack(empty + 1), n, axis=0)
        # Each restart from further back must meet the same noise again.
        for age in range(sweeps, 0, -1):
            bounding_sweep(theta, low, high, stream(key, age))
        if np.array_equal(low, high):
            return form.unpack(low), sweeps
        sweeps *= 2
    return None
