"""The plot of a rate, and what other plots of fits share."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cdrate.foundation.arrays import Mask
from cdrate.foundation.wording import slope_text
from cdrate.rates.curve import NO_NOISE
from cdrate.rates.fit import Fit
from cdrate.rates.groups import entry_names, grouped
from cdrate.rates.notes import note
from cdrate.rates.scale import Scale
from cdrate.rates.verdict import NOT_A_POWER_LAW, NOT_CONVERGED, SLOWER
from cdrate.reporting.look import VARIABLE, Look, plain
from cdrate.reporting.panel import Panel, Pen
from cdrate.reporting.style import GUIDE, PREDICTION, linear_if_narrow, set_scales, wrapped
from cdrate.reporting.view import Series, Sheet

BOUND: dict[str, Any] = {"ls": "-.", "lw": 0.9}
NOT_COVERED = (SLOWER, NOT_CONVERGED, NOT_A_POWER_LAW)  # by the bound's line
FAINT = 0.35
MARK_STEP = 0.06  # as a share of the axes


def series_of(fits: Sequence[Fit]) -> list[Series]:
    """Errors of estimates share one vertical scale, and any other variable has its own."""
    series = []
    for fit in fits:
        labels = fit.group.labels | {VARIABLE: fit.of}
        for dim in fit.group.index:  # an entry within a cell shows its name, and not its position
            names = entry_names(fit.group.source.dataset, dim)
            if names is not None and names.name in labels:
                labels[dim] = labels.pop(str(names.name))
        y_scale = "" if fit.claim.has_estimate(fit.of) else fit.of
        series.append(Series(labels, fit, y_scale=y_scale))
    return series


def true_minus(text: str) -> str:
    return text.replace("-", "\N{MINUS SIGN}")


def joined(*texts: str) -> str:
    """Join texts, and make one formula of any two that meet."""
    return re.sub(r"(?<!\\)\$\$", "", "".join(texts))


def power_text(look: Look, name: str, power: float) -> str:
    return joined(look.symbol(name), "" if power == 1 else f"$^{{{slope_text(power)}}}$")


def log_text(look: Look, scale: Scale) -> str:
    power = "" if scale.log_power == 1 else f"$^{{{scale.log_power:g}}}$"
    return f"(log {'1/' * (scale.towards == 'zero')}{look.symbol(scale.name)}){power}"


def formula_text(look: Look, scale: Scale, slope: float) -> str:
    """Return `Scale.formula` as a figure writes it."""
    text = power_text(look, scale.name, slope)
    if not scale.is_power:
        text = f"exp({true_minus(f'{slope:.3g}')} {look.symbol(scale.name)})"
    return f"{text} {log_text(look, scale)}" if scale.log_power else text


def quantity_label(panel: Panel, power: float = 0.0, of_runs: bool = False) -> str:
    """Name the fitted statistic, or else the runs' own values, times the axis to a power."""
    look, first = panel.look, panel.items[0]

    def quantity(fit: Fit) -> str:
        if not fit.loss or look.is_named(fit.of):
            return look.symbol(fit.of) if power else look.text(fit.of)
        formula = fit.claim.loss_symbol(fit.of, fit.loss)
        return formula or f"{plain(fit.loss.name)} loss"

    text = ", ".join(dict.fromkeys(map(quantity, panel.items)))
    if first.tuning:
        text += f" at the best {look.symbol(first.tuning.name)}"
    if not (of_runs or (look.is_named(first.of) and first.is_of_a_share)):
        text = f"{first.statistic.in_words}{'' if first.statistic.is_adjective else ' of'} {text}"
    return (
        f"{power_text(look, first.along, power)} \N{MULTIPLICATION SIGN} {text}" if power else text
    )


def rate_sheet(fits: Sequence[Fit], remark: str = "") -> Sheet:
    caption = (
        f"Points with {fits[0].level:.0%} intervals. "
        f"Each line is drawn over the sizes that its slope rests on. {remark}"
    ).strip()
    return Sheet("rate", "Rate", caption, series_of(fits), draw_rate, notes="slope")


def compensated_sheet(fits: Sequence[Fit], power: float) -> Sheet:
    caption = (
        f"The same points times n^({slope_text(power)}). A level line means the usual rate of an "
        "estimator, and its height is the constant."
    )
    draw = partial(draw_rate, power=power)
    return Sheet("compensated", "Compensated error", caption, series_of(fits), draw, notes="slope")


def draw_rate(panel: Panel, power: float = 0.0) -> None:
    """Draw each fit's points and line, multiplied by x^power."""
    ax, first = panel.ax, panel.items[0]
    ax.set(xlabel=panel.look.text(first.along), ylabel=quantity_label(panel, power))
    if not any(((fit.curve.points > 0) & _is_placed(fit)).any() for fit in panel.items):
        panel.say_empty(wrapped(plain(note(first) or "no finite values"), 40))
        return
    set_scales(ax, xscale="log" if first.scale.is_power else "linear", yscale="log")
    for fit, pen in panel:
        _draw_fit(panel, fit, pen, power)
    sizes = np.concatenate([fit.curve.x[_is_placed(fit)] for fit in panel.items])
    x = np.unique(sizes).astype(float)
    ax.update_datalim([(x[0], 1), (x[-1], 1)], updatey=False)
    ax.set_xmargin(0.07)
    # On a compensated plot, the bound would flatten the differences of constants.
    if panel.look.has_guides and not power:
        _draw_bounds(panel)
    panel.later.append(partial(_draw_infinite, panel))
    if first.scale.is_power and (power or len(x) == 1):
        panel.later.append(partial(linear_if_narrow, ax))
    if len(x) == 1 and len(panel.look.labels_of(first.along)) == 1:
        panel.later.append(partial(ax.set_xticks, x))


def _is_placed(fit: Fit) -> Mask:
    """Return which points have runs, and a place on the horizontal axis."""
    return (fit.curve.runs > 0) & np.isfinite(fit.curve.positions[:, 0])


def _draw_fit(panel: Panel, fit: Fit, pen: Pen, power: float) -> None:
    curve = fit.curve
    if fit.verdict == NOT_CONVERGED:
        panel.hollow(pen)
    x = curve.x[curve.usable].astype(float)
    values = np.array([curve.point(at) for at in curve.usable]).reshape(-1, 3).T * x**power
    has_a_line = fit.verdict not in (NOT_CONVERGED, NOT_A_POWER_LAW) and len(x) > 1
    counts = curve.weights[curve.usable] >= 0.5
    counts |= not has_a_line or curve.errors_from == NO_NOISE
    if not counts.all():
        pen.points(x[~counts], *values[:, ~counts], alpha=FAINT)
        panel.key("counts little for the slope", ls="", marker="o", alpha=FAINT)
    pen.points(x[counts], *values[:, counts])
    pen.note, pen.short_note = _notes_on(fit, panel.look)
    between = np.geomspace if fit.scale.is_power else np.linspace
    if has_a_line:
        span = between(x[counts][0], x[-1])
        pen.line(span, curve.constant.value * fit.scale.factor(span, fit.slope.value) * span**power)
    elif fit.levels_off and fit.shape.floor.has_rate:
        span = between(x[0], x[-1])
        pen.line(span, fit.shape.floor.at(span**fit.scale.direction) * span**power)
    else:  # a fitted line would suggest a rate
        pen.line(x, values[0], lw=0.6)
    if fit.prediction and len(x):
        span = x if len(x) > 1 else x * [0.9, 1.1]
        pen.line(span, fit.prediction.at(span) * span**power, **PREDICTION)
        panel.key("predicted by theory", **PREDICTION)
    left_out = np.isfinite(curve.points) & (curve.points > 0) & _is_placed(fit)
    left_out[curve.usable] = False
    if left_out.any():
        x = curve.x[left_out].astype(float)
        pen.points(x, curve.points[left_out] * x**power, marker="x")
        panel.key("left out of the line", ls="", marker="x")


def _notes_on(fit: Fit, look: Look) -> tuple[str, str]:
    """Return a long and a short note on a curve."""
    floor, slope, digits = fit.shape.floor, fit.slope, fit.digits - 1
    if fit.verdict == NOT_CONVERGED:
        return "not converged", ""
    if fit.levels_off and floor.has_rate:
        order = -fit.scale.direction * floor.b
        return true_minus(f"slope {order:.2f}") + f" to a floor of {floor.c.value:.2g}", "floor"
    if fit.levels_off:
        return f"level at {floor.c.value:.2g}", "floor"
    if fit.verdict == NOT_A_POWER_LAW:
        return "not a power law", "bends"
    if math.isnan(slope.value):
        return "", ""
    interval = true_minus(slope.text(digits))  # seldom symmetric, so both ends are given
    factor = f" with {log_text(look, fit.scale)}" if fit.scale.log_power else ""
    return f"slope {interval}{factor}", interval


def _draw_infinite(panel: Panel) -> None:
    """Draw the values that a log scale cannot hold as arrows, in a margin of their own."""
    ax = panel.ax
    for marker, label, is_off in (
        ("\u2191", "infinite", np.isposinf),
        ("\u2193", "zero or less", lambda points: points <= 0),
    ):
        series = [
            (fit.curve.x[is_off(fit.curve.points) & _is_placed(fit)], pen) for fit, pen in panel
        ]
        series = [(x, pen) for x, pen in series if len(x)]
        if not series:
            continue
        low, high = ax.get_ylim()
        room = (high / low) ** (1.5 * MARK_STEP)
        at_top = label == "infinite"
        ax.set_ylim((low, high * room) if at_top else (low / room, high), auto=None)
        arrow: dict[str, Any] = {"ls": "", "marker": f"${marker}$", "ms": 6}
        for x, pen in series:
            pen.points(x, np.full(len(x), high * room**0.5 if at_top else low / room**0.5), **arrow)
        panel.key(label, **arrow)


def _draw_bounds(panel: Panel) -> None:
    """Draw K x^bound across all sizes, with the least K that covers the curves which keep to the bound.

    If none does, the line starts at the curves' first points, and they rise above it.
    """
    fits = [fit for fit in panel.items if len(fit.curve.usable) > 1 and not math.isnan(fit.bound)]
    for bound, own in grouped(fits, lambda fit: fit.bound).items():
        scale = own[0].scale
        covered = [fit for fit in own if fit.verdict not in NOT_COVERED]
        firsts = [(fit.curve, fit.curve.usable[:1]) for fit in own]
        starts = [(each.points[at] / scale.factor(each.x[at], bound)).item() for each, at in firsts]
        constant = max([fit.envelope(fit.curve.points[:, None]) for fit in covered] or starts)
        sizes = np.concatenate([fit.curve.x[fit.curve.usable] for fit in own]).astype(float)
        x = (np.geomspace if scale.is_power else np.linspace)(sizes.min(), sizes.max())
        is_shared = len(own) == len(fits)
        colour = GUIDE if is_shared else next(pen.colour for fit, pen in panel if fit is own[0])
        panel.ax.plot(x, constant * scale.factor(x, bound), color=colour, zorder=2, **BOUND)
        formula = formula_text(panel.look, scale, bound)
        whose = "the theorem's" if own[0].claim.is_theorem(own[0]) else "the"
        panel.key(f"{whose} bound, $K$ {formula}", color=colour, **BOUND)
