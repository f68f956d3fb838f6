"""Exact draws from every state's energy, where the states can be visited once but not kept.

Only the law of the leading sites, the head, is kept. The few tails of a drawn head are visited again.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from cdrate.families.dataset import Dataset
from cdrate.families.discrete import DiscreteModel
from cdrate.families.samplers.contract import SamplingMethod
from cdrate.foundation.arrays import Floats, Ints, Rng, States, row_blocks
from cdrate.foundation.streams import draw_rows

MOST_STATES = 2**22
MOST_STATISTICS = 2**28  # states times parameters
FEWEST_TAILS = 32


@dataclass(frozen=True, eq=False)
class Enumeration(SamplingMethod):
    model: DiscreteModel
    theta: Floats
    tails: int  # states for each head
    head_law: Floats

    @classmethod
    def prepare(cls, model: DiscreteModel, theta: Floats) -> Self | None:
        """None if there are too many states."""
        states = math.prod(model.levels.tolist())
        if states > MOST_STATES or states * model.dimension > MOST_STATISTICS:
            return None
        tail_counts = np.cumprod(model.levels[::-1])
        tails = int(tail_counts[np.argmax(tail_counts >= min(FEWEST_TAILS, states))])
        heads = np.arange(states // tails)
        log_masses = [
            logsumexp(_energies(model, theta, heads[rows], tails), axis=1)
            for rows in row_blocks(len(heads), tails * model.site_count)
        ]
        return cls(model, theta, tails, softmax(np.concatenate(log_masses)))

    @property
    def sweeps_a_datum(self) -> float:
        return self.tails / 4

    def draw(self, n: int, rng: Rng) -> Dataset:
        heads = rng.choice(len(self.head_law), size=n, p=self.head_law)
        blocks = []
        for rows in row_blocks(n, self.tails * self.model.site_count):
            distinct, which = np.unique(heads[rows], return_inverse=True)
            chances = softmax(_energies(self.model, self.theta, distinct, self.tails), axis=1)
            numbers = heads[rows] * self.tails + draw_rows(chances[which], rng)
            blocks.append(_states(self.model, numbers))
        return Dataset.of_rows(np.concatenate(blocks))


def _states(model: DiscreteModel, numbers: Ints) -> States:
    """From their places in counting order."""
    return np.stack(np.unravel_index(numbers, model.levels.tolist()), axis=1).astype(np.uint8)


def _energies(model: DiscreteModel, theta: Floats, heads: Ints, tails: int) -> Floats:
    numbers = heads[:, None] * tails + np.arange(tails)
    return model.energy(theta, _states(model, numbers.ravel())).reshape(numbers.shape)
