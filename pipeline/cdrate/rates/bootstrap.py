"""Replicates of a statistic over seeds, which show its sampling error.

Replicates perturb whole seeds, in a way that depends on the number of seeds alone. So they keep the
pairing between values of n, and between groups.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, betaincinv, chdtri, stdtrit

from cdrate.foundation.arrays import Array, Floats, Ints
from cdrate.foundation.streams import stream

RESAMPLES = 2000
MANY_SEEDS = 5000
RESAMPLES_FOR_MANY = 500
BATCH_WEIGHTS = 2**22
FEWEST_SEEDS = 5
# A small sample misses the tail of skewed errors. So a mean's interval reaches higher, by this many
# times the squared share of the largest run. The factor is from simulations of skewed laws.
UNSEEN_TAIL = 3.5
DEFINED_SHARE = 0.99
LEAST_TAIL = 0.002


class Replicates(NamedTuple):
    """Each (replicate, row)."""

    plain: Floats  # for standard errors and tests
    for_intervals: Floats


def resampled(statistic: Callable[[Floats], Floats], seeds: int, most: int = RESAMPLES) -> Floats:
    """Return (resample, row), from a function of the weights (resample, seed) that resamples give."""
    return np.concatenate([statistic(weights) for weights in _batches(_resamples, seeds, most)])


def replicates_of_means(values: Floats) -> Replicates:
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

    degrees = np.maximum(runs - 1, 1)
    widened = changes * np.column_stack([_student_scales(each, len(changes)) for each in degrees])
    usual_reach = stdtrit(degrees, 0.975) * np.linalg.norm(influences, axis=1)
    further = np.log1p(UNSEEN_TAIL * (filled.max(axis=1) / totals) ** 2)
    # The allowance is the sample's own spread at most, so runs that agree keep a narrow interval.
    upward = np.where(on_log & (usual_reach > 0), 1 + np.minimum(further / usual_reach, 1), 1)
    widened = np.where(widened > 0, widened * upward, widened)

    def around_means(change: Floats) -> Floats:
        return np.where(on_log, means * np.exp(change), means + change)

    return Replicates(around_means(changes), around_means(widened))


def normal_replicates(count: int, degrees: int) -> Replicates:
    """Return independent standard normals; and for intervals, Student's t."""
    normals = _normals(count, 0, RESAMPLES).astype(float)
    return Replicates(normals, normals * _student_scales(degrees, RESAMPLES)[:, None])


def _batches(
    make: Callable[[int, int, int], Array], seeds: int, most: int = RESAMPLES
) -> Iterator[Floats]:
    """Weights (replicate, seed), in pieces that bound the memory."""
    count = most if seeds <= MANY_SEEDS else RESAMPLES_FOR_MANY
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


@functools.lru_cache(maxsize=256)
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
