"""The update loop in plain Python, for every path that supplies its gradient one step at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from cdrate.cd.run.boundary import freezes, project
from cdrate.cd.run.settings import RunSettings
from cdrate.foundation.arrays import Floats, Ints, Mask

# From theta and the step's row numbers (none for a full batch) to g.
Gradient = Callable[[Floats, Ints], Floats]


class SimulationPath(Protocol):
    def advance(
        self, theta: Floats, etas: Floats, picks: Ints, iterates: Floats, frozen: Mask
    ) -> None:
        """Take one step for each eta, updating theta and filling `iterates` and `frozen`."""


@dataclass(frozen=True)
class GradientPath:
    gradient: Gradient
    settings: RunSettings
    memory: dict[str, Any] = field(default_factory=dict)  # the optimizer's

    def advance(
        self, theta: Floats, etas: Floats, picks: Ints, iterates: Floats, frozen: Mask
    ) -> None:
        """Apply the optimizer and rule (11), stopping at the first iterate that is not finite."""
        weights, radius, reach, projects = self.settings.boundary
        optimizer = self.settings.optimizer
        for step, eta in enumerate(etas):
            frozen[step] = reach > 0 and freezes(weights, radius, reach, theta, eta)
            if not frozen[step]:
                theta[:] = optimizer.step(
                    theta, self.gradient(theta, picks[step]), eta, self.memory
                )
                if projects:
                    project(weights, radius, theta)
            iterates[step] = theta
            if not np.isfinite(theta).all():
                return


def gradient_of(plain: SimulationPath) -> Gradient:
    """Return the gradient of a path that takes plain steps with no boundary: its step at eta = 1."""

    def gradient(theta: Floats, rows: Ints) -> Floats:
        moved = theta.copy()
        plain.advance(moved, np.ones(1), rows[None], np.empty((1, len(theta))), np.zeros(1, bool))
        return moved - theta

    return gradient
