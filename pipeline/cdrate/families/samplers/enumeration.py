"""Exact draws from a model that has too many states for a table, but few enough to visit each once."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from cdrate.families.dataset import Dataset, SamplingMethod
from cdrate.families.discrete import DiscreteModel
from cdrate.families.lumping import ClassTable, states_at
from cdrate.foundation.arrays import Floats, Ints, Rng, row_blocks
from cdrate.foundation.streams import Multinomial, draw_rows

MOST_STATES = 2**22
MOST_STATISTICS = 2**28  # states times parameters
FEWEST_TAILS = 32


@dataclass(frozen=True, eq=False)
class ByClasses(SamplingMethod):
    """First the classes' counts, and then members, which are equally likely within a class."""

    table: ClassTable
    theta: Floats

    def draw_lumped(self, n: int, rng: Rng) -> Dataset:
        return Dataset(self.table.states, self._law.draw(n, rng))

    def draw(self, n: int, rng: Rng) -> Dataset:
        table = self.table
        counts = self.draw_lumped(n, rng).counts
        if n <= len(table.class_of):
            classes = rng.permutation(np.repeat(np.arange(len(table)), counts))
            starts = np.cumsum(table.sizes) - table.sizes
            places = starts[classes] + rng.integers(table.sizes[classes])
            return Dataset.of_rows(states_at(table.levels, self._members[places]))
        shares = zip(counts, table.sizes, strict=True)
        by_member = np.concatenate(
            [rng.multinomial(count, np.full(size, 1 / size)) for count, size in shares]
        )
        places = np.flatnonzero(by_member)
        return Dataset(states_at(table.levels, self._members[places]), by_member[places])

    @cached_property
    def _law(self) -> Multinomial:
        return Multinomial(self.table.probabilities(self.theta))

    @cached_property
    def _members(self) -> Ints:
        """The states' places in counting order, class by class."""
        return np.argsort(self.table.class_of, kind="stable")


@dataclass(frozen=True, eq=False)
class Enumeration(SamplingMethod):
    """It keeps the law of the leading sites, the head, and visits the tails of a drawn head again."""

    model: DiscreteModel
    theta: Floats
    tails: int  # states for each head
    head_law: Floats

    @classmethod
    def prepare(cls, model: DiscreteModel, theta: Floats) -> Self | None:
        """Compute the law of the head, or return None if there are too many states."""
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
            blocks.append(states_at(self.model.levels, numbers))
        return Dataset.of_rows(np.concatenate(blocks))


def _energies(model: DiscreteModel, theta: Floats, heads: Ints, tails: int) -> Floats:
    numbers = heads[:, None] * tails + np.arange(tails)
    return model.energy(theta, states_at(model.levels, numbers.ravel())).reshape(numbers.shape)
