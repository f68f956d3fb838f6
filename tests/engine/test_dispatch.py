"""No silent stall: frozen workers, hung cells, wrong estimates, signals, and closed pipes."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import psutil
import pytest

import cdrate
from builders import write_study
from cdrate.engine.batch import Computation, Pacing
from cdrate.engine.batching import Batch, Batcher, row_costs
from cdrate.engine.messages import LongCall, Order
from cdrate.engine.roster import Roster, RosterEntry
from cdrate.engine.sent_batches import SentBatch, SentBatches
from cdrate.foundation.progress import Reporter
from cdrate.store.packing import Packed
from cdrate.store.writer import Piece, StoreWriter
from processes import cells_done, later_seeds_are_done, wait_until
from toy import Toy, assert_uninterrupted, run_experiment


def reasons(store):
    found = cdrate.open(store).reason.sel(n=10).to_series()
    return dict(found[found != ""])


def pid_in(marker):
    return int(wait_until(lambda: marker.exists() and marker.read_text()))


@pytest.fixture
def prompt(monkeypatch):
    """A driver that speaks up at once."""
    monkeypatch.setattr("cdrate.engine.dispatch.DELAY_SECONDS", 0)
    monkeypatch.setattr("cdrate.foundation.progress.LOG_SECONDS", 0)


@pytest.mark.linux
def test_a_frozen_workers_cells_go_elsewhere(store, client, tmp_path, monkeypatch, prompt, capsys):
    monkeypatch.setattr("cdrate.engine.roster.SILENCE_SECONDS", 1.5)
    monkeypatch.setattr("cdrate.engine.remote.PATIENCE_SECONDS", 0.5)
    toy = Toy(faults={3: "freeze once"}, log=str(tmp_path / "log"))
    try:
        run_experiment(toy, store, client=client, progress=True)
        frozen = psutil.Process(pid_in(tmp_path / "log.freeze"))
        assert frozen.status() == psutil.STATUS_STOPPED
    finally:
        os.kill(pid_in(tmp_path / "log.freeze"), signal.SIGCONT)
    assert_uninterrupted(store)
    assert re.search(r"waiting for worker tls://\S+, which is frozen", capsys.readouterr().err)


@pytest.mark.slow
def test_hung_cells_fail_with_their_reason_and_spoiled_workers_restart(store, tmp_path):
    log = tmp_path / "log"
    faults = {2: "wait", 5: "block", 9: "leak once", 14: "leak"}
    run_experiment(Toy(faults=faults, log=str(log)), store, count=2, cell_timeout=1)
    timed_out = "the cell ran past --cell-timeout, of 1 s"
    assert reasons(store) == {2: timed_out, 5: timed_out, 14: "MemoryError: too large"}
    assert_uninterrupted(store, but=[2, 5, 14])


@pytest.mark.slow
def test_a_function_that_runs_out_of_memory_gets_a_second_try(store, tmp_path):
    def leaks(rng):
        value = rng.random()
        if value < 0.05 and not (tmp_path / "leaked").exists():
            (tmp_path / "leaked").touch()
            os.environ["LEAKED"] = "yes"
        if "LEAKED" in os.environ:
            raise MemoryError
        return value

    keys = {"grid": {"seeds": 200}, "returns": ["value"], "spot_checks": False}
    study = cdrate.Study(experiment="function", function=leaks, **keys)
    found = cdrate.run(study, store, workers=1, progress=False)
    assert (tmp_path / "leaked").exists() and found.value.notnull().all()


def test_a_worker_stops_at_its_budget_however_wrong_the_estimate():
    computation = Computation(Toy(seeds=5000, seconds=0.01), np.arange(5000), None, Pacing(0.1))
    computation.run()
    assert 1 <= computation.finished < 20


def batcher_of_blocks(seeds, blocks):
    toy = Toy(seeds=seeds, estimate=1e-4)
    todo = np.ones(toy.layout.shape, dtype=bool)
    pieces = (Piece(cells, is_whole=True) for cells in np.split(np.arange(todo.size), blocks))
    return Batcher(toy, todo, row_costs(toy, todo), pieces)


def test_batches_follow_the_measured_time_of_each_row():
    batcher = batcher_of_blocks(4000, 8)
    assert len(batcher.take(1).cells) == 1
    batcher.observe({0: 0.1})
    assert len(batcher.take(1).cells) in (9, 10)
    batcher.observe({0: 1e-4, 1: 0.25})
    rest, *blocks, slow = (batcher.take(1) for _ in range(5))
    assert len(rest.cells) > 900 and all(block.is_whole for block in blocks)
    assert slow.cells[0] == 4000 and len(slow.cells) <= 4


@pytest.mark.parametrize(
    ("threads", "cell_seconds", "are_whole"),
    [(1000, 0.03, True), (1000, 0.3, False), (10, 0.03, False)],
)
def test_blocks_stay_whole_while_the_driver_could_not_pack_them(threads, cell_seconds, are_whole):
    batcher = batcher_of_blocks(4_000_000, 2000)
    batcher.observe({0: cell_seconds})
    assert batcher.take(threads).is_whole == are_whole
    if are_whole:
        batches = list(iter(lambda: batcher.take(threads), None))
        assert len(batches[-2].cells) < 4000  # so that all workers end together
        assert sum(len(batch.cells) for batch in batches) == 8_000_000 - 4000


def test_workers_pack_whole_blocks(store, client, monkeypatch):
    monkeypatch.setattr("cdrate.store.grid.CHUNK_CELLS", 500)
    committed = []
    commit = StoreWriter.commit
    monkeypatch.setattr(
        StoreWriter, "commit", lambda self, parts: (committed.extend(parts), commit(self, parts))
    )
    run_experiment(Toy(seeds=5), store, client=client)
    tally = run_experiment(Toy(seeds=10_000, faults={7000: "raise"}), store, client=client)
    assert tally.cells == 19_990 and tally.most_in_flight <= 6
    assert sum(part.cell_count for part in committed if isinstance(part, Packed)) > 10_000
    assert_uninterrupted(store, but=[7000])
    assert reasons(store) == {7000: "ZeroDivisionError: poisoned"}


@pytest.mark.slow
def test_an_adaptive_cluster_is_shown_enough_work_to_grow(store, client):
    def wants_more():
        assert not running.done(), running.result()
        return client.sync(client.scheduler.adaptive_target) > 2 and cells_done(store) > 200

    with ThreadPoolExecutor(1) as pool, pytest.MonkeyPatch.context() as patch:
        running = pool.submit(run_experiment, Toy(seeds=20_000, seconds=0.01), store, client=client)
        try:
            wait_until(wants_more, 60)
        finally:
            patch.setattr("cdrate.engine.dispatch.MOST_GIVEN_UP", 0)  # ends the run
            running.exception()


@pytest.mark.slow
def test_a_long_cell_is_named_and_ctrl_c_stops_it_even_after_ctrl_z(
    store, client, scheduler, processes, tmp_path
):
    def busy_threads():
        return sum(client.run(lambda dask_worker: dask_worker.state.executing_count).values())

    toy = {"faults": {7: "wait"}, "log": str(tmp_path / "log")}
    driver = processes.toy(store, toy=toy, scheduler=scheduler)
    wait_until(lambda: "waiting for n=10 seed=7, running" in driver.output())
    # All that came after it went to the other worker.
    wait_until(lambda: later_seeds_are_done(store))
    assert busy_threads() == 1
    driver.send_signal(signal.SIGSTOP)
    time.sleep(0.5)  # past the deadline of whatever it was waiting on
    driver.send_signal(signal.SIGINT)
    driver.send_signal(signal.SIGCONT)
    assert driver.wait(60) != 0
    wait_until(lambda: not busy_threads(), 30)
    assert not cdrate.open(store).done.sel(n=10, seed=7)


def test_tasks_behind_a_long_cell_go_to_an_idle_worker():
    client = Mock(submit=Mock(side_effect=lambda *task, **options: Mock()))
    sent_batches = SentBatches(client, "run")
    batch = Batch(np.arange(1))
    for _ in range(3):
        sent_batches.submit(SentBatch(batch, Order(batch, None, 1.0, False)))
    long, behind, quick = sent_batches.by_key
    queued = sent_batches.by_key[behind].tasks[behind]
    sent_batches.by_key[long].note(LongCall(long, 0, 1, 5.0, "busy"))
    workers = {"busy": RosterEntry(1, [long, behind]), "quick": RosterEntry(1, [quick])}
    for more in ({}, {"idle": RosterEntry(1, [])}):
        sent_batches.roster = Roster(0.0, workers | more)
        sent_batches.redirect()
    moved = client.submit.call_args.kwargs
    assert list(sent_batches.by_key) == [long, quick, moved["key"]] and moved["workers"] == ["idle"]
    queued.release.assert_called_once()


def test_long_preparation_is_named(monkeypatch, capsys):
    monkeypatch.setattr("cdrate.foundation.progress.FIRST_WORD_SECONDS", 0.01)
    with Reporter().doing("working out the theory"):
        wait_until(lambda: "Still working out the theory" in capsys.readouterr().err, 10)


TALKATIVE = """
import ctypes
print("loading")
ctypes.CDLL(None).puts(b"from C")

def rate(t):
    print("step", t, flush=True)
    return 1 / t
"""


@pytest.mark.slow
def test_users_prints_spoil_no_json_and_a_closed_pipe_no_run(store, tmp_path):
    (tmp_path / "own.py").write_text(TALKATIVE)
    path = write_study(tmp_path / "study.toml", schedules={"own": "own.py:rate"})
    cdrate_command = [sys.executable, "-m", "cdrate"]
    printed = subprocess.run([*cdrate_command, "theory", path, "--json"], capture_output=True)
    assert json.loads(printed.stdout)["groups"] and b"from C" in printed.stderr

    reading, writing = os.pipe()
    os.close(reading)
    arguments = ["run", path, "--store", store, "--workers", "1"]
    assert subprocess.call([*cdrate_command, *arguments], stdout=writing, stderr=writing) == 0
    os.close(writing)
    assert cdrate.status(store)["ok"] == 8
