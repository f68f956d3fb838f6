"""Exact draws from a machine with few hidden units: those from their own law, then the visible ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from cdrate.families.abilities import HiddenUnits
from cdrate.families.dataset import Dataset, SamplingMethod
from cdrate.families.state_tables import all_states
from cdrate.foundation.arrays import Floats, Rng, row_blocks

MOST_ENTRIES = 2**24


@dataclass(frozen=True, eq=False)
class HiddenFirst(SamplingMethod):
    visible: Floats  # the biases
    weights: Floats
    law: Floats  # of the hidden states, in counting order

    @classmethod
    def prepare(cls, machine: HiddenUnits, theta: Floats) -> Self | None:
        """Return None if the hidden states are too many to list."""
        if 2**machine.hidden * max(machine.visible, machine.hidden) > MOST_ENTRIES:
            return None
        visible, hidden, weights = machine.layers(theta)
        states = all_states(np.full(machine.hidden, 2))
        energy = states @ hidden + np.logaddexp(0, states @ weights.T + visible).sum(axis=1)
        return cls(visible, weights, softmax(energy))

    def draw(self, n: int, rng: Rng) -> Dataset:
        states = np.empty((n, len(self.visible)), dtype=np.uint8)
        places = np.arange(self.weights.shape[1])[::-1]
        for rows in row_blocks(n, len(self.visible)):
            hidden = rng.choice(len(self.law), (len(states[rows]), 1), p=self.law) >> places & 1
            chances = expit(hidden @ self.weights.T + self.visible)
            states[rows] = rng.random(chances.shape) < chances
        return Dataset.of_rows(states)
