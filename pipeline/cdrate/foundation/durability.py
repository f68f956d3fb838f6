"""What it takes, on each system, for a local write to succeed and to last."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar

T = TypeVar("T")
PAUSES_SECONDS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


def patiently(action: Callable[[], T]) -> T:
    """Windows refuses to replace or delete a file while a reader or a virus scanner has it open."""
    if sys.platform == "win32":
        for pause in PAUSES_SECONDS:
            try:
                return action()
            except PermissionError:
                time.sleep(pause)
    return action()


def sync_file(file: BinaryIO) -> None:
    file.flush()
    if sys.platform == "darwin":  # its fsync leaves the data in the drive's cache
        import fcntl

        with contextlib.suppress(OSError):  # network drives lack it
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)
            return
    os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every system can sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
