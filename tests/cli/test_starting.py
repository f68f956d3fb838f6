"""`cdrate init` writes a study of every kind that runs as it stands."""

import tomllib
from pathlib import Path

import pytest
import tomli_w

import cdrate
from cdrate.experiments.registry import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_a_starter_that_runs(kind, cli, shared_workers):
    assert "Next: cdrate run 'my é/a b.toml'" in cli("init", "my é/a b.toml", "--kind", kind).output
    path = Path("my é/a b.toml")
    study = tomllib.loads(path.read_text(encoding="utf-8"))
    study["grid"]["seeds"] = 1
    path.write_text(tomli_w.dumps(study), encoding="utf-8")
    assert cli("run", path).exit_code == 0
    found = cdrate.status("results/a b.zarr")
    assert found["experiment"] == kind and found["ok"] == found["total"]


def test_init_never_overwrites_and_leaves_no_half(cli):
    Path("study_code.py").write_text("mine")
    with pytest.raises(cdrate.InputError, match=r"study_code\.py: not written"):
        cli("init", "--kind", "function")
    assert Path("study_code.py").read_text() == "mine" and not Path("study.toml").exists()
    with pytest.raises(cdrate.InputError, match=r"'\.\./cd' is not known; use one of: cd, "):
        cli("init", "--kind", "../cd")


def test_a_study_that_forgets_its_kind_is_told():
    with pytest.raises(cdrate.InputError, match='add experiment = "function"'):
        cdrate.Study(function=lambda rng: 0, grid={"seeds": 1})
