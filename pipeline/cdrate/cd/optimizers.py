"""The rule that turns a gradient into a step."""

from abc import abstractmethod
from typing import Any, ClassVar

from cdrate.foundation.arrays import Floats
from cdrate.inputs.settings import Section


class Optimizer(Section):
    """The contract of a step rule, whose fields are its parameters. With `step` it runs on every path."""

    kind: ClassVar[str]

    @abstractmethod
    def step(self, theta: Floats, gradient: Floats, eta: float, memory: dict[str, Any]) -> Floats:
        """Return the next theta. The gradient points uphill, and `memory` lasts for one run."""

    @property
    def is_compiled(self) -> bool:
        """Whether the compiled paths take this step themselves, and not only supply the gradient."""
        return type(self) is PlainStep


class PlainStep(Optimizer):
    """Equation (2): theta_t = theta_(t-1) + eta_t g."""

    kind = "sgd"

    def step(self, theta: Floats, gradient: Floats, eta: float, memory: dict[str, Any]) -> Floats:
        return theta + eta * gradient


PLAIN_STEP = PlainStep()
