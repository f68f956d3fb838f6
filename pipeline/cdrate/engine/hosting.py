"""Starting and ending the processes that host local workers. Dask is not imported, so they can start early."""

import contextlib
import io
import os
import signal
import site
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, TypeAlias

LOOPBACK = "127.0.0.1"
CLOSING_SECONDS = 3
STANDARD_ERROR = 2
MAX_LOCAL_WORKERS = 1024
ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    ),
    "1",
)
USUAL_LIBRARIES = (*site.getsitepackages(), site.getusersitepackages())
Host: TypeAlias = subprocess.Popen[bytes]


def usable_cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def started_host(workers: int, dashboard: bool, *preload: str) -> AbstractContextManager[Host]:
    """It returns at once. Workers import the modules in `preload` as they start."""
    command = ["cdrate.engine.local_host", str(workers), str(dashboard), *preload]
    return started(command, worker_variables(), CLOSING_SECONDS)


@contextlib.contextmanager
def started(command: list[str], variables: dict[str, str], patience: float) -> Iterator[Host]:
    """Run one of our modules. On leaving, it has so many seconds to end by itself."""
    host = subprocess.Popen(
        [sys.executable, "-P", "-m", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=variables,
        # Ctrl-C is for the driver, which then ends the rest in order.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    assert host.stdin and host.stdout and host.stderr
    relay = threading.Thread(target=_relay, args=[host.stderr], daemon=True)
    relay.start()
    try:
        yield host
    finally:
        with contextlib.suppress(OSError):
            host.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            host.wait(patience)
        if sys.platform != "win32":  # its own session may hold a worker that was just restarting
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(host.pid, signal.SIGKILL)
        host.kill()
        host.wait()
        host.stdout.close()
        relay.join(CLOSING_SECONDS)


def private_streams() -> tuple[IO[bytes], IO[bytes]]:
    """In a host, take its standard input and output away from all other code, and return them."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(STANDARD_ERROR, 1)  # what a user's code prints must not reach the driver as an answer
    # On Windows, no process can be spawned while a thread is blocked reading standard input.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return requests, answers


def worker_variables() -> dict[str, str]:
    """Workers find cdrate and libraries where the driver did, but no file of the user's that shadows one."""
    source = str(Path(__file__).parents[2])
    paths = [] if "-packages" in source else [source]
    paths += [entry for entry in sys.path if "-packages" in entry and entry not in USUAL_LIBRARIES]
    search = os.pathsep.join(
        filter(None, [*map(os.path.abspath, paths), os.environ.get("PYTHONPATH")])
    )
    python = {
        "PYTHONPATH": search,
        "PYTHONWARNINGS": "ignore",
        "PYTHONUNBUFFERED": "1",
        "PYTHONIOENCODING": "utf-8:backslashreplace",  # a pipe on Windows has a narrow code page
    }
    return os.environ | ONE_THREAD | python


def _relay(printed: IO[bytes]) -> None:
    """What workers print goes to our standard error. If that is closed, no cell is to fail of it."""
    with printed:
        for data in iter(lambda: os.read(printed.fileno(), io.DEFAULT_BUFFER_SIZE), b""):
            with contextlib.suppress(OSError):
                os.write(STANDARD_ERROR, data)
