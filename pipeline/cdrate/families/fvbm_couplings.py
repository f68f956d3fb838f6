"""What a fit to users' data can use when every pair of units has a coupling of its own."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from cdrate.families.abilities import Scan
from cdrate.foundation.arrays import Array, Floats, Ints, Mask, Rng, States


class Couplings:
    """theta is the upper triangle of a symmetric matrix over 0/1 units, with biases on its diagonal."""

    def __init__(self, p: int) -> None:
        self.p = p
        self.pairs: tuple[Ints, ...] = np.triu_indices(p)
        self.is_coupling: Mask = np.not_equal(*self.pairs)
        upper = np.zeros((p, p), dtype=int)
        upper[self.pairs] = np.arange(len(self.is_coupling))
        # (unit, unit): where each entry of the matrix stands in theta.
        self.positions: Ints = np.maximum(upper, upper.T)

    @cached_property
    def to_spins(self) -> sparse.csr_array:
        """The same law in s = 2x - 1: J_jk = theta_jk / 4, and h_j = theta_jj / 2 + sum_k J_jk."""
        own = sparse.diags_array(np.where(self.is_coupling, 0.25, 0.5))
        unit, other = np.nonzero(~np.eye(self.p, dtype=bool))
        entries = (self.positions[unit, unit], self.positions[unit, other])
        shared = sparse.coo_array((np.full(len(unit), 0.25), entries), shape=own.shape)
        return sparse.csr_array(own + shared)

    def fold(self, by_unit: Array) -> Array:
        """Sum (unit, regressor, ...) onto (parameter, ...). A unit's own slot is its intercept."""
        first, second = self.pairs
        folded = by_unit[first, second] + by_unit[second, first]
        folded[~self.is_coupling] /= 2
        return folded

    def scored_walk(
        self, theta: Floats, states: States, scan: Scan, m: int, rng: Rng
    ) -> tuple[Array, Array]:
        """Move each datum m times, and return the change in phi and the score of the path taken.

        Both are (parameter, datum). The covariance of the two is the derivative of the mean change.
        """
        x = np.ascontiguousarray(states.T, dtype=np.float32)
        matrix = theta[self.positions].astype(np.float32)
        first, second = self.pairs
        change = -x[first] * x[second]
        scores = np.zeros_like(change)
        for _ in range(m):
            chosen = None if scan.sweep else rng.integers(self.p, size=len(states))
            for unit in range(self.p):
                data = slice(None) if chosen is None else np.flatnonzero(chosen == unit)
                regressors = x[:, data].copy()
                regressors[unit] = 1
                visit = _metropolis_visit if scan.metropolis else _gibbs_visit
                x[unit, data], slope = visit(matrix[unit] @ regressors, x[unit, data], rng)
                for position, term in zip(self.positions[unit], slope * regressors, strict=True):
                    scores[position, data] += term
        change += x[first] * x[second]
        return change, scores


def _gibbs_visit(odds: Array, level: Array, rng: Rng) -> tuple[Array, Array]:
    """Return the new level, and the derivative of its log-chance in the log-odds."""
    chance = expit(odds)
    drawn = rng.random(len(odds)) < chance
    return drawn, drawn - chance


def _metropolis_visit(odds: Array, level: Array, rng: Rng) -> tuple[Array, Array]:
    towards = 1 - 2 * level
    gain = np.minimum(towards * odds, 0)
    flips = rng.random(len(odds)) < np.exp(gain)
    slope = np.where(gain < 0, towards, 0)
    slope[~flips] *= np.exp(gain[~flips]) / np.expm1(gain[~flips])
    return level + flips * towards, slope
