"""The noise in the logs of a curve: from its seeds, or from its residuals where it has too few."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import fdtrc, softmax

from cdrate.foundation.arrays import Floats, Ints, Mask
from cdrate.rates.bootstrap import Replicates, normal_replicates

MOST_BINS = 16  # more sizes are averaged in groups of neighbours
POOLED_DEGREES = 6.0  # the weight of the other sizes in the variance of each
MOST_CORRELATION = 0.98
SMALLEST_ERROR = 1e-7
CORRELATIONS = (0.3, 0.6, 0.8, 0.95)  # between neighbours
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class NoisyLogs:
    """Logs y at increasing positions x, with replicates that show their covariance."""

    x: Floats
    y: Floats
    replicates: Floats  # (replicate, size)
    runs: Floats  # behind each log
    degrees: Floats  # of freedom, in each log's variance
    total_degrees: float  # and in the scale of all of them

    @cached_property
    def covariance(self) -> Floats:
        """The replicates' covariance, shrunk so that few seeds do not make a size look precise by chance.

        Variances move towards their mean, and correlations towards those of a Markov chain along x.
        """
        finite = self.replicates[np.isfinite(self.replicates).all(axis=1)]
        raw = np.atleast_2d(np.cov(finite, rowvar=False)) + SMALLEST_ERROR**2 * np.eye(len(self.x))
        spreads = np.sqrt(raw.diagonal())
        of_a_run = spreads**2 * self.runs
        own = self.degrees / (self.degrees + POOLED_DEGREES)
        pooled = np.average(of_a_run, weights=own)
        shrunk = np.sqrt((own * of_a_run + (1 - own) * pooled) / self.runs)

        correlation = raw / np.outer(spreads, spreads)
        neighbours = np.clip(correlation.diagonal(1).mean(), 0, MOST_CORRELATION)
        share = len(self.x) / (len(self.x) + np.median(self.degrees))
        correlation = (1 - share) * correlation + share * _markov(neighbours, len(self.x))
        return correlation * np.outer(shrunk, shrunk)

    def least_squares(
        self, designs: Floats, windows: Mask, allowance: float = 0.0
    ) -> tuple[Floats, Floats]:
        """Fit designs (fit, size, column), each on a window that ends at the last size.

        Return the weights (fit, column, size) that give their coefficients from the logs, and their chi^2.
        Each log may be off by the allowance, besides its noise.
        """
        covariance = self.covariance + allowance**2 * np.eye(len(self.x))
        # With the last size first, every window is whitened by a leading block of one factor.
        factor = np.linalg.cholesky(covariance[::-1, ::-1])
        whitening = solve_triangular(factor, np.eye(len(factor)), lower=True)[::-1, ::-1]
        whitenings = whitening * windows[:, :, None]
        whitened = whitenings @ designs
        weights = np.linalg.pinv(whitened) @ whitenings
        residuals = whitenings @ self.y - np.einsum("fsc,fc->fs", whitened, weights @ self.y)
        return weights, np.sum(residuals**2, axis=1)

    def misfit(self, design: Floats, allowance: float = 0.0) -> float:
        """Return the chi^2 of one design (size, column) over all sizes."""
        everywhere = np.ones((1, len(self.x)), dtype=bool)
        return float(self.least_squares(design[None], everywhere, allowance)[1][0])

    def chance_of(self, misfit: Floats | float, degrees: Floats | int) -> Floats:
        """Return the p-value of a chi^2, allowing for the error in the covariance."""
        return fdtrc(degrees, self.total_degrees, misfit / np.where(degrees, degrees, np.nan))


def _markov(correlation: float, count: int) -> Floats:
    return correlation ** np.abs(np.subtract.outer(np.arange(count), np.arange(count)))


def bins_of(x: Floats) -> Floats:
    """Return the matrix (bin, size) that averages neighbours among increasing positions."""
    if len(x) <= MOST_BINS:
        return np.eye(len(x))
    places = np.round((x - x[0]) / (x[-1] - x[0]) * (MOST_BINS - 1))
    members = np.unique(places)[:, None] == places
    return members / members.sum(axis=1, keepdims=True)


def evenly_by_weight(weights: Floats, count: int) -> Ints:
    """Return so many choices, in proportion to the weights and in no order that follows the replicates'."""
    shares = (0.5 + GOLDEN * np.arange(count)) % 1
    return np.searchsorted(np.cumsum(weights)[:-1], shares)


def residual_noise(design: Floats, y: Floats, members: Ints | None) -> Replicates:
    """Simulate noise like the residuals of a fit. Each shape of covariance counts by its restricted likelihood.

    Along one axis, with so many `members` in each bin, noise is independent or a Markov chain.
    """
    covariances = [np.eye(len(y))]
    if members is not None:
        covariances = [np.diag(1 / members)] * 2 + [_markov(each, len(y)) for each in CORRELATIONS]
    degrees = len(y) - np.linalg.matrix_rank(design)
    factors, likelihoods = [], []
    for covariance in covariances:
        factor = np.linalg.cholesky(covariance)
        whitened, target = np.linalg.solve(factor, design), np.linalg.solve(factor, y)
        squares = np.sum((target - whitened @ np.linalg.pinv(whitened) @ target) ** 2)
        variance = squares / degrees + SMALLEST_ERROR**2
        volume = np.log(factor.diagonal()).sum() + np.linalg.slogdet(whitened.T @ whitened)[1] / 2
        likelihoods.append(-degrees / 2 * np.log(variance) - np.nan_to_num(volume))
        factors.append(np.sqrt(variance) * factor)
    normals, widened = normal_replicates(len(y), degrees)
    chosen = evenly_by_weight(softmax(likelihoods), len(normals))
    for at, factor in enumerate(factors):
        normals[chosen == at] @= factor.T
        widened[chosen == at] @= factor.T
    return Replicates(normals, widened)
