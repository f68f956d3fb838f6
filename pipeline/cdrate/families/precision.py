"""A centred Gaussian whose precision matrix is the parameter."""

import math
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from scipy.linalg import solve_triangular

from cdrate.families.continuous import ContinuousModel
from cdrate.families.dataset import Dataset
from cdrate.families.densities import PRECISION, Density
from cdrate.families.divergences import Divergences, GaussianScale, symmetric
from cdrate.families.estimates import NONEXISTENT, Estimate
from cdrate.families.quadrature import normal_rule
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import whole

MAX_SITES = 64
SINGULAR = 1e-13  # the least eigenvalue of a correlation matrix


class GaussianPrecision(ContinuousModel):
    """x ~ N(0, Lambda^-1). theta is Lambda's upper triangle in row order: phi = -x_j^2/2 and -x_j x_k."""

    family = "precision"
    mple_is_mle = True  # the MLE fits every regression of one site on the others
    statistic_bound: ClassVar[float] = math.inf
    p: Annotated[int, whole(1, MAX_SITES)]

    @cached_property
    def pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(self.p)

    @cached_property
    def _factors(self) -> Floats:
        return np.where(np.equal(*self.pairs), -0.5, -1.0)

    @property
    def site_count(self) -> int:
        return self.p

    @property
    def param_names(self) -> list[str]:
        return [f"lambda{j + 1}_{k + 1}" for j, k in zip(*self.pairs, strict=True)]

    @property
    def default_start(self) -> Floats:
        return np.eye(self.p)[self.pairs]

    @property
    def density(self) -> Density:
        return Density(PRECISION, -math.inf, math.inf, np.empty((0, 0)))

    @property
    def divergences(self) -> Divergences:
        return GaussianScale(self.p)

    def matrix(self, theta: Floats) -> Floats:
        return symmetric(theta, self.p)

    def statistics(self, states: States) -> Floats:
        first, second = self.pairs
        return states[:, first] * states[:, second] * self._factors

    def _is_valid(self, theta: Floats) -> bool:
        return bool(np.isfinite(theta).all() and np.linalg.eigvalsh(self.matrix(theta))[0] > 0)

    def check_parameter(self, theta: Floats) -> None:
        if not self._is_valid(theta):
            raise InputError(
                "the precision matrix is not positive definite; give its upper triangle in row order, "
                "as in [1.0, 0.3, 1.0] for p = 2"
            )

    def random_parameter(self, noise: Floats) -> Floats:
        """Return the matrix exponential of the noise, which is always positive definite."""
        values, vectors = np.linalg.eigh(self.matrix(noise))
        return ((vectors * np.exp(values)) @ vectors.T)[self.pairs]

    def sample(self, theta: Floats, n: int, rng: Rng) -> States:
        root = np.linalg.cholesky(self.matrix(theta))
        return rng.standard_normal((n, self.p)) @ solve_triangular(root, np.eye(self.p), lower=True)

    def redraw(self, theta: Floats, states: States, sites: Ints, rng: Rng) -> None:
        """Redraw each datum's site from its normal conditional, or as NaN if that has no positive precision."""
        rows = np.arange(len(states))
        matrix = self.matrix(theta)
        own = np.where(matrix.diagonal() > 0, matrix.diagonal(), np.nan)[sites]
        pull = np.einsum("ik,ik->i", matrix[sites], states)
        states[rows, sites] += rng.standard_normal(len(states)) / np.sqrt(own) - pull / own

    def gradient_in_x(self, theta: Floats, states: States) -> Floats:
        return -states @ self.matrix(theta)

    def affine_score(self, theta: Floats) -> tuple[Floats, Floats]:
        return self.matrix(theta), np.zeros(self.p)

    def law(self, theta: Floats) -> Dataset | None:
        if not self._is_valid(theta):
            return None
        return normal_rule(np.zeros(self.p), np.linalg.inv(self.matrix(theta)))

    def fisher(self, theta: Floats) -> Floats:
        """Return the covariance of phi, by Isserlis's theorem."""
        covariance = np.linalg.inv(self.matrix(theta))
        j, k = self.pairs
        fourth = covariance[np.ix_(j, j)] * covariance[np.ix_(k, k)]
        fourth += covariance[np.ix_(j, k)] * covariance[np.ix_(k, j)]
        return fourth * np.outer(self._factors, self._factors)

    def known_mle(self, dataset: Dataset) -> Estimate:
        """Return the inverse of the data's second moment."""
        moment = (dataset.states.T * dataset.frequencies) @ dataset.states
        scales = np.sqrt(np.outer(moment.diagonal(), moment.diagonal()))
        if not scales.all() or np.linalg.eigvalsh(moment / scales)[0] < SINGULAR:
            return NONEXISTENT
        return Estimate((np.linalg.inv(moment / scales) / scales)[self.pairs])
