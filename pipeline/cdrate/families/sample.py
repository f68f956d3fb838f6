"""A dataset as users and their estimators see it."""

from dataclasses import dataclass

import numpy as np

from cdrate.families.contract import FamilyModel
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Array, Floats, Ints, States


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


def as_sample(model: FamilyModel, dataset: Dataset) -> Sample:
    seen = dataset.occupied()
    return Sample(model.finite.values(seen.states) if model.finite else seen.states, seen.counts)


def tallied(model: FamilyModel, states: States, counts: Floats | None = None) -> Dataset:
    """Return each distinct row once, so that neither the rows' order nor the use of counts can matter."""
    if model.tables.enumerable:
        distinct = model.tables.states.states
        group = model.tables.states.index(states)
    else:
        states = np.ascontiguousarray(states)
        keys = states.view(f"V{states[0].nbytes}").ravel()
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        distinct = states[first]
    return Dataset(distinct, np.bincount(group, counts, len(distinct)).astype(np.int64))
