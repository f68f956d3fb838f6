"""A separate `dask scheduler` with `dask worker`s, and the files that describe batch clusters."""

import shutil
import sys

import dask_jobqueue
import pytest

import cdrate
from builders import REPOSITORY, same_cells, write_study
from cdrate.engine.jobqueue import SYSTEMS, read_cluster_file
from families import write_user_files
from processes import cells_done, free_port, wait_until
from toy import Toy, run_experiment

CLUSTER = 'kind = "slurm"\ncores = 4\nmemory = "8GB"\nwalltime = "02:00:00"\nmax_jobs = 3\nqueue = "short"\n'


def test_workers_without_the_studys_files_join_late_and_leave(store, client, processes, tmp_path):
    path = write_study(tmp_path / "own.toml", **write_user_files(tmp_path), grid__seeds=150)
    broken = tmp_path / "broken/cdrate"
    broken.mkdir(parents=True)
    (broken / "__init__.py").write_text("raise ImportError('not installed here')")
    _, file = processes.scheduler(PYTHONPATH=str(broken.parent))  # a scheduler needs no cdrate
    driver = processes.cdrate("run", path, "--store", store, "--scheduler", file)
    wait_until(lambda: "Waiting for workers" in driver.output())
    first = processes.worker(file)
    wait_until(lambda: cells_done(store))
    first.kill()
    assert cells_done(store) < 300
    processes.worker(file)
    assert driver.wait() == 0, driver.output()
    same_cells(
        cdrate.open(store), cdrate.run(path, tmp_path / "local.zarr", client, progress=False)
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("raise ImportError('absent')", "cannot import cdrate"),
        ("# edited", "runs different cdrate code"),
    ],
)
def test_workers_with_other_code_are_named(store, processes, tmp_path, edit, message):
    other = shutil.copytree(REPOSITORY / "pipeline/cdrate", tmp_path / "other/cdrate")
    with (other / "foundation/provenance.py").open("a") as source:
        source.write(edit + "\n")
    _, file = processes.scheduler()
    processes.worker(file, PYTHONPATH=str(other.parent))
    for _ in range(2):  # it joins after the first run has begun, and before the second
        with pytest.raises(cdrate.CdrateError, match=f"worker tcp://127.0.0.1:.* {message}"):
            run_experiment(Toy(), store, scheduler=str(file))
    assert cells_done(store) == 0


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


def test_tasks_in_flight_are_few_whatever_the_grid(store, client):
    tally = run_experiment(Toy(seeds=40_000), store, client=client)
    assert tally.cells == 80_000 and tally.most_in_flight <= 6


@pytest.mark.parametrize("kind", SYSTEMS)
def test_job_scripts(tmp_path, kind):
    (path := tmp_path / "cluster.toml").write_text(CLUSTER.replace("slurm", kind))
    settings, _ = read_cluster_file(path)
    with getattr(dask_jobqueue, SYSTEMS[kind])(**settings.arguments(dashboard=False)) as cluster:
        script = cluster.job_script()
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
    assert "--lifetime 6360s --lifetime-stagger 240s" in script and "--nthreads 1" in script
    assert "02:00" in script and "short" in script and "--host 127.0.0.1" in script


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("slurm", "slurn", "did you mean 'slurm'"), ("02:00:00", "30:00", "walltime"), ("8GB", "lots", "memory"),
     ("max_jobs", "maxjobs", "did you mean 'max_jobs'"),
     ('"short"', '"a"\n[options]\nlog_dir = "x"', "'log_directory'")],
)  # fmt: skip
def test_bad_cluster_files(tmp_path, old, new, message):
    (path := tmp_path / "cluster.toml").write_text(CLUSTER.replace(old, new))
    with pytest.raises(cdrate.InputError, match=message):
        read_cluster_file(path)
