"""What a curve says against a bound: the table of verdicts in docs/rates.md."""

import math

from cdrate.rates.bends import MILD_CURVATURE, Shape, unit_of
from cdrate.rates.curve import FEWEST_POINTS, Curve

NOT_CONVERGED = "not-converged"
NOT_A_POWER_LAW = "not-a-power-law"
FASTER = "faster-than-bound"
SLOWER = "slower-than-bound"
MATCHES = "matches-bound"
SLOPE_ONLY = "slope-only"
INCONCLUSIVE = "inconclusive"

# No fit can see a term that the grid does not show, so a smaller difference from the bound is no evidence.
MARGIN = 0.03
RIVAL_SHARE = 0.5  # of the bound: a match must exclude the slopes that far from it


def has_enough(curve: Curve) -> bool:
    """Whether there are enough sizes and runs for any verdict."""
    return curve.size_count >= FEWEST_POINTS and not math.isnan(curve.judged_slope.low)


def reach_of(curve: Curve) -> float:
    """Return the distance from the bound to the two rival slopes."""
    return RIVAL_SHARE * abs(curve.scale.bound) or MILD_CURVATURE * unit_of(curve)


def verdict_of(shape: Shape) -> str:
    curve = shape.curve
    if has_enough(curve) and shape.has_no_rate:
        return NOT_A_POWER_LAW if curve.scale.is_power else INCONCLUSIVE
    verdict = verdict_of_the_slope(curve)
    # A second-order term can imitate the start of a floor, after which the bound would fail.
    return INCONCLUSIVE if verdict in (FASTER, MATCHES) and shape.may_level_off else verdict


def verdict_of_the_slope(curve: Curve) -> str:
    if not has_enough(curve):
        return INCONCLUSIVE
    slope, bound = curve.judged_slope, curve.scale.bound
    if math.isnan(bound):
        return SLOPE_ONLY
    if side := slope.side(bound, MARGIN * unit_of(curve)):
        return FASTER if side * curve.scale.direction < 0 else SLOWER
    reach = reach_of(curve)
    return MATCHES if bound - reach < slope.low and slope.high < bound + reach else INCONCLUSIVE
