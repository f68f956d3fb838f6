"""Two models for a curve that is no straight line: a floor, and a power of the logarithm."""

import math
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.rates.curve import Curve, Interval

FEWEST_FOR_A_BEND = 4
FLOOR_EXPONENTS = np.arange(0.02, 2.001, 0.005)
FLOOR_REPLICATES = 400
VISIBLE_SHARE = 0.05  # of the floor, for the falling term to show at a point
UNKNOWN = Interval(math.nan, math.nan, math.nan)


class Floor(NamedTuple):
    """The model a x^-b + c."""

    a: float
    b: float
    c: Interval
    has_rate: bool  # false where the curve is level almost at once, so that any large b would fit

    def at(self, x: Floats) -> Floats:
        return self.a * x**-self.b + self.c.value

    @classmethod
    def of(cls, curve: Curve, level: float) -> "Floor":
        """By least relative squares, with c >= 0: a and c in closed form for each b of a grid."""
        if len(curve.usable) < FEWEST_FOR_A_BEND:
            return cls(math.nan, math.nan, UNKNOWN, False)
        x = curve.x[curve.usable].astype(float)
        # Evenly through the replicates, which come in order of their spread.
        rows = np.linspace(0, len(curve.estimates) - 1, FLOOR_REPLICATES + 1).round().astype(int)
        powers = (x[:, None] / x[0]) ** -FLOOR_EXPONENTS
        with np.errstate(all="ignore"):
            inverse = 1 / curve.estimates[np.ix_(rows, curve.usable)]
            # The normal equations (replicate, b) for the columns power / y and 1 / y, against 1.
            power_power = inverse**2 @ powers**2
            power_level = inverse**2 @ powers
            level_level = (inverse**2).sum(axis=1, keepdims=True)
            power_one = inverse @ powers
            level_one = inverse.sum(axis=1, keepdims=True)
            determinant = power_power * level_level - power_level**2
            c = (power_power * level_one - power_level * power_one) / determinant
            c = np.clip(c, 0, level_one / level_level)
            a = (power_one - c * power_level) / power_power
            best = np.nan_to_num(a * power_one + c * level_one).argmax(axis=1)
        floors = c[np.arange(len(c)), best]
        falling = a[0, best[0]] * powers[:, best[0]]
        b = float(FLOOR_EXPONENTS[best[0]])
        has_rate = b < FLOOR_EXPONENTS[-1] and np.sum(falling > VISIBLE_SHARE * floors[0]) >= 2
        return cls(float(falling[0] * x[0] ** b), b, curve.summary(floors, level), bool(has_rate))


class LogFactor(NamedTuple):
    """The model a x^-b (log x)^c."""

    a: float
    b: Interval
    c: Interval
    lack_of_fit: float

    def at(self, x: Floats) -> Floats:
        return self.a * x**-self.b.value * np.log(x) ** self.c.value

    @classmethod
    def of(cls, curve: Curve, level: float) -> "LogFactor":
        x = curve.x[curve.usable].astype(float)
        if len(x) < FEWEST_FOR_A_BEND or x[0] <= 1:
            return cls(math.nan, UNKNOWN, UNKNOWN, math.nan)
        with np.errstate(all="ignore"):
            log_a, b, c = np.linalg.pinv(_log_design(x)) @ curve.logs[:, curve.usable].T
            a = float(np.exp(log_a[0]))
        return cls(
            a, curve.summary(b, level), curve.summary(c, level), curve.test_of_fit(_log_design)
        )


def _log_design(x: Floats) -> Floats:
    return np.column_stack([np.ones(len(x)), -np.log(x), np.log(np.log(x))])
