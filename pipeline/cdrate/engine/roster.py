"""Who is working on a cluster, as its scheduler last said."""

import asyncio
import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from distributed import Client

SILENCE_SECONDS = 30.0
QUICKEST_POLL_SECONDS = 0.5
POLL_SECONDS_A_WORKER = 0.01  # the answer holds every worker's metrics


class RosterEntry(NamedTuple):
    threads: int
    tasks: Sequence[str]  # the keys of those that it is running or has queued


@dataclass(frozen=True)
class Roster:
    asked_at: float = -math.inf  # by time.monotonic
    responsive: dict[str, RosterEntry] = field(default_factory=dict)  # by address
    # Frozen, cut off or paused, or in a cell that holds the GIL.
    silent: dict[str, RosterEntry] = field(default_factory=dict)
    nannies: frozenset[str] = frozenset()

    @cached_property
    def threads(self) -> int:
        return sum(member.threads for member in self.responsive.values())


@dataclass
class RosterPoller:
    """Keeps `roster` up to date from the client's thread, so that the driver never waits for it."""

    client: Client
    roster: Roster = field(default_factory=Roster)
    # Silence is counted in polls, as clocks differ between hosts and the driver may be suspended.
    heartbeats: dict[str, float] = field(default_factory=dict)
    silences: dict[str, float] = field(default_factory=dict)

    async def keep_polling(self) -> None:
        pause = 0.0
        while self.client.status not in ("closing", "closed"):
            # The client may be losing its scheduler, which the driver sees for itself.
            with contextlib.suppress(OSError, AttributeError):
                await self._call(pause)
            pause = max(QUICKEST_POLL_SECONDS, POLL_SECONDS_A_WORKER * len(self.heartbeats))
            await asyncio.sleep(pause)

    async def _call(self, elapsed: float) -> None:
        asked_at = time.monotonic()
        workers = (await self.client.scheduler.identity(n_workers=-1))["workers"]
        silences = {}
        for address, worker in workers.items():
            has_beaten = worker["last_seen"] != self.heartbeats.get(address)
            is_well = has_beaten and worker["status"] == "running"
            silences[address] = 0.0 if is_well else self.silences.get(address, 0.0) + elapsed
        self.silences = silences
        self.heartbeats = {address: worker["last_seen"] for address, worker in workers.items()}
        processing = await self.client.scheduler.processing()
        nannies = frozenset(worker["nanny"] for worker in workers.values() if worker["nanny"])
        roster = Roster(asked_at, nannies=nannies)
        for address, worker in workers.items():
            group = roster.silent if silences[address] > SILENCE_SECONDS else roster.responsive
            group[address] = RosterEntry(worker["nthreads"], processing.get(address, ()))
        self.roster = roster
