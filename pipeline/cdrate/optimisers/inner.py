"""Solvers for SPD's subproblem. Both handle the proximal term exactly, and average their later iterates."""

import math
from typing import Any

import numpy as np

from cdrate.arrays import Array
from cdrate.compiling import vectorised
from cdrate.optimisers.dc import Solver, Subproblem

DAMPING = 1e-4


def adagrad_solver(eta: float, iterations: int, damping: float = DAMPING) -> Solver:
    """AdaSPD's. With s = grad g(y) - v and D = sqrt(damping + sum of s^2), elementwise:

    y <- (eta H x_k + D y - eta s) / (eta H + D). There are `iterations` iterates, the centre being the first.
    """
    return lambda problem: _solve(problem, eta, iterations, damping, adaptive=True)


def gradient_solver(eta: float, iterations: int) -> Solver:
    """Proximal stochastic gradient descent: the same recurrence with D = 1."""
    return lambda problem: _solve(problem, eta, iterations, 1.0, adaptive=False)


def _solve(problem: Subproblem, eta: float, iterations: int, damping: float, adaptive: bool) -> Array:
    centre, number = problem.centre, problem.centre.dtype.type
    pull, v = (np.broadcast_to(part, centre.shape).astype(number) for part in (eta * problem.metric, problem.v))
    iterations = max(iterations, 2)  # a single iterate would be the centre, and never move
    averaged = math.ceil(iterations / 2)
    y, squares, moved = centre.copy(), np.full_like(centre, damping), np.zeros_like(centre)
    for iterate in range(2, iterations + 1):
        share = number((iterate > iterations - averaged) / averaged)
        gradient = np.asarray(problem.grad_g(y), dtype=number)
        flat: list[Any] = [array.reshape(-1) for array in (y, squares, moved, gradient, v, centre, pull)]
        _update(*[*flat, number(eta), number(adaptive), share])
    return centre + moved


@vectorised
def _update(
    y: Array, squares: Array, moved: Array, gradient: Array, v: Array, centre: Array, pull: Array,
    eta: float, adaptive: float, share: float,
) -> None:  # fmt: skip
    for j in range(len(y)):
        s = gradient[j] - v[j]
        squares[j] += adaptive * s * s
        scale = np.sqrt(squares[j])
        offset = (scale * (y[j] - centre[j]) - eta * s) / (pull[j] + scale)
        y[j] = centre[j] + offset
        moved[j] += share * offset
