"""One group's statistic against n: the line through its logarithms, and the checks on that line."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from cdrate.foundation.arrays import Floats, Ints, Mask
from cdrate.rates.bootstrap import (
    DEFINED_SHARE,
    FEWEST_SEEDS,
    Replicates,
    Statistic,
    interval,
    quantile_interval,
    standard_error,
)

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

    def side(self, value: float) -> int:
        """-1 if the interval lies below the value, 1 if above, and otherwise 0."""
        return int(self.low > value + ROUNDING) - int(self.high < value - ROUNDING)

    def text(self, digits: int = 3) -> str:
        if math.isnan(self.value):
            return ""
        span = "" if math.isnan(self.low) else f" [{self.low:.{digits}f}, {self.high:.{digits}f}]"
        return f"{self.value:.{digits}f}{span}"


@dataclass(frozen=True, eq=False)
class Curve:
    x: Floats
    values: Floats  # (x, seed)
    statistic: Statistic
    excluded: Mask  # points that the line must not use, whatever their values

    @cached_property
    def _replicates(self) -> Replicates:
        return self.statistic.replicates(self.values)

    @cached_property
    def points(self) -> Floats:
        return self.statistic.of(self.values)

    @cached_property
    def estimates(self) -> Floats:
        """(1 + replicate, x): the statistic, then the replicates that give intervals."""
        return np.vstack([self.points, self._replicates.for_intervals])

    @cached_property
    def runs(self) -> Ints:
        return np.count_nonzero(~np.isnan(self.values), axis=1)

    @cached_property
    def usable(self) -> Ints:
        """Points with a logarithm in all but a trace of the replicates, and not far behind in runs."""
        has_log = np.isfinite(self.estimates) & (self.estimates > 0)
        defined = has_log[0] & (has_log.mean(axis=0) >= DEFINED_SHARE)
        fewest = self.statistic.fewest_seeds
        if self.runs.max() < fewest:
            fewest = min(FEWEST_SEEDS, self.runs.max())
        return np.flatnonzero((self.x > 0) & defined & (self.runs >= fewest) & ~self.excluded)

    @property
    def has_intervals(self) -> bool:
        return len(self.usable) >= 2 and self.runs[self.usable].min() >= self.statistic.fewest_seeds

    @cached_property
    def logs(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(self.estimates)

    @cached_property
    def _plain_logs(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(np.vstack([self.points, self._replicates.plain]))

    def point(self, at: int) -> Interval:
        if self.runs[at] < self.statistic.fewest_seeds:
            return Interval(float(self.points[at]), math.nan, math.nan)
        level = self.statistic.level
        ends = (
            interval(self.estimates[1:, at])
            if level is None
            else quantile_interval(self.values[at], level)
        )
        return Interval(float(self.points[at]), *ends)

    def point_error(self, at: int) -> float:
        if self.runs[at] < self.statistic.fewest_seeds:
            return math.nan
        return standard_error(self._replicates.plain[:, at])

    def line(self, points: Ints) -> tuple[Floats, Floats]:
        """Least-squares slopes and intercepts: the estimate's first, then the replicates'."""
        return self._line(self.logs, points)

    def _line(self, logs: Floats, points: Ints) -> tuple[Floats, Floats]:
        if len(points) < 2:
            unknown = np.full(len(logs), np.nan)
            return unknown, unknown
        log_x = np.log(self.x[points].astype(float))
        centred = log_x - log_x.mean()
        with np.errstate(invalid="ignore"):
            slopes = logs[:, points] @ centred / (centred @ centred)
            return slopes, logs[:, points].mean(axis=1) - slopes * log_x.mean()

    @property
    def slope_error(self) -> float:
        if not self.has_intervals:
            return math.nan
        return standard_error(self._line(self._plain_logs, self.usable)[0][1:])

    def summary(self, estimates: Floats, level: float = 0.95) -> Interval:
        """From the estimate followed by its replicates."""
        if not self.has_intervals or np.isnan(estimates[0]):
            return Interval(float(estimates[0]), math.nan, math.nan)
        return Interval(float(estimates[0]), *interval(estimates[1:], level))

    @cached_property
    def lack_of_fit(self) -> float:
        """The p-value of a test that the logarithms lie on a line."""
        return self.test_of_fit(lambda x: np.vander(np.log(x), 2))

    def test_of_fit(self, design_at: Callable[[Floats], Floats]) -> float:
        """The p-value of a Wald test that the logarithms are linear in the columns of a design."""
        points = self.usable
        if not self.has_intervals:
            return math.nan
        if len(points) > MOST_TESTED_POINTS:
            points = points[np.linspace(0, len(points) - 1, MOST_TESTED_POINTS).round().astype(int)]
        design = design_at(self.x[points].astype(float))
        degrees = len(points) - design.shape[1]
        seeds = int(self.runs[points].min())
        if not 0 < degrees < seeds:
            return math.nan
        logs = self._plain_logs[:, points]
        contrasts = np.linalg.svd(design)[0][:, -degrees:]
        residuals = logs[np.isfinite(logs).all(axis=1)] @ contrasts
        covariance = np.atleast_2d(np.cov(residuals[1:], rowvar=False))
        covariance += ROUNDING**2 * np.eye(degrees)
        wald = residuals[0] @ np.linalg.solve(covariance, residuals[0])
        hotelling = wald * (seeds - degrees) / (degrees * (seeds - 1))
        return float(fdtrc(degrees, seeds - degrees, hotelling))

    @cached_property
    def local_slopes(self) -> list[Interval]:
        """Between neighbours, and, as those can be too noisy, over each half and third of the range."""
        points = self.usable
        windows = set()
        if len(points) <= MOST_TESTED_POINTS:
            windows = set(itertools.pairwise(range(len(points))))
        for parts in (2, 3):
            cuts = np.linspace(0, len(points) - 1, parts + 1).round().astype(int)
            windows |= set(itertools.pairwise(cuts.tolist()))
        return [
            self.summary(self.line(points[first : last + 1])[0])
            for first, last in sorted(windows)
            if first < last
        ]
