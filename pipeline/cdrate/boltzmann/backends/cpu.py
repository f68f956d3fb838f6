"""The NumPy back end."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from cdrate.boltzmann.backends import lookups, units
from cdrate.boltzmann.backends.contract import Backend, Coins, Factor, Item, Result
from cdrate.foundation.arrays import Array, Rng

FEWEST_ROUNDED_ROWS = 100  # chains times sweeps: fewer do not repay the rounding


class Cpu(Backend):
    """The number of threads changes the time, and never a result."""

    xp = np
    block_rows = 512
    most_particles: int | None = 128

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        self._pool_seconds = 0.0

    def array(self, values: Any, dtype: Any = None) -> Array:
        return np.asarray(values, dtype=np.float32 if dtype is None else dtype)

    def numpy(self, values: Array) -> Array:
        return values

    def logistic(self, inputs: Array, bias: Array, scale: float = 1.0) -> Array:
        return units.logistic(inputs, bias, scale)

    def factor(self, matrix: Array) -> Factor:
        return lookups.factor(matrix)

    def chain_factors(self, matrix: Array, rows: int) -> tuple[Factor, Factor] | None:
        return lookups.rounded_factors(matrix) if rows >= FEWEST_ROUNDED_ROWS else None

    def coins(self, rng: Rng) -> Coins:
        return units.SharedCoins(rng, self.threads)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        items = list(items)
        if self._pool is None or len(items) == 1:
            yield from map(work, items)
            return
        handling = np.geterr()  # which is each thread's own

        def timed(item: Item) -> tuple[Result, float]:
            started = time.thread_time()
            with np.errstate(**handling):
                return work(item), time.thread_time() - started

        # One round at a time, so that finished results do not pile up.
        for first in range(0, len(items), self.threads):
            for result, seconds in self._pool.map(timed, items[first : first + self.threads]):
                self._pool_seconds += seconds
                yield result

    def clock(self) -> float:
        return time.thread_time() + self._pool_seconds


CPU = Cpu()
