"""Who is working on a cluster, as its scheduler last said."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from distributed import Client

SILENCE_SECONDS = 30.0


class RosterEntry(NamedTuple):
    threads: int
    tasks: Sequence[str]  # the keys of those that it is running or has queued
    nanny: str | None = None
    heartbeat: float = 0.0  # its last, by the scheduler's clock
    # Counted in polls, as clocks differ between hosts and the driver may be suspended.
    silent_seconds: float = 0.0


@dataclass(frozen=True)
class Roster:
    asked_at: float = -math.inf  # by time.monotonic
    responsive: dict[str, RosterEntry] = field(default_factory=dict)  # by address
    # Frozen, cut off or paused, or in a cell that holds the GIL.
    silent: dict[str, RosterEntry] = field(default_factory=dict)

    @cached_property
    def workers(self) -> dict[str, RosterEntry]:
        return self.responsive | self.silent

    @cached_property
    def threads(self) -> int:
        return sum(member.threads for member in self.responsive.values())

    async def renewed(self, client: Client, elapsed: float) -> "Roster":
        """Ask the scheduler again, so many seconds after this roster."""
        roster = Roster(time.monotonic())
        workers = (await client.scheduler.identity(n_workers=-1))["workers"]
        processing = await client.scheduler.processing()
        for address, worker in workers.items():
            before = self.workers.get(address, RosterEntry(0, ()))
            is_well = worker["last_seen"] != before.heartbeat and worker["status"] == "running"
            silence = 0.0 if is_well else before.silent_seconds + elapsed
            group = roster.silent if silence > SILENCE_SECONDS else roster.responsive
            tasks = processing.get(address, ())
            group[address] = RosterEntry(
                worker["nthreads"], tasks, worker["nanny"], worker["last_seen"], silence
            )
        return roster
