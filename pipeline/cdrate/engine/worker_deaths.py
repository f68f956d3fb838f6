"""Whether a cell is to blame for a worker's death.

It may be only if the worker's process died alone, which shows when its nanny starts another. A wall
time, pre-emption, scaling down and a lost node all take the nanny too.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from distributed import KilledWorker

from cdrate.engine.batching import Batch
from cdrate.engine.clusters import Connection
from cdrate.engine.roster import Roster

RESTART_SECONDS = 30.0


class Death(NamedTuple):
    batch: Batch
    name: str  # the worker's
    nanny: str | None
    heard_at: float


@dataclass
class WorkerDeaths:
    connection: Connection
    undecided: list[Death] = field(default_factory=list)
    restarts: dict[str, float] = field(default_factory=dict)  # when each worker announced its own

    def expect_restart(self, worker: str) -> None:
        self.restarts[worker] = time.monotonic()

    def was_expected(self, error: KilledWorker) -> bool:
        announced = self.restarts.get(error.last_worker.address, -math.inf)
        return time.monotonic() - announced < RESTART_SECONDS

    def add(self, batch: Batch, error: KilledWorker) -> None:
        worker = error.last_worker
        self.undecided.append(Death(batch, str(worker.name), worker.nanny, time.monotonic()))

    def causes(self, roster: Roster) -> Iterator[tuple[Batch, bool]]:
        """Yield each batch that can be judged, and whether its worker crashed or else was lost."""
        deaths = self.undecided
        self.undecided = []
        for death in deaths:
            is_back = roster.asked_at > death.heard_at and death.nanny in roster.nannies
            if is_back or self.connection.is_local:
                yield death.batch, True
            elif self._is_gone(death, roster):
                yield death.batch, False
            else:
                self.undecided.append(death)

    def _is_gone(self, death: Death, roster: Roster) -> bool:
        fleet = self.connection.fleet
        if not death.nanny or (fleet is not None and fleet.has_ended(death.name)):
            return True
        return roster.asked_at - death.heard_at > RESTART_SECONDS
