"""Many seeds in step with each other, where each step returns to Python. They share its cost."""

from collections.abc import Callable, Sequence

import numpy as np

from cdrate.cd.run.boundary import project
from cdrate.cd.run.paths import on_lane_table, open_gradients
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.simulation import (
    Block,
    RunSummary,
    Summariser,
    batches_of_runs,
    block_shape,
    block_steps,
)
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.compiling import compiled
from cdrate.foundation.llvm.vectors import WIDTH

Watcher = Callable[[Block], None]
MOST_SEEDS = 256
MOST_ENTRIES = 2**22  # of all their blocks


def seeds_together(settings: RunSettings) -> int:
    """Return how many seeds may run together, so that their blocks fit in memory."""
    if not all(each.is_pure for each in settings.callbacks):
        return 1
    length, widest = block_shape(settings)
    fitting = MOST_ENTRIES // (min(length, settings.steps) * widest)
    return WIDTH * max(min(fitting, MOST_SEEDS) // WIDTH, 1)


def run_together(
    settings: RunSettings,
    path: str,
    truth: Floats,
    datasets: Sequence[Dataset],
    starts: Floats,
    rngs: Sequence[Rng],
    watchers: Sequence[Sequence[Watcher]],
) -> list[RunSummary]:
    """Run CD on each dataset. Each run is what `simulate` gives alone."""
    datasets = on_lane_table(settings, datasets)
    gradients = open_gradients(path, settings, datasets, rngs)
    next_picks = batches_of_runs(settings, datasets, rngs)
    thetas = np.array(starts, dtype=float)
    take_step = settings.optimizer.stepper(*thetas.shape)
    boundary = settings.boundary
    summarisers = [Summariser(settings, truth) for _ in datasets]
    with np.errstate(all="ignore"):
        for t in block_steps(settings):
            etas = settings.schedule.rates(t.astype(float))
            picks = next_picks(len(t))
            before = thetas.copy()
            iterates = np.empty((len(thetas), len(t), len(truth)))
            for step, eta in enumerate(etas.tolist()):
                thetas = take_step(thetas, gradients(thetas, picks, step), eta)
                if boundary.projects:
                    _project_each(boundary.weights, boundary.radius, thetas)
                iterates[:, step] = thetas
            for run, (summariser, own) in enumerate(zip(summarisers, watchers, strict=True)):
                block = Block(t, etas, before[run], iterates[run], np.zeros(len(t), dtype=bool))
                for watcher in (*own, summariser.add):
                    watcher(block)
            if all(each.summary.diverged for each in summarisers):
                break
    return [each.summary for each in summarisers]


@compiled
def _project_each(weights: Floats, radius: float, thetas: Floats) -> None:
    for run in range(len(thetas)):
        project(weights, radius, thetas[run])
