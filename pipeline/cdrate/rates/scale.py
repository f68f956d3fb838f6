"""One axis of a fit: how the statistic depends on it, which way it runs, and the bound along it."""

import math
from dataclasses import dataclass, field

import numpy as np

from cdrate.foundation.arrays import Array, Floats, Mask
from cdrate.foundation.wording import slope_text

ROUNDING = 1e-9
AUTO = "auto"  # the window of the slope in the limit


@dataclass(frozen=True)
class Scale:
    """The statistic is a constant times x^slope (log x)^log_power; or else times exp(slope x)."""

    name: str
    bound: float = math.nan  # NaN for none
    towards: str = "infinity"
    log_power: float = 0.0
    form: str = "power"
    window: str | list[float] = field(default=AUTO, hash=False)  # or "all", or a line's two ends

    @property
    def direction(self) -> int:
        """1 or -1, so that a slope times this is negative where the statistic falls."""
        return -1 if self.towards == "zero" else 1

    @property
    def is_power(self) -> bool:
        return self.form == "power"

    def includes(self, x: Array) -> Mask:
        low, high = (-math.inf, math.inf) if isinstance(self.window, str) else self.window
        return (x >= low - ROUNDING * abs(low)) & (x <= high + ROUNDING * abs(high))

    def positions(self, x: Array) -> Floats:
        """Return what the log of the statistic is linear in. It is not finite off the scale."""
        with np.errstate(all="ignore"):
            return np.log(x.astype(float)) if self.is_power else x.astype(float)

    def log_factor(self, x: Array) -> Floats:
        """Return the log of the stated factor. Along values below 1, log x stands for log(1/x)."""
        if not self.log_power:
            return np.zeros(x.shape)
        sign = -1 if (x <= 1).all() else self.direction
        with np.errstate(all="ignore"):
            return self.log_power * np.log(sign * np.log(x.astype(float)))

    def factor(self, x: Array, slope: float) -> Floats:
        """Return the model at these values, for a constant of 1."""
        with np.errstate(all="ignore"):
            return np.exp(slope * self.positions(x) + self.log_factor(x))

    def formula(self, slope: float) -> str:
        """Return the same as text, such as n^(-1/2) (log n)^1."""
        name = self.name
        text = f"{name}^({slope_text(slope)})" if self.is_power else f"exp({slope:.3g} {name})"
        return f"{text} {self.log_formula}" if self.log_power else text

    @property
    def log_formula(self) -> str:
        power = "" if self.log_power == 1 else f"^{self.log_power:g}"
        return f"(log {'1/' if self.towards == 'zero' else ''}{self.name}){power}"

    @property
    def onward(self) -> str:
        """The words for the way that the axis runs."""
        return f"as {self.name} {'goes to zero' if self.towards == 'zero' else 'grows'}"
