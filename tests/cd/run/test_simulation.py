"""One run: the average, the boundary rules, the methods and the schedules."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import minimize

from builders import EXACT, PAPER_THETA, blocks_of, settings, summary_of, within_errors
from cdrate.cd.methods import METHODS
from cdrate.cd.run.boundary import project
from cdrate.cd.run.paths import cheapest_path
from cdrate.cd.run.summary import ladder
from cdrate.cd.schedules import Logarithmic, Power, StepDecay
from cdrate.cd.theory.limits import run_limit
from cdrate.families import Dataset, Ergm, Fvbm, Ising, Sampler
from cdrate.foundation.streams import stream
from cdrate.inference.likelihood import maximum_likelihood, maximum_pseudo_likelihood

MODEL, ZEROS = Fvbm(p=2), np.zeros(3)


def data(n):
    return Sampler.choose(MODEL, PAPER_THETA).draw(n, stream(n))


def iterates(run, dataset, path=None):
    blocks = list(blocks_of(run, dataset, ZEROS, stream("chain"), path))
    return (
        np.concatenate([b.iterates[0] for b in blocks]),
        np.concatenate([b.frozen[0] for b in blocks]),
        blocks,
    )


@pytest.mark.parametrize("m", [2, 4])
def test_the_papers_run_at_huge_n_is_the_deterministic_one(m):
    run = settings(MODEL, m=m, steps=1000, burn_in=50)
    summary = summary_of(run, PAPER_THETA, blocks_of(run, data(10**12), ZEROS, stream(m)))
    exact = EXACT["fvbm2"]["paper_run_at_infinite_n_by_m"][str(m)]
    np.testing.assert_allclose(summary.theta_bar, exact["theta_bar"], atol=1e-5)
    assert summary.delta == pytest.approx(exact["delta"], abs=1e-5)


@pytest.mark.parametrize(
    ("burn_in", "weighted"), [(0, True), (4097, True), (9000, True), (50, False)]
)
def test_the_average_and_the_limsup_follow_their_definitions(burn_in, weighted):
    run = settings(
        MODEL, steps=9000, burn_in=burn_in, schedule=Power(eta0=3, power=0.6), weighted=weighted
    )
    path, _, blocks = iterates(run, data(200))
    t = np.arange(max(burn_in, 1), 9001)
    weights = 3 / t**0.6 if weighted else np.ones(len(t))
    averages = np.cumsum(weights[:, None] * path[t - 1], axis=0) / np.cumsum(weights)[:, None]
    errors = dict(zip(t, np.linalg.norm(averages - PAPER_THETA, axis=1), strict=True))
    summary = summary_of(run, PAPER_THETA, blocks)
    np.testing.assert_allclose(summary.theta_bar, averages[-1])
    assert summary.delta == pytest.approx(
        max(error for step, error in errors.items() if step >= (t[0] + 9000) / 2)
    )
    np.testing.assert_allclose(
        summary.distance, [errors.get(step, np.nan) for step in ladder(9000)]
    )


def test_memory_grows_with_neither_n_nor_steps():
    def peak(n, steps):
        run, dataset = settings(MODEL, steps=steps), data(n)
        tracemalloc.start()
        summary_of(run, PAPER_THETA, blocks_of(run, dataset, ZEROS, stream()))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(100, 10)
    # A third of a byte a step would show. Python's free lists alone move a peak by up to a quarter.
    assert peak(10**12, 2_000_000) < 2 * peak(100, 20_000)


@pytest.mark.parametrize("path", ["counts_jump", "seeds_jump", "numpy"])
def test_freezing_follows_rule_11(path):
    run = settings(MODEL, steps=300, schedule=Power(eta0=2, power=0.6), rule="freeze", radius=0.9)
    thetas, frozen, blocks = iterates(run, data(500), path)
    before = np.vstack([ZEROS, thetas[:-1]])
    norms = np.sqrt(before**2 @ [1, 0.5, 1])
    np.testing.assert_array_equal(
        frozen, 0.9 - norms <= 2 * np.sqrt(3) * 2 / np.arange(1, 301) ** 0.6
    )
    assert 0 < frozen.sum() < 300 and (thetas[frozen] == before[frozen]).all()
    summary = summary_of(run, PAPER_THETA, blocks)
    assert (summary.freezes, summary.last_freeze) == (frozen.sum(), np.flatnonzero(frozen)[-1] + 1)


@pytest.mark.parametrize("path", ["counts_jump", "seeds_jump", "numpy"])
def test_projection_keeps_the_iterates_in_the_ball(path):
    thetas, _, _ = iterates(settings(MODEL, steps=200, rule="project", radius=0.3), data(500), path)
    assert np.sqrt(thetas**2 @ [1, 0.5, 1]).max() == pytest.approx(0.3, abs=1e-12)


def test_projection_finds_the_nearest_point():
    weights, outside = np.array([1, 0.5, 1]), np.array([3.0, -4.0, 0.5])
    ball = {"type": "ineq", "fun": lambda x: 1 - weights @ x**2}
    nearest = minimize(lambda x: ((x - outside) ** 2).sum(), ZEROS, constraints=ball, tol=1e-12).x
    project(weights, 1.0, outside)
    np.testing.assert_allclose(outside, nearest, atol=1e-5)


def test_overflow_is_divergence():
    run = settings(MODEL, steps=50, schedule=Power(eta0=1e308, power=0))
    summary = summary_of(run, PAPER_THETA, blocks_of(run, data(50), ZEROS, stream()))
    assert summary.diverged and np.isinf(summary.distance[-1])


@pytest.mark.parametrize(
    ("method", "path"),
    [("exact", "expectation"), ("exact", "seeds_expectation")]
    + [
        (method, path)
        for method in ("cd", "persistent", "minibatch")
        for path in ("counts_stepwise", "seeds_stepwise", "seeds_jump", "lanes")
    ],
)
def test_each_method_reaches_its_own_limit(method, path):
    model, start = Ising(rows=2, cols=2), np.zeros(2)
    dataset = Dataset(
        model.tables.states.states, np.array([9, 0, 0, 5, 1, 0, 6, 0, 0, 4, 0, 0, 2, 0, 3, 10])
    )
    mle, mple = (
        fit(model, dataset, start) for fit in (maximum_likelihood, maximum_pseudo_likelihood)
    )
    schedule = Power(eta0=6, offset=200)
    run = settings(
        model, m=2, steps=12_000, burn_in=2000, schedule=schedule, method=method, batch=30
    )
    end = summary_of(run, start, blocks_of(run, dataset, start, stream(method), path)).theta_bar
    limit = run_limit(run, dataset, end, mle, mple).theta
    gap = np.linalg.norm(run_limit(settings(model, m=2), dataset, end, mle, mple).theta - mle.theta)
    assert np.linalg.norm(end - limit) < gap / 4
    assert np.array_equal(limit, mle.theta) == (method in ("persistent", "exact"))


def test_online_cd_reads_each_datum_once_and_minibatches_resample():
    dataset = data(1000)
    batches = METHODS["online"].batches(dataset, 10, stream())
    np.testing.assert_array_equal(
        np.bincount(np.vstack([batches(30), batches(70)]).ravel()), dataset.counts
    )
    within_errors(
        np.eye(4)[METHODS["minibatch"].batches(dataset, 10, stream())(3000).ravel()],
        dataset.frequencies,
    )


def test_schedules():
    t = np.array([1.0, 4.0, 5.0])
    np.testing.assert_allclose(Power(eta0=2, offset=1, power=0.5).rates(t), 2 / np.sqrt(t + 1))
    np.testing.assert_allclose(Logarithmic(eta0=2).rates(t), 2 / ((t + 1) * np.log(t + 1)))
    np.testing.assert_allclose(StepDecay(eta0=2, every=4).rates(t), [2, 2, 1])
    assert [Power(eta0=1, power=power).meets_a6 for power in (0, 0.5, 0.51, 1, 1.1)] == [
        False,
        False,
        True,
        True,
        False,
    ]
    assert Logarithmic(eta0=1).robbins_monro and not Logarithmic(eta0=1).meets_a6


def test_the_path_follows_the_settings():
    def path(model, n, seeds=4):
        return cheapest_path(settings(model, m=2), n, seeds)[0]

    assert (path(MODEL, 10_000), path(MODEL, 10_000, seeds=1)) == ("seeds_stepwise", "counts_jump")
    assert path(Fvbm(p=14), 100) == path(Fvbm(p=100), 100) == path(Ergm(nodes=12), 100) == "lanes"
    assert path(Fvbm(p=14), 10**9) == "counts_stepwise"
