"""Exact draws where the states are too many for a table, but their classes are few."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdrate.families.class_table import ClassTable
from cdrate.families.dataset import Dataset
from cdrate.families.lumping import states_at
from cdrate.families.samplers.contract import SamplingMethod
from cdrate.foundation.arrays import Floats, Ints, Rng
from cdrate.foundation.streams import Multinomial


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
