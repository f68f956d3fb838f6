"""Rival estimators: their limit laws, their fits, and the study that compares them."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import cdrate
from builders import study, within_errors
from cdrate.cd.rivals import ESTIMATORS as REGISTERED
from cdrate.families import Fvbm, Potts, Sampler
from cdrate.foundation.streams import stream
from members import MEMBERS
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
    sampler, n = Sampler.choose(model, theta), 10**8 if model.tables.enumerable else 1500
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
    sampler = Sampler.choose(model, stream().normal(0, 0.1, model.dimension))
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
