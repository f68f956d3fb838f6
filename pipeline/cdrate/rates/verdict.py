"""What a curve says against a bound."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.rates.bends import LACK_OF_FIT_LEVEL, MILD_CURVATURE, Shape
from cdrate.rates.curve import FEWEST_POINTS, Curve, Interval

NOT_CONVERGED = "not-converged"
NOT_A_POWER_LAW = "not-a-power-law"
FASTER = "faster-than-bound"
SLOWER = "slower-than-bound"
MATCHES = "matches-bound"
SLOPE_ONLY = "slope-only"
INCONCLUSIVE = "inconclusive"

# Second-order terms move a slope by this much, so a smaller difference from the bound is no evidence.
MARGIN = 0.03
# The sizes above suit a bound of -1/3. An exponential slope has units, so there they are scaled.
USUAL_BOUND = 1 / 3
RIVAL_SHARE = 0.5  # of the bound: a match must exclude the slopes that far from it
LARGE_SIZES_LEVEL = 0.8  # they only confirm what the whole line shows
TREND_LEVEL = 0.99
MOST_STEPS = 6  # into which the range is cut, to see how the slope changes at its end


@dataclass(frozen=True, eq=False)
class Judgement:
    """The rules of docs/rates.md, applied to one curve."""

    curve: Curve

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.curve)

    @property
    def _bound(self) -> float:
        return self.curve.scale.bound

    @property
    def _unit(self) -> float:
        if self.curve.scale.is_power:
            return 1.0
        return abs(self._bound if abs(self._bound) > 0 else self.curve.slope.value) / USUAL_BOUND

    @property
    def margin(self) -> float:
        return MARGIN * self._unit

    @property
    def reach(self) -> float:
        """The distance from the bound to the two rival slopes, which a match must exclude."""
        return RIVAL_SHARE * abs(self._bound) or MILD_CURVATURE * self._unit

    @property
    def has_enough(self) -> bool:
        """Whether there are enough sizes and runs for any verdict."""
        return len(self.curve.sizes) >= FEWEST_POINTS and not math.isnan(self.curve.slope.low)

    @cached_property
    def verdict(self) -> str:
        if not self.has_enough:
            return INCONCLUSIVE
        if self._bends_too_much:
            return NOT_A_POWER_LAW if self.curve.scale.is_power else INCONCLUSIVE
        return self.by_the_slope

    @cached_property
    def by_the_slope(self) -> str:
        """The verdict if the curve is taken to be straight."""
        if not self.has_enough:
            return INCONCLUSIVE
        if math.isnan(self._bound):
            return SLOPE_ONLY
        return self._by_all_sizes if self._large_sizes_agree else INCONCLUSIVE

    @property
    def _side(self) -> int:
        return self.curve.slope.side(self._bound, self.margin)

    @cached_property
    def _by_all_sizes(self) -> str:
        slope, bound = self.curve.slope, self._bound
        if self._side:
            return FASTER if self._side * self.curve.scale.direction < 0 else SLOWER
        excludes_rivals = bound - self.reach < slope.low and slope.high < bound + self.reach
        is_near = not slope.side(bound) or abs(slope.value - bound) <= 2 * self.margin
        return MATCHES if excludes_rivals and is_near else INCONCLUSIVE

    def _slopes(self, first: int, last: int) -> Floats:
        return self.curve.slopes(self.curve.at_sizes(first, last))

    @property
    def _last(self) -> int:
        return len(self.curve.sizes) - 1

    @cached_property
    def _far_slopes(self) -> Floats:
        return self._slopes(self._last // 2, self._last)

    @property
    def far_slope(self) -> Interval:
        """The slope over the half of the sizes that is nearer the limit."""
        return self.curve.summary(self._far_slopes)

    @cached_property
    def _trends(self) -> list[tuple[float, float]]:
        """Each clear change of slope, between the halves or the last two steps, as (before, after)."""
        last = self._last
        step = max(1, last // MOST_STEPS)
        halves = (self._slopes(0, (last + 1) // 2), self._far_slopes)
        steps = (self._slopes(last - 2 * step, last - step), self._slopes(last - step, last))
        return [
            (float(before[0]), float(after[0]))
            for before, after in (halves, steps)
            if self.curve.summary(after - before, TREND_LEVEL).side(0)
        ]

    @property
    def flattens(self) -> bool:
        """Whether the fall clearly slows towards the limit."""
        changes = [after - before for before, after in self._trends] if self.has_enough else []
        return any(self.curve.scale.direction * change > self.margin for change in changes)

    @cached_property
    def _large_sizes_agree(self) -> bool:
        side, bound = self._side, self._bound
        if not side:
            return not self.far_slope.side(bound, self.margin)
        far = self.curve.summary(self._far_slopes, LARGE_SIZES_LEVEL)
        # A slope that is moving towards the bound must stay clear of it after one more such change.
        ahead = [far.value] + [2 * after - before for before, after in self._trends]
        return far.side(bound) == side and all(
            side * (each - bound) > self.margin for each in ahead
        )

    @property
    def _all_local_slopes(self) -> list[Interval]:
        return [*self.curve.local_slopes.values(), *self.curve.crossed_slopes]

    @cached_property
    def _bends_too_much(self) -> bool:
        """Whether the line fails its test, and the bend could change the verdict."""
        if not self.shape.line_fails:
            return False
        local = self._all_local_slopes
        if not local or np.ptp([each.value for each in local]) <= MILD_CURVATURE * self._unit:
            return False
        differ = max(each.low for each in local) > min(each.high for each in local)
        if math.isnan(self._bound) or not differ:
            return differ
        if self.shape.levels_off and self.by_the_slope != SLOWER:
            return True
        # Second-order terms are expected at the small sizes, so a slope there must be far off to count.
        early = self.margin if self.shape.levels_off else self.reach
        sides = {
            each.side(self._bound, self.margin if first >= self._last // 2 else early)
            for (first, _), each in self.curve.local_slopes.items()
        }
        sides |= {each.side(self._bound, self.margin) for each in self.curve.crossed_slopes}
        factor = self.shape.log_factor
        if factor.lack_of_fit >= LACK_OF_FIT_LEVEL:  # b gives the slope that such a curve tends to
            direction = self.curve.scale.direction
            allowed = self.margin if self._side else self.reach
            sides.add(-direction * factor.b.side(-direction * self._bound, allowed))
        return bool(sides - {0, self._side})

    @property
    def objection(self) -> str:
        """Why there is no verdict, where the slope's interval alone would give one."""
        if not self.has_enough or self.verdict != INCONCLUSIVE:
            return ""
        if self._bends_too_much:
            return "the decay is not exponential"
        if self._by_all_sizes == INCONCLUSIVE:
            return ""
        scale = self.curve.scale
        half = "smaller" if scale.towards == "zero" else "larger"
        return (
            f"the {half} values of {scale.name} do not confirm it, as their slope is too near the bound, "
            "too uncertain, or still changing; extend the grid that way, or add seeds"
        )

    @property
    def bend(self) -> str:
        """How the line fails its test of fit, and what does better."""
        local = [slope.value for slope in self._all_local_slopes]
        chance = self.curve.lack_of_fit
        text = (
            f"the line fails its test of fit (p {'< 1e-9' if chance < 1e-9 else f'= {chance:.1g}'})"
        )
        if local:
            form = ".2f" if self.curve.scale.is_power else ".2g"
            text += f", with local slopes from {min(local):{form}} to {max(local):{form}}"
        return "; ".join(filter(None, [text, self.shape.explanation]))
