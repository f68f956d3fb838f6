"""J and V of a machine with a coupling for each pair, which has too many for finite differences."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from cdrate.estimation.problem import Problem
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Ints, Rng, row_blocks
from cdrate.foundation.progress import tracked
from cdrate.inference.fvbm_curvature import Curvature
from cdrate.inference.unit_regressions import UnitEquation, combinations

MOST_SCORED_UNITS = 50
MOST_PIECES = 20_000  # a row with more than one part in this many of the data is walked in pieces
FEWEST_PASSES = 8  # over each row
# How often the walks meet the rarest combination of two units. The noise is one over its root.
WANTED_EVENTS = 2000
FEWEST_EVENTS = 200
USUAL_ENTRIES = 1e8  # of scores: pieces, times walks, times parameters
MOST_ENTRIES = 6e8


def _pieces(dataset: Dataset) -> Ints:
    return -(-dataset.counts // math.ceil(dataset.n / MOST_PIECES))


def scored_walks(problem: Problem, dataset: Dataset) -> int | None:
    """Return how many pairs of walks each row needs, or None where enough of them cost too much."""
    if problem.model.site_count > MOST_SCORED_UNITS or problem.kernel.scan is None:
        return None
    cells = combinations(dataset.states, dataset.frequencies).values()
    pairs = np.triu_indices(problem.model.site_count, 1)
    rarest = max(min(cell[pairs].min() for cell in cells), 0) + problem.penalty.max()
    events = problem.reached() * max(rarest * min(dataset.n, MOST_PIECES), 1e-9)
    entries = _pieces(dataset).sum() * problem.model.dimension * math.sqrt(problem.m)
    fewest = max(FEWEST_EVENTS / events, FEWEST_PASSES / problem.reached())
    if fewest * entries > MOST_ENTRIES:
        return None
    return math.ceil(max(fewest, min(WANTED_EVENTS / events, USUAL_ENTRIES / entries)))


def scored_moments(
    problem: Problem, dataset: Dataset, theta: Floats, walks: int, rng: Rng
) -> tuple[Floats, Floats]:
    """Estimate J and V from pairs of walks out of each row. J is the covariance of a walk's change and score."""
    couplings, scan = problem.model.couplings, problem.kernel.scan
    assert couplings is not None and scan is not None
    pieces = _pieces(dataset)
    states = np.repeat(dataset.states, pieces, axis=0)
    weights = np.repeat(dataset.frequencies / pieces, pieces).astype(np.float32)
    jacobian, product = np.zeros((2, len(theta), len(theta)))
    mean = np.zeros(len(theta))
    blocks = list(row_blocks(len(states), len(theta)))
    for rows in tracked(blocks, "standard errors", problem.progress):
        totals = np.zeros((2, len(theta), len(states[rows])), dtype=np.float32)
        for _ in range(walks):
            first, first_score = couplings.scored_walk(theta, states[rows], scan, problem.m, rng)
            second, second_score = couplings.scored_walk(theta, states[rows], scan, problem.m, rng)
            jacobian += ((first - second) * weights[rows]) @ (first_score - second_score).T
            totals[0] += first
            totals[1] += second
        product += (totals[0] * weights[rows]) @ totals[1].T / walks**2
        mean += totals.mean(axis=0) @ weights[rows] / walks
    return jacobian / (2 * walks), (product + product.T) / 2 - np.outer(mean, mean)


@dataclass(frozen=True, eq=False)
class PseudoLikelihoodDrift:
    """The pseudo-likelihood's gradient, times `strength`.

    That is the drift of random-scan CD-1. Another kernel's is close to it where units depend weakly
    on each other: a pair's statistic is redrawn once if either unit is, while it stands in two
    conditionals.
    """

    problem: Problem
    dataset: Dataset
    theta: Floats

    @property
    def strength(self) -> float:
        return self.problem.reached(2) / 2

    @cached_property
    def equation(self) -> UnitEquation:
        return UnitEquation(self.dataset)

    @cached_property
    def curvature(self) -> Curvature:
        regressions = self.equation.regressions
        variances = regressions.variances(regressions.log_odds(self.theta))
        return Curvature(regressions, variances, self.problem.pull.max() / self.strength)

    def moments(self) -> tuple[Floats, Floats]:
        """Return J and V as dense matrices."""
        track = partial(tracked, unit="standard errors", shown=self.problem.progress)
        variance = self.equation.variance(self.theta, track)
        return self.strength * self.equation.jacobian(self.theta), self.strength**2 * variance

    def solve(self, drifts: Floats, tolerance: float) -> Floats:
        """Return (J + pull)^-1 drifts."""
        return self.curvature.solve(drifts, tolerance) / self.strength
