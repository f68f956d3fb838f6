"""Taking orders to Dask and bringing the answers back, without ever making the driver wait."""

import contextlib
import functools
import pickle
import queue
import uuid
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from distributed import Client, Future

from cdrate.engine import remote
from cdrate.engine.messages import Finished, LongCall, Order, RunSetup
from cdrate.engine.roster import Roster, RosterPoller
from cdrate.engine.serving import KEY_PREFIX

MOST_FETCHED = 64  # results in the driver's memory and unread; the rest wait on their workers


class Answer(NamedTuple):
    key: str
    answer: Finished | str | BaseException  # text says what is wrong with the worker


class TaskChannel:
    def __init__(self, client: Client, run: str) -> None:
        self.client = client
        self.run = run
        self.poller = RosterPoller(client)
        self.futures: dict[str, Future] = {}
        # Not SimpleQueue, whose `get` can outlast its timeout for good after Ctrl-Z.
        self.inbox: queue.Queue[Future | Answer | LongCall] = queue.Queue()
        self.ready: deque[Future] = deque()
        self.fetching: dict[str, Future] = {}

    @property
    def roster(self) -> Roster:
        return self.poller.roster

    def send(self, order: Order, preferred: Sequence[str] = ()) -> str:
        """Returns the task's key."""
        key = f"{KEY_PREFIX}{uuid.uuid4().hex}"
        placement = {"workers": list(preferred), "allow_other_workers": True} if preferred else {}
        task = remote.task(self.run, pickle.dumps(order))
        # Dask warns of a large task, but a checkpoint has to travel somehow.
        quietly = warnings.catch_warnings(action="ignore", category=UserWarning)
        with contextlib.nullcontext() if order.earlier is None else quietly:
            future = self.client.submit(task, key=key, **placement)
        self.futures[key] = future
        future.add_done_callback(self.inbox.put)
        return key

    async def _fetch(self, future: Future) -> None:
        try:
            answer = await self.client.gather(future, asynchronous=True)
        except BaseException as error:
            answer = error
        self.inbox.put(Answer(str(future.key), answer))

    def hear(self, event: tuple[float, dict[str, Any]]) -> None:
        self.inbox.put(LongCall(*event[1]["long_call"]))

    def news(self, seconds: float) -> list[Answer | LongCall]:
        """All that has come, after waiting so long for the first."""
        self._start_fetching()
        arrivals = []
        with contextlib.suppress(queue.Empty):
            arrivals.append(self.inbox.get(timeout=seconds))
            for _ in range(self.inbox.qsize()):
                arrivals.append(self.inbox.get_nowait())
        self.ready += (each for each in arrivals if isinstance(each, Future))
        self._start_fetching()
        return [each for each in arrivals if not isinstance(each, Future)]

    def _start_fetching(self) -> None:
        """A result that was lost with its worker is pending again, and must not hold others up."""
        room = MOST_FETCHED - sum(future.done() for future in self.fetching.values())
        while self.ready and room > 0:
            future = self.ready.popleft()
            if future.key in self.futures:
                self.fetching[str(future.key)] = future
                remote.in_background(self.client, functools.partial(self._fetch, future))
                room -= 1

    def is_finished(self, key: str) -> bool:
        """Though its result may not have been fetched yet."""
        return self.futures[key].done()

    def drop(self, key: str) -> None:
        """A worker that is still computing it stops."""
        self.fetching.pop(key, None)
        self.futures.pop(key).release()


@contextlib.contextmanager
def task_channel(client: Client, setup: RunSetup) -> Iterator[TaskChannel]:
    with remote.shared(client, setup) as run:
        channel = TaskChannel(client, run)
        client.subscribe_topic(run, channel.hear)
        calling = remote.in_background(client, channel.poller.keep_polling)
        try:
            yield channel
        finally:
            for key in list(channel.futures):
                channel.drop(key)
            with contextlib.suppress(Exception):  # the cluster may be gone
                calling.cancel()
                client.unsubscribe_topic(run)
