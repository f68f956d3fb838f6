"""A statistic over seeds, and replicates of it that show its sampling error.

Replicates perturb whole seeds, in a way that depends on the number of seeds alone. So they keep the
pairing between values of n, and between groups.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, betaincinv, chdtri, stdtrit

from cdrate.foundation.arrays import Array, Floats, Ints
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream

RESAMPLES = 2000
MANY_SEEDS = 5000
RESAMPLES_FOR_MANY = 500
BATCH_WEIGHTS = 2**22
FEWEST_SEEDS = 5
# The chance that all runs fall on one side of a quantile, where no interval from them can hold it.
MOST_ONE_SIDED = 0.065
# A small sample misses the tail of skewed errors. So a mean's interval reaches higher, by this many
# times the squared share of the largest run. The factor is from simulations of skewed laws.
UNSEEN_TAIL = 3.5
FEW_FOR_A_QUANTILE = 10  # with fewer runs, the bootstrap's spread is too small
DEFINED_SHARE = 0.99
LEAST_TAIL = 0.002
MOMENTS = {"mean": "mean", "rms": "RMS", "bias": "bias", "sd": "standard deviation"}


class Replicates(NamedTuple):
    """Each (replicate, row)."""

    plain: Floats  # for standard errors and tests
    for_intervals: Floats


@dataclass(frozen=True)
class Statistic:
    name: str
    level: float | None = None  # for quantiles

    @classmethod
    def parse(cls, given: str | float) -> "Statistic":
        if given in MOMENTS:
            return cls(str(given))
        try:
            level = 0.5 if given == "median" else float(given)
        except (TypeError, ValueError):
            level = math.nan
        if not 0 < level < 1:
            raise InputError(
                f"statistic {given!r} is not known; use median, mean, rms, bias, sd, "
                "or a quantile such as 0.9"
            )
        return cls("median" if level == 0.5 else f"q{100 * level:g}", level)

    @property
    def in_words(self) -> str:
        if self.level in (None, 0.5):
            return MOMENTS.get(self.name, self.name)
        return f"{self.level:g} quantile"

    @property
    def fewest_seeds(self) -> int:
        """For an interval."""
        if self.level is None:
            return FEWEST_SEEDS
        larger = max(self.level, 1 - self.level)
        seeds = max(FEWEST_SEEDS, math.floor(math.log(MOST_ONE_SIDED) / math.log(larger)))
        while larger**seeds + (1 - larger) ** seeds > MOST_ONE_SIDED:
            seeds += 1
        return seeds

    def of(self, values: Floats) -> Floats:
        """One value for each row. NaN stands for a missing run; +inf takes part."""
        return self.weighted(values, np.ones((1, values.shape[1])))[0]

    def weighted(self, values: Floats, weights: Floats) -> Floats:
        """(resample, row), each seed counting as often as its weight says."""
        totals = weights @ ~np.isnan(values).T
        with np.errstate(all="ignore"):
            if self.level is not None:
                rows = zip(values, totals.T, strict=True)
                return np.column_stack([self._quantile(row, total, weights) for row, total in rows])
            powers = self.terms(values)
            means = weights @ np.where(np.isfinite(powers), powers, 0).T / totals
            means[weights @ np.isinf(powers).T > 0] = np.inf
            if self.is_a_root:
                return np.sqrt(means)
            return np.abs(means) if self.name == "bias" else means

    @property
    def is_a_root(self) -> bool:
        """Whether it is the square root of the mean of its terms."""
        return self.name in ("rms", "sd")

    def terms(self, values: Floats) -> Floats:
        """Return what each run adds to the mean behind a statistic that is no quantile."""
        if self.name in ("mean", "rms"):
            return values**2 if self.is_a_root else values
        finite = np.isfinite(values)
        runs = finite.sum(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            centres = np.sum(values, axis=1, where=finite, keepdims=True) / runs
            if self.name == "sd":
                return (values - np.nan_to_num(centres)) ** 2 * runs / (runs - 1)
        return np.where(centres < 0, -values, values)

    def _quantile(self, row: Floats, totals: Floats, weights: Floats) -> Floats:
        assert self.level is not None
        order = np.argsort(row)[: np.count_nonzero(~np.isnan(row))]
        if not len(order):
            return np.full(len(weights), np.nan)
        # A resample's quantile lies within a few standard errors of the sample's: search only there.
        reach = 5 * math.sqrt(len(order)) + 10
        low = max(0, int(self.level * len(order) - reach))
        high = int(self.level * len(order) + reach)
        below = np.zeros(len(row))
        below[order[:low]] = 1
        ranks = (weights @ below)[:, None] + np.cumsum(weights[:, order[low:high]], axis=1)
        stretch = row[order[low:high]]

        def at_rank(rank: Floats) -> Floats:
            return stretch[np.minimum((ranks <= rank[:, None]).sum(axis=1), len(stretch) - 1)]

        rank = (totals - 1) * self.level
        under = at_rank(np.floor(rank))
        over = at_rank(np.ceil(rank))
        between = np.where(under == over, under, under + rank % 1 * (over - under))
        return np.where(totals == 0, np.nan, between)

    def replicates(self, values: Floats) -> Replicates:
        """Of a quantile by the bootstrap, and of a mean by the jackknife."""
        if self.level is not None:
            resampled = self.resampled(values)
            return Replicates(resampled, self._stretched(resampled, values))
        with np.errstate(all="ignore"):
            means = _replicates_of_means(self.terms(values))
            if not self.is_a_root:
                return means
            return Replicates(*(np.sqrt(np.maximum(part, 0)) for part in means))

    def resampled(self, values: Floats) -> Floats:
        """Return the statistic of each bootstrap resample of the seeds, as (resample, row)."""
        batches = _batches(_resamples, values.shape[1])
        return np.concatenate([self.weighted(values, batch) for batch in batches])

    def _stretched(self, resampled: Floats, values: Floats) -> Floats:
        runs = np.count_nonzero(~np.isnan(values), axis=1)
        is_few = (runs >= FEWEST_SEEDS) & (runs < FEW_FOR_A_QUANTILE)
        if not is_few.any():
            return resampled
        centres = self.of(values)
        with np.errstate(all="ignore"):
            stretched = centres * (resampled / centres) ** np.sqrt(runs / (runs - 1))
        return np.where(is_few & (stretched > 0) & (resampled > 0), stretched, resampled)


def _replicates_of_means(values: Floats) -> Replicates:
    """Normal, with the jackknife's covariance; for intervals, Student's t and skewed upward.

    The bootstrap's own spread is far too small at a few seeds. Where it can, this works on the log.
    """
    known = ~np.isnan(values)
    runs = known.sum(axis=1)
    filled = np.where(np.isfinite(values), values, 0)
    totals = filled.sum(axis=1)
    means = np.where(np.isinf(values).any(axis=1), np.inf, totals / runs)
    without_one = (totals[:, None] - filled) / (runs[:, None] - 1)
    on_log = (filled >= 0).all(axis=1) & (without_one > 0).all(axis=1)
    left_out = np.where(on_log[:, None], np.log(without_one), without_one)
    left_out = np.where(known & (runs[:, None] > 1), left_out, 0)
    centres = left_out.sum(axis=1, keepdims=True) / runs[:, None]
    influences = np.nan_to_num((centres - left_out) * known * np.sqrt(1 - 1 / runs[:, None]))
    changes = np.concatenate([batch @ influences.T for batch in _batches(_normals, len(known.T))])

    degrees = max(runs[runs >= min(FEWEST_SEEDS, runs.max())].min(), 2) - 1
    widened = changes * _student_scales(degrees, len(changes))[:, None]
    usual_reach = stdtrit(degrees, 0.975) * np.linalg.norm(influences, axis=1)
    further = np.log1p(UNSEEN_TAIL * (filled.max(axis=1) / totals) ** 2)
    # The allowance is the sample's own spread at most, so runs that agree keep a narrow interval.
    upward = np.where(on_log & (usual_reach > 0), 1 + np.minimum(further / usual_reach, 1), 1)
    widened = np.where(widened > 0, widened * upward, widened)

    def around_means(change: Floats) -> Floats:
        return np.where(on_log, means * np.exp(change), means + change)

    return Replicates(around_means(changes), around_means(widened))


def _batches(make: Callable[[int, int, int], Array], seeds: int) -> Iterator[Floats]:
    """Weights (replicate, seed), in pieces that bound the memory."""
    count = RESAMPLES if seeds <= MANY_SEEDS else RESAMPLES_FOR_MANY
    size = max(1, min(count, BATCH_WEIGHTS // seeds))
    for first in range(0, count, size):
        yield make(seeds, first, min(size, count - first)).astype(float)


@functools.lru_cache(maxsize=16)
def _resamples(seeds: int, first: int, count: int) -> Ints:
    picks = stream("bootstrap", seeds, first).integers(seeds, size=(count, seeds))
    flat = (picks + seeds * np.arange(count)[:, None]).ravel()
    return np.bincount(flat, minlength=picks.size).reshape(picks.shape).astype(np.uint8)


@functools.lru_cache(maxsize=4)
def _normals(seeds: int, first: int, count: int) -> Floats:
    return stream("multipliers", seeds, first).standard_normal((count, seeds), dtype=np.float32)


@functools.lru_cache(maxsize=16)
def _student_scales(degrees: int, count: int) -> Floats:
    """What turns normal replicates into Student's: an even spread over the law of 1 / chi."""
    return np.sqrt(degrees / chdtri(degrees, (np.arange(count) + 0.5) / count))


def interval(replicates: Floats, level: float = 0.95) -> tuple[float, float]:
    """The percentile interval. An undefined replicate counts against both ends."""
    undefined = np.isnan(replicates)
    tail = (1 - level) / 2
    low = np.quantile(np.where(undefined, -np.inf, replicates), tail, method="lower")
    high = np.quantile(np.where(undefined, np.inf, replicates), 1 - tail, method="higher")
    return float(low), float(high)


def quantile_interval(runs: Floats, level: float, confidence: float = 0.95) -> tuple[float, float]:
    """Between two of the runs, under any law. The bootstrap covers a tail's quantile far too seldom."""
    ordered = np.sort(runs[~np.isnan(runs)])
    # For each run, the chance that the quantile lies below it.
    below = bdtr(np.arange(len(ordered)), len(ordered), level)
    above = 1 - below
    # Where even the outermost run leaves too much beyond it, the other end makes up for that.
    tail = (1 - confidence) / 2
    low_tail = np.clip(2 * tail - above[-1], LEAST_TAIL, tail)
    high_tail = np.clip(2 * tail - below[0], LEAST_TAIL, tail)
    low = max(int(np.sum(below <= low_tail)) - 1, 0)
    high = min(int(np.sum(above > high_tail)), len(ordered) - 1)
    return float(ordered[low]), float(ordered[high])


def standard_error(replicates: Floats) -> float:
    finite = replicates[np.isfinite(replicates)]
    return float(finite.std(ddof=1)) if len(finite) >= DEFINED_SHARE * len(replicates) else math.nan


def share_interval(hits: Any, runs: Any, level: float = 0.95) -> tuple[Floats, Floats]:
    """Return the interval of Clopper and Pearson, which has a width even if no run hit."""
    tail = (1 - level) / 2
    low = np.where(hits == 0, 0.0, betaincinv(hits, runs - hits + 1, tail))
    return low, np.where(hits == runs, 1.0, betaincinv(hits + 1, runs - hits, 1 - tail))


MEDIAN = Statistic.parse("median")
