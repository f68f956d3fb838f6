"""What takes Dask too long for `make test`: an adaptive cluster, and the real time limits."""

import os
import signal
import time

from distributed import LocalCluster

import cdrate
from toy import Toy, assert_uninterrupted, run_experiment


def test_a_users_adaptive_cluster_grows(store):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(0, threads_per_worker=1, **loopback) as cluster,
        cluster.get_client() as client,
    ):
        adaptive = cluster.adapt(minimum=0, maximum=3)
        run_experiment(Toy(seeds=2000, seconds=0.03), store, client=client)
    assert max(event.get("n", 0) for _, event in adaptive.log) == 3
    assert_uninterrupted(store)


def test_a_frozen_workers_cells_move_within_a_minute(store, client, tmp_path):
    try:
        run_experiment(
            Toy(faults={3: "freeze once"}, log=str(tmp_path / "log")), store, client=client
        )
    finally:
        os.kill(int((tmp_path / "log.freeze").read_text()), signal.SIGCONT)
    seconds = time.time() - (tmp_path / "log.freeze").stat().st_mtime
    print(f"The run ended {seconds:.0f} s after the worker froze")
    assert seconds < 60
    assert_uninterrupted(store)


def test_a_cell_that_hangs_with_the_gil_is_timed_out(store):
    run_experiment(Toy(seeds=3, faults={1: "hold the GIL"}), store, count=1, cell_timeout=1)
    assert "--cell-timeout" in cdrate.status(store)["failures"][0]["reason"]
    assert_uninterrupted(store, but=[1])
