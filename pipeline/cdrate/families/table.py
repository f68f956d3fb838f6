"""A law over few enough states to list them all."""

from dataclasses import dataclass

from scipy.special import softmax

from cdrate.foundation.arrays import Floats, Ints, States


@dataclass(frozen=True, eq=False)
class StateTable:
    """Every state in counting order, the first site most significant."""

    levels: Ints
    strides: Ints
    states: States
    phi: Floats
    log_carrier: Floats

    def __len__(self) -> int:
        return len(self.states)

    def index(self, states: States) -> Ints:
        return states @ self.strides

    def energy(self, theta: Floats) -> Floats:
        """Unnormalised log-probabilities."""
        return self.phi @ theta + self.log_carrier

    def probabilities(self, theta: Floats) -> Floats:
        return softmax(self.energy(theta))

    def fisher(self, theta: Floats) -> Floats:
        """The covariance of phi, which is the Hessian of the log-partition function."""
        law = self.probabilities(theta)
        centred = self.phi - law @ self.phi
        return centred.T @ (centred * law[:, None])
