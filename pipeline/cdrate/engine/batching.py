"""Cutting the cells into tasks by their measured time."""

import statistics
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from cdrate.engine.experiment import Experiment
from cdrate.foundation.arrays import Floats, Ints, Mask
from cdrate.store.layout import Layout
from cdrate.store.writer import Piece

TARGET_SECONDS = 1.0
SHORTEST_SECONDS = 0.1
# A large cluster gets longer tasks: they cost the driver less, and fill blocks that workers can pack.
USUAL_TASKS_A_SECOND = 5
MOST_TASKS_A_SECOND = 50
LONGEST_TARGET_SECONDS = 20.0
BATCHES_LEFT_A_THREAD = 3  # toward the end they shrink, so that all threads finish together
STRETCH = 1.5  # of the target, to take in a whole block
# The driver packs the cells of a cut block. Twice its measured time, as it has other work too.
PACKING_SECONDS_A_CELL = 8e-5
MAX_BATCH_BYTES = 2**24
SPLIT_WAYS = 64
PACES_KEPT = 7
MOST_COSTED_ROWS = 1000
FEWEST_COSTED_LABELS = 3


@dataclass(frozen=True)
class Batch:
    cells: Ints
    is_whole: bool = False  # a block of the store, which the worker packs
    crashes: int = 0  # workers that crashed while they held these cells
    losses: int = 0  # workers that were lost with them, through no known fault of theirs
    ran_out_of_memory: bool = False  # once, so that another MemoryError is the cell's own

    def __getitem__(self, which: slice | Ints) -> "Batch":
        """Some of its cells, with its record."""
        return replace(self, cells=self.cells[which], is_whole=False)

    def split(self) -> list["Batch"]:
        count = len(self.cells)
        return [self[part] for part in np.array_split(np.arange(count), min(count, SPLIT_WAYS))]


def row_costs(experiment: Experiment, todo: Mask) -> Floats:
    """The estimated cost of one cell in each row of seeds; zero in rows with nothing to do."""
    seeds = todo.shape[-1]
    has_work = todo.reshape(-1, seeds).any(axis=1)
    rows = np.flatnonzero(has_work)
    stand_ins = rows if len(rows) <= MOST_COSTED_ROWS else _stand_ins(experiment.layout)[rows]
    costed, which = np.unique(stand_ins, return_inverse=True)
    points = (experiment.layout.point(row * seeds) for row in costed.tolist())
    costs = np.zeros(todo.size // seeds)
    costs[rows] = np.array([experiment.cost(point) for point in points])[which]
    return costs


def _stand_ins(layout: Layout) -> Ints:
    """For each row a near one, on a grid whose longest axes of numbers are thinned out."""
    axes = layout.axes[:-1]
    kept = np.array([len(axis) for axis in axes])
    is_numeric = np.array([axis.numeric for axis in axes])
    while kept.prod() > MOST_COSTED_ROWS and (kept * is_numeric).max() > FEWEST_COSTED_LABELS:
        kept[(kept * is_numeric).argmax()] //= 2
    middles = [
        (2 * (np.arange(len(axis)) * count // len(axis)) + 1) * len(axis) // (2 * count)
        for axis, count in zip(axes, kept.tolist(), strict=True)
    ]
    return np.ravel_multi_index(np.ix_(*middles), layout.shape[:-1]).ravel()


class Batcher:
    """Hands out batches lazily, so that memory does not grow with the grid.

    Estimates only compare rows that have not been measured with those that have: until a first
    measurement, a batch is one cell, or as many as are computed at once.
    """

    def __init__(
        self, experiment: Experiment, todo: Mask, costs: Floats, order: Iterator[Piece]
    ) -> None:
        layout = experiment.layout
        self.experiment = experiment
        self.order = order
        self.seeds = todo.shape[-1]
        self.costs = costs
        self.unsent_cost = float(costs @ todo.reshape(-1, self.seeds).sum(axis=1))
        self.unsent_cells = int(todo.sum())
        self.most_cells = 1 if layout.progress else max(1, MAX_BATCH_BYTES // layout.cell_bytes)
        self.returned: deque[Batch] = deque()  # which go before any new piece
        self.measured = np.full(len(self.costs), np.nan)  # seconds a cell, by row
        self.paces: deque[float] = deque(maxlen=PACES_KEPT)  # measured over estimated

    def cost(self, cells: Ints) -> float:
        return float(self.costs[cells // self.seeds].sum())

    def observe(self, cell_seconds: Mapping[int, float]) -> None:
        for row, seconds in cell_seconds.items():
            self.measured[row] = seconds
            self.paces.append(seconds / self.costs[row])

    @property
    def pace(self) -> float:
        """The median ignores batches that also compiled."""
        return statistics.median_low(self.paces) if self.paces else 0.0

    @property
    def unsent_seconds(self) -> float:
        return self.unsent_cost * self.pace

    def target_seconds(self, threads: int) -> float:
        longest = np.clip(threads / USUAL_TASKS_A_SECOND, TARGET_SECONDS, LONGEST_TARGET_SECONDS)
        shortest = np.clip(threads / MOST_TASKS_A_SECOND, SHORTEST_SECONDS, longest)
        share = self.unsent_seconds / (BATCHES_LEFT_A_THREAD * threads)
        return float(np.clip(share, shortest, longest))

    def give_back(self, *batches: Batch) -> None:
        for batch in reversed(batches):
            if len(batch.cells):
                self.returned.appendleft(batch)
                self.unsent_cost += self.cost(batch.cells)
                self.unsent_cells += len(batch.cells)

    def take(self, threads: int) -> Batch | None:
        """Return the next piece, or as much of it as takes about the target time."""
        if self.returned:
            batch = self.returned.popleft()
        elif piece := next(self.order, None):
            batch = Batch(*piece)
        else:
            return None
        running = np.cumsum(self.seconds(batch.cells))
        size = len(running)
        if not self._goes_uncut(batch, running[-1], threads):
            size = max(int(np.searchsorted(running, self.target_seconds(threads), "right")), 1)
        size = self._filled_up(batch.cells, min(size, self.most_cells if self.paces else 1))
        self.unsent_cost -= self.cost(batch.cells)
        self.unsent_cells -= len(batch.cells)
        self.give_back(batch[size:])
        return batch if size == len(running) else batch[:size]

    def outruns_driver(self, piece: Piece | Batch, threads: int) -> bool:
        """Whether it is a block whose cells are computed faster than the driver could pack them."""
        seconds = self.seconds(piece.cells).mean() / threads
        return piece.is_whole and bool(self.paces) and seconds < PACKING_SECONDS_A_CELL

    def _goes_uncut(self, batch: Batch, seconds: float, threads: int) -> bool:
        """It nearly fits; or it is a block that would outrun the driver's packing, far from the end."""
        if seconds <= STRETCH * self.target_seconds(threads):
            return True
        end_if_uncut = self.unsent_seconds / threads + seconds
        is_early = end_if_uncut < self.unsent_cells * PACKING_SECONDS_A_CELL
        return is_early and self.outruns_driver(batch, threads)

    def _filled_up(self, cells: Ints, size: int) -> int:
        """With the further seeds that cost next to nothing beside the last of these cells."""
        last = int(cells[size - 1])
        at_once = self.experiment.seeds_at_once(self.experiment.layout.point(last))
        first, stop = np.searchsorted(cells // self.seeds, last // self.seeds + np.arange(2))
        return int(min(size + (first - size) % at_once, stop))

    def seconds(self, cells: Ints) -> Floats:
        """What each is expected to take."""
        rows = cells // self.seeds
        measured = self.measured[rows]
        return np.where(np.isnan(measured), self.costs[rows] * self.pace, measured)
