"""Studies on a real one-host SLURM, with two cores a job. Each must equal an uninterrupted run."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
import tomli_w

import cdrate
from builders import same_cells, write_study
from processes import Processes, cells_done, free_port, is_refused, listening_hosts, wait_until
from sleepy import write_sleepy_study


def slurm_settings(folder):
    return {
        "ClusterName": "cdrate",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "SlurmctldPort": free_port(),
        "SlurmdPort": free_port(),
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge.sock",
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "JobAcctGatherType": "jobacct_gather/none",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core",
        "SlurmdParameters": "config_overrides",
        "NodeName": "localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=4000",
        "PartitionName": "debug Nodes=localhost Default=YES State=UP",
    }


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def running_jobs():
    return ask("squeue", "--noheader", "--states=RUNNING", "--format=%i")


@pytest.fixture
def slurm(monkeypatch):
    assert os.geteuid() == 0 and shutil.which("slurmctld"), (
        "this needs root, and the packages slurm-wlm and munge"
    )
    with tempfile.TemporaryDirectory() as name:  # short, as a socket's path must be
        folder, services = Path(name), Processes(Path(name))
        folder.chmod(0o755)
        (key := folder / "munge.key").write_bytes(os.urandom(128))
        key.chmod(0o600)
        (folder / "slurm.conf").write_text(
            "".join(f"{k}={v}\n" for k, v in slurm_settings(folder).items())
        )
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        try:
            services.start(
                "munged", "--foreground", "--force", f"--socket={folder}/munge.sock", *files
            )
            wait_until((folder / "munge.sock").exists)
            services.start("slurmctld", "-D")
            services.start("slurmd", "-D", "-N", "localhost")
            wait_until(lambda: ask("sinfo", "--noheader", "--format=%T") == ["idle"], 60)
            assert listening_hosts([psutil.Process(each.pid) for each in services.started]) == {
                "127.0.0.1"
            }
            yield
            ask("scancel", "--partition=debug")
            wait_until(lambda: not ask("squeue", "--noheader"))
        finally:
            for service in reversed(services.started):
                service.terminate()
                service.wait(20)


class Run:
    def __init__(self, processes, store, cells, seconds, walltime, max_jobs):
        folder = store.parent
        self.store = store
        self.log = folder / "cells.log"
        self.log.touch()
        self.study = write_sleepy_study(folder, seeds=1, n=list(range(100, 100 + cells)))
        cluster = {
            "kind": "slurm",
            "cores": 2,
            "memory": "1900MB",
            "walltime": walltime,
            "max_jobs": max_jobs,
            "prologue": [f"export CELL_SECONDS={seconds} CELL_LOG={self.log}"],
        }
        (folder / "slurm.toml").write_text(tomli_w.dumps(cluster))
        self.driver = processes.cdrate(
            "run", self.study, "--store", store, "--cluster", "slurm.toml"
        )

    def wait_until(self, condition):
        wait_until(lambda: self.driver.poll() is not None or condition(), 300)
        assert self.driver.poll() is None, self.driver.output()

    def jobs_of_cells(self):
        return self.log.read_text().split()

    def assert_uninterrupted(self, client):
        assert self.driver.wait(900) == 0, self.driver.output()
        assert "Traceback" not in self.driver.output()
        wait_until(lambda: not ask("squeue", "--noheader"), 60)
        whole = cdrate.run(self.study, self.store.with_name("whole.zarr"), client, progress=False)
        same_cells(whole, cdrate.open(self.store))
        assert (whole.status == 1).all()


def test_a_lost_job_is_replaced(slurm, store, client, processes):
    run = Run(processes, store, cells=100, seconds=2, walltime="00:20:00", max_jobs=2)
    run.wait_until(lambda: cells_done(store) and len(set(run.jobs_of_cells())) == 2)
    assert listening_hosts([psutil.Process(run.driver.pid)]) == {"127.0.0.1"}
    script = " ".join(ask("scontrol", "write", "batch_script", running_jobs()[0], "-"))
    assert is_refused(re.search(r"tls://[\d.:]+", script)[0])
    assert not any("PRIVATE KEY" in path.read_text() for path in store.parent.glob("*.out"))
    first = running_jobs()
    ask("scancel", "--signal=KILL", "--full", first[0])
    run.wait_until(lambda: set(running_jobs()) - set(first))
    run.assert_uninterrupted(client)


def test_a_study_longer_than_a_wall_time(slurm, store, client, processes):
    run = Run(processes, store, cells=50, seconds=3, walltime="00:01:00", max_jobs=1)
    run.assert_uninterrupted(client)
    assert len(set(run.jobs_of_cells())) >= 2


def test_one_long_cell_beside_an_idle_worker(slurm, store, client, processes):
    run = Run(processes, store, cells=1, seconds=120, walltime="00:05:00", max_jobs=2)
    run.assert_uninterrupted(client)
    assert run.jobs_of_cells() == ["1"]  # begun once, in the first job
    assert "waiting for schedule=own m=2 n=100 seed=0, running for" in run.driver.output()


def test_a_refused_job_is_explained(slurm, store, processes, tmp_path):
    settings = (
        'kind = "slurm"\nmemory = "1GB"\nwalltime = "00:10:00"\nmax_jobs = 1\nqueue = "absent"\n'
    )
    (tmp_path / "slurm.toml").write_text(settings)
    driver = processes.cdrate(
        "run", write_study(tmp_path / "s.toml"), "--store", store, "--cluster", "slurm.toml"
    )
    assert (
        driver.wait() == 2 and "invalid partition" in driver.output().lower() and not store.exists()
    )
    assert "Traceback" not in driver.output()
