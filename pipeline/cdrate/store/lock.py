"""One driver a store, on any file system and on S3.

A driver holds the store by creating the file `lock.N` with the highest N, which only one can do, and
rewrites it as a heartbeat. It takes over from a dead driver by creating the next number. A holder on this
machine is dead when its process is; one elsewhere when its heartbeat stands still, whatever its clock says.
"""

import contextlib
import getpass
import json
import os
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import psutil

from cdrate.foundation.errors import InputError, RunError
from cdrate.foundation.folders import PARTIAL
from cdrate.store.location import Folder
from cdrate.store.staging import work_folder

HEARTBEAT_SECONDS = 3.0
SILENCE_SECONDS = 30.0
UNWRITTEN_SECONDS = 2.0
SAME_BIRTH_SECONDS = 5.0  # process ids are used again
MOST_ATTEMPTS = 20
Record = dict[str, Any]


def _machine() -> str:
    """Where a process id means one process: containers may share a host name and nothing else."""
    if sys.platform == "darwin":  # a Mac's name changes with its network
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(
                ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True
            )
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts += [
            Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
            os.readlink("/proc/self/ns/pid"),
        ]
    return " ".join(parts)


def _age_at_boot(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()


def _is_running(record: Record) -> bool | None:
    """None when the process is out of sight."""
    if record.get("machine") != _machine():
        return None
    try:
        process = psutil.Process(record["pid"])
        is_same = abs(_age_at_boot(process) - record["born"]) < SAME_BIRTH_SECONDS
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None


def _records(work: Folder) -> dict[int, Record]:
    found = {}
    for name in work.entries():
        stem, _, number = name.partition(".")
        text = work.read(name) if stem == "lock" and number.isdigit() else None
        if text is not None:
            try:
                found[int(number)] = dict(json.loads(text))
            except (ValueError, TypeError):
                found[int(number)] = {}
    return found


def _name(record: Record) -> str:
    return (
        f"process {record['pid']} of {record['user']} on {record['host']}, since {record['since']}"
    )


def holder(folder: Folder) -> str | None:
    """Who seems to be writing the store. For display: unlike taking the lock, it trusts the clocks."""
    records = _records(work_folder(folder))
    record = records[max(records)] if records else {}
    running = _is_running(record)
    fresh = time.time() - record.get("heartbeat", 0) < SILENCE_SECONDS
    return _name(record) if running or (running is None and fresh) else None


class StoreLock:
    def __init__(self, folder: Folder, notify: Callable[[str], None]) -> None:
        self.folder = folder
        self.work = work_folder(folder)
        self.notify = notify
        try:
            user = getpass.getuser()
        except (KeyError, OSError):
            user = "an unnamed user"
        self.record: Record = {
            "token": uuid.uuid4().hex,
            "pid": os.getpid(),
            "born": _age_at_boot(psutil.Process()),
            "user": user,
            "host": socket.gethostname(),
            "machine": _machine(),
            "since": time.strftime("%Y-%m-%d %H:%M:%S %Z"),
        }
        self.number = 0
        self.attempts = 0
        self.released = threading.Event()
        self.heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        while not self._try_to_take():
            time.sleep(0.05)
        self.heart.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.released.set()
        self.heart.join()
        with contextlib.suppress(Exception):  # a lock left behind clears itself
            if self._is_held():
                for name in self.work.entries():
                    if name.endswith(PARTIAL):
                        self.work.delete(name)
                self.work.delete(f"lock.{self.number}")
                self.work.remove_if_empty()

    def check(self) -> None:
        """Call before writing: a driver that was suspended for long may have been replaced."""
        if not self._is_held():
            raise RunError(
                f"{self.folder}: another driver took the store over; this one stops without writing"
            )

    def has_changed_hands(self) -> bool:
        """Whether another driver holds it now."""
        return bool(_records(self.work)) and not self._is_held()

    def _is_held(self) -> bool:
        records = _records(self.work)
        return bool(records) and records[max(records)].get("token") == self.record["token"]

    def _text(self) -> bytes:
        return json.dumps(self.record | {"heartbeat": time.time()}).encode()

    def _try_to_take(self) -> bool:
        before = _records(self.work)
        if before and not self._has_died(max(before), before[max(before)]):
            return False
        self.number = max(before, default=0) + 1
        try:
            self.work.create(f"lock.{self.number}", self._text())
        except (FileExistsError, FileNotFoundError):
            # Another driver came, or removed the folder as it left.
            self.attempts += 1
            if self.attempts > MOST_ATTEMPTS:
                raise
            return False
        others = _records(self.work)
        others.pop(self.number, None)
        if any(before.get(number) != record for number, record in others.items()):
            self.work.delete(f"lock.{self.number}")  # someone else came in between
            return False
        for number in others:
            self.work.delete(f"lock.{number}")
        return True

    def _has_died(self, number: int, record: Record) -> bool:
        """False if the lock changed hands meanwhile. Raises if its holder is alive."""
        running = _is_running(record)
        if running is None:
            patience = SILENCE_SECONDS if record else UNWRITTEN_SECONDS
            if record:
                self.notify(
                    f"The store was held by {_name(record)}. "
                    f"Waiting up to {patience:g} s for a sign of life."
                )
            deadline = time.monotonic() + patience
            while not running and time.monotonic() < deadline:
                time.sleep(0.2)
                latest = _records(self.work).get(number)
                if latest is None or latest.get("token") != record.get("token"):
                    return False
                running = latest != record
        if running:
            raise InputError(
                f"{self.folder} is in use by another driver, {_name(record)}; "
                "wait for it, stop it, or choose another store with --store"
            )
        return True

    def _beat(self) -> None:
        while not self.released.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(Exception):  # the next commit reports a failing disk
                if self._is_held():
                    self.work.write(f"lock.{self.number}", self._text())
