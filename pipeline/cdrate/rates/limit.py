"""The slope in the limit, as an average of fits over windows of the sizes (Jay & Neil, 2021).

Let y be the log of the statistic, and x the log of the size, signed to grow towards the limit. Each
candidate is y = a + b x, or y = a + b x + c exp(-w x), on the sizes that are left after the first j.
It is fitted by generalised least squares, and has the weight exp(-(chi^2 + PENALTY (parameters + j)) / 2).
The estimate and its interval are the median and the quantiles of the mixture of these fits.
"""

import numpy as np
from scipy.special import ndtr, softmax

from cdrate.foundation.arrays import Floats
from cdrate.rates.noise import NoisyLogs, evenly_by_weight

DECAYS = (0.25, 0.5, 1.0)  # the values of w, which share the prior weight of one candidate
PENALTY = 4.0
BISECTIONS = 50


class AverageOfFits:
    def __init__(self, logs: NoisyLogs, has_terms: bool, has_slope: bool = True) -> None:
        """Without a slope, it estimates the level that the logs tend to."""
        x = logs.x
        designs, windows, priors = [], [], []
        for first in range(len(x)):
            for decay in (0, *DECAYS) if has_terms else (0,):
                parameters = 1 + has_slope + (decay > 0)
                if len(x) - first < parameters:
                    continue
                term = np.exp(-decay * (x - x[first]).clip(0)) * (decay > 0)
                designs.append(np.column_stack([np.ones(len(x)), (x - x[-1]) * has_slope, term]))
                windows.append(np.arange(len(x)) >= first)
                priors.append(1 / len(DECAYS) if decay else 1)
        self.logs = logs
        self.has_slope = has_slope
        # (candidate, size, column): 1, x and the second term, or zeros in their place.
        self.designs = np.array(designs)
        self.windows = np.array(windows)  # (candidate, size)
        self.parameters = self.designs.any(axis=1).sum(axis=1)
        self.penalties = PENALTY * (self.parameters + np.count_nonzero(~self.windows, axis=1))
        self.estimators, misfits = logs.least_squares(self.designs, self.windows)
        self.weights = softmax(np.log(priors) - (misfits + self.penalties) / 2)

    def misfits(self, allowance: float) -> Floats:
        """Return each candidate's chi^2, where each log may be off by the allowance."""
        return self.logs.least_squares(self.designs, self.windows, allowance)[1]

    def slopes(self, replicates: Floats) -> Floats:
        """Return the estimate of b, and then a draw from the mixture for each replicate of the logs."""
        return self._mixture(self.estimators[:, 1], replicates)

    def last_logs(self, replicates: Floats) -> Floats:
        """The same for the fitted y at the last size; or, without a slope, for the level a."""
        at_last = self.designs[:, -1] * [1, 0, self.has_slope]
        return self._mixture(np.einsum("cp,cps->cs", at_last, self.estimators), replicates)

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
        degrees = self.windows.sum(axis=1) - self.parameters
        return float(np.nanmax(self.logs.chance_of(self.misfits(allowance), degrees)))
