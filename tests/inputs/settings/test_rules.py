"""Settings that follow n."""

import json

import numpy as np
import pytest

import cdrate
from builders import experiment_of, run, study

NORMAL = {"family": "precision", "p": 1, "theta": [1.0]}
AUTO = {"auto": {"auto": True}}


def test_rules_give_the_cells_of_their_values(tmp_path, client):
    def cells(name, n, m, batch, eta0, step):
        cd = {
            "method": "minibatch",
            "steps": 20,
            "batch": batch,
            "kernel": {"kind": "mala", "step": step},
            "limits": False,
        }
        grid = {"n": n, "m": m, "seeds": 2}
        return run(
            tmp_path / f"{name}.zarr",
            client,
            model=NORMAL,
            grid=grid,
            schedules={"s": {"eta0": eta0}},
            cd=cd,
        )

    m = {"one": 1, "log": {"times": 0.5, "log_power": 1}}
    ruled = cells(
        "ruled",
        [16, 4096],
        m,
        {"n_power": 1 / 3},
        {"times": 64, "n_power": -0.5},
        {"n_power": -0.25},
    )
    plain = cells("plain", [4096], [1, 5], 16, 1.0, 0.125)
    np.testing.assert_array_equal(ruled.theta_bar.sel(n=[4096]), plain.theta_bar)
    assert list(ruled.m) == ["one", "log"]
    assert cdrate.replay(tmp_path / "ruled.zarr", {"m": "log", "n": 16, "seed": 1})["matches"]
    assert (
        cdrate.plan(cdrate.Study(**json.loads(ruled.attrs["study"])), tmp_path / "ruled.zarr")[
            "to_do"
        ]
        == 0
    )
    with pytest.raises(cdrate.InputError, match="holds results of other settings"):
        cells("plain", [4096], m, 16, 1.0, 0.125)


def test_an_automatic_schedule_follows_the_step_and_theory_the_best_rate():
    kernel = {"kind": "langevin", "step": {"times": 4 ** (1 / 3), "n_power": -1 / 3}}
    schedules = AUTO | {"newton": {"eta0": 1, "offset": 20, "per_step": True}}
    cd = {"method": "online", "batch": 10, "kernel": kernel}
    asked = study(
        model=NORMAL, grid={"n": [1e4, 1e7], "m": 1, "seeds": 1}, schedules=schedules, cd=cd
    )
    experiment = experiment_of(asked)
    small, large = (
        experiment.row(experiment.layout.point(cell)).settings.schedule.eta0 for cell in (0, 1)
    )
    assert large / small == pytest.approx(10, rel=0.2)
    at_the_largest = cdrate.theory(asked)["groups"][1]["by_n"][-1]
    assert at_the_largest["last"]["rms"] * 1e7 ** (1 / 3) == pytest.approx(1.375, rel=0.015)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid__m": [1, {"n_power": 0.5}]}, "grid.m: a rule that is swept needs a name"),
        ({"grid__m": {"n_power": 3}}, "grid.m: at n = 10,000 it is past the limit"),
        ({"grid__m": {"time": 2, "n_power": 1}}, "did you mean 'times'"),
        ({"schedules": {"s": {"eta0": {"times": -1}}}}, r"schedules\.s\.eta0\.times"),
        ({"schedules": {"s": {"eta0": 1, "per_step": True}}}, "needs a kernel that has a step"),
        ({"grid__p": [2, 3]}, "grid.p: it is set under .model. too"),
        ({"grid__p": [2, 3], "model__p": None}, "model.theta: with p = 3, has 3 values"),
    ],
)
def test_bad_rules_and_sizes(changes, message):
    with pytest.raises(cdrate.InputError, match=message):
        study(**changes)
