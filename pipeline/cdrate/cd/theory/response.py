"""A run near its limit, where the drift is linear: what is left of each step's noise.

There theta_t - limit = (I - eta_t J) (theta_(t-1) - limit) + eta_t noise_t, which J's eigenvectors
split into scalar recursions. Steps are taken in blocks of one size, so any horizon costs the same.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expm1, log1p

from cdrate.cd.run.settings import RunSettings
from cdrate.foundation.arrays import Array, Floats

EDGES = 300  # of blocks, in each stretch where the weights change
SMALLEST_LOG = -700.0


class Response(NamedTuple):
    """Of the final average, or of the last iterate."""

    vectors: Array  # J's eigenvectors
    inverse: Array
    noise_weights: Array  # by pair of eigenvalues

    def of_noise(self, step_variance: Floats) -> Floats:
        """Return the covariance that steps with noise of this variance leave."""
        split = self.inverse @ step_variance @ self.inverse.conj().T
        return (self.vectors @ (split * self.noise_weights) @ self.vectors.conj().T).real


class LinearRun:
    def __init__(self, jacobian: Floats) -> None:
        self.rates, self.vectors = np.linalg.eig(jacobian)
        self.inverse = np.linalg.inv(self.vectors)

    def response(self, settings: RunSettings, step: int, averaged: bool = True) -> Response:
        """Return how the average, or the iterate, at a step past the burn-in responds to each step's noise."""
        edges = _edges(settings.first_averaged, step)
        lengths = np.diff(edges)[:, None]
        to_middle = (lengths - 1) // 2
        etas = settings.schedule.rates(edges[1:] - to_middle[:, 0])[:, None]
        weights: Floats = np.zeros(etas.shape)
        if averaged:
            counts = edges[1:, None] >= settings.first_averaged
            weights = counts * (etas if settings.weighted else 1.0)
            weights = weights / np.sum(weights * lengths)

        if settings.gain > 1:
            # Momentum acts as longer plain steps, but stays stable where those would overshoot.
            etas = np.minimum(settings.gain * etas, 1 / np.abs(self.rates))
        with np.errstate(divide="ignore"):
            log_kept = log1p(-etas * self.rates.astype(complex))
        # An unstable step forgets nothing. The bounded gradient keeps it from doing much worse.
        log_kept.real = np.clip(log_kept.real, SMALLEST_LOG, -1e-300)

        def geometric_sum(terms: Floats) -> Array:
            return expm1(terms * log_kept) / expm1(log_kept)

        # The weight in the result of the iterate at each edge, through all later steps.
        at_the_end = np.full((1, len(self.rates)), 0.0 if averaged else 1.0)
        carried = _backwards(
            np.vstack([np.exp(lengths * log_kept), at_the_end]),
            np.vstack([weights * np.exp(log_kept) * geometric_sum(lengths), at_the_end]),
        )
        midway = np.exp(to_middle * log_kept) * carried[1:] + weights * geometric_sum(to_middle + 1)
        scaled = np.sqrt(lengths) * etas * midway
        return Response(self.vectors, self.inverse, scaled.T @ scaled.conj())


def _edges(first_averaged: int, last: int) -> Floats:
    """Return the edges of the blocks, which are short at the start, and before the burn-in and the end."""
    spread = np.geomspace(1, last, EDGES)
    stretches = [
        np.array([0, last]),
        spread,
        last - spread,
        first_averaged - np.geomspace(1, first_averaged, EDGES),
        np.linspace(first_averaged, last, EDGES),
    ]
    return np.unique(np.concatenate(stretches).round())


def _backwards(factors: Array, sources: Array) -> Array:
    """Solve x_k = factors_k x_(k+1) + sources_k for all rows, by doubling the reach of each."""
    reach = 1
    while reach < len(sources):
        sources[:-reach] += factors[:-reach] * sources[reach:]
        factors[:-reach] *= factors[reach:]
        reach *= 2
    return sources
