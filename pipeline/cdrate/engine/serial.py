"""Computing cells in one process, without Dask: as the user asks, or as workers would take longer to start."""

import math
import time

import numpy as np

from cdrate.engine.batch import failure
from cdrate.engine.committing import SLOW_SECONDS, Job
from cdrate.engine.experiment import Experiment
from cdrate.engine.warm import CALL_SECONDS, ENDED, Process, process_for
from cdrate.foundation.arrays import Mask

LONG_SECONDS = 30.0  # estimated: work that surely pays for a cluster
CLUSTER_SECONDS = 4.0  # that starting and ending one costs
TRIAL_SECONDS = 0.5  # of computing, before its pace is trusted


def is_quick(experiment: Experiment, todo: Mask) -> bool:
    return not experiment.layout.progress and Job(experiment, todo).total_cost < LONG_SECONDS


def cluster_pays(job: Job, cores: int, seconds: float) -> bool:
    """Return whether workers would now finish a job sooner, after so many seconds without them."""
    if seconds <= TRIAL_SECONDS or cores == 1:
        return False
    # A first cell that has not ended may be the costliest, and about to end.
    pace = seconds / (job.added_cost or job.costs.max())
    workers = np.clip(job.todo.sum(), 1, cores)
    return pace * (job.total_cost - job.added_cost) * (1 - 1 / workers) > CLUSTER_SECONDS


def compute_in_turn(job: Job, is_here: bool, cores: int = 1) -> None:
    """Compute until the job runs out of patience, or workers on so many cores would pay.

    If the process dies, a store's cells are left to a cluster. A check's cell fails, and another process goes on.
    """
    while job.todo.any():
        with process_for(job.experiment, job.witnesses, is_here) as process:
            _compute_in(process, job, cores)
            if job.writer or not process.has_died:
                return
        if job.piece_cells > 1:
            job.piece_cells = 1
            continue
        suspect = next(job.pieces()).cells
        job.accept(suspect, [failure(job.experiment.layout, suspect, ENDED)])
        if math.isfinite(job.patience):
            return


def _compute_in(process: Process, job: Job, cores: int) -> None:
    started = time.monotonic()

    def must_stop(grace: float = 2 * CALL_SECONDS) -> bool:
        """A call that is about to end is waited for, as a process that is stopped must start anew."""
        seconds = time.monotonic() - max(started, process.prepared_at)
        if seconds > SLOW_SECONDS:
            job.when_slow()
        is_enough = seconds - grace > job.patience or cluster_pays(job, cores, seconds - grace)
        return bool(signals) or is_enough or job.must_end

    with job.running() as signals:
        for cells, _ in job.pieces():
            while len(cells):
                job.show_progress()
                if must_stop(grace=0):
                    return
                answer = process.compute(cells, job.earlier(int(cells[0])), must_stop)
                if answer is None:
                    return
                job.note(answer)
                if job.accept(cells[: answer.cell_count], answer.parts):
                    cells = cells[answer.cell_count :]
                if job.is_due:
                    job.commit()
