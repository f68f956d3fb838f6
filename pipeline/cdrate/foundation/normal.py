"""The size of a normal error, as limit laws predict it."""

import functools
import math

import numpy as np
import scipy
from scipy.special import comb, ndtri

from cdrate.foundation.arrays import Floats
from cdrate.foundation.streams import stream

QUANTILES = {"q10": 0.1, "q25": 0.25, "median": 0.5, "q75": 0.75, "q90": 0.9}
ROOT_N = -1 / 2  # the slope of an error that has a normal limit law
MIXING_LIMIT = 4.0  # the z-score past which a dataset has failed its check
# A run has converged once what it has left to do is this share of the sampling error.
CONVERGED_WITHIN = 0.25
# Of the Euler inversion: these give about eight digits.
TERMS = 92
AVERAGED_TERMS = 12
DAMPING = 18.4
LOG2_DRAWS = 13


class GaussianNorm:
    """The law of |Z| for Z ~ N(0, covariance), from the Laplace transform of |Z|^2."""

    def __init__(self, covariance: Floats) -> None:
        self.rms = math.sqrt(np.trace(covariance))
        self.shares = np.maximum(np.linalg.eigvalsh(covariance), 0) / self.rms**2

    def _log_transform(self, s: Floats) -> Floats:
        return -0.5 * np.log1p(2 * np.multiply.outer(s, self.shares)).sum(axis=-1)

    def cdf(self, x: float) -> float:
        """By the Euler inversion of Abate & Whitt (1995)."""
        square = (x / self.rms) ** 2
        k = np.arange(TERMS)
        s = (DAMPING + 2j * math.pi * k) / (2 * square)
        terms = (-1.0) ** k * (np.exp(self._log_transform(s)) / s).real
        terms[0] /= 2
        partial_sums = np.cumsum(terms)[-AVERAGED_TERMS:] * math.exp(DAMPING / 2) / square
        binomial_weights = comb(AVERAGED_TERMS - 1, np.arange(AVERAGED_TERMS))
        return float(np.average(partial_sums, weights=binomial_weights))

    def quantile(self, level: float) -> float:
        return float(
            scipy.optimize.brentq(lambda x: self.cdf(x) - level, 1e-6 * self.rms, 8 * self.rms)
        )

    def mean(self) -> float:
        def integrand(root: float) -> float:
            return -math.expm1(self._log_transform(np.array(root**2))) / root**2

        return self.rms * scipy.integrate.quad(integrand, 0, math.inf)[0] / math.sqrt(math.pi)

    def summary(self) -> dict[str, float]:
        """By the name of the statistic."""
        quantiles = {name: self.quantile(level) for name, level in QUANTILES.items()}
        return quantiles | {"mean": self.mean(), "rms": self.rms}


def normal_draws(covariance: Floats) -> Floats:
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    root = spreads[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    return normal_points(len(covariance)) @ root.T


@functools.lru_cache(maxsize=4)
def normal_points(dimension: int) -> Floats:
    """An even spread over the standard normal law, with exactly its covariance where there are enough."""
    from scipy.stats import qmc

    points = ndtri(qmc.Sobol(dimension, rng=stream("normal points")).random_base2(LOG2_DRAWS))
    if 8 * dimension > len(points):
        return points
    root = np.linalg.cholesky(points.T @ points / len(points))
    return np.linalg.solve(root, points.T).T
