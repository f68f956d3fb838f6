"""Starting and ending the process that hosts a local cluster. Dask is not imported, so it can start early."""

import contextlib
import importlib.util
import io
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

CLOSING_SECONDS = 3
STANDARD_ERROR = 2
MAX_LOCAL_WORKERS = 1024
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
Host: TypeAlias = subprocess.Popen[bytes]


def has_dashboard() -> bool:
    return importlib.util.find_spec("bokeh") is not None


def usable_cores() -> int:
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


@contextlib.contextmanager
def started_host(workers: int, dashboard: bool, *preload: str) -> Iterator[Host]:
    """It returns at once. Workers import the modules in `preload` as they start."""
    host = _start_host([str(workers), "dashboard" if dashboard else "-", *preload])
    assert host.stdin and host.stdout and host.stderr
    relay = threading.Thread(target=_relay, args=[host.stderr], daemon=True)
    relay.start()
    try:
        yield host
    finally:
        host.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            host.wait(CLOSING_SECONDS)
        if sys.platform != "win32":  # its own session may hold a worker that was just restarting
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(host.pid, signal.SIGKILL)
        host.kill()
        host.wait()
        host.stdout.close()
        relay.join(CLOSING_SECONDS)


def _start_host(arguments: list[str]) -> Host:
    module = [sys.executable, "-P", "-m", "cdrate.engine.local_host"]
    # Workers must find cdrate where the driver did, but not the user's script or files that shadow
    # a library.
    source = str(Path(__file__).parents[2])
    paths = [] if "-packages" in source else [source]
    search = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))
    python = {"PYTHONPATH": search, "PYTHONWARNINGS": "ignore", "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(
        [*module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | ONE_THREAD | python,
        # Ctrl-C is for the driver, which then ends the rest in order.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _relay(printed: IO[bytes]) -> None:
    """What workers print goes to our standard error. If that is closed, no cell is to fail of it."""
    with printed:
        for data in iter(lambda: os.read(printed.fileno(), io.DEFAULT_BUFFER_SIZE), b""):
            with contextlib.suppress(OSError):
                os.write(STANDARD_ERROR, data)
