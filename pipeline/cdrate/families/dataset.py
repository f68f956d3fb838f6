"""A sample of n data."""

import math
from dataclasses import dataclass

import numpy as np

from cdrate.foundation.arrays import Floats, Ints, States

# The position of a source is its flag value in a store: add new ones at the end.
SOURCES = ("exact", "perfect_sampling", "long_chains", "mixed_chains", "tempering")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows with their multiplicities. For an enumerable model the rows are its whole state table.

    With weights in place of counts, it stands for a whole law.
    """

    states: States
    counts: Ints
    source: str = "exact"
    mixing_z: float = math.nan

    @classmethod
    def of_rows(
        cls, states: States, source: str = "exact", mixing_z: float = math.nan
    ) -> "Dataset":
        return cls(states, np.ones(len(states), dtype=np.int64), source, mixing_z)

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    @property
    def frequencies(self) -> Floats:
        return self.counts / self.counts.sum()

    def mean(self, values: Floats) -> Floats:
        """Of values that have one row for each of its own."""
        return np.tensordot(self.frequencies, values, 1)

    def covariance(self, values: Floats) -> Floats:
        centred = values - self.mean(values)
        return (centred.T * self.frequencies) @ centred

    def expanded(self) -> States:
        """One row for each datum."""
        return np.repeat(self.states, self.counts, axis=0)

    def occupied(self) -> "Dataset":
        """Return the rows that occur."""
        occurs = self.counts > 0
        return Dataset(self.states[occurs], self.counts[occurs])
