"""How much of each step's noise is left in a run's result, once the run is near its limit.

There the drift is linear, with Jacobian -J, and the error e_t = theta_t - limit follows

    e_t = (I - eta_t J) e_(t-1) + eta_t noise_t.

Along an eigenvector of J with eigenvalue r this is a scalar recursion, and step t keeps the share
k_t = 1 - eta_t r of the error. A result sum_t w_t e_t is therefore sum_t eta_t a_t noise_t, where
the influence a_t = w_t + k_(t+1) a_(t+1) is found backwards from the last step. Its variance is
that of the noise times sum_t (eta_t a_t)^2.

The steps are cut into some hundreds of blocks, within which eta and w are taken as constant. So
any horizon costs the same.
"""

import numpy as np
from scipy.special import expm1, log1p

from cdrate.cd.run.settings import RunSettings
from cdrate.foundation.arrays import Array, Floats

EDGES = 300  # of blocks, in each stretch where the weights change
SMALLEST_LOG = -700.0


class LinearRun:
    def __init__(self, jacobian: Floats) -> None:
        self.rates, self.vectors = np.linalg.eig(jacobian)
        self.inverse = np.linalg.inv(self.vectors)

    def noise_covariance(
        self, settings: RunSettings, step_variance: Floats, step: int, averaged: bool
    ) -> Floats:
        """Return the covariance that the steps' noise leaves in the average, or the iterate, past the burn-in."""
        edges = _edges(settings.first_averaged, step)
        # From here on, rows are blocks and columns are eigenvalues.
        lengths = np.diff(edges)[:, None]
        after_middle = (lengths - 1) // 2
        etas = settings.schedule.rates(edges[1:] - after_middle[:, 0])[:, None]
        weights: Floats = np.zeros(etas.shape)
        if averaged:
            is_averaged = edges[1:, None] >= settings.first_averaged
            weights = is_averaged * (etas if settings.weighted else 1.0)
            weights = weights / np.sum(weights * lengths)

        if settings.gain > 1:
            # Momentum acts as longer plain steps, but stays stable where those would overshoot.
            etas = np.minimum(settings.gain * etas, 1 / np.abs(self.rates))
        with np.errstate(divide="ignore"):
            log_k = log1p(-etas * self.rates.astype(complex))
        # An unstable step forgets nothing. The bounded gradient keeps it from doing much worse.
        log_k.real = np.clip(log_k.real, SMALLEST_LOG, -1e-300)

        def sum_of_powers(count: Floats) -> Array:
            """Return 1 + k + ... + k^(count - 1)."""
            return expm1(count * log_k) / expm1(log_k)

        # What the iterate at each edge adds to the result through all later steps.
        of_the_last = np.full((1, len(self.rates)), 0.0 if averaged else 1.0)
        kept_by_a_block = np.exp(lengths * log_k)
        added_in_a_block = weights * np.exp(log_k) * sum_of_powers(lengths)
        at_edges = _backwards(
            np.vstack([kept_by_a_block, of_the_last]), np.vstack([added_in_a_block, of_the_last])
        )
        # The influence of a block's middle step stands for that of all its steps.
        through_later_blocks = np.exp(after_middle * log_k) * at_edges[1:]
        influence = through_later_blocks + weights * sum_of_powers(after_middle + 1)
        scaled = np.sqrt(lengths) * etas * influence
        # sum_t eta_t^2 a_t a'_t, for each pair of eigenvalues.
        noise_weights = scaled.T @ scaled.conj()
        split = self.inverse @ step_variance @ self.inverse.conj().T
        return (self.vectors @ (split * noise_weights) @ self.vectors.conj().T).real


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
