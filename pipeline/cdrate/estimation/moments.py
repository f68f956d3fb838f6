"""J = -dh/dtheta and V = Cov(psi) over a set of rows, by simulation. Neither assumes that the model is right."""

import math
from typing import NamedTuple

import numpy as np

from cdrate.estimation.problem import Problem
from cdrate.estimation.progress import tracked
from cdrate.estimation.scales import Scales
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.streams import stream

SIMULATED_WIDTH = 0.3
JACOBIAN_VISITS = 2**17  # of sites, in each walk behind a simulated J
CHAINS_A_PARAMETER = 64
WANTED_TURNS = 400
FEWEST_TURNS = 25
REPEAT_SECONDS = 20
PASSES = 8192  # over all rows together, behind each of two estimates of psi
FEWEST_PASSES = 4  # over each row
LITTLE_MORE = 1.25
USUAL_SECONDS = 0.5
MOST_SECONDS = 30
WANTED_NOISE = 0.2  # as a share of a simulated variance, and so half that of a standard error
MOST_NOISE = 0.5


class Simulated(NamedTuple):
    matrix: Floats
    rough: bool  # too noisy, although the time for it was spent


def covariance(first: Floats, second: Floats, weights: Floats) -> Floats:
    """Of two estimates of psi, one row a datum. If their noise is independent, it drops out."""
    first = first - weights @ first
    product = (first.T * weights) @ (second - weights @ second)
    return (product + product.T) / 2


def simulated_drift(problem: Problem, chains: States, theta: Floats, rng: Rng) -> Floats:
    """Equation (5): the mean of phi over the chains, less its mean after m transitions."""
    walker = problem.walker(rng)
    return -walker.walk(theta, walker.arrange(chains), problem.m) / len(chains)


def simulated_slope(
    problem: Problem, chains: States, theta: Floats, shift: Floats, rng: Rng
) -> Floats:
    """J shift, by a central difference whose two walks share their random numbers."""
    key = int(rng.integers(2**63))
    behind = simulated_drift(problem, chains, theta - shift, stream(key))
    ahead = simulated_drift(problem, chains, theta + shift, stream(key))
    return (behind - ahead) / 2


def simulated_jacobian(
    problem: Problem, dataset: Dataset, theta: Floats, scales: Scales, rng: Rng, effort: float = 1.0
) -> Simulated:
    enough = max(JACOBIAN_VISITS / problem.model.site_count, CHAINS_A_PARAMETER * len(theta))
    chains = problem.chains_from(dataset, effort * enough / problem.reached(), rng)
    # No more than one observation's standard error, as a large network responds steeply.
    widths = np.array([min(1.0, SIMULATED_WIDTH / scales.stride(axis)) for axis in scales.axes.T])
    shifts = (scales.axes * widths).T
    slopes = []
    rough = False
    most_repeats = max(effort * REPEAT_SECONDS / (2 * problem.seconds(len(chains))), 1)
    for axis in tracked(range(len(theta)), "rates of the drift", problem.progress):
        # The updates that a shift turns. A rare statistic has few, and its slope is as noisy.
        turned = len(chains) * problem.reached() * widths[axis] ** 2 / scales.stride(shifts[axis])
        repeats = math.ceil(min(effort * WANTED_TURNS / turned, most_repeats))
        rough |= repeats * turned < FEWEST_TURNS
        walks = [simulated_slope(problem, chains, theta, shifts[axis], rng) for _ in range(repeats)]
        slopes.append(np.mean(walks, axis=0))
    jacobian = np.linalg.solve(shifts * scales.units, np.array(slopes)).T * scales.units
    return Simulated(jacobian, rough)


def simulated_variance(problem: Problem, dataset: Dataset, theta: Floats, rng: Rng) -> Simulated:
    rows = problem.chains_from(dataset, 1, rng)
    seconds = 2 * problem.seconds(len(rows))
    wanted = min(PASSES / len(rows) / problem.reached(), USUAL_SECONDS / seconds)
    needed = min(FEWEST_PASSES / problem.reached(), MOST_SECONDS / seconds)
    walks = math.ceil(max(wanted, needed, FEWEST_PASSES))
    first = _simulated_psi(problem, rows, theta, walks, rng)
    second = _simulated_psi(problem, rows, theta, walks, rng)
    while _noise_share(first, second) > WANTED_NOISE and 2 * walks * seconds < MOST_SECONDS:
        first = (first + _simulated_psi(problem, rows, theta, walks, rng)) / 2
        second = (second + _simulated_psi(problem, rows, theta, walks, rng)) / 2
        walks *= 2
    variance = covariance(first, second, np.full(len(rows), 1 / len(rows)))
    return Simulated(variance, _noise_share(first, second) > MOST_NOISE)


def _noise_share(first: Floats, second: Floats) -> float:
    """The largest share of any statistic's variance that the noise of the two estimates may be."""
    first = first - first.mean(axis=0)
    second = second - second.mean(axis=0)
    noise = np.sqrt(((first - second) ** 2 * (first**2 + second**2)).sum(axis=0) / 2)
    signal = (first * second).sum(axis=0)
    return float((noise / signal).max()) if (signal > 0).all() else math.inf


def _simulated_psi(problem: Problem, rows: States, theta: Floats, walks: int, rng: Rng) -> Floats:
    """A walker reports only its chains' total, so rows go apart where that costs little more."""
    if problem.seconds(walks) * len(rows) < LITTLE_MORE * problem.seconds(len(rows)) * walks:
        copies = (np.broadcast_to(row, (walks, len(row))) for row in rows)
        return np.array([simulated_drift(problem, chains, theta, rng) for chains in copies])
    walker = problem.walker(rng)
    before = problem.statistics(rows)
    total = np.zeros_like(before)
    for _ in tracked(range(walks), "standard errors", problem.progress):
        moved = walker.arrange(rows)
        walker.walk(theta, moved, problem.m)
        total += before - problem.statistics(moved)
    return total / walks
