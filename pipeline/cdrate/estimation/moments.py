"""J and V over a set of rows by simulation, with steps that do not depend on the statistics' units."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cdrate.estimation.problem import Problem
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.progress import tracked
from cdrate.foundation.streams import stream
from cdrate.inference.conditionals import conditionals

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
PROBED_CONDITIONALS = 2**17
PROBED_ROWS = 256
PROBES_A_ROW = 8  # and for each parameter
FLATTEST = 1e-12  # of a correlation matrix's eigenvalues


@dataclass(frozen=True, eq=False)
class Scales:
    units: Floats  # the most that a change of one site does to each statistic
    axes: Floats  # columns of unit information, and none between them

    @classmethod
    def at(cls, problem: Problem, dataset: Dataset, theta: Floats, rng: Rng) -> "Scales":
        model = problem.model
        affordable = max(PROBED_CONDITIONALS // model.site_count, 1)
        probes = min(affordable, PROBED_ROWS + PROBES_A_ROW * len(theta), PROBES_A_ROW * dataset.n)
        states = rng.choice(dataset.states, probes, p=dataset.frequencies)
        units = np.zeros(len(theta))
        information = np.zeros((len(theta),) * 2)
        for part in conditionals(model, theta, states) if model.finite else ():
            units = np.maximum(units, np.ptp(part.centred, axis=1).max(axis=0))
            weighted = (part.centred * np.sqrt(part.law)[..., None]).reshape(-1, len(theta))
            information += weighted.T @ weighted / len(states)
        missed = units == 0  # by every probe, as a rare statistic or a continuous one is
        if missed.any():
            phi = problem.statistics(dataset.states)
            spread = dataset.frequencies @ (phi - dataset.frequencies @ phi) ** 2
            units = np.where(missed, np.ptp(phi, axis=0), units)
            information += np.diag(missed * spread)
        fisher = model.fisher(theta)
        information = (information if fisher is None else fisher) + np.diag(problem.penalty)
        size = np.sqrt(information.diagonal())
        size[size == 0] = 1  # the statistic never varies, so nothing tells its units
        spreads, directions = np.linalg.eigh(information / np.outer(size, size))
        axes = directions / size[:, None] / np.sqrt(np.maximum(spreads, FLATTEST))
        return cls(np.where(units > 0, units, size), axes)

    def stride(self, step: Floats) -> float:
        """Return the most that one parameter's part of the step changes a site's log-odds."""
        return float(np.abs(step * self.units).max())

    def preconditioner(self, jacobian: Floats, slowest: float) -> Floats:
        """Return J^-1, damped where the drift is unstable or flat, so that steps still follow the drift."""
        whitened = self.axes.T @ jacobian @ self.axes
        least = np.linalg.eigvals(whitened).real.min()
        damping = 0.0 if least > slowest else slowest + 2 * abs(least)
        whitened += damping * np.eye(len(jacobian))
        return self.axes @ np.linalg.inv(whitened) @ self.axes.T


class Simulated(NamedTuple):
    matrix: Floats
    rough: bool  # too noisy, although the time for it was spent


def simulated_drift(problem: Problem, chains: States, theta: Floats, rng: Rng) -> Floats:
    """Return g of equation (5): the mean of phi over the chains, less its mean after m transitions."""
    walker = problem.kernel.walker(problem.model, rng, keeps_packed=True)
    return -walker.walk(theta, walker.arrange(chains), problem.m) / len(chains)


def simulated_slope(
    problem: Problem, chains: States, theta: Floats, shift: Floats, rng: Rng
) -> Floats:
    """Return J shift, by a central difference whose two walks share their random numbers."""
    key = int(rng.integers(2**63))
    behind = simulated_drift(problem, chains, theta - shift, stream(key))
    ahead = simulated_drift(problem, chains, theta + shift, stream(key))
    return (behind - ahead) / 2


def simulated_jacobian(
    problem: Problem, dataset: Dataset, theta: Floats, scales: Scales, rng: Rng, effort: float = 1.0
) -> Simulated:
    """Estimate J by central differences along the axes of the information."""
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
    """Estimate V = Cov(psi) from two independent estimates of each row's psi, whose noise drops out."""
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
    weights = np.full(len(rows), 1 / len(rows))
    product = ((first - weights @ first).T * weights) @ (second - weights @ second)
    variance = (product + product.T) / 2
    return Simulated(variance, _noise_share(first, second) > MOST_NOISE)


def _noise_share(first: Floats, second: Floats) -> float:
    """Return the largest share of any statistic's variance that the noise of the two estimates may be."""
    first = first - first.mean(axis=0)
    second = second - second.mean(axis=0)
    noise = np.sqrt(((first - second) ** 2 * (first**2 + second**2)).sum(axis=0) / 2)
    signal = (first * second).sum(axis=0)
    return float((noise / signal).max()) if (signal > 0).all() else math.inf


def _simulated_psi(problem: Problem, rows: States, theta: Floats, walks: int, rng: Rng) -> Floats:
    """Estimate each row's psi. A walker reports only a total, so rows go apart where that costs little more."""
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
