"""A separate `dask scheduler` with `dask worker`s, and scripts that start their own."""

import ctypes
import shutil
import sys

import pytest

import cdrate
from builders import REPOSITORY, same_cells, write_study
from cdrate.engine.clusters import local_cluster
from members import write_user_files
from processes import Processes, cells_done, free_port, wait_until
from sleepy import SLEEPY_SCHEDULE
from toy import Toy, run_experiment


@pytest.fixture(scope="module")
def scheduler_file(tmp_path_factory):
    """A scheduler needs no cdrate."""
    folder = tmp_path_factory.mktemp("scheduler")
    (folder / "broken/cdrate").mkdir(parents=True)
    (folder / "broken/cdrate/__init__.py").write_text("raise ImportError('not installed here')")
    started = Processes(folder)
    yield started.scheduler(PYTHONPATH=str(folder / "broken"))[1]
    started.end_all()


@pytest.mark.slow
def test_workers_without_the_studys_files_join_late_and_leave(
    store, client, processes, scheduler_file, tmp_path
):
    file = scheduler_file
    (tmp_path / "sleepy.py").write_text(SLEEPY_SCHEDULE)
    own = write_user_files(tmp_path) | {"schedules": {"own": "sleepy.py:sleepy"}}
    path = write_study(tmp_path / "own.toml", **own, grid__seeds=25, cd__steps=5, cd__burn_in=0)
    driver = processes.cdrate("run", path, "--store", store, "--scheduler", file)
    wait_until(lambda: "Waiting for workers" in driver.output())
    first = processes.worker(file, CELL_SECONDS="1")
    wait_until(lambda: cells_done(store))
    first.kill()
    assert cells_done(store) < 50
    processes.worker(file)
    assert driver.wait() == 0, driver.output()
    same_cells(
        cdrate.open(store), cdrate.run(path, tmp_path / "local.zarr", client, progress=False)
    )


ANOTHER_PYTHON = """
import distributed.versions
real = distributed.versions.get_system_info()
distributed.versions.get_system_info = lambda: real | {"python": "3.99.0.final.0"}

import cloudpickle.cloudpickle
cloudpickle.cloudpickle._make_function = lambda *parts: __import__("os").abort()  # on any bytecode
"""


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("cdrate/__init__.py", "raise ImportError('absent')", "cannot import cdrate"),
        ("cdrate/__init__.py", "# edited", "runs different cdrate code"),
        ("sitecustomize.py", ANOTHER_PYTHON, "runs Python 3.99, against"),
    ],
    ids=["absent", "edited", "python"],
)
def test_workers_with_other_code_are_named(store, processes, scheduler_file, file, edit, message):
    other = store.with_name("other")
    shutil.copytree(REPOSITORY / "pipeline/cdrate", other / "cdrate")
    with (other / file).open("a") as source:
        source.write(edit + "\n")
    worker = processes.worker(scheduler_file, PYTHONPATH=str(other))
    for _ in range(2):  # it joins after the first run has begun, and before the second
        with pytest.raises(cdrate.CdrateError, match=f"worker tcp://127.0.0.1:.* {message}"):
            run_experiment(Toy(), store, scheduler=str(scheduler_file))
    assert cdrate.status(store)["done"] == 0 and worker.poll() is None


@pytest.mark.slow
def test_a_scheduler_that_is_absent_or_dies(store, processes, tmp_path, monkeypatch):
    monkeypatch.setattr("cdrate.engine.clusters.CONNECT_SECONDS", 1)
    with pytest.raises(cdrate.InputError, match="cannot reach the scheduler"):
        run_experiment(Toy(), store, scheduler=f"tcp://127.0.0.1:{free_port()}")
    assert not store.exists()
    scheduler, file = processes.scheduler()
    path = write_study(tmp_path / "study.toml")
    driver = processes.cdrate(
        "run", path, "--scheduler", file, DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="3s"
    )
    wait_until(lambda: "Waiting for workers" in driver.output())
    scheduler.kill()
    assert driver.wait(90) == 1
    assert "lost the work" in driver.output() and "Traceback" not in driver.output()


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_an_event_loop_is_no_obstacle(processes, tmp_path):
    write_study(tmp_path / "small.toml")
    (tmp_path / "script.py").write_text(
        "import asyncio, cdrate\nprint('top of the script')\n"
        "async def notebook_cell():\n    return cdrate.run('small.toml', workers=1, dashboard=False)\n"
        "print('cells', asyncio.run(notebook_cell()).done.sum().item())\n"
    )
    script = processes.start(sys.executable, "script.py")
    assert script.wait() == 0, script.output()
    assert script.output().count("top of the script") == 1 and "cells 8" in script.output()
    assert (tmp_path / "results/small.zarr").is_dir()


def holds_the_gil(seconds):
    function = lambda rng: ctypes.PyDLL(None).sleep(seconds)  # noqa: E731
    return cdrate.Study(
        experiment="function", function=function, returns=["value"], grid={"seeds": 1}
    )


def test_our_own_clusters_wait_for_a_cell_that_holds_the_gil(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL", "1s")
    with local_cluster(1, dashboard=False) as connection:
        ttl = connection.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.worker_ttl)
    assert not ttl


@pytest.mark.slow
def test_a_users_scheduler_that_ends_such_a_cell_is_named(store, processes, monkeypatch):
    monkeypatch.setattr("cdrate.engine.dispatch.CRASHES_TO_ISOLATE", 0)
    monkeypatch.setattr("cdrate.engine.dispatch.LOSSES_TO_ISOLATE", 0)
    settings = {
        "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "1s",
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0",
    }
    _, file = processes.scheduler(**settings)
    processes.worker(file)
    ds = cdrate.run(holds_the_gil(60), store, scheduler=file, progress=False)
    assert "without a heartbeat" in ds.reason.item() and "worker-ttl" in ds.reason.item()
