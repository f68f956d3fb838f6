"""What a curve says against a bound."""

import math

import numpy as np

from cdrate.rates.bends import LogFactor
from cdrate.rates.curve import FEWEST_POINTS, Curve, Interval

NOT_CONVERGED = "not-converged"
NOT_A_POWER_LAW = "not-a-power-law"
FASTER = "faster-than-bound"
SLOWER = "slower-than-bound"
MATCHES = "matches-bound"
SLOPE_ONLY = "slope-only"
INCONCLUSIVE = "inconclusive"

LACK_OF_FIT_LEVEL = 0.01
BAD_FIT_LEVEL = 0.001
# Local slopes that differ by less are one slope, however many seeds tell them apart.
MILD_CURVATURE = 0.1
RIVAL_RATIO = 1.5  # for the bound -1/3 the rival is -1/2; another bound keeps that ratio


def verdict_of(curve: Curve, slope: Interval, log_factor: LogFactor, bound: float) -> str:
    """`bound` is NaN where there is none."""
    if len(curve.usable) < FEWEST_POINTS or not curve.has_intervals:
        return INCONCLUSIVE
    if _bends_too_much(curve, slope, log_factor, bound):
        return NOT_A_POWER_LAW
    if math.isnan(bound):
        return SLOPE_ONLY
    if slope.side(bound):
        return FASTER if slope.side(bound) < 0 else SLOWER
    return MATCHES if slope.side(RIVAL_RATIO * bound) else INCONCLUSIVE


def _bends_too_much(curve: Curve, slope: Interval, log_factor: LogFactor, bound: float) -> bool:
    """Whether the line fails its test, and the bend could change the verdict."""
    if not curve.lack_of_fit < LACK_OF_FIT_LEVEL:
        return False
    local = curve.local_slopes
    if np.ptp([each.value for each in local]) <= MILD_CURVATURE:
        return False
    if math.isnan(bound):
        return max(each.low for each in local) > min(each.high for each in local)
    sides = {each.side(bound) for each in local}
    if log_factor.lack_of_fit >= LACK_OF_FIT_LEVEL:
        sides.add(-log_factor.b.side(-bound))  # the slope that such a curve tends to
    return bool(sides - {0, slope.side(bound)})
