"""What the algorithms ask of a back end. They are written once, over `xp` and these few operations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from scipy.special import softmax

from cdrate.foundation.arrays import Array, Ints, Rng

Item = TypeVar("Item")
Result = TypeVar("Result")


class Factor:
    """A matrix laid out once, for any number of products. It must not change meanwhile."""

    def __init__(self, matrix: Array, xp: Any) -> None:
        self.matrix = matrix
        self.xp = xp

    def times(self, bits: Array, out: Array | None = None) -> Array:
        """Return bits @ matrix, for an array of 0s and 1s."""
        return self.xp.matmul(bits, self.matrix, out=out)


class Coins(ABC):
    @abstractmethod
    def toss(self, chances: Array) -> Array:
        """Return a Bernoulli draw for each entry, in the same type."""

    def shared_out(self, rows: int) -> "list[tuple[slice, Coins]]":
        """Return runs of rows that can be sampled side by side, each with its own coins."""
        return [(slice(None), self)]


class Backend(ABC):
    xp: Any  # the module of array functions: NumPy or PyTorch, as far as they agree
    block_rows: int  # data whose posterior is held at once
    # Whether reading a value makes the host wait for the device's queue of work.
    is_remote = False
    most_particles: int | None = None  # that AIS anneals together

    @abstractmethod
    def array(self, values: Any, dtype: Any = None) -> Array:
        """Return the values on the device, as float32 or the given type of `xp`; copied only if need be."""

    @abstractmethod
    def numpy(self, values: Array) -> Array: ...

    def resident(self, data: Array) -> Array:
        """Return the training data on the device, where they stay from epoch to epoch."""
        return data

    def indices(self, rows: Ints) -> Array:
        return rows

    def full(self, count: int, value: float) -> Array:
        """Return a constant vector in double precision, made on the device."""
        return np.full(count, value)

    def softmax(self, rows: Array) -> Array:
        return softmax(rows, axis=1)

    def versions(self) -> dict[str, str]:
        """Return what its results depend on, beside NumPy and the processor."""
        return {}

    def factor(self, matrix: Array) -> Factor:
        return Factor(matrix, self.xp)

    def chain_factors(self, matrix: Array, rows: int) -> tuple[Factor, Factor] | None:
        """Return quicker, rounded factors of a matrix and its transpose, if so many rows will repay them."""
        return None

    @abstractmethod
    def logistic(self, inputs: Array, bias: Array, scale: float = 1.0) -> Array:
        """Return 1 / (1 + exp(-(scale inputs + bias))). It may be written over `inputs`."""

    @abstractmethod
    def coins(self, rng: Rng) -> Coins: ...

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterable[Result]:
        """Return the results in order, perhaps computed side by side."""
        return map(work, items)

    @abstractmethod
    def clock(self) -> float:
        """Return seconds of work so far, from any origin."""
