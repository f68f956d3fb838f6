"""The limit law of sqrt(n) (theta_limit - theta*): normal, with covariance J^-1 V J^-T."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cdrate.cd.run.settings import MLE_METHODS
from cdrate.families.contract import Model
from cdrate.foundation.arrays import Floats
from cdrate.inference.drift import apply_kernel, exact_table, linear_jacobian
from cdrate.kernels.contract import Kernel

FLAT = 1e-11  # as a share of the variance of phi
LOST_IN_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Sandwich:
    jacobian: Floats  # J = -dh/dtheta
    variance: Floats  # V = Cov(psi)
    fisher: Floats
    chain_noise: Floats  # the variance of phi after m transitions from a given datum, on average
    data_variance: Floats | None = None  # of phi, where the data's law may not be the model's

    @classmethod
    def at(cls, model: Model, kernel: Kernel, m: int, method: str, theta: Floats) -> "Sandwich":
        """Differentiating E_theta[psi_theta] = 0 gives J = Cov(psi, phi), so no derivative is needed."""
        if model.linear is not None:
            jacobian = linear_jacobian(model.linear, kernel, m, method)
            variance = jacobian @ model.linear.inverse_fisher @ jacobian.T
            fisher = model.linear.fisher
        else:
            table = exact_table(model, kernel, method)
            assert table is not None
            law = table.probabilities(theta)
            centred = table.phi - law @ table.phi
            psi = centred
            if method not in MLE_METHODS:
                psi = centred - apply_kernel(table, kernel, m, theta, centred)
            weighted = psi.T * law
            jacobian = weighted @ centred
            variance = weighted @ psi
            fisher = table.fisher(theta)
        # A stationary chain's change in phi has the second moment J + J', of which psi explains V.
        chain_noise = 0 * fisher if method == "exact" else jacobian + jacobian.T - variance
        return cls(jacobian, variance, fisher, chain_noise)

    def faster(self, factor: float) -> "Sandwich":
        """The same estimator, with a drift that many times as strong."""
        return replace(self, jacobian=factor * self.jacobian, variance=factor**2 * self.variance)

    @cached_property
    def spreads(self) -> Floats:
        """The standard deviations of phi. Every inverse is taken in these units."""
        return np.sqrt(np.maximum(self.fisher.diagonal(), 1e-300))

    def _standard(self, matrix: Floats) -> Floats:
        return matrix / np.outer(self.spreads, self.spreads)

    @cached_property
    def flat_direction(self) -> Floats | None:
        """The weights of a combination of theta along which the drift does not change, if any."""
        _, singular, directions = np.linalg.svd(self._standard(self.jacobian))
        return directions[-1] if singular[-1] < FLAT else None

    @cached_property
    def is_degenerate(self) -> bool:
        """Whether the law itself is so concentrated that some combination of phi never varies."""
        constant = self.fisher.diagonal().min() <= 0
        return bool(constant or np.linalg.eigvalsh(self._standard(self.fisher))[0] < FLAT)

    @cached_property
    def inverse_jacobian(self) -> Floats:
        return self._standard(np.linalg.inv(self._standard(self.jacobian)))

    def around(self, variance: Floats) -> Floats:
        """J^-1 variance J^-T."""
        return self.inverse_jacobian @ variance @ self.inverse_jacobian.T

    @cached_property
    def covariance(self) -> Floats:
        return self.around(self.variance)

    @property
    def step_noise(self) -> Floats:
        """The variance of a step on one fresh datum."""
        return self.variance + self.chain_noise

    @cached_property
    def mle_covariance(self) -> Floats:
        inverse = self._standard(np.linalg.inv(self._standard(self.fisher)))
        return inverse if self.data_variance is None else inverse @ self.data_variance @ inverse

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
        """Past it, |1 - eta lambda| exceeds 1 for some eigenvalue lambda of J."""
        values = np.linalg.eigvals(self.jacobian)
        fast = values[np.abs(values) > LOST_IN_ROUNDING * np.abs(values).max()]
        return float(np.min(2 * fast.real / np.abs(fast) ** 2))
