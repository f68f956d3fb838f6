"""Computing a few quick cells in the driver itself, as workers would take longer to start."""

import itertools
import time
import warnings

import numpy as np

from cdrate.engine import interrupts
from cdrate.engine.batch import compute_batch
from cdrate.engine.committing import Committer
from cdrate.engine.compile_clock import compiled_at
from cdrate.engine.experiment import Experiment
from cdrate.engine.worker_setup import libraries
from cdrate.foundation.arrays import Mask

QUICK_SECONDS = 1.0  # estimated
PATIENCE_SECONDS = 4.0  # measured, without compiling
MOST_CELLS_A_CALL = 64


def is_quick(experiment: Experiment, todo: Mask) -> bool:
    """It stops costing rows as soon as they are too many."""
    if not experiment.may_run_in_driver:
        return False
    seeds = todo.shape[-1]
    counts = todo.reshape(-1, seeds).sum(axis=1)
    rows = np.flatnonzero(counts).tolist()
    costs = (counts[row] * experiment.cost(experiment.layout.point(row * seeds)) for row in rows)
    return all(total < QUICK_SECONDS for total in itertools.accumulate(costs))


def compute_here(experiment: Experiment, todo: Mask, committer: Committer) -> Mask:
    """Commits what it computes. Returns the cells that are left, if the estimate was far too low."""
    calls = [
        piece.cells[first : first + MOST_CELLS_A_CALL]
        for piece in committer.writer.chunk_order(todo)
        for first in range(0, len(piece.cells), MOST_CELLS_A_CALL)
    ]
    left = todo.copy()
    started = max(time.monotonic(), compiled_at())
    with interrupts.deferred() as signals:
        with (
            libraries().limit(limits=1),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
        ):
            for cells in calls:
                if signals or time.monotonic() > max(started, compiled_at()) + PATIENCE_SECONDS:
                    break
                committer.add([compute_batch(experiment, cells).results])
                left.flat[cells] = False
                if committer.is_due:
                    committer.commit()
        committer.commit()
    return left
