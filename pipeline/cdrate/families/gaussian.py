"""The mean of a bivariate Gaussian with known covariance. Its phi is unbounded, which breaks (A1)."""

import math
from functools import cached_property
from typing import Annotated

import numpy as np

from cdrate.families.contract import Model
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.inputs.settings import real


class GaussianMean(Model):
    """x ~ N(theta, Sigma), with unit variances and correlation rho: phi = Sigma^-1 x."""

    family = "gaussian"
    rho: Annotated[float, real(above=-1, below=1)] = 0.5

    @property
    def site_count(self) -> int:
        return 2

    @property
    def param_names(self) -> list[str]:
        return ["mean1", "mean2"]

    @property
    def statistic_bound(self) -> float:
        return math.inf

    @cached_property
    def covariance(self) -> Floats:
        return np.array([[1, self.rho], [self.rho, 1]])

    @cached_property
    def precision(self) -> Floats:
        return np.linalg.inv(self.covariance)

    def statistics(self, states: States) -> Floats:
        return states @ self.precision

    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        rows, others = np.arange(len(states)), 1 - sites
        mean = theta[sites] + self.rho * (states[rows, others] - theta[others])
        states[rows, sites] = mean + math.sqrt(1 - self.rho**2) * rng.standard_normal(len(states))

    def sample(self, theta: Floats, n: int, rng: Rng) -> States:
        return rng.multivariate_normal(theta, self.covariance, size=n, method="cholesky")

    def contraction(self, sweep: bool) -> Floats:
        """A, where one Gibbs transition takes E[x] - theta to A (E[x] - theta).

        So the drift is Sigma^-1 (I - A^m) (sample mean - theta), and its root is the sample mean for every m.
        """
        first, second = np.array([[0, self.rho], [0, 1]]), np.array([[1, 0], [self.rho, 0]])
        return second @ first if sweep else (first + second) / 2
