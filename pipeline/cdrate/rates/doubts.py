"""What can mislead a statistic over seeds: heavy tails, coarse or signed values, and runs that were lost."""

import math

import numpy as np
from scipy.special import chdtrc

from cdrate.foundation.arrays import Floats, Ints
from cdrate.rates.curve import Curve, Interval
from cdrate.rates.statistics import MEAN, Bias, Quantile, has_two_values

FEWEST_FOR_TAILS = 30  # runs at a point; among fewer, normal data look heavy too
ONE_SIDED_95 = 1.645
CLEAR_SIGN = 2  # standard errors
UNEQUAL_LOSS_LEVEL = 0.05


def tail_index(curve: Curve) -> Interval:
    """Estimate it for the terms that a mean averages, as Hill (1975) does, from all points together.

    Moments of an order from 1 / index up are infinite. Each end is a one-sided 95% limit.
    """
    terms = curve.statistic.terms(curve.values[curve.has_runs])
    rows = [] if terms is None else [row[np.isfinite(row) & (row > 0)] for row in np.abs(terms)]
    scaled = [row / np.quantile(row, 0.75) for row in rows if len(row) >= FEWEST_FOR_TAILS]
    if not scaled:
        return Interval(math.nan)
    logs = np.log(np.sort(np.concatenate(scaled)))
    count = round(math.sqrt(len(logs)))
    index = float(np.mean(logs[-count:] - logs[-count - 1]))
    reach = ONE_SIDED_95 * index / math.sqrt(count)
    return Interval(index, index - reach, index + reach)


def wrong_statistic(curve: Curve, name: str) -> str:
    """Say why the statistic has no rate on these values, as they are too coarse or take both signs."""
    statistic = curve.statistic
    if isinstance(statistic, Quantile) and has_two_values(curve.values):
        return f'`{name}` has only two values, so a quantile shows nothing; use the statistic "mean" or "bias"'
    if isinstance(statistic, Bias):
        signs = np.sign(MEAN.of(curve.values)[curve.usable])
        return f"the bias of `{name}` changes sign" if len(set(signs)) > 1 else ""
    if not (statistic.is_signed and (curve.values < 0).any()):
        return ""
    filled = np.flatnonzero(curve.runs).tolist()
    if all(curve.points[at] > CLEAR_SIGN * np.nan_to_num(curve.point_error(at)) for at in filled):
        return ""
    return (
        f"`{name}` takes negative values, and its {statistic.in_words} is not clearly positive; use "
        'the statistic "bias" for the size of its mean, or "rms" for the size of a run\'s error'
    )


def if_the_worst_were_lost(curve: Curve, lost: Ints) -> Floats | None:
    """Return the shift of each log that makes the points comparable, if the lost runs were the worst.

    Each point drops its largest values until all have lost the same share (Lee, 2009). The answer is
    None where the shares differ by no more than chance.
    """
    usable = curve.usable
    attempted = curve.runs[usable] + lost[usable]
    if len(usable) < 2 or not lost[usable].any():
        return None
    shares = lost[usable] / attempted
    pooled = np.average(shares, weights=attempted)
    spread = np.sum(attempted * (shares - pooled) ** 2) / (pooled * (1 - pooled))
    if chdtrc(len(usable) - 1, spread) >= UNEQUAL_LOSS_LEVEL:
        return None
    values = curve.values[usable]
    ranks = np.abs(values).argsort(axis=1).argsort(axis=1)
    trimmed = np.where(ranks < np.round(attempted * (1 - shares.max()))[:, None], values, np.nan)
    shift = np.zeros(len(curve.points))
    with np.errstate(all="ignore"):
        shift[usable] = np.log(curve.statistic.of(trimmed) / curve.points[usable])
    return shift
