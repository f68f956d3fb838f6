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
from cdrate.engine.messages import Computed
from cdrate.engine.serial import ThisProcess, compute_in_turn
from cdrate.engine.witnesses import Witnesses
from cdrate.foundation.arrays import Ints
from cdrate.foundation.errors import InputError
from cdrate.foundation.progress import SILENT
from cdrate.foundation.provenance import source_digest
from cdrate.inputs.code.pickling import pickle_with_code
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


class WarmHost:
    def __init__(self) -> None:
        self.setting = _setting()
        self.stack = contextlib.ExitStack()
        command = ["cdrate.engine.warm_host", str(os.getpid()), PRELOADED]
        self.process = self.stack.enter_context(hosting.started(command, _variables(), 0))
        self.answers: queue.Queue[Any] = queue.Queue()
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

    def send(self, request: object) -> None:
        """A process that has died shows when its answer is awaited."""
        assert self.process.stdin
        with contextlib.suppress(OSError):
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()

    def close(self) -> None:
        if self.setting[0] == os.getpid():  # a fork of the driver must leave it alone
            self.stack.close()


_idle: list[WarmHost] = []


@atexit.register
def close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _take_host() -> WarmHost:
    with contextlib.suppress(IndexError):
        while True:
            host = _idle.pop()
            if host.setting == _setting() and host.process.poll() is None:
                return host
            host.close()
    return WarmHost()


class WarmProcess:
    def __init__(self, host: WarmHost) -> None:
        self.host = host
        self.heard_at = math.inf  # that it was preparing
        self.has_loaded = False
        self.is_sound = True  # no answer is outstanding
        self.has_died = False

    def load(self, content: bytes) -> None:
        self.has_loaded = bool(
            self._ask((source_digest(), os.getcwd(), _variables(), content), bool)
        )
        self.heard_at = time.monotonic()

    def unload(self) -> bool:
        """Return whether its host can serve another run. The answer shows that it reads no further."""
        return self.is_sound and bool(self._ask(None, bool))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(experiment, *arguments)` from there; None if the process has died."""
        return (
            self._ask((ThisProcess.call, (function, *arguments)), bool) if self.is_sound else None
        )

    def _ask(self, request: object, must_stop: Callable[[], bool]) -> Any:
        self.is_sound = False
        self.host.send(request)
        while not must_stop():
            with contextlib.suppress(queue.Empty):
                answer = self.host.answers.get(timeout=TICK_SECONDS)
                if isinstance(answer, InputError):
                    raise answer
                if answer != PREPARING:
                    self.has_died = answer is None
                    self.is_sound = not self.has_died
                    return answer
                self.heard_at = time.monotonic()
        return None

    def compute(
        self, cells: Ints, earlier: Values | None, must_stop: Callable[[], bool]
    ) -> Computed | None:
        return (
            self._ask((ThisProcess.compute, (cells, earlier)), must_stop) if self.is_sound else None
        )

    def prepared_at(self) -> float:
        return self.heard_at


@contextlib.contextmanager
def warm_process(
    experiment: Experiment, witnesses: Witnesses | None = None
) -> Iterator[WarmProcess]:
    """Yield a process that has loaded this experiment, and nothing else of any user's."""
    content = pickle_with_code((experiment, witnesses))
    host = _take_host()
    process = WarmProcess(host)
    try:
        process.load(content)
        yield process
    finally:
        if FORKS and process.unload():
            _idle.append(host)
        else:
            host.close()


def compute_surviving(job: Job, patience: float) -> None:
    """Compute a check's cells in turn. One that ends its process fails, and another process goes on."""
    while job.todo.any():
        with warm_process(job.experiment) as process:
            compute_in_turn(job, process, patience, SILENT)
        if not (process.has_loaded and process.has_died):
            return
        suspects = next(job.pieces()).cells
        if job.piece_cells > 1:
            job.piece_cells = 1
            continue
        job.add([failure(job.experiment.layout, suspects, ENDED)])
        job.todo.flat[suspects] = False
        if math.isfinite(job.patience):
            return
