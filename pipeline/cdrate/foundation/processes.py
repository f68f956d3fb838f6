"""Ending the processes that cells have started, and sharing other work among the cores."""

import contextlib
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import psutil

T = TypeVar("T")
may_fork = threading.Event()  # set by the command, which has no threads of a user's
_tasks: list[Callable[[], Any]] = []


def descendants() -> set[psutil.Process]:
    """In the leader of a session, those whose parents have ended are found too."""
    return set(psutil.Process().children(recursive=True)) | _rest_of_session()


def end_descendants(spared: Collection[psutil.Process] = ()) -> None:
    for process in descendants().difference(spared):
        with contextlib.suppress(psutil.Error):
            process.kill()


def _rest_of_session() -> set[psutil.Process]:
    leader = os.getpid()
    if sys.platform == "win32" or os.getsid(0) != leader:
        return set()
    members = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if pid not in (0, leader) and os.getsid(pid) == leader:
                members.add(psutil.Process(pid))
    return members


def results_of(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """Return each task's result. They share the cores in forks, where the process is ours and forking is safe."""
    cores = min(len(os.sched_getaffinity(0)), len(tasks)) if sys.platform == "linux" else 1
    if cores <= 1 or not may_fork.is_set():
        return [task() for task in tasks]
    _tasks[:] = tasks  # a fork inherits them, so they need not be pickled
    with ProcessPoolExecutor(cores, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_run, range(len(tasks))))


def _run(at: int) -> Any:
    return _tasks[at]()
