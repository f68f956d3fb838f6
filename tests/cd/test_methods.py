"""Epochs, a user's own gradient, and real runs of any method beside the rivals and at equal cost."""

import numpy as np
import pytest

import cdrate
from builders import SMALL, study
from cdrate.cd.methods import METHODS
from cdrate.families import Dataset
from cdrate.foundation.streams import stream

PAIR = SMALL["model"]


def rivals(estimators, model=PAIR, **grid):
    grid = {"n": [10**4], "seeds": 4} | grid
    return cdrate.Study(experiment="estimators", model=model, grid=grid, estimators=estimators)


def own_cd(theta, sample, model, m, rng, memory):
    moved = model.move(theta, sample, rng, m=m)
    memory["site_updates"] = memory.get("site_updates", 0) + m * sample.n
    data, chains = (each.counts @ model.statistics(each) / each.n for each in (sample, moved))
    return data - chains


@pytest.mark.parametrize("blocks", [[1] * 14, [14], [3, 8, 3], [7, 7]])
def test_each_epoch_reads_every_datum_once(blocks):
    counts = np.array([3, 0, 1, 3])
    batches = METHODS["epochs"].batches(Dataset(np.arange(4), counts), 3, stream())
    epochs = np.concatenate([batches(steps) for steps in blocks]).reshape(6, 7)
    assert all(np.array_equal(np.bincount(epoch), counts) for epoch in epochs)
    assert len(np.unique(epochs, axis=0)) > 3


def test_theory_knows_that_epochs_leave_less_noise(run_here):
    given = study(
        model={"family": "fvbm", "p": 1, "theta": [0.0]},
        grid={"n": [1000], "m": [1], "seeds": 200, "method": ["minibatch", "epochs"]},
        schedules={"tuned": {"eta0": 20.0, "offset": 50}},
        cd={"steps": 2000, "burn_in": 200, "batch": 100},
    )
    ds = run_here(given)
    measured = np.sqrt(
        ((ds.theta_bar - ds.theta_limit) ** 2).mean(["seed", "param"])
    ).values.ravel()
    predicted = [group["by_n"][0]["noise"] for group in cdrate.theory(given)["groups"]]
    np.testing.assert_allclose(measured, predicted, rtol=0.15)
    assert predicted[1] < 0.75 * predicted[0]


def test_a_users_gradient_keeps_the_counts_and_takes_the_studys_kernel(run_here):
    given = study(
        grid={
            "n": [10**12],
            "m": [2],
            "seeds": 1,
            "method": ["cd", own_cd],
            "kernel": ["gibbs-random", "metropolis"],
        },
        schedules={"slow": {"eta0": 1.0}},
        cd={"steps": 30, "optimizer": "momentum"},
    )
    ds = run_here(given)
    np.testing.assert_allclose(
        ds.theta_last.sel({"method": "own_cd"}), ds.theta_last.sel({"method": "cd"}), atol=1e-4
    )
    assert abs(ds.theta_last.diff("kernel")).max() > 0.01
    assert ds.delta_limit.sel({"method": "own_cd"}).isnull().all()
    assert ["sandwich" in group for group in cdrate.theory(given)["groups"]] == [
        True,
        True,
        False,
        False,
    ]


def test_a_users_gradient_cannot_change_the_sample_or_return_another_shape(run_here):
    def changes(theta, sample, model, m, rng, memory):
        sample.states[:] = 0

    ds = run_here(
        study(
            methods={"changes": changes, "short": lambda *given: [0.0]},
            grid__seeds=1,
            grid__n=[100],
        )
    )
    first, second = ds.reason.values.ravel()
    assert "read-only" in first and "return the gradient, of shape (3,)" in second


def test_runs_of_equal_cost(run_here):
    grid = {"n": [100, 1000], "m": [1, 4], "seeds": 1, "kernel": ["gibbs-random", "gibbs-sweep"]}
    given = study(grid=grid, cd={"site_updates": 800, "steps_power": 1, "burn_in_fraction": 0.5})
    steps = [[each["steps"] for each in group["by_n"]] for group in cdrate.theory(given)["groups"]]
    assert steps == [[800, 800], [200, 200], [400, 400], [100, 100]]
    last_step = run_here(given).distance.dropna("t", how="all").t.max()
    assert last_step == 800


def test_any_method_stands_beside_the_rivals(run_here, tmp_path):
    cd = {"kind": "cd", "m": 2}
    budget = {"site_updates": {"times": 4000, "n_power": 1}}
    one_pass = {"method": "online", "batch": 10, "averaging": "uniform", "burn_in_fraction": 0.1}
    estimators = {
        "mle": "mle",
        "persistent": cd | budget | {"method": "persistent", "optimizer": "momentum"},
        "one pass": cd | one_pass,
        "epochs": cd
        | {
            "method": "epochs",
            "batch": 1000,
            "steps": 100,
            "optimizer": "adam",
            "schedule": {"eta0": 1e-3},
        },
    }
    ds = run_here(rivals(estimators, n=[10**5], seeds=100))
    table = cdrate.table(ds, "efficiency").set_index("estimator")
    assert table["site_updates"][["persistent", "one pass", "epochs"]].tolist() == [4e8, 2e5, 2e5]
    assert table["converged"].to_dict() == {
        "mle": True,
        "persistent": True,
        "one pass": True,
        "epochs": False,
    }
    assert table["efficiency"]["persistent"] == pytest.approx(1, abs=0.03)
    once = table.loc["one pass"]
    assert once["efficiency_low"] < once["predicted"] < once["efficiency_high"] < 0.7
    cdrate.replay(tmp_path / "cells.zarr", {"estimator": "one pass", "seed": 3})


def test_a_users_gradient_reports_its_own_cost(run_here):
    ds = run_here(rivals({"mine": {"kind": "cd", "method": own_cd, "m": 2, "steps": 10}}))
    assert (ds.site_updates == 2e5).all()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"method": "persistent"}, "it is for a real run"),
        ({"method": "online", "steps": 5}, "one pass ends with the data"),
        ({"method": "epochs", "steps": 5}, "batch: missing"),
        ({"batch": 5, "steps": 5}, "no method here reads batches"),
        ({"method": "exact", "site_updates": 1e6}, "updates no site"),
        ({"site_updates": 1e6, "steps": 5}, "keep one of the two"),
    ],
)
def test_mistakes_are_named(entry, message):
    with pytest.raises(cdrate.InputError, match=message):
        cdrate.theory(rivals({"cd": {"kind": "cd"} | entry}))
