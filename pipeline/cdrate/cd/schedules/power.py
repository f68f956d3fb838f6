"""eta_t = eta0 / (t + offset)^power. Power 0 is a constant rate."""

from typing import Annotated

from cdrate.cd.schedules.contract import Schedule, shifted
from cdrate.foundation.arrays import Floats
from cdrate.inputs.settings.rules import Scalable, at_size
from cdrate.inputs.settings.section import SettingError
from cdrate.inputs.settings.values import Flag, NonNegative, real


class Power(Schedule):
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
