"""A process that is ready at once: this one, or a warm one, which gives the same bits as a local worker."""

import atexit
import contextlib
import math
import os
import pickle
import queue
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cdrate.engine import hosting
from cdrate.engine.batch import Computation, Pacing
from cdrate.engine.compile_clock import compiled_at
from cdrate.engine.experiment import Experiment
from cdrate.engine.messages import Finished
from cdrate.engine.witnesses import Witnesses
from cdrate.engine.worker_setup import libraries
from cdrate.foundation.arrays import Ints
from cdrate.foundation.errors import InputError
from cdrate.foundation.provenance import source_digest
from cdrate.inputs.code.pickling import pickle_with_code
from cdrate.store.code import has_own_code
from cdrate.store.layout import Values

FORKS = sys.platform == "linux"
PREPARING = "preparing"  # a sign that the process is importing or compiling
TICK_SECONDS = 0.05
CALL_SECONDS = 0.25
DASKS_HASH_SEED = "6640"  # which orders sets of text on its workers
ENDED = "the cell ended its process (an exit or a crash in its code, or out of memory)"


class ThisProcess:
    """It finishes any cell that it has begun."""

    has_died = False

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
        """Return the results of the first of these cells; None if the process can do no more."""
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

    @property
    def prepared_at(self) -> float:
        """When it was last starting, importing or compiling, by time.monotonic."""
        return compiled_at()


def _variables() -> dict[str, str]:
    return hosting.worker_variables() | {"PYTHONHASHSEED": DASKS_HASH_SEED}


class WarmProcess:
    """The driver's end of `warm_host`. It serves one run at a time."""

    def __init__(self) -> None:
        self.driver = os.getpid()
        self.variables = _variables()  # libraries read some as they load
        self.stack = contextlib.ExitStack()
        command = ["cdrate.engine.warm_host", str(self.driver)]
        self.process = self.stack.enter_context(hosting.started(command, self.variables, 0))
        self.answers: queue.Queue[Any] = queue.Queue()
        self.prepared_at = math.inf  # when it last said that it was preparing
        self.is_sound = True  # no answer is outstanding
        self.has_died = False  # after it had loaded its experiment
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        # A buffered reader's lock would hold up closing it.
        with (
            contextlib.suppress(Exception),
            open(os.dup(self.process.stdout.fileno()), "rb") as answers,
        ):
            while True:
                self.answers.put(pickle.load(answers))
        self.answers.put(None)

    def ask(self, request: object, must_stop: Callable[[], bool] = bool) -> Any:
        """Return the answer; None if the process has died, or is no longer waited for."""
        if not self.is_sound:
            return None
        self.is_sound = False
        assert self.process.stdin
        with contextlib.suppress(OSError):  # a process that has died shows in its answer
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
        while not must_stop():
            with contextlib.suppress(queue.Empty):
                answer = self.answers.get(timeout=TICK_SECONDS)
                if isinstance(answer, InputError):
                    raise answer
                if answer != PREPARING:
                    self.has_died = answer is None
                    self.is_sound = not self.has_died
                    return answer
                self.prepared_at = time.monotonic()
        return None

    def load(self, content: bytes) -> None:
        self.ask((source_digest(), os.getcwd(), content))
        self.has_died = False  # no cell is to blame so far
        self.prepared_at = time.monotonic()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(experiment, *arguments)` from there; None if the process has died."""
        return self.ask((ThisProcess.call, (function, *arguments)))

    def compute(
        self, cells: Ints, earlier: Values | None, must_stop: Callable[[], bool]
    ) -> Finished | None:
        return self.ask((ThisProcess.compute, (cells, earlier)), must_stop)

    def close(self) -> None:
        if self.driver == os.getpid():  # a fork of the driver must leave it alone
            self.stack.close()


Process = ThisProcess | WarmProcess
_idle: list[WarmProcess] = []


@atexit.register
def close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _idle_or_new() -> WarmProcess:
    with contextlib.suppress(IndexError):
        while True:
            idle = _idle.pop()
            is_current = idle.driver == os.getpid() and idle.variables == _variables()
            if is_current and idle.process.poll() is None:
                return idle
            idle.close()
    return WarmProcess()


@contextlib.contextmanager
def warm_process(
    experiment: Experiment, witnesses: Witnesses | None = None
) -> Iterator[WarmProcess]:
    """Yield a process that has loaded this experiment, and nothing else of any user's."""
    content = pickle_with_code((experiment, witnesses))
    process = _idle_or_new()
    try:
        process.load(content)
        yield process
    finally:
        if FORKS and process.ask(None):  # its answer shows that it can serve another run
            _idle.append(process)
        else:
            process.close()


def process_for(
    experiment: Experiment, witnesses: Witnesses | None = None, is_here: bool = False
) -> contextlib.AbstractContextManager[Process]:
    """Choose the warm process for users' code, and this one for cdrate's own, or with `is_here`."""
    if has_own_code(experiment.layout) and not is_here:
        return warm_process(experiment, witnesses)
    return contextlib.nullcontext(ThisProcess(experiment, witnesses))
