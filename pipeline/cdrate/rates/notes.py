"""What a reader should know of a fit beside its slope, in words."""

import math

import numpy as np

from cdrate.foundation.arrays import Mask
from cdrate.foundation.wording import counted, in_a_row, rounded, slope_text
from cdrate.rates.bootstrap import DEFINED_SHARE
from cdrate.rates.curve import FEWEST_POINTS, NO_NOISE, RESIDUALS, SEEDS
from cdrate.rates.fit import Fit
from cdrate.rates.verdict import INCONCLUSIVE, NOT_A_POWER_LAW, NOT_CONVERGED, has_enough, reach_of

BAD_FIT_LEVEL = 0.001
FEWEST_FOR_A_PROMISE = 10  # seeds; fewer give too rough an interval to scale
MOST_GROWTH = 10
TOO_FEW_RUNS = "too few runs, or no finite, positive statistic"
OUTSIDE = "outside the window"


def note(fit: Fit) -> str:
    remedy = fit.convergence.remedy if fit.verdict == NOT_CONVERGED else ""
    of_the_curve = [why_inconclusive(fit), lack_of_fall(fit), bend(fit)]
    return "; ".join(filter(None, [*fit.alerts, remedy, *of_the_curve, *remarks(fit)]))


def left_out(fit: Fit) -> dict[str, Mask]:
    """Return the points that were run and that the slope does not use, by the first reason that applies."""
    curve = fit.curve
    remaining = curve.runs + fit.lost > 0
    remaining[curve.usable] = False
    is_infinite = np.isinf(curve.estimates).mean(axis=0) > 1 - DEFINED_SHARE
    reasons = {OUTSIDE: ~curve.is_in_window} | fit.exclusions
    reasons |= {
        "a floor of rounding errors": np.isin(np.arange(len(remaining)), curve.sound),
        "the scale has no logarithm there": ~curve.is_on_scale,
        f"the {fit.statistic.in_words} is infinite, or is so in too many replicates": is_infinite,
        TOO_FEW_RUNS: remaining,
    }
    found = {}
    for reason, points in reasons.items():
        if (points & remaining).any():
            found[reason] = points & remaining
            remaining = remaining & ~points
    return found


def loss_of_runs(fit: Fit) -> str:
    runs = counted(int(fit.lost.sum()), "run")
    return f"runs were lost, as they failed or gave no value ({runs})" if fit.lost.any() else ""


def remarks(fit: Fit) -> list[str]:
    curve = fit.curve
    texts = [
        f"{fit.places(points)} left out of the line: {reason}"
        for reason, points in left_out(fit).items()
        if reason != OUTSIDE and not fit.is_empty
    ]
    texts.append(loss_of_runs(fit))
    if curve.errors_from == NO_NOISE:
        last = ", ".join(f"{order:.{fit.digits}f}" for order in curve.local_orders[-3:])
        texts.append(
            f"the values show no noise, so there is no interval; the last local orders are {last}"
        )
    if curve.errors_from == RESIDUALS:
        texts.append(
            "there are too few runs to show their noise, so the interval comes from the residuals"
        )
    texts += [text for part in fit.parts for text in part.claim.notes(part)]
    return list(dict.fromkeys(filter(None, texts)))


def why_inconclusive(fit: Fit) -> str:
    """Return the reason, unless it is an objection, which is among the alerts."""
    curve = fit.curve
    if fit.verdict != INCONCLUSIVE or fit.objection:
        return ""
    if not fit.counts.used:
        return "no run has a finite value"
    if curve.size_count < FEWEST_POINTS:
        return (
            f"a rate needs three values of {fit.along} or more, and {curve.size_count} can be used"
        )
    if not has_enough(curve):
        return "the axes do not vary enough apart from each other to determine a slope"
    if fit.shape.has_no_rate:
        return "the decay is not exponential"
    fix = f"extend the grid of {fit.along} towards the limit"
    if fit.shape.may_level_off:
        return f"the curve may be levelling off; {fix}"
    ends = (fit.bound - reach_of(curve), fit.bound + reach_of(curve))
    rivals = [slope_text(end) for end in ends if not curve.judged_slope.side(end)]
    if seeds := seeds_to_settle(fit):
        fix = f"about {rounded(seeds)} seeds would settle it"
    elif not fit.heavy_tail and curve.errors_from != NO_NOISE:
        fix = f"add seeds, or {fix}"
    return f"the slope cannot tell {slope_text(fit.bound)} from {in_a_row(rivals, 'or')}; {fix}"


def seeds_to_settle(fit: Fit) -> float | None:
    """Return the seeds that make the interval as wide as the reach, which nearly always gives a verdict.

    None where more seeds need not narrow it, as the curve bends or has a heavy tail; and where the
    interval is still too wide to show whether fewer would do.
    """
    curve = fit.curve
    width = curve.slope.high - curve.slope.low
    runs = curve.runs[curve.usable]
    is_only_noise = curve.errors_from == SEEDS and curve.lack_of_fit > 0.05 and not fit.heavy_tail
    if not (is_only_noise and math.isfinite(width)) or runs.min() < FEWEST_FOR_A_PROMISE:
        return None
    growth = max((width / reach_of(curve)) ** 2, 2)
    return int(runs.max()) * growth if growth <= MOST_GROWTH else None


def trend(fit: Fit) -> str:
    """Return which way the statistic goes towards the limit, as a verb."""
    growth = "does not fall, but grows" if lack_of_fall(fit) else "grows"
    return {-1: "falls", 0: "shows no clear fall", 1: growth}[_side_of_zero(fit)]


def _side_of_zero(fit: Fit) -> int:
    return fit.scale.direction * fit.curve.judged_slope.side(0)


def lack_of_fall(fit: Fit) -> str:
    """Growth needs no note where the bound allows it, or where there is none."""
    side = _side_of_zero(fit)
    should_fall = fit.scale.direction * fit.bound < 0
    is_notable = side >= 0 if should_fall else side == 0 and math.isnan(fit.bound)
    if not is_notable or not has_enough(fit.curve) or fit.verdict == NOT_A_POWER_LAW:
        return ""
    verb = "does not fall" if side else "does not fall measurably"
    return f"the {fit.statistic.in_words} {verb} {fit.scale.onward}"


def bend(fit: Fit) -> str:
    """Say how one line fails, and what does better."""
    curve = fit.curve
    if fit.verdict == NOT_CONVERGED or not has_enough(curve):
        return ""
    if not (fit.shape.has_no_rate or curve.lack_of_fit < BAD_FIT_LEVEL):
        return ""
    text = "one line does not fit all sizes"
    if not curve.is_joint:
        slopes = curve.scale.direction * np.diff(curve.noisy.y) / np.diff(curve.noisy.x)
        form = ".2f" if fit.scale.is_power else ".2g"
        text += f", as the local slopes run from {slopes.min():{form}} to {slopes.max():{form}}"
    return "; ".join(filter(None, [text, fit.shape.explanation]))
