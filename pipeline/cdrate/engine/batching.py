"""Cutting the cells into tasks of about a second each."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cdrate.engine.experiment import Experiment
from cdrate.foundation.arrays import Floats, Ints, Mask

TARGET_SECONDS = 1.0
SHORTEST_SECONDS = 0.1
MAX_BATCH_CELLS = 8192
MAX_BATCH_BYTES = 2**24
SPLIT_WAYS = 64


@dataclass(frozen=True)
class Batch:
    cells: Ints
    strikes: int = 0  # workers that died while they held these cells

    def split(self) -> list["Batch"]:
        parts = np.array_split(self.cells, min(len(self.cells), SPLIT_WAYS))
        return [
            Batch(part, max(self.strikes, 1) if len(self.cells) > 1 else self.strikes + 1)
            for part in parts
        ]


def row_costs(experiment: Experiment, todo: Mask) -> Floats:
    """The cost of one cell in each row of seeds; zero in rows with nothing to do."""
    seeds = todo.shape[-1]
    costs = np.zeros(todo.size // seeds)
    for row in np.flatnonzero(todo.reshape(-1, seeds).any(axis=1)).tolist():
        costs[row] = experiment.cost(experiment.layout.point(row * seeds))
    return costs


class Batcher:
    """Hands out batches lazily, so that memory does not grow with the grid, and learns the true pace."""

    def __init__(self, experiment: Experiment, todo: Mask, order: Iterator[Ints]) -> None:
        layout = experiment.layout
        self.order, self.seeds, self.costs = order, todo.shape[-1], row_costs(experiment, todo)
        self.total_cost = float(self.costs @ todo.reshape(-1, self.seeds).sum(axis=1))
        self.unsent_cost = self.total_cost
        self.most_cells = (
            1
            if layout.progress
            else max(1, min(MAX_BATCH_CELLS, MAX_BATCH_BYTES // layout.cell_bytes))
        )
        self.held: Ints = np.empty(0, dtype=np.int64)
        self.again: deque[Batch] = deque()
        self.paces: deque[float] = deque(maxlen=7)

    def cost(self, cells: Ints) -> float:
        return float(self.costs[cells // self.seeds].sum())

    def observe(self, cells: Ints, seconds: float) -> None:
        self.paces.append(seconds / self.cost(cells))

    def take(self, threads: int) -> Batch | None:
        if self.again:
            return self.again.popleft()
        while len(self.held) < self.most_cells and (more := next(self.order, None)) is not None:
            self.held = np.concatenate([self.held, more])
        if not len(self.held):
            return None
        # The median ignores batches that also compiled. Batches start short, and end short to finish together.
        pace = float(np.median(self.paces)) if len(self.paces) >= 3 else math.nan
        share = self.unsent_cost * pace / (4 * threads)
        budget = (
            SHORTEST_SECONDS
            if math.isnan(pace)
            else np.clip(share, SHORTEST_SECONDS, TARGET_SECONDS) / pace
        )
        running = np.cumsum(self.costs[self.held[: self.most_cells] // self.seeds])
        count = max(1, int(np.searchsorted(running, budget, "right")))
        cells, self.held = self.held[:count], self.held[count:]
        self.unsent_cost -= running[count - 1]
        return Batch(cells.copy())
