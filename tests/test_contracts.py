"""The three contracts, proved by classes from outside the package."""

import json

import numpy as np
import pandas as pd
import pytest

import cdrate
import outsiders
from builders import experiment_of, run, same_cells, study
from cdrate.experiments.registry import KINDS
from cdrate.families import FAMILIES, Ising
from cdrate.inference.reasons import REASONS
from cdrate.kernels import KERNELS
from pinned import lazy_resampling


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, "coin", outsiders.CoinKind())
    monkeypatch.setitem(FAMILIES, "exponential", outsiders.Exponential)
    for kernel in (outsiders.Refresh, outsiders.RefreshWithFactors, outsiders.StandStill):
        monkeypatch.setitem(KERNELS, kernel.kind, kernel)


def test_a_new_kind_runs_grows_fits_reports_and_replays(store, client, cli):
    def coins(seeds):
        return cdrate.Study(experiment="coin", grid={"tosses": [1e2, 1e4, 1e6], "seeds": seeds})

    first = cdrate.run(coins(30), store, client, progress=False)
    assert cdrate.plan(coins(80), store)["to_do"] == 150
    grown = cdrate.run(coins(80), store, client, progress=False)
    same_cells(first, grown)
    fit = cdrate.fit_rate(grown).iloc[0]
    assert fit["verdict"] == "matches-bound" and fit["constant_low"] < 0.5 < fit["constant_high"]
    assert cdrate.replay(store, {"tosses": 100, "seed": 79})["matches"]
    assert "agrees with tosses^(-1/2)" in cdrate.report(store).read_text()
    cli("export", store, "--out", "cells.csv")
    assert len(pd.read_csv("cells.csv")) == 240


def test_a_continuous_family_with_a_plain_kernel_gets_no_other_familys_formulas(store, client):
    ds = run(
        store,
        client,
        model={"family": "exponential", "theta": [0.5]},
        grid={"n": [2000], "m": 2, "seeds": 5},
        schedules={"s": {"eta0": 10.0, "offset": 20}},
        cd={"steps": 200, "burn_in": 100, "kernel": {"kind": "refresh", "chance": 0.8}},
    ).squeeze()
    population = experiment_of(cdrate.Study(**json.loads(ds.attrs["study"]))).design.population
    mles = [1 / population.draw("theta", 2000, seed).states.mean() - 1 for seed in range(5)]
    np.testing.assert_allclose(ds.theta_bar, mles, atol=0.015)
    for name in ("mle", "mple", "limit"):
        assert ds[f"delta_{name}"].isnull().all()
        assert (ds[f"{name}_status"] == list(REASONS).index("no_formula")).all()
    with pytest.raises(cdrate.InputError, match="needs conditionals"):
        study(model={"family": "exponential", "theta": [0.5]}, cd__kernel="gibbs-sweep")


def test_kernels_take_parameters_and_faster_paths_only_where_they_offer_them(store, client):
    kernels = {
        "plain": {"kind": "refresh", "chance": 0.9},
        "matrix": {"kind": "refresh-factors", "chance": 0.9},
    }
    changes = {"grid": {"n": [500], "m": 1, "seeds": 3}, "kernels": kernels}
    changes |= {
        "schedules": {"s": {"eta0": 200.0, "offset": 80}},
        "cd": {"steps": 800, "burn_in": 300},
    }
    experiment = experiment_of(study(**changes))
    assert [experiment.row(experiment.layout.point(cell)).path for cell in (0, 3)] == [
        "numpy",
        "counts_matrix",
    ]
    ds = run(store, client, **changes)
    assert float(abs(ds.theta_bar - ds.theta_mle).max()) < 0.06
    assert ds.delta_limit.sel(kernel="plain").isnull().all()
    np.testing.assert_allclose(
        ds.theta_limit.sel(kernel="matrix"), ds.theta_mle.sel(kernel="matrix"), atol=1e-8
    )
    assert cdrate.replay(store, {"kernel": "matrix", "seed": 2})["matches"]
    assert cdrate.plan(cdrate.Study(**json.loads(ds.attrs["study"])), store)["to_do"] == 0
    kernels["plain"]["chance"] = 0.8
    with pytest.raises(cdrate.InputError, match=r"kernel plain\.chance was 0\.9"):
        run(store, client, **changes)


def test_a_subclass_never_runs_as_its_parent(store, client):
    assert (run(store, client, cd__kernel="stand-still", cd__steps=100).theta_bar == 0).all()
    with pytest.raises(TypeError, match="needs a `kind` of its own"):
        type("Nameless", (KERNELS["gibbs-sweep"],), {"__module__": __name__})()
    with pytest.raises(TypeError, match="changes the law of Ising"):
        type("Other", (Ising,), {"__module__": __name__, "statistics": lambda self, states: states})


def test_exact_ascent_ignores_a_users_kernel(store, client):
    cd = {"steps": 2000, "burn_in": 1000, "method": "exact", "kernel": lazy_resampling}
    ds = run(store, client, cd=cd, grid__n=[1000])
    assert float(np.sqrt(((ds.theta_bar - ds.theta_mle) ** 2).sum("param")).max()) < 1e-4
