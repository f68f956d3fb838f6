"""The limit law of sqrt(n) (theta_limit - theta*): normal, with covariance J^-1 V J^-T."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import comb

from cdrate.experiments.cd.run.settings import MLE_METHODS
from cdrate.experiments.cd.theory.drift import apply_kernel, linear_jacobian
from cdrate.families.contract import Model
from cdrate.foundation.arrays import Floats
from cdrate.kernels.contract import Kernel


@dataclass(frozen=True, eq=False)
class Sandwich:
    jacobian: Floats  # J = -dh/dtheta
    variance: Floats  # V = Cov(psi)
    fisher: Floats

    @classmethod
    def at(cls, model: Model, kernel: Kernel, m: int, method: str, theta: Floats) -> "Sandwich":
        """Differentiating E_theta[psi_theta] = 0 gives J = Cov(psi, phi), so no derivative is needed."""
        if model.linear is not None:
            jacobian = linear_jacobian(model.linear, kernel, m, method)
            return cls(
                jacobian, jacobian @ model.linear.inverse_fisher @ jacobian.T, model.linear.fisher
            )
        table = model.table
        law = table.probabilities(theta)
        centred = table.phi - law @ table.phi
        psi = (
            centred
            if method in MLE_METHODS
            else centred - apply_kernel(table, kernel, m, theta, centred)
        )
        weighted = psi.T * law
        return cls(weighted @ centred, weighted @ psi, table.fisher(theta))

    @cached_property
    def covariance(self) -> Floats:
        return np.linalg.solve(self.jacobian, np.linalg.solve(self.jacobian, self.variance).T)

    @cached_property
    def mle_covariance(self) -> Floats:
        return np.linalg.inv(self.fisher)

    @cached_property
    def rates(self) -> Floats:
        """The real parts of J's eigenvalues, slowest first."""
        return np.sort(np.linalg.eigvals(self.jacobian).real)


class GaussianNorm:
    """The law of |Z| for Z ~ N(0, covariance), from the Laplace transform of |Z|^2."""

    def __init__(self, covariance: Floats) -> None:
        self.rms = math.sqrt(np.trace(covariance))
        self.shares = np.maximum(np.linalg.eigvalsh(covariance), 0) / self.rms**2

    def _log_transform(self, s: Floats) -> Floats:
        return -0.5 * np.log1p(2 * np.multiply.outer(s, self.shares)).sum(axis=-1)

    def cdf(self, x: float) -> float:
        """By the Euler inversion of Abate & Whitt (1995), to about 1e-8."""
        square, k, damping = (x / self.rms) ** 2, np.arange(92), 18.4
        s = (damping + 2j * math.pi * k) / (2 * square)
        terms = (-1.0) ** k * (np.exp(self._log_transform(s)) / s).real * np.where(k == 0, 0.5, 1)
        partial_sums = np.cumsum(terms)[-12:] * math.exp(damping / 2) / square
        return float(partial_sums @ comb(11, np.arange(12)) / 2**11)

    def quantile(self, level: float) -> float:
        return float(brentq(lambda x: self.cdf(x) - level, 1e-6 * self.rms, 8 * self.rms))

    def mean(self) -> float:
        def integrand(root: float) -> float:
            return -math.expm1(self._log_transform(np.array(root**2))) / root**2

        return self.rms * quad(integrand, 0, math.inf)[0] / math.sqrt(math.pi)
