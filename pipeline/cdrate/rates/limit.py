"""The slope in the limit, as an average of fits over windows of the sizes (Jay & Neil, 2021).

Let y be the log of the statistic, and x the log of the size, signed to grow towards the limit. Each
candidate is y = a + b x, or y = a + b x + c exp(-w x), on the sizes that are left after the first j.
It is fitted by generalised least squares, and has the weight exp(-(chi^2 + PENALTY (parameters + j)) / 2).
The estimate and its interval are the median and the quantiles of the mixture of these fits.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from cdrate.foundation.arrays import Floats, Mask
from cdrate.rates.noise import NoisyLogs, evenly_by_weight

DECAYS = (0.25, 0.5, 1.0)  # the values of w, which share the prior weight of one candidate
PENALTY = 4.0
BISECTIONS = 50


class Candidates(NamedTuple):
    designs: Floats  # (candidate, size, column): 1, x and the second term, or zeros in their place
    windows: Mask  # (candidate, size)
    priors: Floats


@dataclass(frozen=True, eq=False)
class AverageOfFits:
    logs: NoisyLogs
    has_terms: bool = True
    has_slope: bool = True  # without one, it estimates the level that the logs tend to

    @cached_property
    def candidates(self) -> Candidates:
        x = self.logs.x
        designs, windows, priors = [], [], []
        for first in range(len(x)):
            for decay in (0, *DECAYS) if self.has_terms else (0,):
                parameters = 1 + self.has_slope + (decay > 0)
                if len(x) - first < parameters:
                    continue
                window = np.arange(len(x)) >= first
                term = np.exp(-decay * (x - x[first]).clip(0)) * (decay > 0)
                designs.append(
                    np.column_stack([np.ones(len(x)), (x - x[-1]) * self.has_slope, term])
                )
                windows.append(window)
                priors.append(1 / len(DECAYS) if decay else 1)
        return Candidates(np.array(designs), np.array(windows), np.array(priors))

    @cached_property
    def _estimators(self) -> Floats:
        return self.logs.least_squares(self.candidates.designs, self.candidates.windows)[0]

    def _misfits(self, allowance: float) -> Floats:
        return self.logs.least_squares(self.candidates.designs, self.candidates.windows, allowance)[
            1
        ]

    @cached_property
    def parameters(self) -> Floats:
        return self.candidates.designs.any(axis=1).sum(axis=1)

    def scores(self, allowance: float = 0.0) -> Floats:
        dropped = np.count_nonzero(~self.candidates.windows, axis=1)
        return self._misfits(allowance) + PENALTY * (self.parameters + dropped)

    @cached_property
    def weights(self) -> Floats:
        return softmax(np.log(self.candidates.priors) - self.scores() / 2)

    @property
    def reliance(self) -> Floats:
        """For each size, the weight of the candidates that use it."""
        return self.weights @ self.candidates.windows

    def slopes(self, replicates: Floats) -> Floats:
        """Return the estimate of b, and then a draw from the mixture for each replicate of the logs."""
        return self._mixture(self._estimators[:, 1], replicates)

    def last_logs(self, replicates: Floats) -> Floats:
        """The same for the fitted y at the last size; or, without a slope, for the level a."""
        at_last = self.candidates.designs[:, -1] * [1, 0, self.has_slope]
        return self._mixture(np.einsum("cp,cps->cs", at_last, self._estimators), replicates)

    def _mixture(self, estimators: Floats, replicates: Floats) -> Floats:
        """`estimators` are (candidate, size): each candidate's estimate is linear in the logs."""
        centres = estimators @ self.logs.y
        errors = np.sqrt(np.einsum("cs,st,ct->c", estimators, self.logs.covariance, estimators))
        low, high = centres.min(), centres.max()
        for _ in range(BISECTIONS):
            median = (low + high) / 2
            is_past = self.weights @ ndtr((median - centres) / errors) > 0.5
            low, high = (low, median) if is_past else (median, high)
        chosen = evenly_by_weight(self.weights, len(replicates))
        return np.append(median, np.sum(estimators[chosen] * replicates, axis=1))

    def best_fit(self, allowance: float) -> float:
        """Return the largest p-value of a candidate that has sizes to spare."""
        degrees = self.candidates.windows.sum(axis=1) - self.parameters
        return float(np.nanmax(self.logs.chance_of(self._misfits(allowance), degrees)))
