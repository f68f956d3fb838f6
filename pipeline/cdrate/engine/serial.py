"""Computing cells in one process, without Dask: as the user asks, or as workers would take longer to start."""

import itertools
import time
import warnings
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from cdrate.engine import interrupts
from cdrate.engine.batch import Computation, Pacing
from cdrate.engine.batching import row_costs
from cdrate.engine.committing import SLOW_SECONDS, Job
from cdrate.engine.compile_clock import compiled_at
from cdrate.engine.experiment import Experiment
from cdrate.engine.messages import Finished
from cdrate.engine.passes import in_passes
from cdrate.engine.witnesses import Witnesses
from cdrate.engine.worker_setup import libraries
from cdrate.foundation.arrays import Ints, Mask
from cdrate.foundation.progress import Reporter
from cdrate.store.layout import Values

QUICK_SECONDS = 2.0  # estimated, for a check
LONG_SECONDS = 30.0  # estimated: work that surely pays for a cluster
CLUSTER_SECONDS = 4.0  # that starting and ending one costs
TRIAL_SECONDS = 0.5  # of computing, before its pace is trusted
CALL_SECONDS = 0.25


def is_quick(experiment: Experiment, todo: Mask, seconds: float = QUICK_SECONDS) -> bool:
    """It stops costing rows as soon as they are too many."""
    if experiment.layout.progress:
        return False
    seeds = todo.shape[-1]
    counts = todo.reshape(-1, seeds).sum(axis=1)
    rows = np.flatnonzero(counts).tolist()
    costs = (counts[row] * experiment.cost(experiment.layout.point(row * seeds)) for row in rows)
    return all(total < seconds for total in itertools.accumulate(costs))


def cluster_pays(job: Job, cores: int) -> Callable[[float], bool]:
    """Return the test of whether workers would now finish a job sooner, after so many seconds without them."""
    costs = row_costs(job.experiment, job.todo)

    def left() -> float:
        return float(costs @ job.todo.reshape(len(costs), -1).sum(axis=1))

    total = left()

    def pays(seconds: float) -> bool:
        # A first cell that has not ended may be the costliest, and about to end.
        pace = seconds / (total - left() or costs.max())
        saved = pace * left() * (1 - 1 / max(min(cores, int(job.todo.sum())), 1))
        return seconds > TRIAL_SECONDS and saved > CLUSTER_SECONDS

    return pays


class Process(Protocol):
    def compute(
        self, cells: Ints, earlier: Values | None, must_stop: Callable[[], bool]
    ) -> Finished | None:
        """Return the results of the first of these cells; None if it was stopped, or has died."""

    def prepared_at(self) -> float:
        """Return when it was last starting, importing or compiling, by time.monotonic."""


class ThisProcess:
    """It finishes any cell that it has begun."""

    def __init__(
        self,
        experiment: Experiment,
        witnesses: Witnesses | None = None,
        stops_out_of_memory: bool = False,
    ) -> None:
        self.experiment = experiment
        self.witnesses = witnesses
        self.pacing = Pacing(CALL_SECONDS, stops_out_of_memory=stops_out_of_memory)

    def compute(
        self, cells: Ints, earlier: Values | None, must_stop: Callable[[], bool] = bool
    ) -> Finished | None:
        computation = Computation(self.experiment, cells, earlier, self.pacing)
        with (
            libraries().limit(limits=1),
            warnings.catch_warnings(action="ignore"),
            np.errstate(all="ignore"),
        ):
            computation.run()
            if self.witnesses:
                self.witnesses.check(computation)
        if computation.is_out_of_memory:
            return None
        count = computation.finished
        seconds = sum(computation.row_seconds.values())
        environment = self.experiment.environment()
        unplaced = self.experiment.take_unplaced()
        return Finished([computation.results[:count]], count, seconds, environment, unplaced)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(experiment, *arguments)`, with one BLAS thread as on a worker."""
        with libraries().limit(limits=1):
            return function(self.experiment, *arguments)

    def prepared_at(self) -> float:
        return compiled_at()


def compute_in_turn(
    job: Job, process: Process, is_enough: Callable[[float], bool], reporter: Reporter
) -> None:
    """Take from `job.todo` each cell that is computed. Some are left if the process dies.

    So they are once `is_enough` says so of the seconds that it has computed, without compiling.
    """
    pieces = job.pieces()
    if job.is_stored:
        pieces = in_passes(job.experiment, pieces, lambda piece: False)
    total = int(job.todo.sum())
    finished = 0
    started = max(time.monotonic(), process.prepared_at())

    def must_stop(grace: float = 2 * CALL_SECONDS) -> bool:
        """A call that is about to end is waited for, as a process that is stopped must start anew."""
        seconds = time.monotonic() - max(started, process.prepared_at())
        if seconds > SLOW_SECONDS:
            job.when_slow()
        return bool(signals) or is_enough(seconds - grace) or job.must_end

    with reporter.bar(total) as update, interrupts.deferred() as signals:
        cells = np.array([], dtype=np.int64)
        while finished < total and not must_stop(grace=0):
            cells = cells if len(cells) else next(pieces).cells
            answer = process.compute(cells, job.earlier(int(cells[0])), must_stop)
            if answer is None:
                break
            job.note(answer)
            job.add(answer.parts)
            if job.is_due:
                job.commit()
            if job.checkpoint_in(answer.parts) is None:
                job.todo.flat[cells[: answer.cell_count]] = False
                cells = cells[answer.cell_count :]
                finished += answer.cell_count
                update(finished, finished / total, "")
        job.commit()
