"""Computing a few quick cells in the driver itself, as workers would take longer to start."""

import time
import warnings

import numpy as np

from cdrate.engine import interrupts
from cdrate.engine.batch import compute_batch
from cdrate.engine.batching import total_cost
from cdrate.engine.compile_clock import compiled_at
from cdrate.engine.experiment import Experiment
from cdrate.engine.worker_setup import libraries
from cdrate.foundation.arrays import Mask
from cdrate.store.writer import StoreWriter

QUICK_SECONDS = 1.0  # estimated
PATIENCE_SECONDS = 4.0  # measured, without compiling
MOST_CELLS_A_CALL = 64


def is_quick(experiment: Experiment, todo: Mask) -> bool:
    return experiment.is_tame and total_cost(experiment, todo) < QUICK_SECONDS


def compute_here(experiment: Experiment, todo: Mask, writer: StoreWriter) -> Mask:
    """Commits what it computes. Returns the cells that are left, if the estimate was far too low."""
    calls = [
        piece.cells[first : first + MOST_CELLS_A_CALL]
        for piece in writer.chunk_order(todo)
        for first in range(0, len(piece.cells), MOST_CELLS_A_CALL)
    ]
    left = todo.copy()
    finished = []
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
                finished.append(compute_batch(experiment, cells).results)
                left.flat[cells] = False
        writer.commit(finished)
    return left
