"""What a study leaves open is chosen so that its runs converge."""

import json

import numpy as np
import pytest

import cdrate
from cdrate.cd import choosing

pytestmark = pytest.mark.filterwarnings("ignore::cdrate.CdrateWarning")
SQUARE = {"family": "ising", "side": 2, "theta": [0.1, 0.6]}
SIZES = {"n": [1e3, 1e5, 1e7]}


def run(store, **tables):
    return cdrate.run(cdrate.Study(**tables), store, workers=0, progress=False)


def steps_of(**tables):
    (group,) = cdrate.theory(cdrate.Study(**tables))["groups"]
    return {entry["n"]: entry["steps"] for entry in group["by_n"]}


def test_a_model_and_its_sizes_give_the_rate(store):
    ds = run(store, model=SQUARE, grid=SIZES)
    assert dict(ds.delta.sizes) == {"schedule": 1, "m": 1, "n": 3, "seed": 100}
    assert ds.schedule.item() == "auto"
    fit = cdrate.fit_rate(ds, "delta").iloc[0]
    assert fit.verdict == "faster-than-bound"
    assert fit.slope_low < -0.5 < fit.slope_high
    gaps = np.sqrt(((ds.theta_bar - ds.theta_limit) ** 2).sum("param")).median("seed")
    assert (gaps < 0.25 * ds.delta_limit.median("seed")).all()


@pytest.mark.parametrize(
    ("model", "n", "cd"),
    [
        (SQUARE, [1e3, 1e5, 1e7], {"method": "persistent"}),
        (SQUARE, [1e3, 1e5, 1e7], {"method": "exact"}),
        (SQUARE, [100, 300, 1000], {"method": "minibatch", "batch": 200}),
        (SQUARE, [1e3, 1e5, 1e7], {"optimizer": "momentum", "kernel": "metropolis"}),
        ({"family": "polynomial", "degree": 1, "theta": [0.5]}, [50, 100, 200], {}),
    ],
)
def test_other_methods_kernels_and_families_converge(store, model, n, cd):
    ds = run(store, model=model, grid={"n": n, "seeds": 24}, cd=cd)
    fit = cdrate.fit_rate(ds, "delta").iloc[0]
    assert fit.convergence_check == "limit"
    assert fit.verdict != "not-converged"


def test_a_choice_does_not_depend_on_the_rest_of_the_grid():
    alone = steps_of(model=SQUARE, grid={"n": 1e5})
    assert alone[10**5] == steps_of(model=SQUARE, grid=SIZES)[10**5]


def test_growth_reuses_the_stored_choice_and_changes_no_old_cell(store, monkeypatch):
    old = run(store, model=SQUARE, grid={"n": [1e3], "seeds": 4})
    monkeypatch.setattr(choosing, "AIMED_AT", 0.05)  # as a later release might
    new = run(store, model=SQUARE, grid={"n": [1e3, 1e4], "seeds": 8}).squeeze()
    np.testing.assert_array_equal(new.delta.sel(n=1000)[:4], old.delta.squeeze())
    last = new.t.where(new.distance.notnull()).max("t")
    assert set(last.sel(n=1000).values) == {old.t.max().item()}
    assert last.sel(n=10_000).min() > 4 * old.t.max()
    assert cdrate.replay(store, {"n": 1000, "seed": 6})["matches"]


def test_each_temperature_gets_its_own_run(store):
    ds = run(store, model=SQUARE, grid={"beta": [0.2, 1.5], "n": 1e4, "seeds": 2})
    last = ds.t.where(ds.distance.notnull()).max(["t", "seed"]).squeeze()
    assert last[0] < last[1] == ds.t.max()


def test_the_plan_and_the_report_show_the_choice(store, tmp_path):
    study = cdrate.Study(model=SQUARE, grid={"n": [1e3], "seeds": 5})
    steps = f"{steps_of(model=SQUARE, grid={'n': 1e3})[1000]:,} steps"
    assert steps in cdrate.plan(study, store)["chosen"][0]
    cdrate.run(study, store, workers=0, progress=False)
    assert steps in cdrate.report(store, tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"schedules": {"paper": {"eta0": 0.1}}}, r"no run converges .* of CPU, as the horizon"),
        ({"cd": {"method": "minibatch", "batch": 10}}, r"steps and .* of CPU; write steps = \d+"),
    ],
)
def test_a_run_that_costs_too_much_is_refused_beforehand(store, tables, words):
    with pytest.raises(cdrate.InputError, match=words):
        run(store, model=SQUARE, grid=SIZES, **tables)
    assert not store.exists()


def test_what_the_user_states_wins():
    assert set(steps_of(model=SQUARE, grid=SIZES, cd={"steps": 7}).values()) == {7}
    assert min(steps_of(model=SQUARE, grid=SIZES, cd={"burn_in": 9000}).values()) >= 18_000


def test_a_study_from_before_the_default_burn_in_is_told_what_to_write(store):
    tables = {"model": SQUARE, "grid": {"n": 100, "seeds": 2}}
    run(store, **tables, cd={"steps": 10, "burn_in": 0})
    with pytest.raises(cdrate.InputError, match="Write burn_in = 0 to go on"):
        run(store, **tables, cd={"steps": 10})


def test_one_pass_keeps_no_burn_in_beside_other_methods(store):
    grid = {"n": 100, "seeds": 2, "method": ["cd", "online"]}
    distance = run(store, model=SQUARE, grid=grid, cd={"steps": 100}).distance.sel(t=10)
    assert distance.sel(algorithm="online").notnull().all()
    assert distance.sel(algorithm="cd").isnull().all()


def test_an_estimator_is_a_limit_unless_it_asks_for_a_run(store):
    entries = {"limit": {"kind": "cd", "m": 2}, "run": {"kind": "cd", "m": 2, "steps": "auto"}}
    ds = run(store, experiment="estimators", model=SQUARE, grid=SIZES, estimators=entries)
    assert ds.unfinished.sel(estimator="limit").isnull().all()
    assert (
        ds.unfinished.sel(estimator="run").median("seed")
        < ds.delta.median(["seed", "estimator"]) / 4
    ).all()
    assert len(json.loads(ds.attrs["layout"])["choices"]) == 3


def test_a_models_fit_chooses_its_run():
    model = cdrate.Model(family="ising", side=2)
    sample = model.sample(SQUARE["theta"], 10**6, np.random.default_rng(0))
    limit, end = (
        model.fit(sample, {"kind": "cd", "m": 2} | more) for more in ({}, {"steps": "auto"})
    )
    assert 0 < np.linalg.norm(end - limit) < 5e-4


def test_all_mistakes_are_reported_at_once():
    with pytest.raises(cdrate.InputError) as caught:
        cdrate.Study(model={"family": "isng"}, grid={"m": 0}, cd={"steps": -1}, fit={"level": 3})
    keys = [line.split(":")[0] for line in str(caught.value).splitlines()[1:]]
    assert keys == ["- model.family", "- grid.n", "- grid.m", "- cd.steps", "- fit.level"]


def test_steady_noise_changes_the_constant_and_is_no_failure(store):
    theta = [0.05, 0.8]
    pcd = {
        "kind": "cd",
        "method": "persistent",
        "kernel": "gibbs-sweep",
        "steps": 100,
        "init": theta,
    }
    ds = run(
        store,
        experiment="estimators",
        model=SQUARE | {"theta": theta},
        grid={"n": [1e4, 1e8, 1e12], "seeds": 60},
        estimators={"mle": "mle", "pcd": pcd, "stuck": pcd | {"init": "zeros", "steps": 6}},
    )
    fits = cdrate.fit_rate(ds).set_index("estimator")
    assert list(fits.verdict) == ["faster-than-bound", "faster-than-bound", "not-converged"]
    assert "raises the constant" in fits.note["pcd"]
    assert np.isnan(fits.predicted_constant["pcd"])


def test_a_predicted_ratio_stands_only_beside_the_limits(store):
    ds = run(store, model=SQUARE, grid=SIZES | {"m": [2, 4], "seeds": 10})
    ratios = cdrate.compare_rates(ds, across="m").set_index("of").predicted_ratio
    assert np.isnan(ratios["delta"])
    assert 0.5 < ratios["delta_limit"] < 1
