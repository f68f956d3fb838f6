"""eta_t = eta0 factor^floor((t - 1) / every)."""

from typing import Annotated

import numpy as np

from cdrate.cd.schedules.contract import Schedule
from cdrate.foundation.arrays import Floats
from cdrate.inputs.settings.rules import Scalable
from cdrate.inputs.settings.values import real, whole


class StepDecay(Schedule):
    kind = "step"
    always_stated = ("factor",)
    eta0: Scalable
    every: Annotated[int, whole(1, 10**12)]
    factor: Annotated[float, real(above=0, below=1)] = 0.5

    def rates(self, t: Floats) -> Floats:
        return self.eta0 * self.factor ** np.floor((t - 1) / self.every)

    def formula(self) -> str:
        return f"{self.eta0:g}, times {self.factor:g} every {self.every} steps"

    @property
    def robbins_monro(self) -> bool:
        return False  # a geometric series has a finite sum
