"""What explains a curve that is no straight line: a floor, a power of the logarithm, or exponential decay."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.rates.curve import Curve, Interval

FEWEST_FOR_A_BEND = 4
FLOOR_EXPONENTS = np.arange(0.02, 2.001, 0.005)
FLOOR_REPLICATES = 400
VISIBLE_SHARE = 0.05  # of the floor, for the falling term to show at a point
LACK_OF_FIT_LEVEL = 0.01
# Local slopes that differ by less are one slope, however many seeds tell them apart.
MILD_CURVATURE = 0.1
FLOOR_SHARE = 0.1  # of the last point: a smaller floor is not worth naming
BETTER_FIT = 5  # how many times better than the line another model must fit
UNKNOWN = Interval(math.nan, math.nan, math.nan)


class Floor(NamedTuple):
    """The model a x^-b + c, with 1/x in place of x along an axis that runs towards zero."""

    a: float
    b: float
    c: Interval
    has_rate: bool  # false where the curve is level almost at once, so that any large b would fit

    def at(self, x: Floats) -> Floats:
        return self.a * x**-self.b + self.c.value

    @classmethod
    def of(cls, curve: Curve) -> "Floor":
        """By least relative squares, with c >= 0: a and c in closed form for each b of a grid."""
        if len(curve.usable) < FEWEST_FOR_A_BEND or curve.is_joint or not curve.scale.is_power:
            return cls(math.nan, math.nan, UNKNOWN, False)
        usable = curve.usable[:: curve.scale.direction]
        x = curve.x[usable].astype(float) ** curve.scale.direction
        # Evenly through the replicates, which come in order of their spread.
        rows = np.linspace(0, len(curve.estimates) - 1, FLOOR_REPLICATES + 1).round().astype(int)
        powers = (x[:, None] / x[0]) ** -FLOOR_EXPONENTS
        with np.errstate(all="ignore"):
            inverse = 1 / curve.estimates[np.ix_(rows, usable)]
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
        return cls(float(falling[0] * x[0] ** b), b, curve.summary(floors), bool(has_rate))


class LogFactor(NamedTuple):
    """The model a x^-b (log x)^c, with x as in `Floor`. c includes any stated power."""

    a: float
    b: Interval
    c: Interval
    lack_of_fit: float

    def at(self, x: Floats) -> Floats:
        return self.a * x**-self.b.value * np.log(x) ** self.c.value

    @classmethod
    def of(cls, curve: Curve) -> "LogFactor":
        points = curve.usable
        log_x = curve.scale.direction * curve.positions[:, 0]
        is_defined = curve.scale.is_power and (log_x[points] > 0).all()
        if len(curve.sizes) < FEWEST_FOR_A_BEND or not is_defined:
            return cls(math.nan, UNKNOWN, UNKNOWN, math.nan)
        with np.errstate(all="ignore"):
            term = np.log(log_x)
            design = np.column_stack([np.ones(len(term)), -log_x, term, curve.positions[:, 1:]])
            log_a, b, c, *_ = np.linalg.pinv(design[points]) @ curve.logs[:, points].T
            a = float(np.exp(log_a[0]))
        c = c + curve.scale.log_power
        return cls(a, curve.summary(b), curve.summary(c), curve.test_of_fit(term))


@dataclass(frozen=True, eq=False)
class Shape:
    """Which of those models explains a line's lack of fit, if any does."""

    curve: Curve

    @cached_property
    def floor(self) -> Floor:
        return Floor.of(self.curve)

    @cached_property
    def log_factor(self) -> LogFactor:
        return LogFactor.of(self.curve)

    @property
    def line_fails(self) -> bool:
        return self.curve.lack_of_fit < LACK_OF_FIT_LEVEL

    def _beats_the_line(self, fitted_logs: Floats) -> bool:
        usable = self.curve.usable
        observed = np.log(self.curve.points[usable])
        other, line = (
            np.sum((logs[usable] - observed) ** 2) for logs in (fitted_logs, self.curve.fitted_logs)
        )
        return bool(other < line / BETTER_FIT)

    @cached_property
    def levels_off(self) -> bool:
        """Whether the curve has reached a floor that explains nearly all of the line's lack of fit."""
        if not (self.line_fails and self.floor.c.low > 0):
            return False
        curve = self.curve
        if np.ptp([slope.value for slope in curve.local_slopes.values()]) <= MILD_CURVATURE:
            return False  # a second-order term does as much
        last = curve.points[curve.usable[:: curve.scale.direction][-1]]
        with np.errstate(all="ignore"):
            fitted = np.log(self.floor.at(curve.x.astype(float) ** curve.scale.direction))
        return self.floor.c.value >= FLOOR_SHARE * last and self._beats_the_line(fitted)

    @property
    def has_log_factor(self) -> bool:
        """Whether a power of the logarithm explains the line's lack of fit, and no other model does."""
        explains = self.log_factor.lack_of_fit >= LACK_OF_FIT_LEVEL and self.log_factor.b.low > 0
        return self.line_fails and explains and not self.levels_off and self.other_form is None

    @cached_property
    def other_form(self) -> Curve | None:
        """The curve as exponential decay where a power law fails, or the reverse, if that fits."""
        curve = self.curve
        if not self.line_fails or curve.scale.towards == "zero":
            return None
        other = curve.in_form("exponential" if curve.scale.is_power else "power")
        fits = other.slope.side(0) < 0 and self._beats_the_line(other.fitted_logs)
        return other if fits else None

    @property
    def explanation(self) -> str:
        """The model that fits, in words; empty where none does."""
        scale = self.curve.scale
        x = f"(1/{scale.name})" if scale.towards == "zero" else scale.name
        floor = self.floor
        if self.levels_off and floor.has_rate:
            return f"it fits {floor.a:.3g} {x}^-{floor.b:.2f} plus a floor of {floor.c.value:.3g}"
        if self.levels_off:
            return f"it is level, at {floor.c.value:.3g}, too soon to show a rate"
        if self.other_form:
            other = self.other_form
            formula = other.scale.formula(other.slope.value)
            return f'it is closer to {formula}, so try form = "{other.scale.form}"'
        if self.has_log_factor:
            b, c = self.log_factor.b, self.log_factor.c
            return f"it fits {x}^-b (log {x})^c with b = {b.text(2)} and c = {c.text(1)}"
        return ""
