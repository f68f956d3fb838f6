"""Solvers for SPD's subproblem. Both handle the proximal term exactly, and average their later iterates."""

import math
from typing import Annotated

import numpy as np

from cdrate.experiments.boltzmann.optimisers.dc import Solver, Subproblem
from cdrate.foundation.arrays import Array
from cdrate.foundation.compiling import vectorised
from cdrate.inputs.settings import Section
from cdrate.inputs.values import Positive, whole

DAMPING = 1e-4


class SolverArguments(Section):
    eta: Positive
    iterations: Annotated[int, whole(1, 10**12)]
    damping: Positive


def adagrad_solver(eta: float, iterations: int, damping: float = DAMPING) -> Solver:
    """AdaSPD's inner solver. With s = grad g(y) - v and D = sqrt(damping + sum of s^2), elementwise:

    y <- (eta H x_k + D y - eta s) / (eta H + D).

    Args:
        eta: The step.
        iterations: The number of iterates, the centre x_k being the first. The later half is averaged.
        damping: Keeps D away from zero.

    Returns:
        A solver for the argument `inner` of `spd`.
    """
    return _solver(eta, iterations, damping, adaptive=True)


def gradient_solver(eta: float, iterations: int) -> Solver:
    """Proximal stochastic gradient descent: the recurrence of `adagrad_solver` with D = 1.

    Args:
        eta: The step.
        iterations: The number of iterates, the centre being the first. The later half is averaged.

    Returns:
        A solver for the argument `inner` of `spd`.
    """
    return _solver(eta, iterations, 1.0, adaptive=False)


def _solver(eta: float, iterations: int, damping: float, adaptive: bool) -> Solver:
    given = SolverArguments.of_arguments(eta=eta, iterations=iterations, damping=damping)
    iterates = max(given.iterations, 2)  # a single iterate would be the centre, and never move
    return lambda problem: _solve(problem, given.eta, iterates, given.damping, adaptive)


def _solve(
    problem: Subproblem, eta: float, iterations: int, damping: float, adaptive: bool
) -> Array:
    shape, centre = np.shape(problem.centre), np.ravel(problem.centre)
    number = centre.dtype.type

    def flat(array: Array) -> Array:
        """The compiled update checks no bounds, so all that it gets has the centre's size."""
        return np.asarray(
            array if np.shape(array) == shape else np.broadcast_to(array, shape), dtype=number
        ).ravel()

    pull, v, averaged = flat(eta * problem.metric), flat(problem.v), math.ceil(iterations / 2)
    y, squares, moved = centre.copy(), np.full_like(centre, damping), np.zeros_like(centre)
    for iterate in range(2, iterations + 1):
        share = number((iterate > iterations - averaged) / averaged)
        gradient = flat(problem.grad_g(y.reshape(shape)))
        _update(y, squares, moved, gradient, v, centre, pull, number(eta), number(adaptive), share)
    return (centre + moved).reshape(shape)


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
