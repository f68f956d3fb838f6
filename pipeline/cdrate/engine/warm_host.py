"""The process that is kept warm for small runs of users' code: `python -m cdrate.engine.warm_host`.

It imports cdrate and never loads users' code. Each run gets a fork of it, so no run sees what an
earlier one imported or changed. Where forking is unsafe, it serves one run itself.
"""

import contextlib
import importlib
import os
import pickle
import signal
import sys
import threading
import time
from typing import IO, Any

import psutil

from cdrate.engine.compile_clock import compiled_at
from cdrate.engine.serial import ThisProcess
from cdrate.engine.warm import FORKS, PREPARING
from cdrate.engine.worker_setup import prepare_thread
from cdrate.foundation.collecting import collect_rarely
from cdrate.foundation.provenance import environment, source_digest

TICK_SECONDS = 0.2


def host(driver: int, preload: list[str]) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a user's code prints must not reach the driver as an answer
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with, args=[driver], daemon=True).start()
    collect_rarely()
    for module in preload:
        importlib.import_module(module)
    prepare_thread()
    environment()
    source_digest()
    while FORKS and (child := os.fork()):
        if os.waitpid(child, 0)[1]:
            os._exit(1)  # which the driver hears as the end of the answers
    try:
        _serve(requests, answers)
        os._exit(0)
    finally:
        os._exit(1)


def _end_with(driver: int) -> None:
    """However the driver dies, and whatever a cell is doing."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(driver)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(TICK_SECONDS)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def _serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    """Load one experiment, and call functions on it until the driver sends None."""
    sending = threading.Lock()

    def send(answer: Any) -> None:
        with sending:
            pickle.dump(answer, answers)
            answers.flush()

    def tell_of_preparing() -> None:
        modules = len(sys.modules)
        while True:
            time.sleep(TICK_SECONDS)
            is_compiling = (
                "numba" in sys.modules and time.monotonic() - compiled_at() < TICK_SECONDS
            )
            if is_compiling or len(sys.modules) != modules:
                send(PREPARING)
            modules = len(sys.modules)

    digest, folder, variables, content = pickle.load(requests)
    if digest != source_digest():
        sys.exit(1)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    importlib.invalidate_caches()
    process = ThisProcess(pickle.loads(content), stops_out_of_memory=True)
    if "numba" in sys.modules:
        compiled_at()  # starts listening
    threading.Thread(target=tell_of_preparing, daemon=True).start()
    send(True)
    while request := pickle.load(requests):
        function, arguments = request
        send(function(process, *arguments))
    sending.acquire()  # for good: nothing may follow this answer
    pickle.dump(True, answers)
    answers.flush()


if __name__ == "__main__":
    host(int(sys.argv[1]), sys.argv[2:])
