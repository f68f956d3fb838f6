"""The built-in schedules."""

from typing import Annotated

import numpy as np

from cdrate.cd.schedules.contract import Schedule, shifted
from cdrate.foundation.arrays import Floats
from cdrate.inputs.settings import Flag, Positive, SettingError, real, whole
from cdrate.inputs.settings.rules import Scalable, at_size
from cdrate.inputs.settings.values import NonNegative


class Power(Schedule):
    """eta_t = eta0 / (t + offset)^power. Power 0 is a constant rate."""

    kind = "power"
    always_stated = ("offset", "power")
    eta0: Scalable
    offset: Annotated[float, real(above=-1)] = 0.0
    power: NonNegative = 1.0
    # Whether eta0 is divided by the kernel's step, to which a diffusion's drift is proportional.
    per_step: Flag = False

    def resolved(self, n: int, kernel_step: float | None) -> "Power":
        sized = at_size(self, n)
        if not self.per_step:
            return sized
        if kernel_step is None:
            raise SettingError("per_step", "it needs a kernel that has a step, such as langevin")
        return sized.model_copy(update={"eta0": sized.eta0 / kernel_step, "per_step": False})

    def rates(self, t: Floats) -> Floats:
        return self.eta0 / (t + self.offset) ** self.power

    def formula(self) -> str:
        if self.power == 0:
            return f"{self.eta0:g}"
        exponent = "" if self.power == 1 else f"^{self.power:g}"
        return f"{self.eta0:g}/{shifted(self.offset)}{exponent}"

    @property
    def robbins_monro(self) -> bool:
        return 0.5 < self.power <= 1


class Logarithmic(Schedule):
    """eta_t = eta0 / ((t + offset)^power log(t + offset))."""

    kind = "log"
    always_stated = ("offset", "power")
    eta0: Scalable
    offset: Positive = 1.0
    power: NonNegative = 1.0

    def rates(self, t: Floats) -> Floats:
        return self.eta0 / ((t + self.offset) ** self.power * np.log(t + self.offset))

    def formula(self) -> str:
        t = shifted(self.offset)
        exponent = "" if self.power == 1 else f"^{self.power:g}"
        return f"{self.eta0:g}/({t}{exponent} log{t})"

    @property
    def robbins_monro(self) -> bool:
        return 0.5 <= self.power <= 1

    @property
    def meets_a6(self) -> bool:
        """At power 1 the sum grows like log log t, which diverges but loses to sqrt(log t)."""
        return 0.5 <= self.power < 1


class StepDecay(Schedule):
    """eta_t = eta0 factor^floor((t - 1) / every)."""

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
