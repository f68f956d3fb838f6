"""What explains a curve that is no straight line: a floor, a power of the logarithm, or the other form."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.rates.curve import FEWEST_POINTS, UNKNOWN, Curve, Interval
from cdrate.rates.limit import PENALTY

FEWEST_FOR_A_BEND = 4
FLOOR_EXPONENTS = np.geomspace(0.02, 20, 120)
FINE_STEPS = np.linspace(0.93, 1.07, 120)  # around the best of those
FLOOR_REPLICATES = 400
VISIBLE_SHARE = 0.05  # of the floor, for the falling term to show at a point
FLOOR_SHARE = 1 / 3  # of the last point: a second-order term can imitate a smaller floor
CLEAR_GAIN = 2.7  # in chi^2, from one more parameter that cannot be negative: a test at 5%
FITS = 0.01  # the p-value from which a model fits
NO_FIT = 0.001
# Slopes that change by less over the whole range are one slope, however many seeds tell them apart.
MILD_CURVATURE = 0.1
RESIDUAL_OF_CURVATURE = 0.05  # of a parabola from its line, for a unit range and change of slope
USUAL_BOUND = 1 / 3  # which the sizes of slopes here suit
NO_INTERVAL = Interval(math.nan)


def unit_of(curve: Curve) -> float:
    """An exponential slope has units, so the sizes of slopes are scaled to its bound or to itself."""
    if curve.scale.is_power:
        return 1.0
    bound = abs(curve.scale.bound)
    return (bound if bound > 0 else abs(curve.slope.value)) / USUAL_BOUND


class Floor(NamedTuple):
    """The model a x^-b + c, with 1/x in place of x along an axis that runs towards zero."""

    a: float
    b: float
    c: Interval
    has_rate: bool  # false where the curve is level almost at once, so that any large b would fit

    def at(self, x: Floats) -> Floats:
        return self.a * x**-self.b + self.c.value


def _floor_fits(
    x: Floats, values: Floats, errors: Floats, exponents: Floats
) -> tuple[Floats, Floats, Floats]:
    """Fit a exp(-b (x - x_0)) + c to each row by least relative squares, with c >= 0 and b from a grid."""
    powers = np.exp(-np.outer(x - x[0], exponents))
    # The normal equations (row, b) for the columns power / value and 1 / value, against 1.
    weights, targets = (values * errors) ** -2, 1 / (values * errors**2)
    power_power, power_level = weights @ powers**2, weights @ powers
    level_level = weights.sum(axis=1, keepdims=True)
    power_one, level_one = targets @ powers, targets.sum(axis=1, keepdims=True)
    determinant = power_power * level_level - power_level**2
    c = (power_power * level_one - power_level * power_one) / determinant
    c = np.clip(c, 0, level_one / level_level)
    a = (power_one - c * power_level) / power_power
    best = np.nan_to_num(a * power_one + c * level_one).argmax(axis=1)
    rows = np.arange(len(best))
    return a[rows, best], exponents[best], c[rows, best]


class LogFactor(NamedTuple):
    """The model a x^-b (log x)^c, with x as in `Floor`. c includes any stated power."""

    a: float
    b: Interval
    c: Interval
    lack_of_fit: float


@dataclass(frozen=True, eq=False)
class Shape:
    """Whether a curve bends, and which of those models explains it."""

    curve: Curve

    @cached_property
    def floor(self) -> Floor:
        curve = self.curve
        is_one_power = curve.scale.is_power and not curve.is_joint
        if curve.errors_from == UNKNOWN or curve.size_count < FEWEST_POINTS or not is_one_power:
            return Floor(math.nan, math.nan, NO_INTERVAL, False)
        x = curve.noisy.x
        # Evenly through the replicates, which come in order of their spread.
        rows = np.linspace(0, len(curve.logs) - 1, FLOOR_REPLICATES + 1).round().astype(int)
        with np.errstate(all="ignore"):
            values = np.exp(curve.binned(curve.logs[rows] + curve.log_factors))
            errors = np.sqrt(curve.noisy.covariance.diagonal())
            rough = _floor_fits(x, values[:1], errors, FLOOR_EXPONENTS)[1][0]
            a, b, c = _floor_fits(x, values, errors, np.append(FLOOR_EXPONENTS, rough * FINE_STEPS))
            falling = a[0] * np.exp(-b[0] * (x - x[0]))
            constant = float(a[0] * np.exp(b[0] * x[0]))
        has_rate = b[0] < FLOOR_EXPONENTS[-1] and np.sum(falling > VISIBLE_SHARE * c[0]) >= 2
        return Floor(constant, float(b[0]), curve.summary(c), bool(has_rate))

    @cached_property
    def log_factor(self) -> LogFactor:
        curve = self.curve
        points = curve.usable
        log_x = curve.scale.direction * curve.positions[:, 0]
        is_defined = curve.scale.is_power and (log_x[points] > 0).all()
        if curve.size_count < FEWEST_FOR_A_BEND or not is_defined:
            return LogFactor(math.nan, NO_INTERVAL, NO_INTERVAL, math.nan)
        with np.errstate(all="ignore"):
            term = np.log(log_x)
            design = np.column_stack([np.ones(len(term)), -log_x, term, curve.positions[:, 1:]])
            log_a, b, c, *_ = np.linalg.pinv(design[points]) @ curve.logs[:, points].T
            a = float(np.exp(log_a[0]))
        chance = curve.test_of_fit(term) if curve.has_intervals else math.nan
        return LogFactor(a, curve.summary(b), curve.summary(c + curve.scale.log_power), chance)

    @cached_property
    def _allowance(self) -> float:
        """The residuals that mild curvature leaves. A steep line is allowed more, in proportion."""
        curve = self.curve
        steepness = np.fmax(unit_of(curve), abs(curve.line(curve.usable, curve.logs[:1])[1, 0]))
        return MILD_CURVATURE * steepness * np.ptp(curve.noisy.x) * RESIDUAL_OF_CURVATURE

    @cached_property
    def bends(self) -> bool:
        """Whether a straight line fails by more than mild curvature would explain."""
        curve = self.curve
        if curve.errors_from == UNKNOWN or math.isnan(curve.slope.value):
            return False
        return curve.test_of_fit(allowance=self._allowance) < FITS

    @cached_property
    def may_level_off(self) -> bool:
        """Whether a floor is a large part of the last point, beats a line, and fits as well as any candidate."""
        curve = self.curve
        if not self.floor.c.value >= FLOOR_SHARE * curve.points[curve.usable[-1]]:
            return False
        noisy, allowance = curve.noisy, self._allowance
        with np.errstate(all="ignore"):
            fitted = np.log(self.floor.at(np.exp(noisy.x))) - curve.binned(curve.log_factors)
        # The floor's fitted values may be shifted to fit best.
        misfit = replace(noisy, y=noisy.y - fitted).misfit(np.ones((len(fitted), 1)), allowance)
        of_a_line = noisy.misfit(np.vander(noisy.x, 2), allowance)
        best = (curve.average.misfits(allowance) + curve.average.penalties).min()
        return misfit + CLEAR_GAIN < of_a_line and misfit + 3 * PENALTY <= best + PENALTY

    @property
    def levels_off(self) -> bool:
        return self.bends and self.curve.size_count >= FEWEST_FOR_A_BEND and self.may_level_off

    @cached_property
    def other_form(self) -> Curve | None:
        """The curve as exponential decay where a power law bends, or the reverse, if that is straight."""
        curve = self.curve
        if not self.bends or curve.scale.towards == "zero":
            return None
        form = "exponential" if curve.scale.is_power else "power"
        scales = (replace(curve.scale, form=form, bound=math.nan), *curve.scales[1:])
        other = replace(curve, axes=dict(zip(scales, curve.coordinates, strict=True)))
        is_straight = other.errors_from != UNKNOWN and not Shape(other).bends
        has_enough = other.size_count >= FEWEST_FOR_A_BEND
        return other if has_enough and is_straight and other.judged_slope.side(0) < 0 else None

    @cached_property
    def has_no_rate(self) -> bool:
        """Whether it levels off, has the other form, or fits none of the models behind its slope."""
        curve = self.curve
        if not self.bends:
            return False
        if curve.is_one_line or self.levels_off or self.other_form:
            return True
        has_a_test = curve.size_count >= FEWEST_FOR_A_BEND
        return has_a_test and curve.average.best_fit(self._allowance) < NO_FIT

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
        _, b, c, chance = self.log_factor
        if self.curve.lack_of_fit < FITS <= chance and b.low > 0:
            return f"it also fits {x}^-b (log {x})^c with b = {b.text(2)} and c = {c.text(1)}"
        return ""
