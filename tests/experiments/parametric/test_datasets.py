"""A cell's dataset, from the model or from a law outside it."""

import json

import numpy as np
import pytest

import cdrate
from builders import experiment_of, run, study, write_study
from rival_values import ESTIMATORS, SQUARE, UNDER_THE_WRONG_LAW, WRONG_LAW

PAIR = {"family": "fvbm", "p": 2, "theta": [0.5, 1.0, 0.5]}


@pytest.mark.parametrize("kind", ["estimators", "cd"])
def test_a_wrong_model_has_its_floor_and_the_usual_rate_toward_its_target(store, client, kind):
    grid = {"n": [1e4, 1e6, 1e8, 1e10, 1e12], "seeds": 30}
    tables = {
        "experiment": kind,
        "model": SQUARE,
        "data": WRONG_LAW,
        "grid": grid,
        "estimators": {"rm": ESTIMATORS["rm"]},
    }
    if kind == "cd":
        del tables["estimators"]
        tables |= {
            "grid": grid | {"m": 1},
            "schedules": {"auto": {"auto": True}},
            "cd": {"steps": 1500, "burn_in": 1000},
        }
    ds = cdrate.run(cdrate.Study(**tables), store, client, progress=False)
    closest = UNDER_THE_WRONG_LAW["mle"][0]
    floor = np.linalg.norm(
        np.subtract(UNDER_THE_WRONG_LAW["pl" if kind == "cd" else "rm"][0], closest)
    )
    np.testing.assert_allclose(ds.theta_true, closest, atol=1e-6)
    fits = cdrate.fit_rate(ds).set_index("of")
    assert "target of its own" in fits.loc["delta", "note"]
    assert fits.loc["delta", "floor_c"] == pytest.approx(floor, rel=0.05)
    assert (
        fits.loc["delta_target", "slope_low"] < -0.5 < fits.loc["delta_target", "slope_high"] < -0.4
    )
    curve = cdrate.rate_curve(ds, ["delta", "delta_target"], statistic="rms")
    assert (abs(curve["value"] - curve["predicted"]) < 4 * curve["se"]).all()
    assert cdrate.replay(store, {"n": 10**6, "seed": 1})["matches"]
    assert cdrate.plan(cdrate.Study(**json.loads(ds.attrs["study"])), store)["to_do"] == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": {"probabilities": [1, 2, 3]}}, "has 3 values, and the model has 4 states"),
        ({"data": {"probabilities": [1, 0, 2, 3]}}, "no closest point"),
        ({"data": {"probabilities": [1, -1, 2, 3]}}, "0 or more"),
        ({"data": {"family": "fvbm", "p": 3, "theta": [0] * 6}}, "3 sites"),
        ({"data": {"family": "gaussian", "theta": [0, 0]}}, "discrete and the other continuous"),
        ({"data": {"probabilities": [1] * 4}, "model": PAIR}, "model.theta: with .data."),
    ],
)
def test_bad_data_tables(changes, message):
    with pytest.raises(cdrate.InputError, match=message):
        study(**{"model": {"family": "fvbm", "p": 2}} | changes)


def test_another_family_as_the_data():
    uniform = {"family": "polynomial", "degree": 1, "theta": [0]}
    fitted = study(model={"family": "precision", "p": 1}, data=uniform)
    assert cdrate.theory(fitted)["groups"][0]["key"]["init"] == "default"
    assert experiment_of(fitted).design.truths["theta"] == pytest.approx([3])
    assert np.abs(cdrate.dataset(fitted, n=50, seed=0).states).max() < 1
    machine = {"family": "fvbm", "p": 2, "theta": [-0.4, 1.2, -0.4]}  # the Ising model (0.1, 0.3)
    lattice = study(model={"family": "ising", "rows": 1, "cols": 2}, data=machine)
    assert experiment_of(lattice).design.truths["theta"] == pytest.approx([0.1, 0.3])


def test_any_cells_dataset(store, client, tmp_path):
    changes = {
        "model": {"family": "ising", "rows": 1, "cols": 2},
        "truths": {"a": [0, 0.1], "b": [0.5, 0.5]},
    }
    ds = run(store, client, **changes)
    sample = cdrate.dataset(store, n=100, seed=2, truth="b", m=2)
    assert sample.n == 100 and set(sample.states.ravel()) == {-1, 1}
    for source in (study(**changes), write_study(tmp_path / "study.toml", **changes)):
        np.testing.assert_array_equal(
            cdrate.dataset(source, n=100, seed=2, truth="b").counts, sample.counts
        )
    mle = cdrate.estimate(sample.expanded(), changes["model"])["mle"]
    np.testing.assert_allclose(mle, ds.theta_mle.sel(truth="b", n=100, seed=2).squeeze(), atol=1e-7)
    with pytest.raises(cdrate.InputError, match="truth: the data depend on it"):
        cdrate.dataset(store, n=100, seed=2)
