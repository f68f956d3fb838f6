"""The driver's loop: keep a bounded number of batches in flight, and commit them as they finish."""

import contextlib
import math
import time
from dataclasses import replace

from distributed import KilledWorker

from cdrate.engine import remote
from cdrate.engine.batch import KILLED, failure
from cdrate.engine.batching import TARGET_SECONDS, Batch, Batcher
from cdrate.engine.clusters import Connection
from cdrate.engine.committing import SLOW_SECONDS, Job
from cdrate.engine.messages import Finished, LongCall, Order, RunSetup
from cdrate.engine.sent_batches import News, SentBatch, SentBatches
from cdrate.engine.worker_deaths import RESTART_SECONDS, Death
from cdrate.foundation.errors import InputError, RunError, describe
from cdrate.foundation.progress import Reporter
from cdrate.foundation.wording import counted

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
    sent_batches: SentBatches

    def __init__(
        self, connection: Connection, setup: RunSetup, job: Job, reporter: Reporter
    ) -> None:
        self.connection = connection
        self.setup = setup
        self.layout = setup.experiment.layout
        self.job = job
        self.reporter = reporter
        pieces = job.pieces(lambda piece: self.batcher.outruns_driver(piece, self.threads))
        self.batcher: Batcher = Batcher(setup.experiment, job.todo, job.costs, pieces)
        self.started = time.monotonic()
        self.gives_up_at = self.started + job.patience + FIRST_ANSWER_SECONDS
        self.deaths: list[Death] = []  # whose cause is not known yet
        self.restarts: dict[str, float] = {}  # when each worker announced its own
        self.suspects: list[Batch] = []
        self.given_up: list[int] = []
        self.memory_failures = 0
        self.answered_at = time.monotonic()
        self.notice_due = time.monotonic() + FIRST_NOTICE_SECONDS

    @property
    def threads(self) -> int:
        return max(self.sent_batches.roster.threads, self.connection.expected_threads, 1)

    def run(self) -> None:
        client = self.connection.client
        with self.job.running() as signals:
            try:
                with (
                    remote.shared(client, self.setup) as run,
                    SentBatches(client, run) as self.sent_batches,
                ):
                    self._loop(signals)
            except (RunError, OSError) as error:
                with contextlib.suppress(RunError):
                    self.job.commit()
                raise error if isinstance(error, RunError) else self._lost(error) from None
        if self.given_up and math.isinf(self.job.patience):
            raise RunError(
                f"{counted(len(self.given_up), 'cell')}, such as {self.layout.describe(self.given_up[0])}, "
                f"lost {LOSSES_TO_GIVE_UP} workers in turn, each with its whole job, and so stayed pending; "
                "committed cells are safe: give the jobs more wall time or memory, and run the study again"
            )

    def _loop(self, signals: list[int]) -> None:
        tended_at = 0.0
        while not signals and len(self.given_up) < MOST_GIVEN_UP:
            if self.job.must_end or time.monotonic() > self.gives_up_at:
                return
            if time.monotonic() - self.started > SLOW_SECONDS:
                self.job.when_slow()
            self._judge_deaths()
            has_more = self._submit()
            if not (self.sent_batches or self.deaths):
                return
            if time.monotonic() - tended_at > TICK_SECONDS:
                tended_at = time.monotonic()
                self._watch_cluster()
            if self.job.is_due:
                self.job.commit()
            for sent, news in self.sent_batches.news(0 if has_more else TICK_SECONDS):
                self._read(sent, news)

    def _watch_cluster(self) -> None:
        now = time.monotonic()
        is_delayed = now - self.answered_at >= DELAY_SECONDS
        self.job.show_progress(self.sent_batches.cause_of_delay(self.layout) if is_delayed else "")
        if self.connection.client.status != "running":
            raise self._lost(None)
        fleet = self.connection.fleet
        if fleet and fleet.failure:
            raise RunError(fleet.failure)
        self.sent_batches.redirect()
        if self.sent_batches.roster.workers:
            self.notice_due = now + DELAY_SECONDS
        elif now > self.notice_due:
            jobs = f" {fleet.summary()}" if fleet else ""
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
            if batch is None and self.suspects and not (self.sent_batches or self.deaths):
                batch = self.suspects.pop()
            if batch is None:
                break
            planned = self.batcher.seconds(batch.cells).sum() if batch.is_whole else 0.0
            budget = max(BUDGET_OVER_TARGET * max(target, float(planned)), LEAST_BUDGET_SECONDS)
            earlier = self.job.earlier(int(batch.cells[0]))
            order = Order(batch, earlier, budget, self.memory_failures < MOST_MEMORY_FAILURES)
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

    def _read(self, sent: SentBatch, news: News) -> None:
        if isinstance(news, LongCall):
            self._note_long_call(sent, news)
        elif isinstance(news, Finished):
            self._collect(sent.batch, news)
        elif isinstance(news, KilledWorker):
            self._note_death(Death(sent.batch, news.last_worker, time.monotonic()))
        elif isinstance(news, InputError):
            raise news
        elif isinstance(news, str):
            raise RunError(
                f"worker {news}; install the driver's Python and cdrate on every worker, "
                "restart them, and run again"
            )
        else:
            raise self._lost(news)

    def _note_long_call(self, sent: SentBatch, call: LongCall) -> None:
        """The cells behind it go to other workers. Dask moves a retired worker's task without a word,
        so a cell that outlasts every job shows only by starting again and again."""
        sent.note(call)
        self.batcher.give_back(sent.batch[call.stop :])
        sent.batch = sent.batch[: call.stop]
        if sent.batch.losses + sent.long_tries > LOSSES_TO_GIVE_UP:
            self.sent_batches.drop(sent)
            self._judge(replace(sent.batch, losses=LOSSES_TO_GIVE_UP), call.worker, crashed=False)

    def _collect(self, batch: Batch, answer: Finished) -> None:
        self.answered_at = time.monotonic()
        if answer.restarting:
            self.restarts[answer.restarting] = self.answered_at
        self.job.note(answer)
        patience = 0 if answer.gave_up else self.job.patience
        self.gives_up_at = min(self.gives_up_at, self.answered_at + patience)
        self.batcher.observe(answer.cell_seconds)
        count = answer.cell_count
        if count > len(batch.cells):  # it ran again elsewhere, into cells that others now have
            self.batcher.give_back(batch)
            return
        if count and not self.job.accept(batch.cells[:count], answer.parts):
            self.batcher.give_back(Batch(batch.cells[:count]))  # from its checkpoint
        if answer.ran_out_of_memory and batch.ran_out_of_memory:
            self.memory_failures += 1
        elif answer.ran_out_of_memory and count < len(batch.cells):
            self.batcher.give_back(Batch(batch.cells[count : count + 1], ran_out_of_memory=True))
            count += 1
        self.batcher.give_back(batch[count:])

    def _note_death(self, death: Death) -> None:
        if death.heard_at - self.restarts.get(death.worker.address, -math.inf) < RESTART_SECONDS:
            self.batcher.give_back(death.batch)
        else:
            self.deaths.append(death)

    def _judge_deaths(self) -> None:
        deaths = self.deaths
        self.deaths = []
        for death in deaths:
            crashed = death.is_a_crash(self.connection, self.sent_batches.roster)
            if crashed is None:
                self.deaths.append(death)
            else:
                self._judge(death.batch, death.worker.address, crashed)

    def _judge(self, batch: Batch, worker: str, crashed: bool) -> None:
        """Only a cell on its own collects more than one crash or loss."""
        was_lost_before = batch.losses > 0
        is_single = len(batch.cells) == 1
        if crashed:
            batch = replace(batch, crashes=batch.crashes + 1 if is_single else 1)
        else:
            batch = replace(batch, losses=batch.losses + 1 if is_single else 1)
        # Once it has run alone: a worker's death also fails the tasks that were only queued on it.
        was_alone = batch.crashes > CRASHES_TO_ISOLATE or batch.losses > LOSSES_TO_ISOLATE
        if was_alone and (silence := remote.ended_for_silence(self.connection.client, worker)):
            reason = SILENT_CELL.format(silence)
            self.job.accept(batch.cells, [failure(self.layout, batch.cells, reason)])
        elif batch.crashes >= CRASHES_TO_FAIL:
            hung = ", or hung past --cell-timeout" if self.setup.cell_timeout else ""
            self.job.accept(batch.cells, [failure(self.layout, batch.cells, KILLED + hung)])
        elif batch.losses >= LOSSES_TO_GIVE_UP:
            self.given_up.append(int(batch.cells[0]))
        elif batch.crashes >= CRASHES_TO_ISOLATE or batch.losses >= LOSSES_TO_ISOLATE:
            self.suspects.append(batch)
        elif crashed or was_lost_before:
            self.batcher.give_back(*batch.split())
        else:
            self.batcher.give_back(batch)

    def _lost(self, error: BaseException | None) -> RunError:
        cause = f" ({describe(error)})" if error else ""
        return RunError(
            f"lost the work sent to {self.connection.description}{cause}; "
            "committed cells are safe: run the study again to resume"
        )
