"""The update loop in plain Python, for every path that supplies its gradient one step at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdrate.cd.run.boundary import Boundary, freezes, project
from cdrate.foundation.arrays import Floats, Ints, Mask

# From theta and the step's row numbers (none for a full batch) to g.
Gradient = Callable[[Floats, Ints], Floats]


@dataclass(frozen=True)
class GradientPath:
    gradient: Gradient
    boundary: Boundary

    def advance(
        self, theta: Floats, etas: Floats, picks: Ints, iterates: Floats, frozen: Mask
    ) -> None:
        """Equations (2) and (11), stopping at the first iterate that is not finite."""
        weights, radius, reach, projects = self.boundary
        for step, eta in enumerate(etas):
            frozen[step] = reach > 0 and freezes(weights, radius, reach, theta, eta)
            if not frozen[step]:
                theta += eta * self.gradient(theta, picks[step])
                if projects:
                    project(weights, radius, theta)
            iterates[step] = theta
            if not np.isfinite(theta).all():
                return
