"""Whether a cell is to blame for a worker's death.

It may be only if the worker's process died alone, which shows when its nanny starts another. A wall
time, pre-emption, scaling down and a lost node all take the nanny too.
"""

from typing import NamedTuple

from distributed.scheduler import WorkerState

from cdrate.engine.batching import Batch
from cdrate.engine.clusters import Connection
from cdrate.engine.roster import Roster

RESTART_SECONDS = 30.0


class Death(NamedTuple):
    batch: Batch
    worker: WorkerState
    heard_at: float  # by time.monotonic

    def is_a_crash(self, connection: Connection, roster: Roster) -> bool | None:
        """Return whether the worker crashed or else was lost; None until that can be told."""
        nanny = self.worker.nanny
        waited = roster.asked_at - self.heard_at
        has_nanny = nanny and any(each.nanny == nanny for each in roster.workers.values())
        if connection.is_local or (has_nanny and waited > 0):
            return True
        job_has_ended = connection.fleet and connection.fleet.has_ended(str(self.worker.name))
        if not nanny or job_has_ended or waited > RESTART_SECONDS:
            return False
        return None
