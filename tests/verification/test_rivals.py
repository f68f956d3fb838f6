"""Real fits against the reference limit laws, and Langevin's bias against its formula."""

import json

import numpy as np
import pytest

import cdrate
from builders import REPOSITORY, run
from numeric_verdict import verdict
from rival_values import (
    ESTIMATORS,
    LATTICE,
    ON_THE_LATTICE,
    ONE_PASS_BY_M,
    SQUARE,
    UNDER_THE_WRONG_LAW,
    WRONG_LAW,
)

SEEDS = 1500


def check_mean(what, values, expected):
    values = np.ravel(values)
    margin = 3 * values.std(ddof=1) / np.sqrt(len(values))
    verdict(what, values.mean(), expected - margin, expected + margin)


def fit_all(store, client, names, n, **tables):
    study = cdrate.Study(
        experiment="estimators",
        estimators={name: ESTIMATORS[name] for name in names},
        grid={"n": n, "seeds": SEEDS},
        **tables,
    )
    return cdrate.run(study, store, client, progress=False)


def test_rivals_on_the_lattice(store, client):
    ds = fit_all(store, client, ON_THE_LATTICE, 10**6, model=LATTICE)
    for name, trace in ON_THE_LATTICE.items():
        check_mean(f"{name}: n MSE", 1e6 * ds.delta.sel(estimator=name).values ** 2, trace)


def test_rivals_under_a_wrong_law(store, client):
    ds = fit_all(store, client, UNDER_THE_WRONG_LAW, 10**6, model=SQUARE, data=WRONG_LAW)
    for name, (target, trace) in UNDER_THE_WRONG_LAW.items():
        errors = ds.theta_hat.sel(estimator=name).values - target
        check_mean(f"{name}, wrong law: n MSE about its target", 1e6 * (errors**2).sum(-1), trace)


@pytest.mark.parametrize(("m", "eta0"), [(1, 0.6), (4, 0.25)])
def test_one_pass_on_the_lattice(store, client, m, eta0):
    """From the truth, so that the average has no start to forget."""
    n = 10**5
    ds = run(
        store,
        client,
        model=LATTICE,
        grid={"n": n, "m": m, "seeds": 600},
        schedules={"slow": {"eta0": eta0, "offset": 50, "power": 0.5}},
        cd={
            "method": "online",
            "batch": 50,
            "averaging": "uniform",
            "init": "truth",
            "limits": False,
        },
    )
    squares = ((ds.theta_bar - ds.theta_true) ** 2).sum("param", skipna=False)
    check_mean(f"one pass, m = {m}: n MSE", n * squares.values, ONE_PASS_BY_M[m])


@pytest.mark.parametrize("m", [1, 2, 8])
def test_runs_find_the_langevin_root_and_under_mala_the_truth(store, client, m):
    step = 0.2
    ds = run(
        store,
        client,
        model={"family": "precision", "p": 1, "theta": [1.0]},
        kernels={name: {"kind": name, "step": step} for name in ("langevin", "mala")},
        grid={"n": 4000, "m": m, "seeds": 40},
        schedules={"auto": {"auto": True}},
        cd={"steps": 200, "burn_in": 100, "limits": False},
    )
    root = (1 - np.sqrt(1 - 2 * step)) / step
    for kernel, expected in (("langevin", root), ("mala", 1.0)):
        check_mean(
            f"{kernel}, m = {m}: mean estimate", ds.theta_bar.sel(kernel=kernel).values, expected
        )


@pytest.mark.filterwarnings("ignore:no rate will")
def test_real_runs_on_an_rbm_have_the_known_errors(store, client):
    known = json.loads((REPOSITORY / "tests/fixtures/latent_values.json").read_text())
    model = {"family": "rbm", "visible": 6, "hidden": 2}
    n = 10**7
    grid = {"n": n, "m": 1, "seeds": 160}
    cd = {"steps": 30_000, "burn_in": 15_000, "init": "truth", "limits": False}
    ds = run(
        store,
        client,
        model=model | {"theta": known["theta"]},
        grid=grid,
        schedules={"auto": {"auto": True}},
        cd=cd,
    )
    estimates = ds.theta_bar.values.reshape(160, -1)
    divergences = [cdrate.Model(**model).kl(known["theta"], each) for each in estimates]
    law = known["laws"]["cd-1"]
    check_mean("CD-1 on the 6x2 RBM: n KL", n * np.array(divergences), law["n_kl"])
    check_mean(
        "CD-1 on the 6x2 RBM: n MSE",
        n * ((estimates - known["theta"]) ** 2).sum(axis=1),
        law["trace"],
    )
