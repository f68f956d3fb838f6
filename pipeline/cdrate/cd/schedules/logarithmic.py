"""eta_t = eta0 / ((t + offset)^power log(t + offset))."""

import numpy as np

from cdrate.cd.schedules.contract import Schedule, shifted
from cdrate.foundation.arrays import Floats
from cdrate.inputs.settings.rules import Scalable
from cdrate.inputs.settings.values import NonNegative, Positive


class Logarithmic(Schedule):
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
