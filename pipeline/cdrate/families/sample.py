"""A dataset as users and their estimators see it."""

from dataclasses import dataclass

import numpy as np

from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Array, Ints


@dataclass(frozen=True, eq=False)
class Sample:
    """n independent data, with equal ones taken together where the model is small.

    Attributes:
        states: One row of site values for each datum, or for each state that occurs.
        counts: How often each row occurs. They sum to n.
    """

    states: Array
    counts: Ints

    @property
    def n(self) -> int:
        """The number of data."""
        return int(self.counts.sum())

    def expanded(self) -> Array:
        """Write the data out.

        Returns:
            One row for each datum. Equal states stand together, so the order is not random.
        """
        return np.repeat(self.states, self.counts, axis=0)


def as_sample(model: Model, dataset: Dataset) -> Sample:
    occurs = dataset.counts > 0
    states = dataset.states[occurs]
    return Sample(model.finite.values(states) if model.finite else states, dataset.counts[occurs])
