"""Spins on any graph, and a model's temperature and side as dimensions."""

import json
import warnings

import networkx
import numpy as np
import pandas as pd
import pytest

import cdrate
from builders import REPOSITORY, within_errors
from cdrate.inference import site_moves

TRACES = json.loads((REPOSITORY / "tests/fixtures/latent_values.json").read_text())["ising_traces"]
RIVALS = {
    "mle": "mle",
    "pseudo-likelihood": "pseudo-likelihood",
    "cd m=16": {"kind": "cd", "m": 16},
}


def rivals(model, estimators=RIVALS, **grid):
    grid = {"n": 10**8, "seeds": 2} | grid
    return cdrate.Study(experiment="estimators", model=model, grid=grid, estimators=estimators)


def test_a_lattice_of_equal_couplings_is_the_ising_model():
    spins = cdrate.Model("spins", edges=networkx.grid_2d_graph(5, 5))
    ising = cdrate.Model("ising", side=5)
    theta = np.r_[np.full(25, 0.1), np.full(40, 0.3)]
    states = spins.move(theta, spins.sample(theta, 4000, 0).states, 1, kernel="metropolis", m=30)
    phi = spins.statistics(states)
    assert np.array_equal(
        np.column_stack([phi[:, :25].sum(1), phi[:, 25:].sum(1)]), ising.statistics(states)
    )
    within_errors(ising.statistics(states) - ising.statistics(ising.sample([0.1, 0.3], 4000, 2)), 0)


def test_a_graph_whose_nodes_are_numbers_keeps_them():
    assert cdrate.Model("spins", edges=networkx.Graph([(2, 0), (1, 2)])).names == [
        "s0",
        "s1",
        "s2",
        "s2s0",
        "s2s1",
    ]
    assert cdrate.Model("spins", p=3, edges=[]).names == ["s0", "s1", "s2"]


@pytest.mark.parametrize("kind", ["pseudo-likelihood", "probability-flow", "ratio-matching"])
def test_the_fit_without_a_design_matrix_is_the_same(kind, monkeypatch):
    model = cdrate.Model("spins", p=14, edges=networkx.gnm_random_graph(14, 20, seed=1))
    sample = model.sample(np.random.default_rng(0).normal(0, 0.3, 34), 2000, 0)
    quick = model.fit(sample, kind)
    assert np.isposinf(model.fit(sample.states[:3], kind)).all()
    monkeypatch.setattr(site_moves, "MOST_FACTORED", 0)
    np.testing.assert_allclose(model.fit(sample, kind), quick, atol=1e-7)
    monkeypatch.setattr(site_moves, "MOST_UNITS_WITH_A_DESIGN", 14)
    np.testing.assert_allclose(model.fit(sample, kind), quick, atol=1e-7)


def test_estimate_takes_edges_by_the_names_of_columns(cli):
    model, theta = cdrate.Model("spins", p=3, edges=[[0, 2]]), [0.2, 0.0, -0.3, 0.5]
    frame = pd.DataFrame(model.sample(theta, 5000, 0).expanded(), columns=["a", "b", "c"])
    fitted = cdrate.estimate(frame, {"family": "spins", "edges": networkx.Graph([("c", "a")])})
    assert (
        list(fitted.index) == ["a", "b", "c", "c:a"]
        and (abs(fitted["estimate"] - theta) < 4 * fitted["se"]).all()
    )
    whole, same = (
        cdrate.estimate(frame, "spins", l2=0.1),
        cdrate.estimate(frame, "fvbm", l2=0.1, coding="spin"),
    )
    np.testing.assert_allclose(whole["mle"], same["mle"][whole.index], atol=1e-8)
    frame.to_csv("spins.csv", index=False)
    assert "a:c" in cli("estimate", "spins.csv", "--family", "spins", "--edge", "a:c").stdout


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([[0, 3]], "no spin 3"),
        ([[0, 1], [1, 0]], "stands twice"),
        ([[1, 1]], "to itself"),
        ([0, 1], "is not an edge"),
        (networkx.DiGraph([(0, 1)]), "directed"),
    ],
)
def test_bad_edges_are_named(edges, message):
    with pytest.raises(cdrate.InputError, match=rf"edges: .*{message}"):
        cdrate.Model("spins", p=3, edges=edges)


def test_beta_gives_the_known_traces_and_the_data_of_its_theta(run_here, tmp_path):
    given = rivals(
        {"family": "ising", "side": 3, "theta": [0.1, 1]}, beta=[0.2, 0.5, 0.8], seeds=100
    )
    ds = run_here(given)
    for group in cdrate.theory(given)["groups"]:
        key = {name: group["key"][name] for name in ("beta", "estimator")}
        known = TRACES[str(key["beta"])][key["estimator"]]
        assert group["sandwich"]["trace"] == pytest.approx(known, rel=1e-4)
        within_errors(1e8 * ds.delta.sel(key).values.ravel() ** 2, known)
    alone = rivals({"family": "ising", "rows": 3, "cols": 3, "theta": [0.05, 0.5]})
    stored = cdrate.dataset(tmp_path / "cells.zarr", n=10**8, seed=1, beta=0.5)
    assert np.array_equal(stored.counts, cdrate.dataset(alone, n=10**8, seed=1).counts)
    assert cdrate.rate_curve(ds, loss="kl", statistic="mean")["value"].lt(1e-7).all()
    cdrate.replay(tmp_path / "cells.zarr", {"beta": 0.8, "estimator": "mle", "seed": 0})


def test_side_and_beta_grow_a_cd_study(run_here, tmp_path):
    def study(beta=None, **grid):
        model = {"family": "ising", "theta": [0.1, 0.3]} | ({"beta": beta} if beta else {})
        grid = {"n": 1000, "m": 1, "seeds": 2} | grid
        return cdrate.Study(
            model=model, grid=grid, schedules={"auto": {"auto": True}}, cd={"steps": 10}
        )

    run_here(study(0.5, side=[2]))
    ds = run_here(study(0.5, side=[2, 3]))
    assert ds.theta_true.sel(side=3, param="coupling").values.flat[0] == 0.15
    cdrate.replay(tmp_path / "cells.zarr", {"side": 3, "seed": 0})
    with pytest.raises(cdrate.InputError, match=r"beta was 0.5"):
        run_here(study(0.6, side=[2]))


def test_a_slow_family_of_the_users_says_what_it_waits_for(capsys, tmp_path):
    family = cdrate.Family(24, [0, 1], lambda x: x.sum(axis=1), vectorized=True)
    with warnings.catch_warnings(action="ignore"):
        given = rivals(
            {"family": family, "theta": [0.1]}, {"pl": "pseudo-likelihood"}, n=10, seeds=1
        )
        cdrate.run(given, tmp_path / "cells.zarr", workers=0)
    assert "calls its phi for every value" in capsys.readouterr().err
