"""The process that is kept warm for small runs of users' code: `python -m cdrate.engine.warm_host`.

It imports cdrate and never loads users' code. Each run gets a fork of it, so no run sees what an
earlier one imported or changed. Where forking is unsafe, it serves one run itself.
"""

import contextlib
import importlib
import os
import pickle
import sys
import threading
import time
from typing import IO, Any

import psutil

from cdrate.engine.compile_clock import compiled_at
from cdrate.engine.hosting import private_streams
from cdrate.engine.warm import FORKS, PREPARING, ThisProcess
from cdrate.engine.worker_setup import prepare_for_users_code, prepare_thread
from cdrate.foundation.collecting import collect_rarely
from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.processes import end_descendants
from cdrate.foundation.provenance import environment, source_digest

TICK_SECONDS = 0.2
PRELOADED = "cdrate.experiments.function.trials"
SERVED = 113  # the exit status after a whole run; a cell that exits may well give 0


def host(driver: int) -> None:
    requests, answers = private_streams()
    threading.Thread(target=_end_with, args=[driver], daemon=True).start()
    collect_rarely()
    importlib.import_module(PRELOADED)
    prepare_thread()
    environment()
    source_digest()
    while FORKS and (child := os.fork()):
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        end_descendants()
        if status != SERVED:
            os._exit(1)  # which the driver hears as the end of the answers
    try:
        _serve(requests, answers)
        os._exit(SERVED)
    finally:
        os._exit(1)


def _end_with(driver: int) -> None:
    """However the driver dies, and whatever a cell is doing."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(driver)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(TICK_SECONDS)
    end_descendants()
    os._exit(1)


def _load(content: bytes) -> Any:
    try:
        return pickle.loads(content)
    except Exception as error:
        raise InputError(
            f"another process cannot load the study ({describe(error)}); install what it needs, "
            "or run it here with no workers"
        ) from None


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

    digest, folder, content = pickle.load(requests)
    if digest != source_digest():
        sys.exit(1)
    os.chdir(folder)
    importlib.invalidate_caches()
    try:
        experiment, witnesses = _load(content)
        prepare_for_users_code(experiment)
        process = ThisProcess(experiment, witnesses, stops_out_of_memory=True)
        if "numba" in sys.modules:
            compiled_at()  # starts listening
        threading.Thread(target=tell_of_preparing, daemon=True).start()
        send(True)
        while request := pickle.load(requests):
            function, arguments = request
            send(function(process, *arguments))
    except InputError as error:
        send(error)
        raise
    end_descendants()
    sending.acquire()  # for good: nothing may follow this answer
    pickle.dump(True, answers)
    answers.flush()


if __name__ == "__main__":
    host(int(sys.argv[1]))
