"""Computing cells in one process, without Dask: as the user asks, or as workers would take longer to start."""

import itertools
import time
import warnings
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from cdrate.engine import interrupts
from cdrate.engine.batch import Computation, Pacing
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

QUICK_SECONDS = 2.0  # estimated
PATIENCE_SECONDS = 4.0  # measured, without compiling
CALL_SECONDS = 0.25


def is_quick(experiment: Experiment, todo: Mask) -> bool:
    """It stops costing rows as soon as they are too many."""
    if experiment.layout.progress:
        return False
    seeds = todo.shape[-1]
    counts = todo.reshape(-1, seeds).sum(axis=1)
    rows = np.flatnonzero(counts).tolist()
    costs = (counts[row] * experiment.cost(experiment.layout.point(row * seeds)) for row in rows)
    return all(total < QUICK_SECONDS for total in itertools.accumulate(costs))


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


def compute_in_turn(job: Job, process: Process, patience: float, reporter: Reporter) -> None:
    """Take from `job.todo` each cell that is computed. Some are left if the process dies or is slow."""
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
        return bool(signals) or seconds > patience + grace or job.must_end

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
