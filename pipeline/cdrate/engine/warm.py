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
from cdrate.engine.experiment import Experiment
from cdrate.engine.messages import Computed
from cdrate.engine.serial import ThisProcess
from cdrate.foundation.arrays import Ints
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
PRELOADED = "cdrate.experiments.function.experiment"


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

    def call(
        self, function: Callable[..., Any], *arguments: Any, must_stop: Callable[[], bool] = bool
    ) -> Any:
        """Return `function(ThisProcess, *arguments)` from there; None if it was stopped, or has died."""
        return self._ask((function, arguments), must_stop) if self.is_sound else None

    def _ask(self, request: object, must_stop: Callable[[], bool]) -> Any:
        self.is_sound = False
        self.host.send(request)
        while not must_stop():
            with contextlib.suppress(queue.Empty):
                answer = self.host.answers.get(timeout=TICK_SECONDS)
                if answer != PREPARING:
                    self.has_died = answer is None
                    self.is_sound = not self.has_died
                    return answer
                self.heard_at = time.monotonic()
        return None

    def compute(
        self, cells: Ints, earlier: Values | None, must_stop: Callable[[], bool]
    ) -> Computed | None:
        return self.call(ThisProcess.compute, cells, earlier, must_stop=must_stop)

    def prepared_at(self) -> float:
        return self.heard_at


@contextlib.contextmanager
def warm_process(experiment: Experiment) -> Iterator[WarmProcess]:
    """Yield a process that has loaded this experiment, and nothing else of any user's."""
    content = pickle_with_code(experiment)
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
