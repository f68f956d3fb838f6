"""A study on a real one-host SLURM that loses a job midway, and whose workers retire within a minute."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

import cdrate
from builders import run, same_cells, write_study
from processes import Processes, cells_done, free_port, listening_hosts, wait_until

STUDY = {"grid__seeds": 700, "cd": {"steps": 70_000}}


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
        "NodeName": "localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000",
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


def test_a_lost_job_is_replaced(slurm, store, client, processes, tmp_path):
    (tmp_path / "slurm.toml").write_text(
        'kind = "slurm"\nmemory = "1GB"\nwalltime = "00:01:00"\nmax_jobs = 2\n'
    )
    path = write_study(tmp_path / "study.toml", **STUDY)
    driver = processes.cdrate("run", path, "--store", store, "--cluster", "slurm.toml")
    wait_until(
        lambda: driver.poll() is not None or (cells_done(store) and len(running_jobs()) == 2)
    )
    assert driver.poll() is None, driver.output()
    assert listening_hosts([psutil.Process(driver.pid)]) == {"127.0.0.1"}
    first = running_jobs()
    ask("scancel", "--signal=KILL", "--full", first[0])
    assert cells_done(store) < 1400
    wait_until(lambda: set(running_jobs()) - set(first))
    assert driver.wait() == 0, driver.output()
    wait_until(lambda: not running_jobs(), 30)
    same_cells(cdrate.open(store), run(tmp_path / "whole.zarr", client, **STUDY))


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
