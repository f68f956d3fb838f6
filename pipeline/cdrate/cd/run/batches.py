"""The order in which the batched methods read a dataset."""

from collections.abc import Callable

import numpy as np

from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Ints, Rng

# From a number of steps to their row numbers (step, datum).
Batches = Callable[[int], Ints]


def whole_dataset(steps: int) -> Ints:
    """No rows are named: every step reads them all."""
    return np.empty((steps, 0), dtype=np.int64)


def batches_of(dataset: Dataset, method: str, size: int, rng: Rng) -> Batches:
    remaining = dataset.counts.copy()

    def with_replacement(steps: int) -> Ints:
        data = rng.integers(dataset.n, size=(steps, size))
        return np.searchsorted(np.cumsum(dataset.counts), data, "right")

    def one_pass(steps: int) -> Ints:
        taken = rng.multivariate_hypergeometric(remaining, steps * size)
        remaining[:] -= taken
        return rng.permutation(np.repeat(np.arange(len(taken)), taken)).reshape(steps, size)

    return {"minibatch": with_replacement, "online": one_pass}.get(method, whole_dataset)


def in_order(size: int) -> Batches:
    """One pass over independent draws that stand in the order of drawing, and so need no shuffle."""
    taken = 0

    def following(steps: int) -> Ints:
        nonlocal taken
        taken += steps * size
        return np.arange(taken - steps * size, taken).reshape(steps, size)

    return following
