"""SPD on problems where every quantity of its theory is known."""

import numpy as np
import pytest
from scipy.optimize import minimize, root

import cdrate
from cdrate.boltzmann.machines.enumerated import ExactRbm
from cdrate.boltzmann.machines.network import Network, parameter_count
from cdrate.boltzmann.machines.partition import all_bits
from cdrate.boltzmann.optimisers.dc import Subproblem
from cdrate.foundation.streams import stream

# f = x^2 + 3 sin^2 x is not convex, and meets the Polyak-Lojasiewicz condition. g and h are convex.
L_G, L_H = 8.0, 12.0


def f(x):
    return np.sum(x**2 + 3 * np.sin(x) ** 2, axis=-1)


def grad_g(x):
    return L_G * x


def grad_h(x):
    return 6 * x - 3 * np.sin(2 * x)


def exactly(problem):
    return (problem.v + problem.metric * problem.centre) / (L_G + problem.metric)


def test_adaspds_recurrence():
    centre, v, metric = np.array([1.0, -2.0]), np.array([0.3, 0.1]), np.array([0.5, 2.0])
    y, squares, iterates = centre, 0, [centre]
    for _ in range(4):
        s = grad_g(y) - v
        squares += s**2
        scale = np.sqrt(1e-4 + squares)
        iterates.append(y := (0.1 * metric * centre + scale * y - 0.1 * s) / (0.1 * metric + scale))
    np.testing.assert_allclose(
        cdrate.adagrad_solver(0.1, 5)(Subproblem(grad_g, v, centre, metric)),
        np.mean(iterates[-3:], axis=0),
    )


@pytest.mark.parametrize(
    "inner", [cdrate.adagrad_solver(1.0, 400), cdrate.gradient_solver(0.05, 400)]
)
def test_inner_solvers_solve_the_subproblem(inner):
    problem = Subproblem(grad_g, np.array([0.3, 0.1]), np.array([1.0, -2.0]), 2.0)
    np.testing.assert_allclose(inner(problem), exactly(problem), atol=1e-6)


@pytest.mark.parametrize("start", [3.0, np.arange(1.0, 7).reshape(2, 3).T / 2])
def test_any_shape_and_layout_of_start(start):
    def last(x):
        return cdrate.spd(
            grad_g, grad_h, x, mu=1, steps=3, inner=cdrate.adagrad_solver(0.5, 5e1)
        ).last

    np.testing.assert_array_equal(last(start), last(np.ravel(start)).reshape(np.shape(start)))


def test_bad_problems_are_named():
    given = {
        "grad_g": grad_g,
        "grad_h": grad_h,
        "start": [1, 2, 3],
        "mu": 1,
        "steps": 30,
        "inner": exactly,
    }
    for name, bad in [
        ("grad_g", lambda x: x[:2]),
        ("grad_h", lambda x: None),
        ("inner", "adagrad"),
        ("seed", -1),
    ]:
        with pytest.raises(cdrate.InputError, match=f"^{name}"):
            cdrate.spd(**given | {"inner": cdrate.gradient_solver(0.1, 2), name: bad})
    with pytest.raises(cdrate.InputError, match=r"^eta"):
        cdrate.adagrad_solver(-0.5, 50)
    with np.errstate(all="ignore"), pytest.warns(cdrate.CdrateWarning, match="diverged"):
        cdrate.spd(**given | {"inner": cdrate.gradient_solver(1.0, 50)})


def test_without_a_proximal_term_spd_is_em():
    sizes, data = (4, 2), stream().integers(2, size=(30, 4)).astype(float)
    rbm, x = ExactRbm(sizes, data, l2=0.05), stream().normal(size=parameter_count(sizes))
    hidden = all_bits(2)
    completed = [np.repeat(data, 4, axis=0), np.tile(hidden, (30, 1))]

    def em_step(x):
        posterior = np.exp(Network(sizes, x).negative_energy(completed)).reshape(30, 4)
        posterior = (posterior / posterior.sum(axis=1, keepdims=True)).ravel() / 30
        return minimize(
            lambda y: rbm.g(y) - posterior @ Network(sizes, y).negative_energy(completed),
            x,
            tol=1e-9,
        ).x

    found = cdrate.spd(
        rbm.grad_g, rbm.grad_h, x, mu=0, steps=3, inner=lambda sub: root(sub.gradient, sub.centre).x
    )
    np.testing.assert_allclose(found.last, em_step(em_step(em_step(x))), atol=1e-4)


@pytest.mark.parametrize(
    ("mu", "sigma", "delta"), [(8, 0, 0), (0.1, 0, 0), (8, 2, 0), (8, 0, 0.3), (20, 1, 0.05)]
)
@pytest.mark.parametrize("x", [0.05, 1.2, 2.3, -6.0])
def test_propositions_1_and_2(mu, sigma, delta, x):
    """Each coordinate is an independent copy of one step, solved to an expected accuracy of exactly delta."""
    rng, start = stream(), np.full(100_000, x)
    after = cdrate.spd(
        grad_g,
        lambda x: grad_h(x) + sigma * rng.normal(size=len(x)),
        start,
        mu=mu,
        steps=1,
        inner=lambda sub: exactly(sub) + rng.normal(0, np.sqrt(2 * delta / (L_G + mu)), len(start)),
    ).last
    s, decrease = np.mean((after - x) ** 2), (f(start) - f(after)) / len(start)
    assert (
        mu * s / 4 + (grad_g(x) - grad_h(x)) ** 2 / (2 * (L_G + mu))
        <= delta + sigma**2 / mu + decrease
    )
    assert (
        np.mean((grad_g(after) - grad_h(after)) ** 2)
        <= 8 * (L_G + mu) * delta + 4 * sigma**2 + 4 * (mu**2 + L_H**2) * s
    )


def test_the_random_iterate_is_uniform():
    picks = [
        cdrate.spd(
            grad_g, grad_h, [1], mu=0, steps=4, inner=lambda sub: sub.centre + 1, seed=seed
        ).random[0]
        for seed in range(2000)
    ]
    np.testing.assert_allclose(np.bincount(np.int64(picks)), [0, 500, 500, 500, 500], atol=80)


def test_the_double_loop_is_linear_where_a_single_loop_is_not():
    def gap(steps, loops):
        runs = (
            cdrate.spd(
                grad_g, grad_h, [3.0], mu=40, steps=steps, loops=loops, inner=exactly, seed=seed
            )
            for seed in range(300)
        )
        return np.mean([f(run.random) for run in runs])

    gaps = np.array([gap(30, loops) for loops in (4, 6, 8)])
    assert (gaps[1:] < gaps[:-1] / 8).all() and gaps[-1] < gap(240, 1) / 100
