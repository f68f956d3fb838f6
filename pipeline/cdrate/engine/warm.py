"""Running users' code in another process that starts at once. It gives the same bits as a local worker."""

import atexit
import contextlib
import math
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from cdrate.engine import hosting
from cdrate.engine.batch import failure
from cdrate.engine.committing import Job
from cdrate.engine.experiment import Experiment
from cdrate.engine.messages import Finished
from cdrate.engine.serial import ThisProcess, compute_in_turn
from cdrate.engine.witnesses import Witnesses
from cdrate.foundation.arrays import Ints
from cdrate.foundation.errors import InputError
from cdrate.foundation.progress import SILENT
from cdrate.foundation.provenance import source_digest
from cdrate.inputs.code.pickling import pickle_with_code
from cdrate.store.code import has_own_code
from cdrate.store.layout import Values

FORKS = sys.platform == "linux"
PREPARING = "preparing"  # a sign that the process is importing or compiling
TICK_SECONDS = 0.05
DASKS_HASH_SEED = "6640"  # which orders sets of text on its workers
# Variables that Python and the numerical libraries read as they load.
READ_AT_START = (
    "PYTHON",
    "LD_",
    "DYLD_",
    "OMP_",
    "OPENBLAS_",
    "MKL_",
    "VECLIB_",
    "NPY_",
    "NUMBA_",
    "LANG",
    "LC_",
    "TZ",
)
ENDED = "the cell ended its process (an exit or a crash in its code, or out of memory)"
PRELOADED = "cdrate.experiments.function.trials"


def _variables() -> dict[str, str]:
    return hosting.worker_variables() | {"PYTHONHASHSEED": DASKS_HASH_SEED}


def _setting() -> tuple[object, ...]:
    read = {name: value for name, value in _variables().items() if name.startswith(READ_AT_START)}
    return os.getpid(), read


class WarmProcess:
    """The driver's end of `warm_host`. It serves one run at a time."""

    def __init__(self) -> None:
        self.setting = _setting()
        self.stack = contextlib.ExitStack()
        command = ["cdrate.engine.warm_host", str(os.getpid()), PRELOADED]
        self.process = self.stack.enter_context(hosting.started(command, _variables(), 0))
        self.answers: queue.Queue[Any] = queue.Queue()
        self.heard_at = math.inf  # that it was preparing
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

    def _ask(self, request: object, must_stop: Callable[[], bool] = bool) -> Any:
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
                self.heard_at = time.monotonic()
        return None

    def load(self, content: bytes) -> None:
        self._ask((source_digest(), os.getcwd(), _variables(), content))
        self.has_died = False  # no cell is to blame so far
        self.heard_at = time.monotonic()

    def unload(self) -> bool:
        """Return whether it can serve another run. The answer shows that it reads no further."""
        return bool(self._ask(None))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(experiment, *arguments)` from there; None if the process has died."""
        return self._ask((ThisProcess.call, (function, *arguments)))

    def compute(
        self, cells: Ints, earlier: Values | None, must_stop: Callable[[], bool]
    ) -> Finished | None:
        return self._ask((ThisProcess.compute, (cells, earlier)), must_stop)

    def prepared_at(self) -> float:
        return self.heard_at

    def close(self) -> None:
        if self.setting[0] == os.getpid():  # a fork of the driver must leave it alone
            self.stack.close()


_idle: list[WarmProcess] = []


@atexit.register
def close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _idle_or_new() -> WarmProcess:
    with contextlib.suppress(IndexError):
        while True:
            idle = _idle.pop()
            if idle.setting == _setting() and idle.process.poll() is None:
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
        if FORKS and process.unload():
            _idle.append(process)
        else:
            process.close()


def process_for(
    experiment: Experiment, witnesses: Witnesses | None = None
) -> contextlib.AbstractContextManager[WarmProcess | ThisProcess]:
    """Choose the warm process for users' code, and this one for cdrate's own."""
    if has_own_code(experiment.layout):
        return warm_process(experiment, witnesses)
    return contextlib.nullcontext(ThisProcess(experiment, witnesses))


def compute_surviving(job: Job, patience: float) -> None:
    """Compute a check's cells in turn. One that ends its process fails, and another process goes on."""
    while job.todo.any():
        with warm_process(job.experiment) as process:
            compute_in_turn(job, process, lambda seconds: seconds > patience, SILENT)
            if not process.has_died:
                return
        suspects = next(job.pieces()).cells
        if job.piece_cells > 1:
            job.piece_cells = 1
            continue
        job.add([failure(job.experiment.layout, suspects, ENDED)])
        job.todo.flat[suspects] = False
        if math.isfinite(job.patience):
            return
