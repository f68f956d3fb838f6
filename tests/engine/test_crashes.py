"""Real drivers and workers that die, and disks that fill. Each outcome must equal an uninterrupted run."""

import errno
import itertools
import json
import math
import random
import shutil
import signal
import sys
import threading
import time

import numpy as np
import psutil
import pytest
import xarray as xr

import cdrate
from builders import experiment_of, same_cells
from cdrate.store.location import locate
from cdrate.store.lock import StoreLock
from cdrate.store.request import Request
from cdrate.store.writer import hold
from processes import cells_done, is_alive, listening_hosts, wait_until
from sleepy import write_sleepy_study
from toy import (
    Toy,
    assert_uninterrupted,
    before_each_change,
    compute_batch,
    run_experiment,
    without_dask,
)


def committed(store):
    """Nothing is known of a store whose swap was cut short."""
    if not (store / "zarr.json").exists():
        return set()
    done = cdrate.open(store).done
    return {f"{n} {seed}" for n, seed in done.to_series().loc[lambda flags: flags].index}


@pytest.mark.parametrize("growing", [False, True])
def test_the_disk_may_fill_at_every_single_change(tmp_path, monkeypatch, growing):
    """From that change on nothing works, clean-ups included, so this stands for sudden death as well."""
    monkeypatch.setattr("cdrate.store.grid.CHUNK_CELLS", 8)
    monkeypatch.setattr(
        "cdrate.store.lock._is_running", lambda record: False
    )  # the "dead" driver is this process
    without_dask(Toy(seeds=3), tmp_path / "start/cells.zarr")
    grown, limit = Toy(n=(10, 100, 1000), seeds=4), [None, None]

    def stop_from_the_limit_on(*change):
        if limit[0] is not None and next(limit[1]) >= limit[0]:
            raise OSError(errno.ENOSPC, "No space left on device")

    before_each_change(stop_from_the_limit_on, monkeypatch.setattr)
    for changes in itertools.count():
        store = tmp_path / f"{changes}/cells.zarr"
        if growing:
            shutil.copytree(tmp_path / "start", store.parent)
        limit[:] = changes, itertools.count()
        try:
            without_dask(grown, store)
            break
        except cdrate.RunError as error:
            assert "No space left" in str(error)
        limit[0] = None
        assert without_dask(grown, store) <= (6 if growing else 12)
        assert_uninterrupted(store)
    assert changes > 25


def test_a_checkpoint_cut_short_at_any_change_is_no_damage(tmp_path, monkeypatch):
    study = cdrate.Study(
        experiment="training",
        data={"name": "bars-and-stripes", "size": 2, "rows": 10},
        model={"family": "rbm", "hidden": 2},
        grid={"seeds": 1},
        methods={"sgd": {"optimizer": "sgd", "eta": 0.1}},
        training={"epochs": 2, "checkpoint_seconds": 0},
    )
    experiment = experiment_of(study)
    leg, changes_left = compute_batch(experiment, np.array([0])).results, [math.inf]

    def count_down(*change):
        changes_left[0] -= 1
        if changes_left[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    before_each_change(count_down, monkeypatch.setattr)
    for changes in range(len(experiment.layout.stored)):
        with hold(locate(store := tmp_path / f"{changes}.zarr"), print) as writer:
            writer.prepare(Request(experiment.layout, {"name": "toy"}, 2), dict, overwrite=False)
            changes_left[0] = changes
            with pytest.raises(cdrate.RunError, match="No space left"):
                writer.commit([leg])
            changes_left[0] = math.inf
        assert cdrate.status(store)["damaged"] == []


def test_seeded_kills_of_the_driver(store, scheduler, processes, tmp_path):
    """Whatever any driver committed, killed or not, no later one computes."""
    rng = random.Random(1)
    safe = set()
    saved_by_killed_drivers = set()
    for sizes, seeds in (([10, 1000], 30), ([10, 100, 1000], 60)):
        toy = {"n": sizes, "seeds": seeds, "seconds": 0.02}
        # In the build, in the swap, and among the commits that follow a first one.
        kills = [
            {"kill_at_change": rng.randint(2, 14)},
            {"kill_at_change": rng.randint(2, 5), "counting_from": "adopt"},
            {"kill_at_change": rng.randint(2, 7), "counting_from": "done"},
            {},
        ]
        for kill in kills:
            log = tmp_path / f"computed-{len(processes.started)}.log"
            log.touch()
            driver = processes.toy(store, toy=toy | {"log": str(log)}, scheduler=scheduler, **kill)
            assert driver.wait() == (-signal.SIGKILL if kill else 0), driver.output()
            assert not safe & set(log.read_text().splitlines())
            if kill:
                saved_by_killed_drivers |= committed(store) - safe
            safe |= committed(store)
        assert_uninterrupted(store)
    assert len(saved_by_killed_drivers) >= 2


@pytest.mark.slow
def test_signals_leave_no_process_and_lose_no_cell(store, client, processes, tmp_path):
    path = write_sleepy_study(tmp_path, 400)
    done = 0
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        driver = processes.cdrate("run", path, "--store", store, "--workers", 1, CELL_SECONDS="0.3")
        wait_until(lambda done=done: cells_done(store) > done)
        family = psutil.Process(driver.pid).children(recursive=True)
        assert len(family) >= 2 and listening_hosts([*family, psutil.Process(driver.pid)]) == {
            "127.0.0.1"
        }
        if number == signal.SIGKILL:
            with pytest.raises(
                cdrate.InputError, match=f"in use by another driver, process {driver.pid} "
            ):
                cdrate.run(path, store, client)
            with pytest.warns(cdrate.CdrateWarning, match="partial"):
                assert cdrate.fit_rate(cdrate.open(store))["pending"].max() > 0
            assert (
                str(driver.pid) in cdrate.status(store)["driver"]
                and xr.open_zarr(store).state == "partial"
            )
        driver.send_signal(number)
        assert driver.wait() == (-number if number == signal.SIGKILL else 1), driver.output()
        assert f"{done:,} already done" in driver.output() and "Traceback" not in driver.output()
        wait_until(lambda family=family: not any(map(is_alive, family)), 20)
        done = cells_done(store)
    whole = cdrate.run(path, tmp_path / "whole.zarr", client, progress=False)
    same_cells(whole, cdrate.run(path, store, client, progress=False))


def test_failures_stay_local(store, tmp_path, monkeypatch):
    # As on a busy machine, every restart outlasts the time after which Dask would give the worker up.
    monkeypatch.setenv("DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT", "100ms")
    faults = {3: "raise", 8: "die", 15: "die once"}
    run_experiment(Toy(faults=faults, log=str(tmp_path / "log")), store, count=2)
    assert_uninterrupted(store, but=[3, 8])
    reasons = {
        failure["example"]: failure["reason"] for failure in cdrate.status(store)["failures"]
    }
    assert (
        reasons["n=10 seed=3"] == "ZeroDivisionError: poisoned"
        and "killed its worker" in reasons["n=10 seed=8"]
    )
    assert run_experiment(Toy(), store, count=1).cells == 0
    assert run_experiment(Toy(), store, count=1, retry_failed=True).cells == 2
    assert_uninterrupted(store)
    assert (cdrate.open(store).reason == "").all()


@pytest.mark.slow
def test_a_real_write_failure_stops_the_run_cleanly(store, client, scheduler, processes):
    options = {"toy": {"seeds": 1500, "seconds": 0.004}, "scheduler": scheduler}
    driver = processes.toy(store, **options)
    wait_until(lambda: cells_done(store))
    psutil.Process(driver.pid).rlimit(psutil.RLIMIT_FSIZE, (6000, 6000))
    assert driver.wait() == 1 and "storage failed" in driver.output()
    kept = cells_done(store)
    assert run_experiment(Toy(seeds=1500), store, client=client).cells == 3000 - kept < 3000
    assert_uninterrupted(store)


def test_a_driver_on_another_host_is_judged_by_its_heartbeat(store, monkeypatch):
    monkeypatch.setattr("cdrate.store.lock.SILENCE_SECONDS", 1.5)
    monkeypatch.setattr("cdrate.store.lock.HEARTBEAT_SECONDS", 0.1)
    far = StoreLock(locate(store), print)
    far.record |= {"machine": "elsewhere", "host": "node7"}
    with far:
        with pytest.raises(cdrate.InputError, match="on node7"):
            StoreLock(locate(store), print).__enter__()
        far.released.set()  # as if suspended
        far.heart.join()
        with (
            StoreLock(locate(store), print),
            pytest.raises(cdrate.RunError, match="took the store over"),
        ):
            far.check()


def test_of_many_drivers_that_find_a_dead_lock_one_wins(store):
    dead = StoreLock(locate(store), print)
    dead.work.create("lock.1", json.dumps(dead.record | {"born": -1e6}).encode())
    winners, losers, barrier = [], [], threading.Barrier(8)

    def contend():
        lock = StoreLock(locate(store), print)
        barrier.wait()
        try:
            winners.append(lock.__enter__())
        except cdrate.InputError:
            losers.append(lock)

    threads = [threading.Thread(target=contend) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(winners), len(losers)) == (1, 7)
    winners[0].__exit__()


@pytest.mark.parametrize("launcher", [(), ("nohup",)])
@pytest.mark.slow
def test_a_hangup_stops_a_run_as_sigterm_does_unless_it_is_ignored(launcher, processes, tmp_path):
    path = write_sleepy_study(tmp_path, 64)
    command = (
        *launcher,
        sys.executable,
        "-m",
        "cdrate",
        "run",
        path,
        "--store",
        "s.zarr",
        "--workers",
        0,
    )
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup too
    driver = processes.start(*command, CELL_SECONDS="0.3", CELL_LOG=str(tmp_path / "log"))
    signal.signal(signal.SIGHUP, inherited)
    wait_until(lambda: "to compute" in driver.output())
    time.sleep(0.5)
    driver.send_signal(signal.SIGHUP)
    assert driver.wait(60) == (0 if launcher else 1)
    assert launcher or "committed cells are safe" in driver.output()
    assert 0 < cells_done(tmp_path / "s.zarr") <= 64
