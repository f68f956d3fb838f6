"""A statistic over seeds, and its replicates when whole seeds are resampled."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream

RESAMPLES = 2000
MANY_SEEDS, RESAMPLES_FOR_MANY = 5000, 500
BATCH_WEIGHTS = 2**22


@dataclass(frozen=True)
class Statistic:
    name: str
    level: float | None = None  # for quantiles

    @classmethod
    def parse(cls, given: str | float) -> "Statistic":
        if given in ("mean", "rms"):
            return cls(str(given))
        try:
            level = 0.5 if given == "median" else float(given)
        except (TypeError, ValueError):
            level = math.nan
        if not 0 < level < 1:
            raise InputError(
                f"statistic {given!r} is not known; use median, mean, rms, or a quantile such as 0.9"
            )
        return cls("median" if level == 0.5 else f"q{100 * level:g}", level)

    def of(self, values: Floats) -> Floats:
        """One value for each row. NaN stands for a missing run; +inf takes part."""
        return self.weighted(values, np.ones((1, values.shape[1])))[0]

    def weighted(self, values: Floats, weights: Floats) -> Floats:
        """(resample, row), each seed counting as often as its weight says."""
        totals = weights @ ~np.isnan(values).T
        with np.errstate(all="ignore"):
            if self.level is not None:
                return np.column_stack(
                    [self._quantile(*pair, weights) for pair in zip(values, totals.T, strict=True)]
                )
            powers = values**2 if self.name == "rms" else values
            means = weights @ np.where(np.isfinite(powers), powers, 0).T / totals
            means[weights @ np.isinf(powers).T > 0] = np.inf
            return np.sqrt(means) if self.name == "rms" else means

    def _quantile(self, row: Floats, totals: Floats, weights: Floats) -> Floats:
        assert self.level is not None
        order = np.argsort(row)[: np.count_nonzero(~np.isnan(row))]
        if not len(order):
            return np.full(len(weights), np.nan)
        # A resample's quantile lies within a few standard errors of the sample's: only that stretch is searched.
        reach = 5 * math.sqrt(len(order)) + 10
        low, high = (
            max(0, int(self.level * len(order) - reach)),
            int(self.level * len(order) + reach),
        )
        below = np.zeros(len(row))
        below[order[:low]] = 1
        ranks = (weights @ below)[:, None] + np.cumsum(weights[:, order[low:high]], axis=1)
        rank, stretch = (totals - 1) * self.level, row[order[low:high]]
        under, over = (
            stretch[np.minimum((ranks <= edge[:, None]).sum(axis=1), len(stretch) - 1)]
            for edge in (np.floor(rank), np.ceil(rank))
        )
        return np.where(
            totals == 0, np.nan, np.where(under == over, under, under + rank % 1 * (over - under))
        )

    def replicates(self, values: Floats) -> Floats:
        """(resample, row). The resamples depend on the number of seeds alone, so groups stay paired."""
        seeds = values.shape[1]
        resamples = RESAMPLES if seeds <= MANY_SEEDS else RESAMPLES_FOR_MANY
        size = max(1, min(resamples, BATCH_WEIGHTS // seeds))
        batches = (
            _weights(seeds, at, min(size, resamples - at)) for at in range(0, resamples, size)
        )
        return np.concatenate([self.weighted(values, batch.astype(float)) for batch in batches])


@functools.lru_cache(maxsize=16)
def _weights(seeds: int, first: int, count: int) -> Floats:
    picks = stream("bootstrap", seeds, first).integers(seeds, size=(count, seeds))
    flat = (picks + seeds * np.arange(count)[:, None]).ravel()
    return np.bincount(flat, minlength=picks.size).reshape(picks.shape).astype(np.uint8)


def interval(replicates: Floats, level: float = 0.95) -> tuple[float, float]:
    """The percentile interval. An undefined replicate counts against both ends."""
    low, high = (np.where(np.isnan(replicates), end, replicates) for end in (-np.inf, np.inf))
    tail = (1 - level) / 2
    return float(np.quantile(low, tail, method="lower")), float(
        np.quantile(high, 1 - tail, method="higher")
    )


def standard_error(replicates: Floats) -> float:
    finite = replicates[np.isfinite(replicates)]
    return float(finite.std(ddof=1)) if len(finite) >= 0.99 * len(replicates) else math.nan


MEDIAN = Statistic.parse("median")
