"""Rival estimators: their limit laws, their fits, and the study that compares them."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cdrate
from builders import experiment_of, run, same_cells, study, within_errors, write_study
from cdrate.experiments.estimators.registry import ESTIMATORS as REGISTERED
from cdrate.families import Fvbm, Potts
from cdrate.families.sampling import Sampler
from cdrate.foundation.streams import stream
from families import MEMBERS
from rival_values import (
    ESTIMATORS,
    LATTICE,
    ON_THE_LATTICE,
    ONE_PASS_BY_M,
    SQUARE,
    UNDER_THE_WRONG_LAW,
    WRONG_LAW,
)

PAIR = {"family": "fvbm", "p": 2, "theta": [0.5, 1.0, 0.5]}


def rivals(estimators, model=PAIR, n=(1000,), seeds=3, **more):
    return cdrate.Study(
        experiment="estimators",
        model=model,
        estimators=estimators,
        grid={"n": n, "seeds": seeds},
        **more,
    )


def by_estimator(theory):
    return {group["key"]["estimator"]: group for group in theory["groups"]}


def test_reference_traces():
    groups = by_estimator(cdrate.theory(rivals(ESTIMATORS, LATTICE)))
    assert {name: group["sandwich"]["trace"] for name, group in groups.items()} == pytest.approx(
        ON_THE_LATTICE, abs=1e-6
    )
    assert all(group["target"] == LATTICE["theta"] for group in groups.values())
    one_pass = cdrate.theory(
        study(model=LATTICE, grid__m=[1, 4], cd={"method": "online"}, grid__n=[100])
    )
    assert {
        group["key"]["m"]: group["sandwich"]["trace"] for group in one_pass["groups"]
    } == pytest.approx(ONE_PASS_BY_M, abs=1e-6)


def test_reference_targets_under_a_wrong_law():
    groups = by_estimator(
        cdrate.theory(
            rivals({name: ESTIMATORS[name] for name in UNDER_THE_WRONG_LAW}, SQUARE, data=WRONG_LAW)
        )
    )
    groups["a CD study"] = cdrate.theory(study(model=SQUARE, data=WRONG_LAW, grid__m=[4]))[
        "groups"
    ][0]
    for name, (target, trace) in (
        UNDER_THE_WRONG_LAW | {"a CD study": UNDER_THE_WRONG_LAW["cd4"]}
    ).items():
        assert [*groups[name]["target"], groups[name]["sandwich"]["trace"]] == pytest.approx(
            [*target, trace], abs=1e-6
        )
        floor = np.linalg.norm(np.subtract(target, UNDER_THE_WRONG_LAW["mle"][0]))
        assert groups[name]["target_error"] == pytest.approx(floor, abs=2e-6)


def accepted():
    for family, (model, _) in MEMBERS.items():
        for kind, estimator in REGISTERED.items():
            try:
                yield pytest.param(
                    family, estimator().checked(model, Path()), id=f"{family}-{kind}"
                )
            except cdrate.InputError:
                continue


@pytest.mark.parametrize(("family", "estimator"), list(accepted()))
def test_every_estimator_follows_its_limit_law_on_every_family(family, estimator):
    model, theta = MEMBERS[family]
    sampler, n = Sampler.choose(model, theta, 2), 10**8 if model.tables.enumerable else 1500
    try:
        fit = estimator.fitter(sampler, n)
    except cdrate.InputError as error:
        assert estimator.kind == "cd" and "add steps" in str(error)
        return
    rng = stream(family, estimator.kind)
    errors = np.array([fit(sampler.draw(n, rng), rng).theta - theta for _ in range(60)])
    within_errors(errors, 0)
    limit = estimator.asymptotics(sampler, sampler.law, n) if sampler.law else "no law"
    assert (
        not isinstance(limit, str)
        or (family, estimator.kind) == ("precision", "cd")
        or not sampler.law
    )
    if not isinstance(limit, str):
        covariance = limit.covariance
        within_errors(
            n * np.sum(errors * np.linalg.solve(covariance, errors.T).T, axis=1),
            model.dimension,
            3.5,
        )


@pytest.mark.parametrize(
    ("kind", "loss"),
    [
        ("ratio-matching", lambda g: (1 + np.exp(-g)) ** -2),
        ("probability-flow", lambda g: np.exp(g / 2)),
    ],
)
@pytest.mark.parametrize("model", [Fvbm(p=17), Potts(rows=3, cols=4)], ids=["units", "colours"])
def test_past_enumeration_the_estimate_minimises_its_loss_on_the_data(model, kind, loss):
    sampler = Sampler.choose(model, stream().normal(0, 0.1, model.dimension), 2)
    dataset = sampler.draw(2500 if model.couplings else 200, stream())
    theta = REGISTERED[kind]().fitter(sampler, dataset.n)(dataset, stream()).theta

    def objective(theta):
        total = 0
        for site, shift in itertools.product(range(model.site_count), range(1, model.levels[0])):
            moved = dataset.states.copy()
            moved[:, site] = (moved[:, site] + shift) % model.levels[site]
            total += loss(model.energy(theta, moved) - model.energy(theta, dataset.states)).mean()
        return total

    step = 1e-4 * stream("direction").normal(size=model.dimension)
    lower, here, upper = (objective(theta + sign * step) for sign in (-1, 0, 1))
    assert abs(upper - lower) < 0.02 * (upper + lower - 2 * here)


def log_ratios(sample, rng):
    """The MLE of two units, in closed form."""
    none, second, first, both = np.log(sample.counts)
    return [first - none, both - first - second + none, second - none]


def test_a_study_shares_cds_datasets_grows_replays_and_ranks(tmp_path, client, cli):
    store, sizes = tmp_path / "rivals.zarr", [10**3, 10**5, 10**7]
    estimators = {
        "noisy": {"kind": "nce"},
        "mle": "mle",
        "run": {"kind": "cd", "m": 2, "steps": 600},
    }
    first = cdrate.run(rivals(estimators, n=sizes, seeds=30), store, client, progress=False)
    estimators |= {
        "own": log_ratios,
        "stuck": {"kind": "cd", "steps": 50, "schedule": {"eta0": 0.1}},
    }
    both = rivals(estimators, n=sizes, seeds=30)
    ds = cdrate.run(both, store, client, progress=False)
    same_cells(first.drop_vars("seconds"), ds[list(first)].drop_vars("seconds"))
    cd = run(tmp_path / "cd.zarr", client, grid={"n": sizes, "m": 1, "seeds": 30}, cd={"steps": 1})
    for name in ("mle", "own"):
        np.testing.assert_allclose(
            ds.theta_hat.sel(estimator=name), cd.theta_mle.squeeze(), atol=1e-9
        )
    for name in ("noisy", "run"):
        assert cdrate.replay(store, {"estimator": name, "n": 1000, "seed": 4})["matches"]
    assert cdrate.replay(store, {"estimator": "own", "n": 1000, "seed": 4}, both)["matches"]
    assert list(cdrate.fit_rate(ds)["verdict"]) == ["faster-than-bound"] * 4 + ["not-converged"]

    ranking = pd.DataFrame(
        json.loads(cli("fit", store, "--table", "efficiency", "--json").stdout)
    ).set_index("estimator")
    assert list(ranking.index[-2:]) == ["noisy", "stuck"] and set(ranking["against"]) == {"mle"}
    noisy = ranking.loc["noisy"]
    assert noisy["efficiency_low"] < noisy["predicted"] < noisy["efficiency_high"]
    assert list(ranking.loc["own", ["efficiency_low", "efficiency_high"]]) == pytest.approx([1, 1])
    page = cdrate.report(store).read_text()
    assert "By efficiency against mle" in page.split("<h2>")[0] and "Error against CPU time" in page
    few = cdrate.report(ds.isel(seed=[0, 1]), tmp_path / "few.html").read_text()
    assert "By efficiency" not in few


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (lambda sample: 0, "two arguments"),
        (lambda sample, rng: [1, 2], r"shape \(2,\); return theta, as 3 numbers"),
        (lambda sample, rng: None, "it returned None"),
        ({"kind": "score-matching"}, "continuous sites"),
        ({"kind": "cd", "burn_in": 5}, "add steps"),
        ({"kind": "nce", "ratio": 5}, "noise_ratio"),
        ({"kind": "ml"}, "did you mean 'mle'"),
    ],
)
def test_a_bad_estimator_is_refused_before_any_run(estimator, message):
    with pytest.raises(cdrate.InputError, match=f"estimators.bad.*{message}"):
        rivals({"bad": estimator})


def test_where_no_estimate_exists_every_rival_says_so(store, client):
    names = ("mle", "pl", "rm", "mpf", "cd4", "nce10")
    ds = cdrate.run(
        rivals({name: ESTIMATORS[name] for name in names}, n=[6], seeds=8),
        store,
        client,
        progress=False,
    )
    lacks_a_state = [len(cdrate.dataset(store, n=6, seed=seed).counts) < 4 for seed in range(8)]
    assert any(lacks_a_state) and (np.isinf(ds.delta.values[:, 0]) == lacks_a_state).all()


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
