"""Every optimizer on every path, against the same rule written as a user would write it."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cdrate
from builders import PAPER_THETA, iterates_of, settings, study
from cdrate.cd.optimizers import parse_optimizer
from cdrate.cd.run.paths import step_costs
from cdrate.cd.run.simulation import run_seeds
from cdrate.cd.schedules.built_in import Power
from cdrate.families import GaussianMean, Ising, Sampler
from cdrate.foundation.streams import stream
from cdrate.inference.drift import drift_on
from cdrate.kernels import Mala

MODEL = Ising(rows=2, cols=2)
THETA = np.array([0.2, 0.3])
SCHEDULE = Power(eta0=0.05, power=0.0)


def sgd(theta, gradient, eta, memory):
    return theta + eta * gradient


def momentum(theta, gradient, eta, memory):
    memory["v"] = 0.9 * memory.get("v", 0) + gradient
    return theta + eta * memory["v"]


def adagrad(theta, gradient, eta, memory):
    memory["s"] = memory.get("s", 0) + gradient**2
    return theta + eta * gradient / np.sqrt(1e-8 + memory["s"])


def adam(theta, gradient, eta, memory):
    t = memory["t"] = memory.get("t", 0) + 1
    m = memory["m"] = 0.9 * memory.get("m", 0) + 0.1 * gradient
    s = memory["s"] = 0.999 * memory.get("s", 0) + 0.001 * gradient**2
    return theta + eta * m / (1 - 0.9**t) / (np.sqrt(s / (1 - 0.999**t)) + 1e-8)


RULES = [sgd, momentum, adagrad, adam]


def optimizer(given):
    return parse_optimizer(given, 2, Path())


def iterates(run, dataset, path):
    return iterates_of(run, dataset, 0 * THETA, stream(), path)


def results(**changes):
    with warnings.catch_warnings(action="ignore"):
        return cdrate.run(
            study(**changes), changes.get("name", "small") + ".zarr", workers=0, progress=False
        )


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", [*step_costs(settings(MODEL), 200), "numpy", "diffusion"])
@pytest.mark.parametrize("method", ["cd", "persistent", "epochs"])
def test_each_built_in_rule_equals_the_users(path, method):
    model, kernel = (
        (GaussianMean(), Mala(step=0.3)) if path == "diffusion" else (MODEL, "gibbs-random")
    )
    dataset = Sampler.choose(model, THETA).draw(200, stream("data"))
    plain = settings(
        model,
        kernel,
        steps=20,
        schedule=SCHEDULE,
        rule="project",
        radius=0.2,
        method=method,
        batch=9,
    )
    for rule in RULES:
        built_in, own = (
            replace(plain, optimizer=optimizer(each)) for each in (rule.__name__, rule)
        )
        np.testing.assert_allclose(
            iterates(own, dataset, path), iterates(built_in, dataset, path), atol=1e-7
        )


@pytest.mark.parametrize("rule", RULES)
def test_on_very_many_data_runs_follow_the_noiseless_recursion(rule):
    dataset = Sampler.choose(MODEL, THETA).draw(10**12, stream("data"))
    run = settings(MODEL, steps=30, schedule=SCHEDULE, optimizer=optimizer(rule.__name__))
    drift = drift_on(MODEL, run.kernel, 1, dataset)
    theta, memory = np.zeros(2), {}
    for _ in range(30):
        theta = rule(theta, drift.means(theta[None])[0], 0.05, memory)
    (summary,) = run_seeds(run, "seeds_jump", THETA, [dataset], 0 * THETA[None], [stream()])
    np.testing.assert_allclose(summary.theta_last, theta, atol=1e-5)


def test_a_study_sweeps_them_by_name_and_grows_a_plain_store():
    plain = results(grid__seeds=20)
    named = {
        "sgd": "sgd", "heavy": {"kind": "momentum"}, "mine": momentum, "plain": sgd,
        "many": {"step": momentum, "vectorized": True},
    }  # fmt: skip
    ds = results(grid__seeds=20, optimizers=named)
    assert ds.theta_bar.sel(optimizer="sgd", drop=True).equals(plain.theta_bar)
    for own, built_in in (("mine", "heavy"), ("many", "heavy"), ("plain", "sgd")):
        for name in ("theta_bar", "delta", "distance", "theta_limit"):
            np.testing.assert_allclose(
                ds[name].sel(optimizer=own), ds[name].sel(optimizer=built_in), rtol=1e-6
            )
    for label in ("heavy", "many"):
        given = study(grid__seeds=20, optimizers=named) if label == "many" else None
        cdrate.replay("small.zarr", {"optimizer": label, "n": 100, "seed": 19}, study=given)


def test_which_limits_are_only_a_reference():
    ds = results(
        grid__optimizer=["momentum", "adagrad", "adam"],
        grid__n=[10**4],
        schedules={"fast": {"eta0": 2.0, "offset": 50}, "slow": {"eta0": 0.3, "power": 0.3}},
    )
    flags = ds.limit_status.attrs["flag_meanings"].split()
    found = (ds.limit_status == flags.index("found")).all(["m", "n", "seed"])
    assert found.transpose("optimizer", "schedule").values.tolist() == [
        [True, False],
        [False, True],
        [False, False],
    ]


def test_theory_of_momentum_foresees_what_its_runs_do():
    schedules = {
        "paper": {"eta0": 1.0},
        "tuned": {"eta0": 20.0, "offset": 50},
        "auto": {"auto": True},
    }
    changes = {
        "grid": {
            "n": [10**4, 10**6, 10**8],
            "m": [2],
            "seeds": 40,
            "optimizer": ["sgd", "momentum", "adam"],
        },
        "schedules": schedules,
        "cd": {"steps": 2000, "burn_in": 1000},
    }
    ds = results(**changes)
    fits = cdrate.fit_rate(ds, "delta").set_index(["optimizer", "schedule"])
    converged = fits["verdict"] != "not-converged"
    for group in cdrate.theory(study(**changes))["groups"]:
        key = {name: group["key"][name] for name in ("optimizer", "schedule")}
        last = group["by_n"][-1]
        if key["optimizer"] == "adam":
            assert "converges" not in last and any(
                "only a reference" in note for note in group["notes"]
            )
            continue
        assert last["converges"] == converged[tuple(key.values())]
        if not last["converges"]:
            assert ds.delta.sel(key).sel(n=10**8).median() == pytest.approx(last["floor"], rel=0.1)
    assert converged["momentum", "tuned"] and not converged["sgd", "tuned"]


VELOCITY = [0.0]


def with_a_global(theta, gradient, eta, memory):
    VELOCITY[0] = 0.9 * VELOCITY[0] + gradient
    return theta + eta * VELOCITY[0]


def noisy(theta, gradient, eta, memory):
    return theta + eta * (gradient + 1e-3 * np.random.normal(size=3))  # noqa: NPY002


def fails_for_some(theta, gradient, eta, memory):
    if not memory and gradient[0] > gradient[2]:
        raise ZeroDivisionError("on purpose")
    memory["has_begun"] = True
    return theta + eta * gradient


def test_each_cell_is_alone():
    named = {
        "momentum": "momentum",
        "global": with_a_global,
        "noisy": noisy,
        "fails": fails_for_some,
    }
    ds = results(optimizers=named, grid__seeds=12, grid__n=[1000])
    np.testing.assert_allclose(
        *(ds.theta_bar.sel(optimizer=each) for each in ("global", "momentum"))
    )
    alone = results(name="alone", optimizers=named, grid__seeds=[7], grid__n=[1000])
    assert alone.theta_bar.equals(ds.theta_bar.sel(seed=[7]))
    reasons = ds.reason.sel(optimizer="fails").values.ravel()
    assert 0 < sum("on purpose (test_optimizers.py, line" in each for each in reasons) < 12
    failed = int(np.argmax(reasons != ""))
    given = study(optimizers=named, grid__seeds=12, grid__n=[1000])
    with pytest.raises(ZeroDivisionError):
        cdrate.replay("small.zarr", {"optimizer": "fails", "seed": failed}, study=given, debug=True)


def test_an_edit_is_refused_or_kept():
    results(cd__optimizer=sgd)
    with pytest.raises(cdrate.InputError, match="holds results of other code"):
        results(cd__optimizer=momentum)
    same = study(cd__optimizer=lambda theta, gradient, eta, memory: eta * gradient + theta)
    with warnings.catch_warnings(action="ignore"):
        ds = cdrate.run(same, "small.zarr", workers=0, keep=True, progress=False)
    assert np.abs(ds.theta_bar - PAPER_THETA).max() < 3


def clipped_over_all_runs(theta, gradient, eta, memory):
    return theta + eta * gradient / max(1, np.linalg.norm(gradient))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cd__optimizer": "adma"}, "did you mean 'adam'"),
        ({"cd__optimizer": {"kind": "momentum", "decay": 1}}, "cd.optimizer.decay"),
        ({"cd__optimizer": lambda theta, gradient: theta}, "must take 4 arguments"),
        (
            {"cd__optimizer": {"step": clipped_over_all_runs, "vectorized": True}},
            "depend on the others",
        ),
        ({"cd__optimizer": "adam", "cd__boundary": "freeze", "cd__radius": 5}, "plain steps"),
        ({"optimizers": {"adam": sgd}}, "another optimizer's name"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(cdrate.InputError, match=message):
        cdrate.theory(study(**changes))


def test_a_step_of_the_wrong_shape_fails_its_cell():
    ds = results(cd__optimizer=lambda theta, gradient, eta, memory: theta[:2], grid__n=[100])
    assert "returned shape (2,); return the next theta" in ds.reason.values.flat[0]
