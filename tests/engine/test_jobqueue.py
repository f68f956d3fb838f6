"""Batch jobs of two cores, on stand-ins for SLURM's commands. tests/cluster has the real thing."""

import contextlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask
import pytest

import cdrate
from cdrate.engine.cluster_file import SYSTEMS, read_cluster_file
from cdrate.engine.fleet import Fleet
from processes import later_seeds_are_done, wait_until
from toy import Toy, assert_uninterrupted, run_experiment

CLUSTER = 'kind = "slurm"\ncores = 2\nmemory = "4GB"\nwalltime = "02:00:00"\nmax_jobs = 1\nqueue = "short"\n'
# A job is a process group, and its id is that of its first process.
STAND_INS = {
    "sbatch": 'cp "$1" "$QUEUE/$$.sh"; setsid bash "$QUEUE/$$.sh" >> "$QUEUE/output" 2>&1 &\n'
    'echo $! | tee -a "$QUEUE/submitted"',
    "scancel": 'echo "$1" >> "$QUEUE/cancelled"; grep -qx "$1" "$QUEUE/submitted" && kill -9 -- "-$1"',
    "squeue": 'for job in $(cat "$QUEUE/submitted"); do\n'
    '  grep -qs "^State:.[RSD]" "/proc/$job/status" && echo "$job"\ndone; true',
}


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """Call it with "submitted" or "cancelled" for those jobs' ids."""
    folder = tmp_path / "queue"
    folder.mkdir()
    for name, script in STAND_INS.items():
        (folder / name).write_text(f"#!/bin/bash\n{script}\n")
        (folder / name).chmod(0o755)
    for name in ("submitted", "cancelled"):
        (folder / name).touch()
    monkeypatch.setenv("QUEUE", str(folder))
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("cdrate.engine.fleet.QUICKEST_LISTING_SECONDS", 0.1)
    monkeypatch.setattr("cdrate.engine.fleet.STEP_SECONDS", 0.1)
    return lambda name: list(map(int, (folder / name).read_text().split()))


@contextlib.contextmanager
def running(toy, store, cluster_file):
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(run_experiment, toy, store, cluster_file=cluster_file)
        try:
            yield run
        finally:
            open(f"{toy.log}.go", "w").close()


@pytest.mark.linux
@pytest.mark.slow
def test_a_computing_job_is_left_alone_and_a_lost_one_is_replaced(
    queue, store, tmp_path, monkeypatch
):
    monkeypatch.setattr("cdrate.engine.fleet.LONGEST_IDLE_SECONDS", 0.2)
    monkeypatch.setattr("cdrate.engine.dispatch.CRASHES_TO_FAIL", 1)  # any blame would show
    (tmp_path / "cluster.toml").write_text(CLUSTER.replace("max_jobs = 1", "max_jobs = 2"))
    log = tmp_path / "log"
    with running(Toy(faults={7: "wait"}, log=str(log)), store, tmp_path / "cluster.toml") as run:
        wait_until(lambda: run.done() or log.with_suffix(".wait").exists())
        wait_until(lambda: run.done() or (later_seeds_are_done(store) and queue("cancelled")))
        busy = os.getpgid(int(log.with_suffix(".wait").read_text()))
        assert queue("cancelled") == [job for job in queue("submitted") if job != busy]
        assert log.read_text().splitlines().count("10 7") == 1

        os.killpg(busy, signal.SIGKILL)
        wait_until(lambda: run.done() or log.read_text().splitlines().count("10 7") == 2)
    run.result()
    assert_uninterrupted(store)
    assert len(queue("submitted")) == 3 and set(queue("cancelled")) == set(queue("submitted"))


@pytest.mark.linux
def test_a_cell_that_outlasts_every_job_stays_pending(queue, store, tmp_path, monkeypatch):
    monkeypatch.setattr("cdrate.engine.dispatch.LOSSES_TO_GIVE_UP", 1)
    (tmp_path / "cluster.toml").write_text(CLUSTER.replace("cores = 2", "cores = 1"))
    log = tmp_path / "log"
    toy = Toy(n=[10], seeds=1, faults={0: "wait"}, log=str(log))
    with running(toy, store, tmp_path / "cluster.toml") as run:
        wait_until(lambda: run.done() or log.with_suffix(".wait").exists())
        os.killpg(queue("submitted")[0], signal.SIGKILL)
        with pytest.raises(cdrate.RunError, match=r"n=10 seed=0.*more wall time or memory"):
            run.result(120)
    found = cdrate.status(store)
    assert (found["pending"], found["failed"]) == (1, 0)


def test_jobs_that_never_give_a_worker_end_the_run(queue, store, tmp_path):
    (tmp_path / "cluster.toml").write_text(CLUSTER + 'python = "/no/such/python"')
    with pytest.raises(cdrate.RunError, match="3 jobs in a row ended before any worker joined"):
        run_experiment(Toy(), store, cluster_file=tmp_path / "cluster.toml")


def job_script(path, text):
    path.write_text(text)
    settings, cluster_class = read_cluster_file(path)
    arguments = settings.arguments(dashboard=False)
    scheduler = arguments.pop("scheduler_options")
    del arguments["silence_logs"]
    return cluster_class.job_cls("tcp://127.0.0.1:1", "job1", **arguments).job_script(), scheduler


@pytest.mark.parametrize("kind", SYSTEMS)
def test_job_scripts(tmp_path, kind):
    script, scheduler = job_script(tmp_path / "cluster.toml", CLUSTER.replace("slurm", kind))
    assert scheduler["host"] == "127.0.0.1" and "--host 127.0.0.1" in script
    assert "--lifetime 6360s --lifetime-stagger 240s" in script and "--nthreads 1" in script
    assert "02:00" in script and "short" in script and "--nworkers 2" in script
    assert kind != "sge" or ("#$ -l mem_free=1908M\n" in script and "#$ -pe smp 2\n" in script)


def test_a_sites_own_settings_hold_unless_the_file_has_others(tmp_path):
    site = {
        "interface": "ib0",
        "memory": "6GB",
        "python": "/site/python",
        "job-script-prologue": ["module load site"],
        "worker-extra-args": ["--resources", "x=1"],
        "job-extra-directives": ["-pe threads 2"],
        "resource-spec": "h_vmem=3G",
        "scheduler-options": {"port": 8786},
    }
    text = CLUSTER.replace("slurm", "sge").replace('memory = "4GB"', 'prologue = "source mine"')
    with dask.config.set({f"jobqueue.sge.{key}": value for key, value in site.items()}):
        script, scheduler = job_script(tmp_path / "cluster.toml", text)
        local, on_loopback = job_script(tmp_path / "cluster.toml", text + 'host = "127.0.0.1"')
    assert script.index("module load site") < script.index("source mine")
    assert all(part in script for part in ("--interface ib0", "x=1", "/site/python", "2.79GiB"))
    assert not any(part in script for part in ("--host", "smp", "mem_free"))
    assert (scheduler["interface"], scheduler["port"]) == ("ib0", 8786) and "host" not in scheduler
    assert "--interface" not in local and "interface" not in on_loopback


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("slurm", "slurn", "did you mean 'slurm'"),
        ("02:00:00", "30:00", "walltime"),
        ("4GB", "lots", "memory"),
        ("max_jobs", "maxjobs", "did you mean 'max_jobs'"),
        ('"short"', '"a"\n[options]\nlog_dir = "x"', "'log_directory'"),
    ],
)
def test_bad_cluster_files(tmp_path, old, new, message):
    (tmp_path / "cluster.toml").write_text(CLUSTER.replace(old, new))
    with pytest.raises(cdrate.InputError, match=message):
        read_cluster_file(tmp_path / "cluster.toml")


@pytest.mark.linux
def test_reading_a_cluster_file_leaves_ctrl_c_alone(tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("dask_jobqueue")]:
        monkeypatch.delitem(sys.modules, name)
    (tmp_path / "cluster.toml").write_text(CLUSTER)
    before = signal.getsignal(signal.SIGINT)
    read_cluster_file(tmp_path / "cluster.toml")
    assert signal.getsignal(signal.SIGINT) == before


def test_options_add_to_the_sites_lists_under_either_name_and_set_the_lifetime(tmp_path):
    site = {
        "env-extra": ["module load old"],
        "job-extra": ["--qos=site"],
        "extra": ["--resources", "x=1"],
    }
    options = """[options]
        job_script_prologue = ["source mine"]
        job_extra_directives = ["--exclusive"]
        walltime = "10"
    """
    with (
        dask.config.set({f"jobqueue.slurm.{key}": value for key, value in site.items()}),
        pytest.warns(FutureWarning),
    ):
        script, _ = job_script(tmp_path / "cluster.toml", CLUSTER + options)
    assert script.index("module load old") < script.index("source mine")
    assert all(
        part in script
        for part in ("--qos=site", "--exclusive", "x=1", "-t 00:10:00", "--lifetime 480s")
    )


@pytest.mark.slow
def test_jobs_on_another_cluster_are_looked_for_there_and_old_ones_are_ended(
    queue, store, tmp_path, monkeypatch
):
    folder = tmp_path / "queue"
    for name, old, new in (
        (
            "sbatch",
            'echo $! | tee -a "$QUEUE/submitted"',
            'echo $! >> "$QUEUE/submitted"; echo "Submitted batch job $! on cluster far"',
        ),
        (
            "squeue",
            "for job",
            '[[ "$*" == *--clusters=far* ]] || exit 0; echo "CLUSTER: far"; for job',
        ),
        ("scancel", 'echo "$1"', '[[ "$1" == --clusters=far ]] || exit 1; shift; echo "$1"'),
    ):
        (folder / name).write_text((folder / name).read_text().replace(old, new))

    def short_lived(scheduler, new_job, settings):
        """Its workers keep their long lifetime, as one that was restarted does."""
        times = {"wall_seconds": settings.wall_seconds, "working_seconds": 4}
        return Fleet(scheduler, new_job, SimpleNamespace(**dict(settings), **times))

    monkeypatch.setattr("cdrate.engine.jobqueue.Fleet", short_lived)
    (tmp_path / "cluster.toml").write_text(CLUSTER.replace("cores = 2", "cores = 1"))
    toy = Toy(n=[10], seeds=1, faults={0: "wait"}, log=str(tmp_path / "log"))
    with running(toy, store, tmp_path / "cluster.toml") as run:
        wait_until(lambda: run.done() or len(queue("submitted")) == 2)
        assert (tmp_path / "log").exists() and queue("cancelled") == queue("submitted")[:1]
    run.result()
    assert cdrate.status(store)["ok"] == 1


@pytest.mark.linux
@pytest.mark.parametrize("kind", SYSTEMS)
def test_keys_reach_a_job_by_a_way_that_others_cannot_read(kind, queue, store, tmp_path):
    submit = {"slurm": "sbatch", "lsf": "bsub"}.get(kind, "qsub")
    records = 'ls -l "$1" > mode; cp "$1" script; env > variables; echo "$@" > arguments; exit 1'
    (tmp_path / "queue" / submit).write_text(f'#!/bin/bash\ncd "$QUEUE"; {records}\n')
    (tmp_path / "queue" / submit).chmod(0o755)
    options = (
        '\nprologue = ["env"]\n[options]\nuse_stdin = false'
        if kind == "lsf"
        else 'prologue = ["env"]'
    )
    (tmp_path / "cluster.toml").write_text(CLUSTER.replace("slurm", kind) + options)
    with pytest.raises(cdrate.InputError, match="not submitted") as refusal:
        run_experiment(Toy(), store, cluster_file=tmp_path / "cluster.toml")
    seen = {
        name: (tmp_path / "queue" / name).read_text()
        for name in ("mode", "script", "variables", "arguments")
    }
    assert [name for name in seen if "PRIVATE KEY" in seen[name]] == [
        "variables" if kind == "lsf" else "script"
    ]
    assert seen["mode"].startswith("-rw-------") and "PRIVATE KEY" not in str(refusal.value)
    assert (
        "tls://127.0.0.1" in seen["script"] and "KEY" not in seen["script"].partition("\nenv\n")[0]
    )
