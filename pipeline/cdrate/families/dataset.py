"""A sample, and the order in which the batched methods read it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdrate.families.contract import DiscreteModel, Model
from cdrate.foundation.arrays import Floats, Ints, Rng, States

SOURCES = ("exact", "perfect_sampling", "long_chains")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows with their multiplicities. For an enumerable model the rows are its whole state table."""

    states: States
    counts: Ints
    source: str = "exact"
    mixing_z: float = float("nan")

    @classmethod
    def of(cls, model: Model, states: States) -> "Dataset":
        if isinstance(model, DiscreteModel) and model.enumerable:
            table = model.table
            return cls(table.states, np.bincount(table.index(states), minlength=len(table)))
        return cls(states, np.ones(len(states), dtype=np.int64))

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    @property
    def frequencies(self) -> Floats:
        return self.counts / self.n

    def expanded(self) -> States:
        return np.repeat(self.states, self.counts, axis=0)

    def batches(self, method: str, size: int, rng: Rng) -> Callable[[int], Ints]:
        """A function from a number of steps to their row numbers (step, datum); empty for full-batch methods."""
        remaining = self.counts.copy()

        def with_replacement(steps: int) -> Ints:
            return np.searchsorted(np.cumsum(self.counts), rng.integers(self.n, size=(steps, size)), "right")

        def one_pass(steps: int) -> Ints:
            taken = rng.multivariate_hypergeometric(remaining, steps * size)
            remaining[:] -= taken
            return rng.permutation(np.repeat(np.arange(len(taken)), taken)).reshape(steps, size)

        def whole(steps: int) -> Ints:
            return np.empty((steps, 0), dtype=np.int64)

        return {"minibatch": with_replacement, "online": one_pass}.get(method, whole)
