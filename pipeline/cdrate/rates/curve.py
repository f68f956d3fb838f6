"""A statistic against one axis or several, and the slope of its logarithm."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array, Floats, Ints, Mask
from cdrate.rates import orders
from cdrate.rates.bootstrap import (
    DEFINED_SHARE,
    FEWEST_SEEDS,
    Replicates,
    interval,
    normal_replicates,
    standard_error,
)
from cdrate.rates.limit import AverageOfFits
from cdrate.rates.noise import NoisyLogs, bins_of, residual_noise
from cdrate.rates.scale import AUTO, ROUNDING, Scale
from cdrate.rates.statistics import Statistic

FEWEST_POINTS = 3
# Where a curve's errors come from.
SEEDS, RESIDUALS, NO_NOISE, UNKNOWN = "seeds", "residuals", "deterministic", "none"
SMOOTHNESS = 0.01  # the error that the logs of a deterministic curve are given, to compare shapes
FEWEST_FOR_A_PARABOLA = 5
CENTRAL = 0.6827  # the share of a normal within one standard error


class Interval(NamedTuple):
    """An estimate with its confidence interval, whose ends are NaN where there is none."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def side(self, value: float, margin: float = 0.0) -> int:
        """-1 if the interval lies below the value by over the margin, 1 if above, and otherwise 0."""
        margin += ROUNDING
        return int(self.low > value + margin) - int(self.high < value - margin)

    def text(self, digits: int = 3) -> str:
        if math.isnan(self.value):
            return ""
        span = "" if math.isnan(self.low) else f" [{self.low:.{digits}f}, {self.high:.{digits}f}]"
        return f"{self.value:.{digits}f}{span}"


@dataclass(eq=False)
class Curve:
    """Slopes are along the first axis, with any others held fixed.

    Arrays of estimates have the estimate itself first, and then its replicates.
    """

    axes: dict[Scale, Array]  # the points' coordinates on each
    values: Floats  # (point, seed)
    statistic: Statistic
    replicates: Replicates
    excluded: Mask  # points that no line may use, whatever their values
    level: float
    shift: Floats | float = 0.0  # of the logarithms, to see whether a verdict rests on a doubt
    other_logs: Replicates | None = None  # to fit in place of its own, at the same points

    def __post_init__(self) -> None:
        self.scales, self.coordinates = tuple(self.axes), tuple(self.axes.values())
        self.scale = self.scales[0]
        self.x = self.coordinates[0]
        self.is_joint = len(self.scales) > 1
        # Whether its slope is that of a plain line, and not the limit's.
        self.is_one_line = self.is_joint or self.scale.window != AUTO

        self.points = self.statistic.of(self.values)
        self.runs = np.count_nonzero(~np.isnan(self.values), axis=1)
        axes = self.scales, self.coordinates
        self.positions = np.column_stack(list(map(Scale.positions, *axes)))  # (point, axis)
        self.log_factors = np.sum(list(map(Scale.log_factor, *axes)), axis=0)  # the stated ones
        self.is_on_scale = np.isfinite(self.positions.sum(axis=1) + self.log_factors)
        self.is_in_window = np.all(list(map(Scale.includes, *axes)), axis=0)

    # Its points.

    @cached_property
    def estimates(self) -> Floats:
        """(1 + replicate, point): the statistic, then the replicates that give intervals."""
        return np.vstack([self.points, self.replicates.for_intervals])

    def point(self, at: int) -> Interval:
        if self.runs[at] < self.statistic.fewest_seeds:
            return Interval(float(self.points[at]))
        ends = self.statistic.interval(self.values[at], self.estimates[1:, at], self.level)
        return Interval(float(self.points[at]), *ends)

    def point_error(self, at: int) -> float:
        if self.runs[at] < self.statistic.fewest_seeds:
            return math.nan
        return standard_error(self.replicates.plain[:, at])

    def _logs_of(self, estimates: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(estimates) - self.log_factors + self.shift

    # Which of them the slope rests on.

    @cached_property
    def has_runs(self) -> Mask:
        """Whether each point may be used, and is not far behind the others in runs."""
        fewest = self.statistic.fewest_seeds
        if self.runs.max() < fewest:
            fewest = min(FEWEST_SEEDS, self.runs.max())
        return (self.runs >= fewest) & ~self.excluded

    @cached_property
    def sound(self) -> Ints:
        """The points with a logarithm in all but a trace of the replicates, in order towards the limit."""
        has_log = np.isfinite(self.estimates) & (self.estimates > 0)
        is_steady = has_log.mean(axis=0) >= DEFINED_SHARE
        is_steady |= self.runs < self.statistic.fewest_seeds
        points = np.flatnonzero(self.is_on_scale & has_log[0] & is_steady & self.has_runs)
        return points[np.argsort(self.onward(points), kind="stable")]

    @cached_property
    def usable(self) -> Ints:
        """Those within the window, and before any floor of rounding errors."""
        points = self.sound[self.is_in_window[self.sound]]
        if self.is_one_line or not self._has_one_value(points) or len(points) <= FEWEST_POINTS:
            return points
        with np.errstate(all="ignore"):
            count = orders.before_round_off(self.onward(points), np.log(self.points[points]))
        return points[:count]

    def onward(self, points: Ints) -> Floats:
        """Return positions on the first axis, signed so that they grow towards the limit."""
        return self.scale.direction * self.positions[points, 0]

    def _has_one_value(self, points: Ints) -> bool:
        values = self.values[points]
        return len(points) > 0 and (np.nanmin(values, axis=1) == np.nanmax(values, axis=1)).all()

    @cached_property
    def size_count(self) -> int:
        return len(np.unique(self.x[self.usable]))

    # Their noise.

    @cached_property
    def errors_from(self) -> str:
        points = self.usable
        if not len(points):
            return UNKNOWN
        has_one_value = self._has_one_value(points)
        fewest_runs = self.runs[points].min()
        varies = (self.replicates.plain[:, points] != self.points[points]).any()
        if fewest_runs >= self.statistic.fewest_seeds and varies and not has_one_value:
            return SEEDS
        if self.size_count < FEWEST_POINTS or len(points) <= 1 + len(self.scales):
            return UNKNOWN
        if has_one_value and not self.is_joint:
            with np.errstate(all="ignore"):
                if fewest_runs > 1 or orders.is_converging(self.local_orders):
                    return NO_NOISE
        return RESIDUALS

    @property
    def has_intervals(self) -> bool:
        return self.errors_from in (SEEDS, RESIDUALS)

    @cached_property
    def local_orders(self) -> Floats:
        """The slopes between neighbouring sizes, in order towards the limit."""
        points = self.usable
        return np.diff(self._logs_of(self.points)[points]) / np.diff(self.positions[points, 0])

    @cached_property
    def _bins(self) -> Floats:
        """(bin, usable point)."""
        return np.eye(len(self.usable)) if self.is_joint else bins_of(self.onward(self.usable))

    @cached_property
    def _smooth_design(self) -> Floats:
        """A shape that is loose enough to leave only noise in its residuals."""
        design = self._bins @ self.design(self.usable)
        if self.is_joint or len(design) < FEWEST_FOR_A_PARABOLA:
            return design
        return np.column_stack([design, design[:, 1] ** 2])

    @cached_property
    def all_logs(self) -> Replicates:
        """Each (1 + replicate, point), with the stated factors divided out."""
        if self.other_logs is not None:
            return self.other_logs
        logs = self._logs_of(self.points)
        if self.errors_from in (SEEDS, UNKNOWN):
            return Replicates(*(np.vstack([logs, self._logs_of(each)]) for each in self.replicates))
        bins = self._bins
        if self.errors_from == RESIDUALS:
            members = None if self.is_joint else (bins > 0).sum(axis=1)
            noise = residual_noise(self._smooth_design, bins @ logs[self.usable], members)
        else:
            noise = Replicates(*[SMOOTHNESS * normal_replicates(len(bins), 1).plain] * 2)
        found = np.tile(logs, (2, 1 + len(noise.plain), 1))
        found[:, 1:, self.usable] += np.array(noise) @ (bins > 0)
        return Replicates(*found)

    @property
    def logs(self) -> Floats:
        """With the replicates that give intervals."""
        return self.all_logs.for_intervals

    def binned(self, logs: Floats) -> Floats:
        """Return the columns of the usable points, averaged among neighbours if they are many."""
        with np.errstate(invalid="ignore"):
            return logs[..., self.usable] @ self._bins.T

    @cached_property
    def noisy(self) -> NoisyLogs:
        """The logs at the usable points, ready to be fitted."""
        x = self._bins @ self.onward(self.usable)
        runs = self._bins @ self.runs[self.usable]
        degrees = self.statistic.degrees(runs)
        total = degrees.sum() / 2
        if self.errors_from != SEEDS:  # the replicates come from a model, which needs no shrinking
            runs, degrees = np.ones(len(x)), np.full(len(x), 1e6)
            total = len(x) - self._smooth_design.shape[1] if self.errors_from == RESIDUALS else 1e6
        logs = self.binned(self.all_logs.plain)
        return NoisyLogs(x, logs[0], logs[1:], runs, degrees, total)

    def summary(self, estimates: Floats) -> Interval:
        """Return the interval of an estimate that is followed by its replicates."""
        if not self.has_intervals or np.isnan(estimates[0]):
            return Interval(float(estimates[0]))
        return Interval(float(estimates[0]), *interval(estimates[1:], self.level))

    # Plain lines.

    def design(self, points: Ints) -> Floats:
        """Return a column of ones, and then the positions about their mean."""
        positions = self.positions[points]
        return np.column_stack([np.ones(len(points)), positions - positions.mean(axis=0)])

    def line(self, points: Ints, logs: Floats | None = None) -> Floats:
        """Return the least-squares intercept, and then the slope on each axis, as (1 + axis, estimate).

        All are NaN where these points do not determine them.
        """
        logs = self.logs if logs is None else logs
        count = 1 + len(self.scales)
        if len(points) < count or np.linalg.matrix_rank(self.design(points), rtol=ROUNDING) < count:
            return np.full((count, len(logs)), np.nan)
        with np.errstate(invalid="ignore"):
            found = np.linalg.pinv(self.design(points)) @ logs[:, points].T
            found[0] -= self.positions[points].mean(axis=0) @ found[1:]
        return found

    @property
    def overall_slope(self) -> Interval:
        slopes = self.line(self.sound)[1]
        has_errors = self.errors_from == SEEDS or len(self.sound) == len(self.usable)
        return self.summary(slopes) if has_errors else Interval(float(slopes[0]))

    # The slope.

    @property
    def is_averaged(self) -> bool:
        return self.has_intervals and not self.is_one_line and self.size_count >= FEWEST_POINTS

    @cached_property
    def average(self) -> AverageOfFits:
        return AverageOfFits(self.noisy, has_terms=self.scale.is_power)

    @property
    def final_logs(self) -> Floats:
        """The level that its logs tend to, if they have no slope; or for a plain line, their mean."""
        if not self.is_averaged:
            return self.logs[:, self.usable].mean(axis=1)
        average = AverageOfFits(self.noisy, has_terms=self.scale.is_power, has_slope=False)
        return average.last_logs(self.binned(self.logs[1:]))

    @property
    def _last_points(self) -> Ints:
        """The points of the line, where there is no average of fits."""
        is_an_order = self.errors_from == NO_NOISE and not self.is_one_line
        return self.usable[-2:] if is_an_order else self.usable

    @cached_property
    def coefficients(self) -> Floats:
        """The intercept and the slopes. The limit's line passes through the fitted value at the last size."""
        if not self.is_averaged:
            return self.line(self._last_points)
        replicates = self.binned(self.logs[1:])
        slopes = self.average.slopes(replicates)
        intercepts = self.average.last_logs(replicates) - slopes * self.noisy.x[-1]
        return np.array([intercepts, self.scale.direction * slopes])

    @cached_property
    def slope(self) -> Interval:
        return self.summary(self.coefficients[1])

    @cached_property
    def constant(self) -> Interval:
        with np.errstate(over="ignore"):
            return self.summary(np.exp(self.coefficients[0]))

    @property
    def slope_error(self) -> float:
        if not self.has_intervals:
            return math.nan
        if not self.is_averaged:
            return standard_error(self.line(self.usable, self.all_logs.plain)[1, 1:])
        low, high = interval(self.average.slopes(self.noisy.replicates)[1:], CENTRAL)
        return (high - low) / 2

    @cached_property
    def judged_slope(self) -> Interval:
        """What a verdict compares with the bound: the slope's interval, or else the range of the local orders."""
        if self.errors_from != NO_NOISE:
            return self.slope
        if self.is_one_line:
            return Interval(self.slope.value, self.local_orders.min(), self.local_orders.max())
        return Interval(self.slope.value, *orders.range_of_the_limit(self.local_orders))

    @cached_property
    def weights(self) -> Floats:
        """For each point, the share of the averaged fits that use it."""
        weights = np.zeros(len(self.points))
        if self.is_averaged:
            weights[self.usable] = self.average.weights @ self.average.windows @ (self._bins > 0)
        else:
            weights[self._last_points] = 1
        return weights

    # The test of a straight line.

    def test_of_fit(self, term: Floats | None = None, allowance: float = 0.0) -> float:
        """Return the p-value of a plain line through the usable points, perhaps with one more term.

        Each log may be off by the allowance, besides its noise. A joint grid has too many residuals to
        test, so there it tests the squares and products of the positions.
        """
        if self.errors_from == UNKNOWN:
            return math.nan
        design = self.design(self.usable)
        pairs = list(itertools.combinations_with_replacement(design.T[1:], 2))
        if term is not None:
            design = np.column_stack([design, term[self.usable]])
        design = self._bins @ design
        degrees = len(design) - np.linalg.matrix_rank(design)
        misfit = self.noisy.misfit(design, allowance) if degrees else math.nan
        if self.is_joint and degrees:
            curved = np.column_stack([design, *(one * other for one, other in pairs)])
            degrees -= len(design) - np.linalg.matrix_rank(curved)
            misfit -= self.noisy.misfit(curved, allowance)
        return float(self.noisy.chance_of(max(misfit, 0), degrees)) if degrees else math.nan

    @cached_property
    def lack_of_fit(self) -> float:
        return self.test_of_fit() if self.has_intervals else math.nan
