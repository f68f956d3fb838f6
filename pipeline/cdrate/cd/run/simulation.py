"""Whole runs, in blocks of steps, so that memory never grows with the horizon."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from cdrate.cd.methods import Batches, in_order
from cdrate.cd.run.paths import LANE_PATHS, is_compiled_in_lanes, lane_table, open_steps
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.stepping import Steps
from cdrate.cd.run.summary import Block, RunSummary, summarise
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.llvm.vectors import WIDTH

# They decide where sums are cut, and so the last bits of an average.
LONGEST_BLOCK = 4096
MOST_BLOCK_ENTRIES = 2**19
MOST_SEEDS = 256
MOST_ENTRIES = 2**22  # in the blocks of the seeds that run together
# A run's place among the datasets, and what is given each of that run's blocks.
Watcher = tuple[int, Callable[[Block], None]]


def run_seeds(
    settings: RunSettings,
    path: str,
    truth: Floats,
    datasets: Sequence[Dataset],
    starts: Floats,
    rngs: Sequence[Rng],
    watchers: Sequence[Watcher] = (),
) -> list[RunSummary]:
    """Run CD on each dataset. Runs go side by side where the path allows, which changes no result."""
    summaries = []
    size = seeds_together(settings, path)
    for first in range(0, len(datasets), size):
        group = slice(first, first + size)
        run = simulate(settings, path, datasets[group], starts[group], rngs[group])
        watched = _watched(run, watchers, first)
        is_in_lanes = is_compiled_in_lanes(path, settings)
        summaries += summarise(settings, truth, watched, len(datasets[group]), is_in_lanes)
    return summaries


def _watched(run: Iterable[Block], watchers: Sequence[Watcher], first: int) -> Iterator[Block]:
    for block in run:
        for place, watch in watchers:
            if first <= place < first + len(block.before):
                watch(block.of_run(place - first))
        yield block


def seeds_together(settings: RunSettings, path: str) -> int:
    """Return how many seeds a path can run side by side."""
    if path not in LANE_PATHS:
        return 1
    if is_compiled_in_lanes(path, settings):
        return WIDTH
    if settings.boundary.reach or not all(each.is_pure for each in settings.callbacks):
        return 1
    length, widest = _block_shape(settings)
    fitting = MOST_ENTRIES // (min(length, settings.steps) * widest)
    return WIDTH * max(min(fitting, MOST_SEEDS) // WIDTH, 1)


def simulate(
    settings: RunSettings,
    path: str,
    datasets: Sequence[Dataset],
    starts: Floats,
    rngs: Sequence[Rng],
) -> Iterator[Block]:
    """Simulate up to `seeds_together` runs."""
    table = lane_table(settings) if path in LANE_PATHS else None
    if table is not None:
        datasets = [table.gather(dataset) for dataset in datasets]
    steps = open_steps(path, settings, datasets, rngs)
    if path == "diffusion" and settings.method.is_one_pass:
        return blocks(settings, steps, starts, [in_order(settings.batch)])
    batches = [
        settings.method.batches(dataset, settings.batch, rng)
        for dataset, rng in zip(datasets, rngs, strict=True)
    ]
    return blocks(settings, steps, starts, batches)


def blocks(
    settings: RunSettings, steps: Steps, starts: Floats, batches: Sequence[Batches]
) -> Iterator[Block]:
    thetas = np.array(starts, dtype=float)
    length, _ = _block_shape(settings)
    for first in range(1, settings.steps + 1, length):
        t = np.arange(first, min(first + length, settings.steps + 1))
        etas = settings.schedule.rates(t.astype(float))
        picks = np.array([next_rows(len(t)) for next_rows in batches])
        iterates, frozen = steps.advance(thetas, etas, picks)
        yield Block(t, etas, thetas, iterates, frozen)
        thetas = iterates[:, -1].copy()


def _block_shape(settings: RunSettings) -> tuple[int, int]:
    """Return the steps in a block, and the most numbers that one of them holds."""
    batch = settings.batch if settings.method.reads_batches else 1
    widest = max(settings.model.dimension, batch)
    return min(LONGEST_BLOCK, max(1, MOST_BLOCK_ENTRIES // widest)), widest
