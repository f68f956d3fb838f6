"""Whole processes on one core, beside release 3c417b1, which git supplies."""

import compileall
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import best_seconds, report

from builders import REPOSITORY, write_study

RELEASE = "3c417b1"
LONGEST_SECONDS = 60  # a time of this much means longer
STUDIES = {
    "small": {
        "grid__n": [10**2, 10**4, 10**6],
        "grid__seeds": 12,
        "cd": {"steps": 2000, "burn_in": 1000},
    },
    "16 units": {"model": {"family": "fvbm", "p": 16, "theta": {"seed": 1, "scale": 0.2}}},
    "many rows": {"grid": {"n": list(range(100, 10_100)), "m": list(range(1, 11)), "seeds": 2}},
}


def command(source, folder, *arguments, clear=()):
    for name in clear:
        shutil.rmtree(folder / name, ignore_errors=True)
    cache = str(folder / "cache")
    own = {"PYTHONPATH": str(source), "CDRATE_CACHE": cache, "NUMBA_CACHE_DIR": cache}
    line = [sys.executable, "-m", "cdrate", *arguments]
    with contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run(
            line,
            cwd=folder,
            env=os.environ | own,
            check=True,
            capture_output=True,
            timeout=LONGEST_SECONDS,
        )


def compare(scratch, what, action, study, clear=(), rounds=1):
    sources = {"now": REPOSITORY / "pipeline", "release": scratch / "pipeline"}
    commands = {}
    for name, source in sources.items():
        compileall.compile_dir(source, quiet=1)
        (scratch / name).mkdir(exist_ok=True)
        file = write_study(scratch / name / "study.toml", **STUDIES[study])
        commands[name] = partial(command, source, scratch / name, action, file, clear=clear)
    now, before = best_seconds(commands, rounds).values()
    report(
        f"{what}: {now:.1f} against the release's {before:.1f} s", before / now, at_least=2, goal=4
    )


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        archive = ["git", "archive", f"--output={scratch / 'release.tar'}", RELEASE, "pipeline"]
        if subprocess.run(archive, cwd=REPOSITORY).returncode:
            print(f"skipped the starts: this checkout lacks {RELEASE}")
            sys.exit()
        shutil.unpack_archive(scratch / "release.tar", scratch, filter="data")
        compare(
            scratch, "36 cells, cold compile cache", "run", "small", ("results", "cache"), rounds=0
        )
        compare(scratch, "36 cells", "run", "small", ("results",))
        compare(scratch, "nothing to do", "run", "small", rounds=2)
        compare(scratch, "plan at p = 16", "plan", "16 units", ("results",), rounds=0)
        compare(scratch, "plan of 100,000 rows", "plan", "many rows", rounds=0)
