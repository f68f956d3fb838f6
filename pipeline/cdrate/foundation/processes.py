"""Ending the processes that cells have started."""

import contextlib
import os
import sys
from collections.abc import Collection

import psutil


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
