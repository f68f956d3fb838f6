"""The batches that are out on the cluster, and what the driver is waiting for."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from cdrate.engine.batching import Batch
from cdrate.engine.messages import LongCall, Order
from cdrate.engine.roster import Roster
from cdrate.engine.tasks import TaskChannel
from cdrate.foundation.wording import counted, duration
from cdrate.store.layout import Layout

UNANSWERED_SECONDS = 30.0
MOST_TASKS_A_BATCH = 3  # a cell that holds the GIL makes each worker in turn look frozen
MOVES_AN_IDLE_WORKER = 3


@dataclass(eq=False)
class SentBatch:
    batch: Batch
    order: Order
    keys: list[str] = field(default_factory=list)  # of its tasks; the first to answer counts
    long_call: LongCall | None = None
    long_since: float = 0.0
    long_tries: int = 0  # times that a worker has been in a long call of it

    def note(self, call: LongCall) -> None:
        self.long_call = call
        self.long_since = time.monotonic() - call.seconds
        self.long_tries += 1


class SentBatches:
    def __init__(self, channel: TaskChannel) -> None:
        self.channel = channel
        self.all: set[SentBatch] = set()
        self.by_key: dict[str, SentBatch] = {}
        self.acted_on = Roster()

    def __len__(self) -> int:
        return len(self.all)

    def submit(self, sent: SentBatch) -> None:
        roster = self.channel.roster
        self.all.add(sent)
        self._send(sent, list(roster.responsive) if roster.silent else ())

    def _send(self, sent: SentBatch, preferred: Sequence[str]) -> None:
        key = self.channel.send(sent.order, preferred)
        sent.keys.append(key)
        self.by_key[key] = sent

    def drop(self, sent: SentBatch, keys: Sequence[str]) -> None:
        for key in list(keys):
            self.channel.drop(key)
            sent.keys.remove(key)
            del self.by_key[key]
        if not sent.keys:
            self.all.remove(sent)

    def redirect(self) -> None:
        """Get tasks away from workers that will not come to them soon."""
        roster = self.channel.roster
        if roster is not self.acted_on:
            self.acted_on = roster
            self._free_the_queued(roster)
            if roster.silent and roster.responsive:
                self._copy_the_stranded(roster)

    def _copy_the_stranded(self, roster: Roster) -> None:
        """A silent worker keeps its task, as it may only be in a cell that holds the GIL."""
        stranded = {key for member in roster.silent.values() for key in member.tasks}
        for sent in self.all:
            is_stranded = all(key in stranded or self.channel.is_finished(key) for key in sent.keys)
            if is_stranded and len(sent.keys) < MOST_TASKS_A_BATCH:
                self._send(sent, list(roster.responsive))

    def _free_the_queued(self, roster: Roster) -> None:
        """Dask would leave them behind a long cell, as it takes that task for as short as the rest."""
        workers = roster.responsive
        idle = [
            address for address, member in workers.items() if len(member.tasks) < member.threads
        ]
        if not idle:
            return
        long_calls = [sent.long_call for sent in self.all if sent.long_call]
        running = {call.key for call in long_calls}
        queued = []
        for address, count in Counter(call.worker for call in long_calls).items():
            if address in workers and count >= workers[address].threads:
                ours = (key for key in workers[address].tasks if key in self.by_key)
                queued += [key for key in ours if key not in running]
        for key, address in zip(queued, idle * MOVES_AN_IDLE_WORKER, strict=False):
            sent = self.by_key[key]
            self._send(sent, [address])
            self.drop(sent, [key])


def cause_of_delay(sent_batches: Collection[SentBatch], roster: Roster, layout: Layout) -> str:
    """Why no result has come for a while."""
    now = time.monotonic()
    if now - roster.asked_at > UNANSWERED_SECONDS:
        return "the scheduler, which does not answer"
    if roster.silent:
        others = "; its cells go to others" if roster.responsive else ""
        return f"worker {min(roster.silent)}, which is frozen or paused{others}"
    if not roster.threads:
        return "workers"
    calls = [
        (each.long_since, each.long_call, each.order) for each in sent_batches if each.long_call
    ]
    if calls:
        since, call, order = min(calls, key=lambda entry: entry[0])
        cell = layout.describe(int(order.cells[call.start]))
        if call.stop > call.start + 1:
            cell += f" with {counted(call.stop - call.start - 1, 'later seed')}"
        more = f", and {counted(len(calls) - 1, 'other long cell')}" if len(calls) > 1 else ""
        return f"{cell}, running for {duration(now - since)} on {call.worker}{more}"
    if sent_batches:
        return (
            f"{counted(len(sent_batches), 'task')} on {counted(len(roster.responsive), 'worker')}"
        )
    return "a dead worker's nanny to say whether it crashed or was lost"
