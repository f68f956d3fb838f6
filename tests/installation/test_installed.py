"""The main job from an installed package, far from the checkout. The git URL installs the last commit."""

import subprocess
import sys

import pytest

from builders import REPOSITORY


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_new_user_runs_a_study(tmp_path, source):
    def call(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    package = f"git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, REPOSITORY)
        (package,) = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "venv", "env")
    call(
        "env/bin/pip", "install", "--quiet", "--constraint", REPOSITORY / "constraints.txt", package
    )
    call("env/bin/cdrate", "init")
    assert "faster-than-bound" in call("env/bin/cdrate", "run", "study.toml")
    report = tmp_path / call("env/bin/cdrate", "report", "results/study.zarr").strip()
    assert "holds and is not tight" in report.read_text()
