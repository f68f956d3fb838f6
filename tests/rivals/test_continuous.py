"""Continuous families, their kernels, and settings that follow n or the model's size."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

import cdrate
from builders import experiment_of, run, same_cells, settings, study, within_errors
from cdrate.api.outputs import view_of
from cdrate.cd.run.paths import open_path
from cdrate.families.polynomial import Polynomial
from cdrate.families.sample import tallied
from cdrate.families.sampling import Sampler
from cdrate.foundation.streams import stream
from cdrate.inference.drift import drift_on
from cdrate.inference.likelihood import maximum_likelihood
from families import GAMMA, MEMBERS, kernels_for

NORMAL = {"family": "precision", "p": 1, "theta": [1.0]}
DIFFUSIONS = ("langevin", "mala", "random-walk")
AUTO = {"auto": {"auto": True}}


def langevin_root(step, variance=1.0):
    return (1 - np.sqrt(1 - 2 * step / variance)) / step


@pytest.mark.parametrize("name", DIFFUSIONS)
@pytest.mark.parametrize("family", ["precision", "polynomial", "gaussian"])
def test_the_compiled_path_its_twin_and_the_exact_drift_agree(family, name):
    model, theta = MEMBERS[family]
    kernel = kernels_for(model)[name]
    dataset = Sampler.choose(model, model.default_start, 2).draw(200, stream())
    steps = {}
    for path, count in (("diffusion", 3000), ("numpy", 300)):
        iterates = np.empty((count, len(theta)))
        opened = open_path(path, settings(model, kernel, m=2), dataset, stream(path))
        opened.advance(
            theta.copy(),
            np.full(count, 1e-9),
            np.empty((count, 0), int),
            iterates,
            np.zeros(count, bool),
        )
        steps[path] = np.diff(np.vstack([theta, iterates]), axis=0) / 1e-9
    compiled, plain = steps.values()
    mean = compiled.mean(axis=0)
    within_errors(plain, mean)
    within_errors((plain - mean) ** 2, compiled.var(axis=0))
    drift = drift_on(model, kernel, 2, dataset)
    assert (drift is None) == (model.site_count > 1 and name != "langevin")
    if drift is not None:
        within_errors(compiled, drift.means(theta[None])[0])


def test_the_langevin_root_for_every_m_and_none_under_mala(store, client):
    kernels = {name: {"kind": name, "step": 0.2} for name in ("langevin", "mala")}
    grid = {"n": [2000], "m": [1, 3], "seeds": 2}
    ds = run(
        store,
        client,
        model=NORMAL,
        kernels=kernels,
        grid=grid,
        schedules=AUTO,
        cd={"steps": 600, "burn_in": 200},
    )
    variances = 1 / ds.theta_mle
    langevin, mala = (ds.sel(kernel=name) for name in kernels)
    np.testing.assert_allclose(
        langevin.theta_limit, langevin_root(0.2, variances.sel(kernel="langevin")), rtol=1e-8
    )
    assert (
        float(abs(ds.theta_bar - ds.theta_limit).max()) < 0.02
        and float(abs(mala.theta_limit - mala.theta_mle).max()) < 0.04
    )
    for group in json.loads(ds.attrs["theory"])["groups"]:
        is_biased = group["key"]["kernel"] == "langevin"
        assert group["target"] == pytest.approx([langevin_root(0.2) if is_biased else 1])
        holds = {item["assumption"]: item["holds"] for item in group["assumptions"]}
        assert holds["A1"] is False and holds.get("invariance", True) != is_biased
    np.testing.assert_allclose(
        langevin.delta_target, abs(langevin.theta_bar[..., 0] - langevin_root(0.2))
    )


def test_langevin_steps_on_through_a_precision_that_is_not_positive_definite(store, client):
    model = {"family": "precision", "p": 2, "theta": [1.0, 0.3, 1.0]}
    cd = {
        "steps": 600,
        "burn_in": 300,
        "init": [-1.0, 2.0, 0.0],
        "kernel": {"kind": "langevin", "step": 0.05},
    }
    ds = run(
        store, client, model=model, grid={"n": [3000], "m": 1, "seeds": 1}, schedules=AUTO, cd=cd
    )
    assert (ds.status == 1).all() and float(abs(ds.theta_bar - ds.theta_limit).max()) < 0.03
    with pytest.raises(cdrate.InputError, match=r"model\.theta: .* not positive definite"):
        study(model=model | {"theta": [1, 2, 1]})
    with pytest.raises(cdrate.InputError, match="needs continuous sites"):
        study(cd__kernel={"kind": "mala", "step": 0.1})


def test_persistent_langevin_chains_are_not_said_to_find_the_mle(store, client):
    cd = {"steps": 5, "method": "persistent", "kernel": {"kind": "langevin", "step": 0.3}}
    ds = run(store, client, model=NORMAL, cd=cd, schedules={"s": {"eta0": 1}}, grid__n=[100])
    assert (
        ds.delta_limit.isnull().all()
        and json.loads(ds.attrs["theory"])["groups"][0]["target"] is None
    )


def test_a_polynomials_quadrature_sampler_and_mle():
    model, theta = Polynomial(degree=4, low=-3, high=3), np.array([0.5, 3.0, 0.0, -1.0])
    moments = [
        integrate.quad(lambda x, k=k: x**k * np.exp(theta @ x ** np.arange(1, 5)), -3, 3)[0]
        for k in range(5)
    ]
    law = model.exact.law(theta)
    np.testing.assert_allclose(
        law.mean(model.statistics(law.states)), np.divide(moments[1:], moments[0])
    )
    within_errors(
        model.statistics(model.sample(theta, 200_000, stream())), np.divide(moments[1:], moments[0])
    )
    np.testing.assert_allclose(maximum_likelihood(model, law, 0 * theta).theta, theta, atol=1e-8)
    assert (
        maximum_likelihood(model, tallied(model, np.array([[0.0], [1.0], [1.0]])), theta).reason
        == "does_not_exist"
    )


def test_a_users_continuous_family_runs_and_is_checked(store, client):
    cd = {"steps": 500, "burn_in": 200, "kernel": {"kind": "mala", "step": 0.5}}
    changes = {
        "model": {"family": GAMMA, "theta": [3.0, 1.5]},
        "grid": {"n": [1500], "m": 2, "seeds": 1},
    }
    ds = run(store, client, **changes, schedules=AUTO, cd=cd)
    shape, _, scale = stats.gamma.fit(
        cdrate.dataset(study(**changes, cd=cd), n=1500, seed=0).states, floc=0
    )
    np.testing.assert_allclose(ds.theta_bar.squeeze(), [shape - 1, 1 / scale], rtol=0.05)
    for mistake, message in (
        (
            {"gradient": lambda x: np.stack([1 / x, np.ones(x.shape)], axis=1)},
            "not the derivative of phi2",
        ),
        ({"sample": lambda theta, n, rng: rng.gamma(theta[0] + 1, theta[1], n)}, "do not follow"),
        (
            {"sample": lambda theta, n, rng: np.random.default_rng().gamma(4, 1 / 1.5, n)},
            "only from its rng",
        ),
        ({"bounds": (-np.inf, np.inf)}, "check the bounds"),
    ):
        with pytest.raises(cdrate.InputError, match=message):
            study(model={"family": replace(GAMMA, **mistake), "theta": [3.0, 1.5]}, cd=cd)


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


def test_a_swept_size_gives_each_sizes_own_cells_and_grows(tmp_path, client):
    model = {"family": "fvbm", "theta": {"seed": 1, "scale": 0.2}}
    rest = {"schedules": AUTO, "cd": {"steps": 600, "burn_in": 300}}
    grid = {"n": [10**4], "m": 1, "seeds": 8}
    store = tmp_path / "sizes.zarr"
    first = run(store, client, model=model, grid=grid | {"p": [1, 2]}, **rest)
    ds = run(store, client, model=model, grid=grid | {"p": [1, 2, 3, 4]}, **rest)
    same_cells(first, ds)
    alone = run(tmp_path / "alone.zarr", client, model=model | {"p": 3}, grid=grid, **rest)
    np.testing.assert_array_equal(ds.theta_bar.sel(p=3)[..., :6], alone.theta_bar)
    assert ds.theta_bar.sel(p=3)[..., 6:].isnull().all()
    fit = cdrate.fit_rate(ds, "delta", along="p", loss="squared").iloc[0]
    assert (fit["verdict"], fit["used"], fit["convergence_check"]) == (
        "slope-only",
        32,
        "limit",
    ) and fit["slope"] > 2
    assert len(cdrate.bias(ds)) == 1 + 3 + 6 + 10
    assert cdrate.replay(store, {"p": 2, "seed": 3})["matches"]
    assert cdrate.dataset(store, n=10**4, seed=0, p=3).states.shape == (8, 3)
    view = view_of(ds)
    assert view.tables() and view.methods() and view.headline()
