"""A worker's side of a batch. Cells run in a thread, which the task's own thread watches over."""

import contextlib
import faulthandler
import functools
import math
import os
import pickle
import threading
import time
from dataclasses import dataclass, field

import psutil
from distributed import Status, Worker

from cdrate.engine.batch import Call, Computation, Pacing, failure
from cdrate.engine.cell_thread import CellThread
from cdrate.engine.compile_clock import compiled_at
from cdrate.engine.messages import Finished, LongCall, Order, RunSetup
from cdrate.engine.security import isolate_tls_failures
from cdrate.engine.worker_setup import prepare_thread
from cdrate.foundation.processes import descendants, end_descendants
from cdrate.foundation.provenance import environment
from cdrate.store.layout import Results
from cdrate.store.packing import Packed

KEY_PREFIX = "cdrate-"
TICK_SECONDS = 0.25
LONG_CALL_SECONDS = 5.0
FROZEN_GRACE_SECONDS = 5.0
HANDOVER_SECONDS = 60.0  # for the driver to fetch a last result

_loading = threading.Lock()
_taking_turns = threading.Lock()
_is_restarting = threading.Event()
isolate_tls_failures()


@dataclass
class WorkerRun:
    """What a worker keeps of one run."""

    setup: RunSetup
    call_sizes: dict[int, int] = field(default_factory=dict)
    idle_threads: list[CellThread] = field(default_factory=list)
    older_processes: set[psutil.Process] = field(default_factory=descendants)

    def take_thread(self) -> CellThread:
        try:
            return self.idle_threads.pop()
        except IndexError:
            return CellThread(self.setup.experiment)

    def end_its_processes(self, worker: Worker) -> None:
        """End those that its cells started, unless they could be another user's."""
        if self.setup.experiment.runs_alone and not _is_shared(worker):
            end_descendants(spared=self.older_processes)

    def close(self, worker: Worker) -> None:
        for thread in self.idle_threads:
            thread.tasks.put(None)
        has_other_runs = any(name.startswith(KEY_PREFIX) for name in worker.plugins)
        if not has_other_runs:
            self.end_its_processes(worker)


def serve(worker: Worker, run: str, message: bytes) -> Finished | str:
    """Returns text if something is wrong with the worker."""
    key = str(worker.get_current_task())
    while run not in worker.plugins or _is_restarting.is_set():
        if _is_cancelled(worker, key):
            return "was stopped"
        time.sleep(TICK_SECONDS)
    plugin = worker.plugins[run]
    with _loading:
        if "kept" not in vars(plugin):
            prepare_thread()  # both are slow the first time, and every thread would begin them
            environment()
            try:
                vars(plugin)["kept"] = WorkerRun(pickle.loads(vars(plugin)["payload"]))
            except Exception as error:
                return f"{worker.address} cannot load the study ({error!r})"
            vars(plugin)["teardown"] = vars(plugin)["kept"].close
    kept = vars(plugin)["kept"]
    number = str(worker.name).rpartition("-")[2]  # as in 0, or job3-0
    kept.setup.experiment.worker_number = int(number) if number.isdecimal() else 0
    # Here, so that no cell's time limit counts the wait.
    with _taking_turns if kept.setup.experiment.runs_alone else contextlib.nullcontext():
        if _is_cancelled(worker, key):
            return "was stopped"
        return BatchMonitor(worker, run, key, kept, pickle.loads(message)).serve()


def _is_cancelled(worker: Worker, key: str) -> bool:
    task = worker.state.tasks.get(key)
    return task is None or task.state == "cancelled"


def _is_shared(worker: Worker) -> bool:
    return any(not str(key).startswith(KEY_PREFIX) for key in list(worker.state.tasks))


class BatchMonitor:
    def __init__(self, worker: Worker, run: str, key: str, kept: WorkerRun, order: Order) -> None:
        self.worker = worker
        self.run = run
        self.key = key
        self.batch = order.batch
        self.kept = kept
        self.experiment, self.packer, self.witnesses, self.timeout, patience = kept.setup
        self.limit = min(self.timeout or math.inf, patience)
        self.can_restart = bool(worker.nanny)
        pacing = Pacing(
            order.budget,
            one_at_a_time=math.isfinite(self.limit),
            stops_out_of_memory=order.restarts_out_of_memory and self.can_restart,
            call_sizes=kept.call_sizes,
        )
        self.computation = Computation(self.experiment, order.batch.cells, order.earlier, pacing)
        self.thread = kept.take_thread()
        self.started = time.monotonic()
        self.has_announced = False

    def _compute(self) -> None:
        self.computation.run()
        if self.witnesses:
            self.witnesses.check(self.computation)

    def serve(self) -> Finished:
        computation = self.computation
        if math.isfinite(self.limit):
            compiled_at()  # starts listening
        self._reset_hang_timer()
        self.thread.begin(self._compute)
        try:
            overdue = self._wait()
        finally:
            if self.timeout is not None and self.can_restart:
                faulthandler.cancel_dump_traceback_later()
        count = computation.finished if overdue is None else overdue.start
        is_stuck = not self._stop()
        if self.thread.error:
            raise self.thread.error
        if computation.is_out_of_memory and not self.batch.ran_out_of_memory:
            count -= 1
        parts = self._parts(count)
        gave_up = overdue is not None and self.limit != self.timeout
        if overdue is not None and not gave_up:
            reason = f"the cell ran past --cell-timeout, of {self.timeout:g} s"
            parts.append(
                failure(self.experiment.layout, self.batch.cells[count : count + 1], reason)
            )
            count += 1
        must_end = is_stuck and not gave_up and self._may_end_a_stuck_cell()
        must_restart = computation.is_out_of_memory or must_end
        if must_restart:
            _restart_after(self.worker, self.key)
        return Finished(
            parts=parts,
            cell_count=count,
            seconds=time.monotonic() - self.started,
            cell_seconds=computation.cell_seconds(),
            environment=self.experiment.environment(),
            restarting=self.worker.address if must_restart else "",
            ran_out_of_memory=computation.is_out_of_memory,
            unplaced=self.experiment.take_unplaced(),
            gave_up=gave_up,
        )

    def _reset_hang_timer(self) -> None:
        """A cell that hangs while it holds the GIL stops this thread too, but not faulthandler's timer."""
        if self.timeout is not None and self.can_restart:
            seconds = self.timeout + FROZEN_GRACE_SECONDS
            faulthandler.dump_traceback_later(seconds, exit=True, file=_null_file())

    def _wait(self) -> Call | None:
        """Until the computation ends or is no longer wanted. Returns the call that ran out of time, if any."""
        while not self.thread.is_idle.is_set():
            self._reset_hang_timer()
            self.thread.is_idle.wait(TICK_SECONDS)
            if _is_cancelled(self.worker, self.key) or self.worker.status == Status.closing:
                return None
            call = self.computation.call
            now = time.monotonic()
            if call is None:
                continue
            if now - call.started > self.limit and now - compiled_at() > self.limit:
                return call
            is_last = now - self.started > self.computation.pacing.budget + TICK_SECONDS
            if is_last and now - call.started > LONG_CALL_SECONDS and not self.has_announced:
                self._announce(call, now)
        return None

    def _announce(self, call: Call, now: float) -> None:
        self.has_announced = True
        news = LongCall(self.key, call.start, call.stop, now - call.started, self.worker.address)
        self.worker.log_event(self.run, {"long_call": tuple(news)})

    def _stop(self) -> bool:
        """Return whether the computation has ended."""
        if self.thread.is_idle.is_set() and not self.thread.error:
            self.kept.idle_threads.append(self.thread)
            return True
        self.computation.must_stop = True
        self.kept.end_its_processes(self.worker)
        return self.thread.stop()

    def _may_end_a_stuck_cell(self) -> bool:
        """Ctrl-C must not cost other users of the worker their data."""
        is_cancelled = _is_cancelled(self.worker, self.key)
        return self.can_restart and not (is_cancelled and _is_shared(self.worker))

    def _parts(self, count: int) -> list[Results | Packed]:
        results = self.computation.results[:count]
        if self.packer and self.batch.is_whole and count == len(self.batch.cells):
            return [*self.packer.pack(results)]
        return [results] if count else []


@functools.cache
def _null_file() -> int:
    return os.open(os.devnull, os.O_WRONLY)


def _restart_after(worker: Worker, key: str) -> None:
    """End the process once the driver has this task's result. Its nanny starts another."""
    _is_restarting.set()

    def end() -> None:
        deadline = time.monotonic() + HANDOVER_SECONDS
        while key in worker.state.tasks and time.monotonic() < deadline:
            time.sleep(0.05)
        os._exit(1)

    threading.Thread(target=end, daemon=True).start()
