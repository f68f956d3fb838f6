"""A statistic against one axis or several: the line through its logarithms, and the checks on that line."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from cdrate.foundation.arrays import Array, Floats, Ints, Mask
from cdrate.rates.bootstrap import DEFINED_SHARE, FEWEST_SEEDS, Replicates, interval, standard_error
from cdrate.rates.scale import Scale
from cdrate.rates.statistics import Statistic

FEWEST_POINTS = 3
MOST_TESTED_POINTS = 12  # a covariance of more is beyond the seeds to estimate
ROUNDING = 1e-9


class Interval(NamedTuple):
    """An estimate with its confidence interval, whose ends are NaN where there is none."""

    value: float
    low: float
    high: float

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


@dataclass(frozen=True, eq=False)
class Curve:
    """Slopes are along the first axis, with any others held fixed.

    Arrays of estimates have the estimate itself first, and then its replicates.
    """

    scales: tuple[Scale, ...]
    coordinates: tuple[Array, ...]  # of the points, on each axis
    values: Floats  # (point, seed)
    statistic: Statistic
    points: Floats  # the statistic of each
    replicates: Replicates
    excluded: Mask  # points that the line must not use, whatever their values
    level: float = 0.95
    shift: Floats | float = 0.0  # of the logarithms, to see whether a verdict rests on a doubt

    @property
    def scale(self) -> Scale:
        return self.scales[0]

    @property
    def x(self) -> Array:
        return self.coordinates[0]

    @property
    def is_joint(self) -> bool:
        return len(self.scales) > 1

    @cached_property
    def estimates(self) -> Floats:
        """(1 + replicate, point): the statistic, then the replicates that give intervals."""
        return np.vstack([self.points, self.replicates.for_intervals])

    @cached_property
    def runs(self) -> Ints:
        return np.count_nonzero(~np.isnan(self.values), axis=1)

    @cached_property
    def positions(self) -> Floats:
        """(point, axis): the regressors."""
        return np.column_stack(list(map(Scale.positions, self.scales, self.coordinates)))

    @cached_property
    def log_factors(self) -> Floats:
        """(point, axis): the logs of the stated factors."""
        return np.column_stack(list(map(Scale.log_factor, self.scales, self.coordinates)))

    @cached_property
    def is_on_scale(self) -> Mask:
        return np.asarray(np.isfinite(self.positions + self.log_factors).all(axis=1))

    @cached_property
    def has_runs(self) -> Mask:
        """Whether each point may be used, and is not far behind the others in runs."""
        fewest = self.statistic.fewest_seeds
        if self.runs.max() < fewest:
            fewest = min(FEWEST_SEEDS, self.runs.max())
        return (self.runs >= fewest) & ~self.excluded

    @cached_property
    def usable(self) -> Ints:
        """The points of the line, which have a logarithm in all but a trace of the replicates."""
        has_log = np.isfinite(self.estimates) & (self.estimates > 0)
        defined = has_log[0] & (has_log.mean(axis=0) >= DEFINED_SHARE)
        return np.flatnonzero(self.is_on_scale & defined & self.has_runs)

    @cached_property
    def sizes(self) -> Array:
        """The distinct values of the first axis on the line, in order towards the limit."""
        return np.unique(self.x[self.usable])[:: self.scale.direction]

    def at_sizes(self, first: int, last: int) -> Ints:
        """Return the points of the line from one of `sizes` to another."""
        return self.usable[np.isin(self.x[self.usable], self.sizes[first : last + 1])]

    @property
    def has_intervals(self) -> bool:
        return len(self.usable) > 0 and self.runs[self.usable].min() >= self.statistic.fewest_seeds

    @cached_property
    def logs(self) -> Floats:
        """Of the estimates, with the stated factors divided out."""
        return self._logs(self.estimates)

    @cached_property
    def plain_logs(self) -> Floats:
        """The same with the replicates that give standard errors and tests."""
        return self._logs(np.vstack([self.points, self.replicates.plain]))

    def _logs(self, estimates: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(estimates) - self.log_factors.sum(axis=1) + self.shift

    def point(self, at: int) -> Interval:
        if self.runs[at] < self.statistic.fewest_seeds:
            return Interval(float(self.points[at]), math.nan, math.nan)
        ends = self.statistic.interval(self.values[at], self.estimates[1:, at], self.level)
        return Interval(float(self.points[at]), *ends)

    def point_error(self, at: int) -> float:
        if self.runs[at] < self.statistic.fewest_seeds:
            return math.nan
        return standard_error(self.replicates.plain[:, at])

    def design(self, points: Ints) -> Floats:
        """Return a column of ones, and then the positions about their mean."""
        positions = self.positions[points]
        return np.column_stack([np.ones(len(points)), positions - positions.mean(axis=0)])

    def coefficients(self, points: Ints, logs: Floats | None = None) -> Floats:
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

    def slopes(self, points: Ints, logs: Floats | None = None) -> Floats:
        return self.coefficients(points, logs)[1]

    @cached_property
    def line(self) -> Floats:
        """The coefficients over all usable points."""
        return self.coefficients(self.usable)

    @cached_property
    def slope(self) -> Interval:
        return self.summary(self.line[1])

    @property
    def slope_error(self) -> float:
        if not self.has_intervals:
            return math.nan
        return standard_error(self.slopes(self.usable, self.plain_logs)[1:])

    @property
    def fitted_logs(self) -> Floats:
        """The log of the fitted model at each point, with the stated factors."""
        with np.errstate(invalid="ignore"):
            return (
                self.line[0, 0] + self.positions @ self.line[1:, 0] + self.log_factors.sum(axis=1)
            )

    def summary(self, estimates: Floats, level: float | None = None) -> Interval:
        """Return the interval of an estimate that is followed by its replicates."""
        if not self.has_intervals or np.isnan(estimates[0]):
            return Interval(float(estimates[0]), math.nan, math.nan)
        return Interval(float(estimates[0]), *interval(estimates[1:], level or self.level))

    def in_form(self, form: str) -> "Curve":
        """Return the same points with another form along the first axis."""
        return replace(self, scales=(replace(self.scale, form=form), *self.scales[1:]))

    @cached_property
    def lack_of_fit(self) -> float:
        """The p-value of a test that the logarithms lie on a line."""
        return self.test_of_fit()

    def test_of_fit(self, term: Floats | None = None) -> float:
        """Return the p-value of a Wald test of the line, to which a term may be added at each point.

        Along one axis it tests every residual. A joint grid has too many, so there it tests the
        squares and products of the positions.
        """
        points = self.usable
        if not self.has_intervals:
            return math.nan
        if len(points) > MOST_TESTED_POINTS and not self.is_joint:
            points = points[np.linspace(0, len(points) - 1, MOST_TESTED_POINTS).round().astype(int)]
        design = self.design(points)
        departures = np.eye(len(points))
        if self.is_joint:
            pairs = itertools.combinations_with_replacement(design.T[1:], 2)
            departures = np.column_stack([one * other for one, other in pairs])
            departures /= np.linalg.norm(departures, axis=0).clip(ROUNDING)
        if term is not None:
            design = np.column_stack([design, term[points]])
        departures -= design @ np.linalg.pinv(design) @ departures
        directions, lengths, _ = np.linalg.svd(departures, full_matrices=False)
        contrasts = directions[:, lengths > math.sqrt(ROUNDING)]
        degrees = contrasts.shape[1]
        seeds = int(self.runs[points].min())
        if not 0 < degrees < seeds:
            return math.nan
        logs = self.plain_logs[:, points]
        residuals = logs[np.isfinite(logs).all(axis=1)] @ contrasts
        covariance = np.atleast_2d(np.cov(residuals[1:], rowvar=False))
        # Some contrasts may have no variance, as among shares that are all 1.
        variances, axes = np.linalg.eigh(covariance)
        wald = np.sum((residuals[0] @ axes) ** 2 / (variances.clip(0) + ROUNDING**2))
        hotelling = wald * (seeds - degrees) / (degrees * (seeds - 1))
        return float(fdtrc(degrees, seeds - degrees, hotelling))

    @cached_property
    def local_slopes(self) -> dict[tuple[int, int], Interval]:
        """Slopes over stretches of `sizes`, by their first and last positions.

        They run between neighbours and, as those can be too noisy, over each half and third of the range.
        """
        count = len(self.sizes)
        windows = set(itertools.pairwise(range(count))) if count <= MOST_TESTED_POINTS else set()
        for parts in (2, 3):
            cuts = np.linspace(0, count - 1, parts + 1).round().astype(int)
            windows |= set(itertools.pairwise(cuts.tolist()))
        slopes = {each: self.summary(self.slopes(self.at_sizes(*each))) for each in sorted(windows)}
        return {each: slope for each, slope in slopes.items() if not math.isnan(slope.value)}

    @cached_property
    def crossed_slopes(self) -> list[Interval]:
        """In a joint fit, the slopes over the lower and the upper half of each other axis."""
        slopes = []
        for column in self.positions[self.usable].T[1:]:
            middle = np.median(np.unique(column))
            for half in (column <= middle, column >= middle):
                slopes.append(self.summary(self.slopes(self.usable[half])))
        return [slope for slope in slopes if not math.isnan(slope.value)]
