"""eta_t = eta0 / (t + offset)^power. Power 0 is a constant rate."""

from typing import Annotated

from cdrate.experiments.cd.schedules.contract import Schedule, shifted
from cdrate.foundation.arrays import Floats
from cdrate.inputs.values import NonNegative, Positive, real


class Power(Schedule):
    kind = "power"
    always_stated = ("offset", "power")
    eta0: Positive
    offset: Annotated[float, real(above=-1)] = 0.0
    power: NonNegative = 1.0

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
