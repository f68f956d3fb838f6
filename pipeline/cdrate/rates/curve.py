"""One group's statistic against n: the line through its logarithms, and the checks on that line."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from cdrate.foundation.arrays import Floats, Ints
from cdrate.rates.bootstrap import Statistic, interval

FEWEST_POINTS, FEWEST_SEEDS = 3, 5
LACK_OF_FIT_LEVEL = 0.01
MILD_CURVATURE = (
    0.1  # local slopes that differ by less are one slope, however many seeds tell them apart
)
ROUNDING = 1e-9
FLOOR_EXPONENTS = np.arange(0.02, 2.001, 0.005)


class Interval(NamedTuple):
    """An estimate with its confidence interval, whose ends are NaN where there is none."""

    value: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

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

    @cached_property
    def estimates(self) -> Floats:
        """(1 + resample, x): the statistic, then its replicates."""
        return np.vstack([self.statistic.of(self.values), self.statistic.replicates(self.values)])

    @cached_property
    def runs(self) -> Ints:
        return np.count_nonzero(~np.isnan(self.values), axis=1)

    @cached_property
    def usable(self) -> Ints:
        """Points with a logarithm, in all but a trace of the resamples, and not far behind the rest in runs."""
        has_log = np.isfinite(self.estimates) & (self.estimates > 0)
        enough = self.runs >= min(FEWEST_SEEDS, self.runs.max())
        return np.flatnonzero((self.x > 0) & has_log[0] & (has_log.mean(axis=0) >= 0.99) & enough)

    @property
    def has_intervals(self) -> bool:
        return len(self.usable) >= 2 and self.runs[self.usable].min() >= FEWEST_SEEDS

    @cached_property
    def logs(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(self.estimates)

    def line(self, points: Ints) -> tuple[Floats, Floats]:
        """Least-squares slopes and intercepts through some points: the estimate's first, then the replicates'."""
        if len(points) < 2:
            return (np.full(len(self.logs), np.nan),) * 2
        log_x = np.log(self.x[points].astype(float))
        centred = log_x - log_x.mean()
        with np.errstate(invalid="ignore"):
            slopes = self.logs[:, points] @ centred / (centred @ centred)
            return slopes, self.logs[:, points].mean(axis=1) - slopes * log_x.mean()

    def summary(self, estimates: Floats, level: float = 0.95) -> Interval:
        """From the estimate followed by its replicates."""
        if not self.has_intervals or np.isnan(estimates[0]):
            return Interval(float(estimates[0]), math.nan, math.nan)
        return Interval(float(estimates[0]), *interval(estimates[1:], level))

    @cached_property
    def lack_of_fit(self) -> float:
        """The p-value of a Wald test that the logarithms lie on a line, with the bootstrap's covariance."""
        points = self.usable
        if len(points) < FEWEST_POINTS or not self.has_intervals:
            return math.nan
        if len(points) > 12:  # a covariance of many points is beyond the seeds to estimate
            points = points[np.linspace(0, len(points) - 1, 12).round().astype(int)]
        design = np.vander(np.log(self.x[points].astype(float)), 2)
        logs = self.logs[:, points]
        residuals = logs[np.isfinite(logs).all(axis=1)] @ np.linalg.svd(design)[0][:, 2:]
        degrees, seeds = len(points) - 2, int(self.runs[points].min())
        if seeds <= degrees:
            return math.nan
        covariance = np.atleast_2d(np.cov(residuals[1:], rowvar=False)) + ROUNDING**2 * np.eye(
            degrees
        )
        wald = residuals[0] @ np.linalg.solve(covariance, residuals[0])
        return float(
            fdtrc(degrees, seeds - degrees, wald * (seeds - degrees) / (degrees * (seeds - 1)))
        )

    def local_slopes(self) -> list[Interval]:
        """Between neighbours, and over each third and half of the range, where neighbours are too noisy."""
        points = self.usable
        windows = {(at, at + 1) for at in range(len(points) - 1)} if len(points) <= 12 else set()
        for parts in (2, 3):
            windows |= set(
                itertools.pairwise(
                    np.linspace(0, len(points) - 1, parts + 1).round().astype(int).tolist()
                )
            )
        return [self.summary(self.line(points[a : b + 1])[0]) for a, b in sorted(windows) if a < b]

    def verdict(self, bound: float, level: float = 0.95) -> str:
        if len(self.usable) < FEWEST_POINTS or not self.has_intervals:
            return "inconclusive"
        _, low, high = self.summary(self.line(self.usable)[0], level)
        side = _side(low, high, bound)
        if self.lack_of_fit < LACK_OF_FIT_LEVEL:
            local = self.local_slopes()
            spread = max(slope for slope, _, _ in local) - min(slope for slope, _, _ in local)
            if spread > MILD_CURVATURE and {_side(a, b, bound) for _, a, b in local} - {0, side}:
                return "not-a-power-law"
        if side:
            return "faster-than-bound" if side < 0 else "slower-than-bound"
        # For the bound -1/3 the rival is -1/2; another bound keeps that ratio.
        return "matches-bound" if _side(low, high, 1.5 * bound) else "inconclusive"

    def floor_model(self) -> tuple[Floats, Floats, Floats]:
        """a, b and c >= 0 of a x^-b + c by least relative squares, for the estimate and 200 replicates."""
        y = self.estimates[:201, self.usable]
        if len(self.usable) < 4:
            return (np.full(len(y), np.nan),) * 3
        with np.errstate(all="ignore"):
            first = float(self.x[self.usable[0]])
            powers, inverse = (self.x[self.usable, None] / first) ** -FLOOR_EXPONENTS, 1 / y
            pp, pc, cc = (
                inverse**2 @ powers**2,
                inverse**2 @ powers,
                (inverse**2).sum(axis=1, keepdims=True),
            )
            p1, c1 = inverse @ powers, inverse.sum(axis=1, keepdims=True)
            c = np.clip((pp * c1 - pc * p1) / (pp * cc - pc**2), 0, c1 / cc)
            a = (p1 - c * pc) / pp
            best = np.arange(len(y)), np.nan_to_num(a * p1 + c * c1).argmax(axis=1)
            b = FLOOR_EXPONENTS[best[1]]
            return a[best] * first**b, b, c[best]


def _side(low: float, high: float, value: float) -> int:
    """-1 if the interval lies below the value, 1 if above, 0 if it holds it."""
    return int(low > value + ROUNDING) - int(high < value - ROUNDING)
