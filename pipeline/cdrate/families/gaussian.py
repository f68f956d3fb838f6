"""The mean of a bivariate Gaussian with known covariance. Its phi is unbounded, which breaks (A1)."""

import math
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np

from cdrate.families.abilities import LinearLaw
from cdrate.families.continuous import ContinuousModel
from cdrate.families.dataset import Dataset
from cdrate.families.densities import LOCATION, Density
from cdrate.families.estimates import Estimate
from cdrate.families.quadrature import normal_rule
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.inputs.settings import real


class GaussianMean(ContinuousModel):
    """x ~ N(theta, Sigma), with unit variances and correlation rho: phi = Sigma^-1 x."""

    family = "gaussian"
    always_stated = ("rho",)
    mple_is_mle = True
    site_count: ClassVar[int] = 2
    param_names: ClassVar[list[str]] = ["mean1", "mean2"]
    statistic_bound: ClassVar[float] = math.inf
    rho: Annotated[float, real(above=-1, below=1)] = 0.5

    @cached_property
    def covariance(self) -> Floats:
        return np.array([[1, self.rho], [self.rho, 1]])

    @cached_property
    def precision(self) -> Floats:
        return np.linalg.inv(self.covariance)

    def statistics(self, states: States) -> Floats:
        return states @ self.precision

    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        rows = np.arange(len(states))
        others = 1 - sites
        mean = theta[sites] + self.rho * (states[rows, others] - theta[others])
        states[rows, sites] = mean + math.sqrt(1 - self.rho**2) * rng.standard_normal(len(states))

    def sample(self, theta: Floats, n: int, rng: Rng) -> States:
        return rng.multivariate_normal(theta, self.covariance, size=n, method="cholesky")

    def gradient_in_x(self, theta: Floats, states: States) -> Floats:
        return (theta - states) @ self.precision

    def log_carrier(self, states: States) -> Floats:
        return -np.sum((states @ self.precision) * states, axis=1) / 2

    def affine_score(self, theta: Floats) -> tuple[Floats, Floats]:
        return self.precision, self.precision @ theta

    @property
    def density(self) -> Density:
        return Density(LOCATION, -math.inf, math.inf, self.precision)

    def law(self, theta: Floats) -> Dataset | None:
        return normal_rule(theta, self.covariance)

    @cached_property
    def linear(self) -> LinearLaw:
        first = np.array([[0, self.rho], [0, 1]])
        second = np.array([[1, 0], [self.rho, 0]])
        return LinearLaw(self.precision, self.covariance, (first + second) / 2, second @ first)

    def fisher(self, theta: Floats) -> Floats:
        return self.precision

    def known_mle(self, dataset: Dataset) -> Estimate:
        return Estimate(np.average(dataset.states, axis=0, weights=dataset.counts))
