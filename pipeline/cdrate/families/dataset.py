"""A sample of n data, and what every way of drawing one provides."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cdrate.foundation.arrays import Floats, Ints, Rng, States

MAX_N = 10**12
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
        """Return the weighted mean of values that have one row for each of the dataset's."""
        return np.tensordot(self.frequencies, values, 1)

    def covariance(self, values: Floats) -> Floats:
        centred = values - self.mean(values)
        return (centred.T * self.frequencies) @ centred

    def expanded(self) -> States:
        """Return one row for each datum."""
        return np.repeat(self.states, self.counts, axis=0)

    def occupied(self) -> "Dataset":
        """Return the rows that occur."""
        occurs = self.counts > 0
        return Dataset(self.states[occurs], self.counts[occurs])


class SamplingMethod(ABC):
    """It is prepared once for a law, and sent to the workers."""

    source: ClassVar[str] = "exact"
    # Whether its preparation already failed to show that the data follow the law.
    in_doubt: bool = False
    points: Dataset | None = None  # the data's law as weighted states, where it is not the model's
    sweeps: int = 1  # of each of its chains

    @abstractmethod
    def draw(self, n: int, rng: Rng) -> Dataset: ...

    @property
    def sweeps_a_datum(self) -> float:
        """Its rough cost."""
        return self.sweeps
