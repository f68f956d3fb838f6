"""`cdrate.Model`, for every family."""

import pickle
import warnings

import numpy as np
import pytest

import cdrate
from builders import within_errors
from cdrate.cd import building_blocks

ISING = cdrate.Model(family="ising", rows=3, cols=3)
THETA = [0.1, 0.3]
DICE = cdrate.Family(2, [[1, 2, 3], [0.5, 7]], lambda x: [x[0], x[0] * x[1]])
MODELS = [
    ({"family": "fvbm", "p": 2}, [0.5, 1, 0.5], "gibbs-random"),
    ({"family": "ising", "rows": 5, "cols": 5}, THETA, "gibbs-sweep"),
    ({"family": "potts", "rows": 2, "cols": 2}, THETA, "metropolis"),
    ({"family": "ergm", "nodes": 7}, [-0.5, 0.1], "gibbs-random"),
    ({"family": "gaussian"}, [1, -1], {"kind": "mala", "step": 0.3}),
    ({"family": DICE}, [0.2, -0.1], "gibbs-sweep"),
]


@pytest.mark.parametrize(("keys", "theta", "kernel"), MODELS)
def test_samples_are_stationary_and_give_back_theta(keys, theta, kernel):
    model, rng = cdrate.Model(**keys), np.random.default_rng(0)
    sample = model.sample(theta, 4000, rng)
    states = sample.expanded()
    moved = model.move(theta, states, rng, kernel=kernel, m=3)
    assert np.array_equal(states, sample.expanded()) and not np.array_equal(states, moved)
    within_errors(model.statistics(moved) - model.statistics(states), 0)
    again = model.move(theta, sample, rng, kernel=kernel, m=3)
    assert isinstance(again, cdrate.Sample) and again.n == 4000
    for data in (again, moved):
        np.testing.assert_allclose(
            model.fit(data, "mle" if keys["family"] == "gaussian" else "pseudo-likelihood"),
            theta,
            atol=0.3,
        )
    assert len(model.names) == len(theta)


def test_counts_and_rows_move_by_one_law_at_a_cost_free_of_n():
    start = -np.ones((1, 9))
    rows = ISING.move(THETA, np.repeat(start, 20_000, axis=0), 0, m=5)
    counted = ISING.move(THETA, cdrate.Sample(start, np.array([10**12])), 0, m=5)
    within_errors(ISING.statistics(rows), counted.counts @ ISING.statistics(counted) / counted.n)


def test_it_fits_as_a_study_does(tmp_path):
    estimators = {"mle": "mle", "flow": {"kind": "probability-flow"}, "cd": {"kind": "cd", "m": 4}}
    model = {"family": "ising", "rows": 3, "cols": 3, "theta": THETA}
    study = cdrate.Study(
        experiment="estimators", model=model, grid={"n": 10**6, "seeds": 1}, estimators=estimators
    )
    with warnings.catch_warnings(action="ignore"):
        ds = cdrate.run(study, tmp_path / "cells.zarr", workers=0, progress=False)
    sample = cdrate.dataset(study, n=10**6, seed=0)
    for name, entry in estimators.items():
        np.testing.assert_allclose(
            ISING.fit(sample, entry), ds.theta_hat.sel(estimator=name).squeeze(), rtol=1e-9
        )
    limit = ISING.fit(sample, estimators["cd"])
    run = {"kind": "cd", "m": 4, "steps": 500}
    np.testing.assert_allclose(ISING.fit(sample, run), limit, atol=1e-4)
    assert np.array_equal(ISING.fit(sample, run), ISING.fit(sample, run))
    np.testing.assert_allclose(ISING.fit(sample, "nce"), THETA, atol=0.01)
    assert ISING.fit(sample, lambda sample, rng: [sample.n, 0]).tolist() == [10**6, 0]


def test_no_estimate_is_infinite_and_so_is_its_divergence():
    estimate = ISING.fit(np.ones((5, 9)), "mle")
    assert np.isposinf(estimate).all() and ISING.kl(THETA, estimate) == np.inf


def test_the_divergence_is_locally_the_fisher_metric():
    shift = np.array([1e-4, -2e-4])
    assert ISING.kl(THETA, THETA + shift) == pytest.approx(
        shift @ ISING.fisher(THETA) @ shift / 2, rel=1e-2
    )
    coin = cdrate.Model("fvbm", p=1)
    assert coin.fisher([0.0]).item() == 0.25


def test_set_up_is_not_repeated(monkeypatch):
    calls = []
    choose = building_blocks.Sampler.choose
    monkeypatch.setattr(
        building_blocks.Sampler, "choose", lambda *given: calls.append(1) or choose(*given)
    )
    for keys in ({"family": "ising", "rows": 2, "cols": 7}, {"family": DICE}):
        for _ in range(3):
            cdrate.Model(**keys).sample([0.11, 0.12], 5, 0)
    pickle.loads(pickle.dumps(cdrate.Model("ising", rows=2, cols=7))).sample([0.11, 0.12], 5, 0)
    assert len(calls) == 2


def test_a_family_is_built_again_when_what_it_captured_changes():
    scale = [1.0]
    family = cdrate.Family(1, [0, 1], lambda x: [scale[0] * x[0]])
    first = cdrate.Model(family).statistics([[1]])
    scale[0] = 3.0
    assert (first.item(), cdrate.Model(family).statistics([[1]]).item()) == (1, 3)


@pytest.mark.parametrize("model", [ISING, cdrate.Model(DICE)])
def test_a_studys_function_may_capture_it(model, client, tmp_path):
    def error(rng, n):
        truth = rng.normal(0, 0.1, 2)
        return {"kl": n * model.kl(truth, model.fit(model.sample(truth, n, rng), "mle"))}

    study = cdrate.Study(experiment="function", function=error, grid={"n": [10**9], "seeds": 200})
    within_errors(
        cdrate.run(study, tmp_path / "cells.zarr", client, progress=False).kl.values.ravel(), 1.0
    )
    model.sample(THETA, 10, 0)  # using it changes no hash
    again = cdrate.Study(experiment="function", function=error, grid={"n": [10**9], "seeds": 201})
    assert cdrate.run(again, tmp_path / "cells.zarr", client, progress=False).sizes["seed"] == 201


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cdrate.Model("ising", rows=3, cols=3, theta=THETA), "holds no parameter"),
        (lambda: cdrate.Model("ising", rows=3), "cols: missing"),
        (
            lambda: ISING.sample([0.1], 5, 0),
            r"theta: the shape is \(1,\); give \(field, coupling\)",
        ),
        (lambda: ISING.sample([0.1, np.nan], 5, 0), "not finite"),
        (lambda: ISING.sample(THETA, 0, 0), "n: "),
        (lambda: ISING.sample(THETA, 5, None), "neither a generator nor a seed"),
        (lambda: ISING.statistics(np.ones((3, 3))), "of 9 site values"),
        (lambda: ISING.move(THETA, np.zeros((2, 9)), 0), r"holds 0, which is not one of \(-1, 1\)"),
        (lambda: ISING.move(THETA, np.ones((2, 9)), 0, kernel="gibs"), "kernel: "),
        (lambda: ISING.fit(cdrate.Sample(np.ones((2, 9)), [1.5, 1]), "mle"), "counts do not suit"),
        (lambda: cdrate.Model("ising", rows=9, cols=9).fisher(THETA), "can be enumerated"),
        (lambda: cdrate.Model("precision", p=1).sample([-1], 5, 0), "theta: "),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(cdrate.InputError, match=message):
        call()
