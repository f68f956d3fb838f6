"""The batches that are out on the cluster, and what the driver is waiting for."""

import asyncio
import contextlib
import functools
import queue
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from distributed import Client, Future, KilledWorker

from cdrate.engine import remote
from cdrate.engine.batching import Batch
from cdrate.engine.messages import Finished, LongCall, Order
from cdrate.engine.roster import Roster
from cdrate.engine.serving import KEY_PREFIX
from cdrate.foundation.wording import counted, duration
from cdrate.store.layout import Layout

QUICKEST_POLL_SECONDS = 0.5
POLL_SECONDS_A_WORKER = 0.01  # the answer holds every worker's metrics
UNANSWERED_SECONDS = 30.0
MOST_FETCHED = 64  # results in the driver's memory and unread; the rest wait on their workers
MOST_TASKS_A_BATCH = 3  # a cell that holds the GIL makes each worker in turn look frozen
MOVES_AN_IDLE_WORKER = 3

News = Finished | LongCall | BaseException | str  # text says what is wrong with the worker


@dataclass(eq=False)
class SentBatch:
    batch: Batch  # the order's, less any cells that others have been given since
    order: Order
    tasks: dict[str, Future] = field(default_factory=dict)  # by key; the first to answer counts
    long_call: LongCall | None = None
    long_since: float = 0.0
    long_tries: int = 0  # times that a worker has been in a long call of it

    def note(self, call: LongCall) -> None:
        self.long_call = call
        self.long_since = time.monotonic() - call.seconds
        self.long_tries += 1


class SentBatches:
    """Answers and the roster are fetched on the client's thread, so that the driver never waits for them."""

    def __init__(self, client: Client, run: str) -> None:
        self.client = client
        self.run = run
        self.all: set[SentBatch] = set()
        self.by_key: dict[str, SentBatch] = {}
        self.roster = self.acted_on = Roster()
        # Not SimpleQueue, whose `get` can outlast its timeout for good after Ctrl-Z.
        self.inbox: queue.Queue[tuple[str, Future | News]] = queue.Queue()
        self.ready: deque[Future] = deque()
        self.fetching: dict[str, Future] = {}

    def __enter__(self) -> Self:
        self.client.subscribe_topic(self.run, self._hear)
        self.polling = remote.in_background(self.client, self._keep_polling)
        return self

    def __exit__(self, *error: object) -> None:
        for sent in list(self.all):
            self.drop(sent)
        with contextlib.suppress(Exception):  # the cluster may be gone
            self.polling.cancel()
            self.client.unsubscribe_topic(self.run)

    def __len__(self) -> int:
        return len(self.all)

    def _hear(self, event: tuple[float, dict[str, Any]]) -> None:
        call = LongCall(*event[1]["long_call"])
        self.inbox.put((call.key, call))

    async def _keep_polling(self) -> None:
        pause = 0.0
        while self.client.status not in ("closing", "closed"):
            # The client may be losing its scheduler, which the driver sees for itself.
            with contextlib.suppress(OSError, AttributeError):
                self.roster = await self.roster.renewed(self.client, pause)
            pause = max(QUICKEST_POLL_SECONDS, POLL_SECONDS_A_WORKER * len(self.roster.workers))
            await asyncio.sleep(pause)

    def submit(self, sent: SentBatch) -> None:
        self.all.add(sent)
        self._send(sent, list(self.roster.responsive) if self.roster.silent else ())

    def _send(self, sent: SentBatch, preferred: Sequence[str]) -> None:
        key = f"{KEY_PREFIX}{uuid.uuid4().hex}"
        placement = {"workers": list(preferred), "allow_other_workers": True} if preferred else {}
        # Dask warns of a large task, but a checkpoint has to travel somehow.
        quietly = warnings.catch_warnings(action="ignore", category=UserWarning)
        with contextlib.nullcontext() if sent.order.earlier is None else quietly:
            future = self.client.submit(remote.task(self.run, sent.order), key=key, **placement)
        sent.tasks[key] = future
        self.by_key[key] = sent
        future.add_done_callback(lambda done: self.inbox.put((key, done)))

    def drop(self, sent: SentBatch) -> None:
        """A worker that is still computing it stops."""
        for key in list(sent.tasks):
            self._release(key)
        self.all.remove(sent)

    def _release(self, key: str) -> None:
        self.fetching.pop(key, None)
        self.by_key.pop(key).tasks.pop(key).release()

    def news(self, seconds: float) -> Iterator[tuple[SentBatch, News]]:
        """Yield all that has come, after waiting so long for the first. A batch with an answer is dropped."""
        self._start_fetching()
        arrivals = []
        with contextlib.suppress(queue.Empty):
            arrivals.append(self.inbox.get(timeout=seconds))
            for _ in range(self.inbox.qsize()):
                arrivals.append(self.inbox.get_nowait())
        self.ready += (news for _, news in arrivals if isinstance(news, Future))
        self._start_fetching()
        for key, news in arrivals:
            if key not in self.by_key or isinstance(news, Future):
                continue
            sent = self.by_key[key]
            if isinstance(news, KilledWorker) and len(sent.tasks) > 1:
                self._release(key)  # another may yet answer
                continue
            if not isinstance(news, LongCall):
                self.drop(sent)
            yield sent, news

    def _start_fetching(self) -> None:
        """A result that was lost with its worker is pending again, and must not hold others up."""
        room = MOST_FETCHED - sum(future.done() for future in self.fetching.values())
        while self.ready and room > 0:
            future = self.ready.popleft()
            if future.key in self.by_key:
                self.fetching[str(future.key)] = future
                remote.in_background(self.client, functools.partial(self._fetch, future))
                room -= 1

    async def _fetch(self, future: Future) -> None:
        try:
            answer = await self.client.gather(future, asynchronous=True)
        except BaseException as error:
            answer = error
        self.inbox.put((str(future.key), answer))

    def redirect(self) -> None:
        """Get tasks away from workers that will not come to them soon."""
        roster = self.roster
        if roster is not self.acted_on:
            self.acted_on = roster
            self._free_the_queued(roster)
            if roster.silent and roster.responsive:
                self._copy_the_stranded(roster)

    def _copy_the_stranded(self, roster: Roster) -> None:
        """A silent worker keeps its task, as it may only be in a cell that holds the GIL."""
        stranded = {key for member in roster.silent.values() for key in member.tasks}
        for sent in self.all:
            is_stranded = all(key in stranded or task.done() for key, task in sent.tasks.items())
            if is_stranded and len(sent.tasks) < MOST_TASKS_A_BATCH:
                self._send(sent, list(roster.responsive))

    def _free_the_queued(self, roster: Roster) -> None:
        """Dask would leave them behind a long cell, as it takes that task for as short as the rest."""
        workers = roster.responsive
        idle = [
            address for address, member in workers.items() if len(member.tasks) < member.threads
        ]
        long_calls = [sent.long_call for sent in self.all if sent.long_call]
        running = {call.key for call in long_calls}
        queued = []
        for address, count in Counter(call.worker for call in long_calls).items():
            if address in workers and count >= workers[address].threads:
                ours = (key for key in workers[address].tasks if key in self.by_key)
                queued += [key for key in ours if key not in running]
        for key, address in zip(queued, idle * MOVES_AN_IDLE_WORKER, strict=False):
            self._send(self.by_key[key], [address])
            self._release(key)

    def cause_of_delay(self, layout: Layout) -> str:
        """Why no result has come for a while."""
        roster = self.roster
        now = time.monotonic()
        if now - roster.asked_at > UNANSWERED_SECONDS:
            return "the scheduler, which does not answer"
        if roster.silent:
            others = "; its cells go to others" if roster.responsive else ""
            return f"worker {min(roster.silent)}, which is frozen or paused{others}"
        if not roster.threads:
            return "workers"
        calls = {sent: sent.long_call for sent in self.all if sent.long_call}
        if calls:
            longest = min(calls, key=lambda sent: sent.long_since)
            call = calls[longest]
            cell = layout.describe(int(longest.order.batch.cells[call.start]))
            if call.stop > call.start + 1:
                cell += f" with {counted(call.stop - call.start - 1, 'later seed')}"
            more = f", and {counted(len(calls) - 1, 'other long cell')}" if len(calls) > 1 else ""
            return (
                f"{cell}, running for {duration(now - longest.long_since)} on {call.worker}{more}"
            )
        if self.all:
            return f"{counted(len(self), 'task')} on {counted(len(roster.responsive), 'worker')}"
        return "a dead worker's nanny to say whether it crashed or was lost"
