"""Keeping as many batch jobs going as the work needs.

Dask's adaptive scaling cannot do it for jobs of several workers: it cancels a whole job to retire
one idle worker, and never replaces a lost job.
"""

import asyncio
import getpass
import math
import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from distributed import Scheduler
from distributed.scheduler import WorkerState

from cdrate.engine.cluster_file import ClusterFile
from cdrate.foundation.errors import describe
from cdrate.foundation.wording import counted

STEP_SECONDS = 0.5
SUBMISSIONS_A_STEP = 10
CANCELLATIONS_AT_ONCE = 20
DESERTED_SECONDS = 60.0  # after which a job whose workers have all gone is taken for lost
REFUSED_SECONDS = 30.0  # between tries, while the batch system refuses further jobs
QUICKEST_LISTING_SECONDS = 2.0
SLOWEST_LISTING_SECONDS = 60.0
LISTINGS_A_WAIT = 10  # the longer a job has had no worker, the less often the queue is asked
SPARE_FALSE_STARTS = 2
LONGEST_IDLE_SECONDS = 60.0
IDLE_SHARE_OF_WALL_TIME = 1 / 6
# Given a user's name, each prints a line for each of that user's jobs, its id first.
LISTING_COMMANDS = {
    "slurm": ("squeue", "--all", "--noheader", "--format=%i", "--user"),
    "pbs": ("qstat", "-u"),
    "sge": ("qstat", "-u"),
    "lsf": ("bjobs", "-u"),
}


@dataclass
class JobWorker:
    job: Any  # dask-jobqueue's
    seen_at: float  # when it last had a worker, or else was submitted
    busy_at: float = -math.inf
    joined_at: float = math.inf  # when its first worker did

    @property
    def has_joined(self) -> bool:
        return math.isfinite(self.joined_at)


@dataclass
class Fleet:
    """It runs on the thread of its scheduler, and so sees that scheduler's state as it is."""

    scheduler: Scheduler
    new_job: Callable[[str], Any]  # from the name that its workers' names start with
    settings: ClusterFile

    members: dict[str, JobWorker] = field(default_factory=dict)
    submitted: int = 0
    false_starts: int = 0  # jobs in a row that ended before any worker of theirs joined
    refusal: str = ""
    refused_at: float = -math.inf
    listed_at: float = -math.inf
    needed_at: float = 0.0  # when there was last no job to spare
    failure: str = ""  # why no job will ever give a worker
    is_closing: bool = False
    submitting: asyncio.Lock = field(default_factory=asyncio.Lock)

    def has_ended(self, worker_name: str) -> bool:
        return _job_name(worker_name) not in self.members

    def summary(self) -> str:
        ids = [str(member.job.job_id) for member in list(self.members.values())]
        text = f"{counted(len(ids), 'job')} queued or starting"
        if ids:
            text += f", such as {ids[0]}"
        return f"{text}; the last was refused ({self.refusal})." if self.refusal else f"{text}."

    @property
    def target(self) -> int:
        """The jobs that would give each task a thread."""
        wanted = math.ceil(max(len(self.scheduler.tasks), 1) / self.settings.cores)
        return max(self.settings.min_jobs, min(wanted, self.settings.max_jobs))

    async def submit(self) -> None:
        self.submitted += 1
        name = f"job{self.submitted}"
        job = self.new_job(name)
        async with self.submitting:
            if not self.is_closing:
                await job.start()
                self.members[name] = JobWorker(job, time.monotonic())

    async def keep(self) -> None:
        try:
            while not self.is_closing:
                self._look_at_workers()
                await self._forget_ended()
                await self._end_the_old()
                await self._shrink()
                await self._grow()
                await asyncio.sleep(STEP_SECONDS)
        except Exception as error:
            self.failure = f"the batch jobs cannot be managed ({describe(error)})"

    async def close(self) -> None:
        """Cancel every job, the one that is just being submitted included."""
        self.is_closing = True
        async with self.submitting:
            names = list(self.members)
        for start in range(0, len(names), CANCELLATIONS_AT_ONCE):
            some = names[start : start + CANCELLATIONS_AT_ONCE]
            await asyncio.gather(*map(self._cancel, some), return_exceptions=True)

    def _workers_of(self, name: str) -> list[WorkerState]:
        return [each for each in self.scheduler.workers.values() if _job_name(each.name) == name]

    def _look_at_workers(self) -> None:
        now = time.monotonic()
        for worker in self.scheduler.workers.values():
            member = self.members.get(_job_name(worker.name))
            if member is None:
                continue
            if not member.has_joined:
                self.false_starts = 0
            member.joined_at = min(member.joined_at, now)
            member.seen_at = now
            if _is_busy(worker):
                member.busy_at = now

    async def _forget_ended(self) -> None:
        """Only a job that has no worker can be taken for ended."""
        now = time.monotonic()
        manned = {_job_name(worker.name) for worker in self.scheduler.workers.values()}
        empty = {name: member for name, member in self.members.items() if name not in manned}
        if not empty:
            return
        shortest_wait = now - max(member.seen_at for member in empty.values())
        pause = min(shortest_wait / LISTINGS_A_WAIT, SLOWEST_LISTING_SECONDS)
        listed = None
        if now - self.listed_at > max(pause, QUICKEST_LISTING_SECONDS):
            listed = await asyncio.to_thread(self._listed_ids)
            self.listed_at = time.monotonic()
        for name, member in empty.items():
            is_unlisted = listed is not None and _number(member.job.job_id) not in listed
            is_deserted = member.has_joined and now - member.seen_at > DESERTED_SECONDS
            if (is_unlisted or is_deserted) and not self._workers_of(name):
                self.false_starts += not member.has_joined
                await self._cancel(name)
        if self.false_starts >= self.target + SPARE_FALSE_STARTS and not self.scheduler.workers:
            self.failure = (
                f"{self.false_starts} jobs in a row ended before any worker joined; read their logs "
                "(see `log_directory`), and check `python`, `prologue` and `interface`"
            )

    def _listed_ids(self) -> set[str] | None:
        """None if the batch system does not say."""
        others = {member.job.elsewhere for member in list(self.members.values())} - {""}
        clusters = [f"--clusters={','.join(sorted(others))}"] if others else []
        try:
            listing = subprocess.run(
                [*LISTING_COMMANDS[self.settings.kind], getpass.getuser(), *clusters],
                capture_output=True,
                check=True,
                timeout=SLOWEST_LISTING_SECONDS,
                errors="replace",
            )
        except (OSError, subprocess.SubprocessError):
            return None
        return {_number(line) for line in listing.stdout.splitlines()}

    async def _shrink(self) -> None:
        """Jobs that are still queued go first, and one that is computing never."""
        now = time.monotonic()
        if len(self.members) <= self.target:
            self.needed_at = now
        patience = min(LONGEST_IDLE_SECONDS, IDLE_SHARE_OF_WALL_TIME * self.settings.wall_seconds)
        if now - self.needed_at < patience:
            return
        for name in sorted(self.members, key=lambda name: self.members[name].has_joined):
            workers = self._workers_of(name)
            is_idle = now - self.members[name].busy_at > patience
            if len(self.members) > self.target and is_idle and not any(map(_is_busy, workers)):
                await self._dismiss(name)

    async def _end_the_old(self) -> None:
        """A worker that its nanny restarts gets a fresh lifetime, and would run into the wall time."""
        for name, member in list(self.members.items()):
            if time.monotonic() - member.joined_at > self.settings.working_seconds:
                await self._dismiss(name)

    async def _dismiss(self, name: str) -> None:
        """End a job. Its tasks go to other workers, and none is blamed."""
        for worker in self._workers_of(name):
            await self.scheduler.remove_worker(
                worker.address, expected=True, stimulus_id="cdrate-job"
            )
        await self._cancel(name)

    async def _grow(self) -> None:
        if self.failure or time.monotonic() - self.refused_at < REFUSED_SECONDS:
            return
        for _ in range(min(self.target - len(self.members), SUBMISSIONS_A_STEP)):
            try:
                await self.submit()
            except (RuntimeError, ValueError) as error:
                self.refusal = " ".join(str(error).rpartition("stderr:")[2].split())
                self.refused_at = time.monotonic()
                return
            self.refusal = ""

    async def _cancel(self, name: str) -> None:
        await self.members.pop(name).job.close()


def _job_name(worker_name: object) -> str:
    return str(worker_name).partition("-")[0]


def _is_busy(worker: WorkerState) -> bool:
    return bool(worker.processing or worker.has_what)


def _number(job_id: str) -> str:
    digits = re.match(r"\s*(\d*)", job_id)
    return digits[1] if digits else ""
