"""The kernels on continuous sites."""

import json

import numpy as np
import pytest

import cdrate
from builders import gradients_of, run, settings, study, within_errors
from cdrate.families import Sampler
from cdrate.foundation.streams import stream
from cdrate.inference.drift import drift_on
from members import MEMBERS, kernels_for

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
    dataset = Sampler.choose(model, model.default_start).draw(200, stream())
    steps = {}
    for path, count in (("diffusion", 3000), ("numpy", 300)):
        steps[path] = gradients_of(
            settings(model, kernel, m=2), dataset, theta, path, count, eta=1e-9
        )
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
