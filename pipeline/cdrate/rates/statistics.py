"""The statistics over seeds, one class each. Values are (row, seed); NaN is a missing run, and +inf takes part."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.errors import InputError, describe
from cdrate.rates.bootstrap import (
    FEWEST_SEEDS,
    RESAMPLES_FOR_MANY,
    Replicates,
    interval,
    quantile_interval,
    replicates_of_means,
    resampled,
)

# The chance that all runs fall on one side of a quantile, where no interval from them can hold it.
MOST_ONE_SIDED = 0.065
FEW_FOR_A_QUANTILE = 10  # with fewer runs, the bootstrap's spread is too small
CLEAR_BIAS = 3  # standard errors


class Statistic(ABC):
    """The contract. A new statistic needs `name`, `in_words` and `weighted`, and is then bootstrapped."""

    name: str
    in_words: str
    is_a_size = False  # whether it measures how large the values are, as a bound on an error does
    is_signed = True  # whether negative values can make it negative
    power: float = 1  # it scales like this power of the values; NaN if that is not known
    is_adjective = False  # as in "mean error"
    intervals = "percentile intervals from resampling whole seeds"

    @abstractmethod
    def weighted(self, values: Floats, weights: Floats) -> Floats:
        """Return (resample, row), where each seed counts as often as its weight says."""

    def of(self, values: Floats) -> Floats:
        """Return one value for each row."""
        return self.weighted(values, np.ones((1, values.shape[1])))[0]

    @property
    def fewest_seeds(self) -> int:
        """For an interval."""
        return FEWEST_SEEDS

    def degrees(self, runs: Floats) -> Floats:
        """Return the rough degrees of freedom in the variance of its replicates."""
        return np.sqrt(runs)

    def resampled(self, values: Floats) -> Floats:
        return resampled(partial(self.weighted, values), values.shape[1])

    def replicates(self, values: Floats) -> Replicates:
        """Few runs show too little spread, so the replicates for intervals are stretched there."""
        plain = self.resampled(values)
        runs = np.count_nonzero(~np.isnan(values), axis=1)
        is_few = (runs >= FEWEST_SEEDS) & (runs < FEW_FOR_A_QUANTILE)
        centres = self.of(values)
        with np.errstate(all="ignore"):
            stretched = centres * (plain / centres) ** np.sqrt(runs / (runs - 1))
        return Replicates(plain, np.where(is_few & (stretched > 0) & (plain > 0), stretched, plain))

    def paired_means(self, others: Floats) -> Floats:
        """Return replicates of another variable's mean, from the same seeds as its own replicates."""
        return MEAN.resampled(others)

    def interval(self, runs: Floats, replicates: Floats, level: float) -> tuple[float, float]:
        """Return the interval of one row."""
        return interval(replicates, level)

    def terms(self, values: Floats) -> Floats | None:
        """Return what each run adds to it, if it is a mean and so can be misled by a heavy tail."""
        return None

    def near_zero(self, values: Floats) -> Mask:
        """Find the rows at which it is only noise around zero."""
        return np.zeros(len(values), dtype=bool)

    def of_law(self, sizes: Mapping[str, float], is_squared: bool) -> float | None:
        """Return it for an error or its square, if that follows from the error's stored quantiles and RMS."""
        return None


class Quantile(Statistic):
    is_a_size = True

    def __init__(self, level: float) -> None:
        self.level = level
        self.is_adjective = level == 0.5
        self.name = "median" if level == 0.5 else f"q{100 * level:g}"
        self.in_words = "median" if level == 0.5 else f"{level:g} quantile"

    @property
    def fewest_seeds(self) -> int:
        larger = max(self.level, 1 - self.level)
        seeds = max(FEWEST_SEEDS, math.floor(math.log(MOST_ONE_SIDED) / math.log(larger)))
        while larger**seeds + (1 - larger) ** seeds > MOST_ONE_SIDED:
            seeds += 1
        return seeds

    def of(self, values: Floats) -> Floats:
        if not values.shape[1]:
            return np.full(len(values), np.nan)
        ordered = np.sort(values, axis=1)
        rank = (np.count_nonzero(~np.isnan(values), axis=1) - 1).clip(0) * self.level
        under, over = (
            ordered[np.arange(len(rank)), end(rank).astype(int)] for end in (np.floor, np.ceil)
        )
        with np.errstate(all="ignore"):
            return np.where(under == over, under, under + rank % 1 * (over - under))

    def weighted(self, values: Floats, weights: Floats) -> Floats:
        rows = zip(values, (weights @ ~np.isnan(values).T).T, strict=True)
        with np.errstate(all="ignore"):
            return np.column_stack([self._of_row(row, totals, weights) for row, totals in rows])

    def _of_row(self, row: Floats, totals: Floats, weights: Floats) -> Floats:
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

    def interval(self, runs: Floats, replicates: Floats, level: float) -> tuple[float, float]:
        return quantile_interval(runs, self.level, level)

    def of_law(self, sizes: Mapping[str, float], is_squared: bool) -> float | None:
        size = sizes.get(self.name)
        return size**2 if size and is_squared else size


class Moment(Statistic):
    """A function of the mean of one term for each run. Its replicates come from the jackknife."""

    intervals = "Student intervals from the jackknife over whole seeds"
    is_a_root = False  # whether it is the square root of that mean

    @abstractmethod
    def terms(self, values: Floats) -> Floats: ...

    def of_mean(self, means: Floats) -> Floats:
        return np.sqrt(np.maximum(means, 0)) if self.is_a_root else means

    def degrees(self, runs: Floats) -> Floats:
        return (runs - 1) / 3  # errors are skewed, so their variance is less sure than a normal's

    def weighted(self, values: Floats, weights: Floats) -> Floats:
        with np.errstate(all="ignore"):
            terms = self.terms(values)
            counts = weights @ ~np.isnan(values).T
            means = weights @ np.where(np.isfinite(terms), terms, 0).T / counts
            means[weights @ np.isinf(terms).T > 0] = np.inf
            return self.of_mean(means)

    def replicates(self, values: Floats) -> Replicates:
        with np.errstate(all="ignore"):
            return Replicates(*map(self.of_mean, replicates_of_means(self.terms(values))))

    def paired_means(self, others: Floats) -> Floats:
        return MEAN.replicates(others).plain


class Mean(Moment):
    name = in_words = "mean"
    is_a_size = is_adjective = True

    def terms(self, values: Floats) -> Floats:
        return values

    def of_law(self, sizes: Mapping[str, float], is_squared: bool) -> float | None:
        if is_squared:
            return sizes["rms"] ** 2 if sizes.get("rms") else None
        return sizes.get("mean")


class MeanSquare(Moment):
    name, in_words = "mse", "mean square"
    is_a_size = True
    is_signed = False
    power = 2

    def terms(self, values: Floats) -> Floats:
        return values**2

    def of_law(self, sizes: Mapping[str, float], is_squared: bool) -> float | None:
        return sizes["rms"] ** self.power if sizes.get("rms") and not is_squared else None


class RootMeanSquare(MeanSquare):
    name, in_words = "rms", "RMS"
    is_adjective = True
    power = 1
    is_a_root = True


class Variance(Moment):
    name, in_words = "var", "variance"
    is_signed = False
    power = 2

    def terms(self, values: Floats) -> Floats:
        runs = np.isfinite(values).sum(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            return (values - np.nan_to_num(_centres(values))) ** 2 * runs / (runs - 1)


class StandardDeviation(Variance):
    name, in_words = "sd", "standard deviation"
    power = 1
    is_a_root = True


class OwnStatistic(Statistic):
    """A user's function from one point's values to a number."""

    is_signed = False
    power = math.nan

    def __init__(self, function: Callable[[Floats], float]) -> None:
        self.function = function
        self.name = self.in_words = getattr(function, "__name__", "").strip("<>") or "statistic"

    def weighted(self, values: Floats, weights: Floats) -> Floats:
        counts = weights.astype(np.int64)
        return np.array([[self._of(np.repeat(row, each)) for row in values] for each in counts])

    def _of(self, runs: Floats) -> float:
        runs = runs[~np.isnan(runs)]
        try:
            return np.asarray(self.function(runs), dtype=float).item() if len(runs) else math.nan
        except Exception as error:
            raise InputError(
                f"statistic: it must turn an array into one number, and gave {describe(error)}"
            ) from None

    def resampled(self, values: Floats) -> Floats:
        """Resampling adds noise, which raises a distance. So the resamples are centred on the statistic."""
        found = resampled(partial(self.weighted, values), values.shape[1], RESAMPLES_FOR_MANY)
        own, usual = self.of(values), np.median(found, axis=0)
        with np.errstate(all="ignore"):
            return np.where((own > 0) & (usual > 0), found * own / usual, found)


class Bias(Moment):
    """The size of the mean."""

    name = in_words = "bias"
    is_signed = False

    def terms(self, values: Floats) -> Floats:
        return np.where(_centres(values) < 0, -values, values)

    def weighted(self, values: Floats, weights: Floats) -> Floats:
        return np.abs(super().weighted(values, weights))

    def interval(self, runs: Floats, replicates: Floats, level: float) -> tuple[float, float]:
        low, high = interval(replicates, level)
        return max(low, 0), high

    def near_zero(self, values: Floats) -> Mask:
        runs = np.count_nonzero(~np.isnan(values), axis=1)
        with np.errstate(all="ignore"):
            return self.of(values) <= CLEAR_BIAS * StandardDeviation().of(values) / np.sqrt(runs)


def is_a_share(values: Floats) -> bool:
    """Whether a variable is only ever 0 or 1."""
    return bool(np.isin(values[~np.isnan(values)], (0, 1)).all())


def has_two_values(values: Floats) -> bool:
    known = values[~np.isnan(values)]
    if len(known) <= 2 or known.min() == known.max():
        return False
    return bool(np.isin(known, (known.min(), known.max())).all())


def _centres(values: Floats) -> Floats:
    finite = np.isfinite(values)
    with np.errstate(all="ignore"):
        return np.sum(values, axis=1, where=finite, keepdims=True) / finite.sum(axis=1)[:, None]


MEDIAN = Quantile(0.5)
MEAN = Mean()
MOMENTS = (MEAN, RootMeanSquare(), MeanSquare(), Bias(), StandardDeviation(), Variance())
STATISTICS = {each.name: each for each in (MEDIAN, *MOMENTS)}
StatisticArgument = str | float | Callable[[Floats], float] | None


def parse_statistic(given: Any) -> Statistic:
    if callable(given):
        return OwnStatistic(given)
    if isinstance(given, str) and given in STATISTICS:
        return STATISTICS[given]
    try:
        level = float(given)
    except (TypeError, ValueError):
        level = math.nan
    if not 0 < level < 1:
        raise InputError(
            f"statistic {given!r} is not known; use {', '.join(STATISTICS)}, a quantile such as 0.9, "
            "or in Python a function"
        )
    return Quantile(level)
