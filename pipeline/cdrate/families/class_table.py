"""A state table whose rows are classes of states."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cdrate.families.dataset import Dataset
from cdrate.families.lumping import Tabulable, states_at
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class ClassTable(StateTable):
    """A row shows its class's first state. Its carrier is the whole class's, so its law is theirs."""

    class_of: Ints  # for each state, in counting order
    sizes: Ints
    member_log_carrier: Floats

    @classmethod
    def of(cls, model: Tabulable, class_of: Ints) -> Self:
        _, firsts, sizes = np.unique(class_of, return_index=True, return_counts=True)
        states = states_at(model.levels, firsts)
        log_carrier = model.log_carrier(states)
        return cls(
            levels=model.levels,
            strides=len(class_of) // np.cumprod(model.levels),
            states=states,
            phi=np.ascontiguousarray(model.statistics(states), dtype=float),
            log_carrier=log_carrier + np.log(sizes),
            class_of=class_of,
            sizes=sizes,
            member_log_carrier=log_carrier,
        )

    def rows_at(self, numbers: Ints) -> Ints:
        return self.class_of[numbers].astype(np.int64)

    def state_energy(self, theta: Floats) -> Floats:
        return self.phi @ theta + self.member_log_carrier

    def gather(self, dataset: Dataset) -> Dataset:
        """Its counts added up by class. Each datum is replaced by its class's first state."""
        if dataset.states is self.states:
            return dataset
        occupied = dataset.counts.nonzero()[0]
        counts = dataset.counts[occupied]
        totals = np.bincount(self.index(dataset.states[occupied]), counts, len(self))
        return Dataset(self.states, totals.astype(counts.dtype), dataset.source, dataset.mixing_z)
