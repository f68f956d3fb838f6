"""The sandwich of CD's limit, with what a run's dynamics add to it: the drift's rates and the chains' noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.inference.sandwich import FLAT, Sandwich, scaled_inverse

LOST_IN_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class CdSandwich(Sandwich):
    fisher: Floats
    chain_noise: Floats  # the variance of phi after m transitions from a given datum, on average
    data_variance: Floats | None = None  # of phi, where the data's law may not be the model's

    def faster(self, factor: float) -> Self:
        """Return the sandwich of the same estimator with a drift that many times as strong."""
        return replace(self, jacobian=factor * self.jacobian, variance=factor**2 * self.variance)

    @cached_property
    def spreads(self) -> Floats:
        """The standard deviations of phi, which serve as units even where the drift is flat."""
        return np.sqrt(np.maximum(self.fisher.diagonal(), 1e-300))

    @cached_property
    def is_degenerate(self) -> bool:
        """Whether the law itself is so concentrated that some combination of phi never varies."""
        correlations = self.fisher / np.outer(self.spreads, self.spreads)
        return bool(self.fisher.diagonal().min() <= 0 or np.linalg.eigvalsh(correlations)[0] < FLAT)

    @property
    def step_noise(self) -> Floats:
        """The variance of a step on one fresh datum."""
        return self.variance + self.chain_noise

    @cached_property
    def mle_covariance(self) -> Floats:
        if self.data_variance is None:
            return scaled_inverse(self.fisher)
        return Sandwich(self.fisher, self.data_variance).covariance

    @cached_property
    def rates(self) -> Floats:
        """The real parts of J's eigenvalues, slowest first."""
        rates = np.sort(np.linalg.eigvals(self.jacobian).real)
        if rates[0] > LOST_IN_ROUNDING * rates[-1] or self.flat_direction is not None:
            return rates
        times = np.linalg.eigvals(self.inverse_jacobian)
        rates[0] = (1 / times[np.abs(times).argmax()]).real
        return np.maximum(rates, rates[0])

    @cached_property
    def largest_stable_step(self) -> float:
        """The step eta past which |1 - eta lambda| exceeds 1 for some eigenvalue lambda of J."""
        values = np.linalg.eigvals(self.jacobian)
        fast = values[np.abs(values) > LOST_IN_ROUNDING * np.abs(values).max()]
        return float(np.min(2 * fast.real / np.abs(fast) ** 2))
