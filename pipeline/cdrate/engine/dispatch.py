"""The driver's loop: keep a bounded number of batches in flight, and commit them as they finish."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from distributed import KilledWorker

from cdrate.engine import interrupts
from cdrate.engine.batch import KILLED, failure
from cdrate.engine.batching import TARGET_SECONDS, Batch, Batcher
from cdrate.engine.clusters import Connection
from cdrate.engine.committing import SLOW_SECONDS, Job
from cdrate.engine.messages import Finished, LongCall, Order, RunSetup
from cdrate.engine.passes import in_passes
from cdrate.engine.remote import ended_for_silence, mismatch
from cdrate.engine.sent_batches import SentBatch, SentBatches, cause_of_delay
from cdrate.engine.tasks import Answer, TaskChannel, task_channel
from cdrate.engine.worker_deaths import WorkerDeaths
from cdrate.foundation.arrays import Ints
from cdrate.foundation.errors import InputError, RunError, describe
from cdrate.foundation.progress import SILENT, Reporter
from cdrate.foundation.wording import counted
from cdrate.store.layout import Results
from cdrate.store.packing import Packed
from cdrate.store.writer import Piece

TICK_SECONDS = 0.25
TASKS_A_THREAD = 3
LONG_TASKS_A_THREAD = 2  # what is queued can no longer be cut finer toward the end
# An adaptive cluster grows only while it sees more than 5 s of work for each thread.
ADAPTIVE_QUEUE_SECONDS = 15.0
BUDGET_OVER_TARGET = 3
LEAST_BUDGET_SECONDS = 2.0
CRASHES_TO_ISOLATE = 2
CRASHES_TO_FAIL = CRASHES_TO_ISOLATE + 2  # twice alone, as another user's task may cause one
LOSSES_TO_ISOLATE = 3
LOSSES_TO_GIVE_UP = LOSSES_TO_ISOLATE + 2
MOST_GIVEN_UP = 10
MOST_MEMORY_FAILURES = 5  # beyond these, the cells are plainly too large, and restarts are no use
DELAY_SECONDS = 5.0
FIRST_ANSWER_SECONDS = 15.0  # that a job which may be given up waits for workers
FIRST_NOTICE_SECONDS = 3.0
NOTICE_SECONDS = 30.0
SILENT_CELL = (
    "the scheduler ended its worker after {:g} s without a heartbeat, as when a cell holds the GIL; "
    "raise distributed.scheduler.worker-ttl there, or compile with nogil=True"
)


class Dispatcher:
    channel: TaskChannel
    sent_batches: SentBatches

    def __init__(
        self, connection: Connection, setup: RunSetup, job: Job, reporter: Reporter
    ) -> None:
        self.connection = connection
        self.setup = setup
        self.layout = setup.experiment.layout
        self.job = job
        self.reporter = reporter
        self.total_cells = int(job.todo.sum())
        pieces = job.pieces()
        if job.is_stored:
            pieces = in_passes(setup.experiment, pieces, self._stays_whole)
        self.batcher = Batcher(setup.experiment, job.todo, pieces)
        self.started = time.monotonic()
        self.gives_up_at = self.started + job.patience + FIRST_ANSWER_SECONDS
        self.deaths = WorkerDeaths(connection)
        self.suspects: list[Batch] = []
        self.given_up: list[int] = []
        self.memory_failures = 0
        self.partly_done: dict[int, float] = {}  # the cost so far of cells that are being continued
        self.finished_cells = 0
        self.finished_cost = 0.0
        self.answered_at = time.monotonic()
        self.notice_due = time.monotonic() + FIRST_NOTICE_SECONDS

    @property
    def threads(self) -> int:
        return max(self.channel.roster.threads, self.connection.expected_threads, 1)

    def _stays_whole(self, piece: Piece) -> bool:
        return self.batcher.outruns_driver(piece, self.threads)

    def run(self) -> None:
        shown = self.reporter if self.job.is_stored else SILENT
        with shown.bar(self.total_cells) as update, interrupts.deferred() as signals:
            try:
                with task_channel(self.connection.client, self.setup) as self.channel:
                    self.sent_batches = SentBatches(self.channel)
                    self._loop(update, signals)
            except (RunError, OSError) as error:
                with contextlib.suppress(RunError):
                    self.job.commit()
                raise error if isinstance(error, RunError) else self._lost(error) from None
            finally:
                if self.connection.fleet:
                    self.connection.fleet.wishes.pop(self, None)
            self.job.commit()
        if self.given_up and math.isinf(self.job.patience):
            raise RunError(self._given_up_text())

    def _loop(self, update: Callable[[int, float, str], None], signals: list[int]) -> None:
        tended_at = 0.0
        while not signals and len(self.given_up) < MOST_GIVEN_UP:
            if self.job.must_end or time.monotonic() > self.gives_up_at:
                return
            if time.monotonic() - self.started > SLOW_SECONDS:
                self.job.when_slow()
            for batch, crashed in self.deaths.causes(self.channel.roster):
                self._judge(batch, crashed)
            has_more = self._submit()
            is_over = not self.sent_batches and not self.deaths.undecided
            if is_over or time.monotonic() - tended_at > TICK_SECONDS:
                tended_at = time.monotonic()
                update(self.finished_cells, self._fraction_done(), self._cause_of_delay())
                if is_over:
                    return
                self._watch_cluster()
            if self.job.is_due:
                self.job.commit()
            for news in self.channel.news(0 if has_more else TICK_SECONDS):
                if news.key in self.sent_batches.by_key:
                    self._read(self.sent_batches.by_key[news.key], news)

    def _fraction_done(self) -> float:
        cost = self.finished_cost + sum(self.partly_done.values())
        return min(cost / self.batcher.total_cost, 1.0)

    def _cause_of_delay(self) -> str:
        if time.monotonic() - self.answered_at < DELAY_SECONDS:
            return ""
        return cause_of_delay(self.sent_batches.all, self.channel.roster, self.layout)

    def _watch_cluster(self) -> None:
        if self.connection.client.status != "running":
            raise self._lost(None)
        roster = self.channel.roster
        fleet = self.connection.fleet
        if fleet is not None:
            fleet.ask_for(self, len(self.sent_batches) + len(self.deaths.undecided))
        self.sent_batches.redirect()
        now = time.monotonic()
        if roster.responsive or roster.silent:
            self.notice_due = now + DELAY_SECONDS
        elif now > self.notice_due:
            jobs = f" {fleet.summary()}" if fleet is not None else ""
            self.reporter.say(
                f"Waiting for workers to join {self.connection.description}.{jobs} "
                "Ctrl-C stops safely."
            )
            self.notice_due = now + NOTICE_SECONDS

    def _submit(self) -> bool:
        """Whether it stopped early. Filling a large cluster takes seconds, and answers size the rest."""
        deadline = time.monotonic() + TICK_SECONDS
        threads = self.threads
        target = self.batcher.target_seconds(threads)
        while len(self.sent_batches) < self._most_in_flight(threads, target):
            batch = self.batcher.take(threads)
            # A worker's death also fails the other tasks it held, so suspects run last, and alone.
            if batch is None and self.suspects and not (self.sent_batches or self.deaths.undecided):
                batch = self.suspects.pop()
            if batch is None:
                break
            planned = self.batcher.seconds(batch.cells).sum() if batch.whole_blocks else 0.0
            order = Order(
                cells=batch.cells,
                whole_blocks=batch.whole_blocks,
                earlier=self.job.earlier(int(batch.cells[0])),
                budget=max(BUDGET_OVER_TARGET * max(target, float(planned)), LEAST_BUDGET_SECONDS),
                restarts_out_of_memory=self.memory_failures < MOST_MEMORY_FAILURES,
                is_last_try=batch.ran_out_of_memory,
            )
            self.sent_batches.submit(SentBatch(batch, order))
            if time.monotonic() > deadline:
                return True
        return False

    def _most_in_flight(self, threads: int, target: float) -> float:
        if not self.batcher.paces:
            # They are single cells as yet: one for each thread, and a few to call for more.
            return threads + TASKS_A_THREAD - 1
        may_be_adaptive = not self.connection.expected_threads and not self.layout.progress
        has_plenty = self.batcher.unsent_seconds > ADAPTIVE_QUEUE_SECONDS * threads
        queued = TASKS_A_THREAD if target <= TARGET_SECONDS else LONG_TASKS_A_THREAD
        if may_be_adaptive and has_plenty:
            queued = max(queued, math.ceil(ADAPTIVE_QUEUE_SECONDS / target))
        return threads * queued

    def _read(self, sent: SentBatch, news: Answer | LongCall) -> None:
        if isinstance(news, LongCall):
            self._note_long_call(sent, news)
        elif isinstance(news.answer, Finished):
            self._collect(sent, news.answer)
        elif isinstance(news.answer, KilledWorker):
            self.sent_batches.drop(sent, [news.key])
            if not sent.keys:
                self._note_death(sent.batch, news.answer)
        elif isinstance(news.answer, InputError):
            raise news.answer
        elif isinstance(news.answer, str):
            raise RunError(mismatch(news.answer))
        else:
            raise self._lost(news.answer)

    def _note_long_call(self, sent: SentBatch, call: LongCall) -> None:
        """The cells behind it go to other workers. Dask moves a retired worker's task without a word,
        so a cell that outlasts every job shows only by starting again and again."""
        sent.note(call)
        if call.stop < len(sent.batch.cells):
            self.batcher.give_back(sent.batch, call.stop)
            sent.batch = sent.batch.of(sent.batch.cells[: call.stop])
        if sent.batch.losses + sent.long_tries > LOSSES_TO_GIVE_UP:
            self.sent_batches.drop(sent, sent.keys)
            self._judge(replace(sent.batch, losses=LOSSES_TO_GIVE_UP), crashed=False)

    def _collect(self, sent: SentBatch, answer: Finished) -> None:
        batch = sent.batch
        self.answered_at = time.monotonic()
        if answer.is_restarting:
            self.deaths.expect_restart(answer.worker)
        self.sent_batches.drop(sent, sent.keys)
        self.job.note(answer)
        patience = 0 if answer.gave_up else self.job.patience
        self.gives_up_at = min(self.gives_up_at, self.answered_at + patience)
        self.batcher.observe(answer.cell_seconds)
        count = answer.cell_count
        if count > len(batch.cells):  # it ran again elsewhere, into cells that others now have
            self.batcher.give_back(batch, 0)
            return
        if count:
            self._accept(batch.cells[:count], answer.parts)
        if answer.ran_out_of_memory and batch.ran_out_of_memory:
            self.memory_failures += 1
        elif answer.ran_out_of_memory and count < len(batch.cells):
            self.batcher.again.append(Batch(batch.cells[count : count + 1], ran_out_of_memory=True))
            count += 1
        self.batcher.give_back(batch, count)

    def _note_death(self, batch: Batch, error: KilledWorker) -> None:
        if self.deaths.was_expected(error):
            self.batcher.again.append(batch)
        else:
            silence = ended_for_silence(self.connection.client, error.last_worker.address)
            self.deaths.add(replace(batch, silent_seconds=silence), error)

    def _judge(self, batch: Batch, crashed: bool) -> None:
        """Only a cell on its own collects more than one crash or loss."""
        was_lost_before = batch.losses > 0
        is_single = len(batch.cells) == 1
        if crashed:
            batch = replace(batch, crashes=batch.crashes + 1 if is_single else 1)
        else:
            batch = replace(batch, losses=batch.losses + 1 if is_single else 1)
        # Once it has run alone: a worker's death also fails the tasks that were only queued on it.
        was_alone = batch.crashes > CRASHES_TO_ISOLATE or batch.losses > LOSSES_TO_ISOLATE
        if was_alone and batch.silent_seconds:
            reason = SILENT_CELL.format(batch.silent_seconds)
            self._accept(batch.cells, [failure(self.layout, batch.cells, reason)])
        elif batch.crashes >= CRASHES_TO_FAIL:
            hung = ", or hung past --cell-timeout" if self.setup.cell_timeout else ""
            self._accept(batch.cells, [failure(self.layout, batch.cells, KILLED + hung)])
        elif batch.losses >= LOSSES_TO_GIVE_UP:
            self.given_up.append(int(batch.cells[0]))
        elif batch.crashes >= CRASHES_TO_ISOLATE or batch.losses >= LOSSES_TO_ISOLATE:
            self.suspects.append(batch)
        elif crashed or was_lost_before:
            self.batcher.again += batch.split()
        else:
            self.batcher.again.append(batch)

    def _accept(self, cells: Ints, parts: Sequence[Results | Packed]) -> None:
        self.job.add(parts)
        cost = self.batcher.cost(cells)
        share = self.job.checkpoint_in(parts)
        if share is not None:
            self.partly_done[int(cells[0])] = cost * share
            self.batcher.again.append(Batch(cells))
            return
        self.partly_done.pop(int(cells[0]), None)
        self.finished_cells += len(cells)
        self.finished_cost += cost

    def _given_up_text(self) -> str:
        return (
            f"{counted(len(self.given_up), 'cell')}, such as {self.layout.describe(self.given_up[0])}, "
            f"lost {LOSSES_TO_GIVE_UP} workers in turn, each with its whole job, and so stayed pending; "
            "committed cells are safe: give the jobs more wall time or memory, and run the study again"
        )

    def _lost(self, error: BaseException | None) -> RunError:
        cause = f" ({describe(error)})" if error else ""
        return RunError(
            f"lost the work sent to {self.connection.description}{cause}; "
            "committed cells are safe: run the study again to resume"
        )
