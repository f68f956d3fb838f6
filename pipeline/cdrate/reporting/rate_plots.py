"""The plot of a rate, and what other plots of fits share."""

import itertools
import math
import re
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.wording import slope_text
from cdrate.rates.fit import Fit
from cdrate.rates.groups import Group, entry_names
from cdrate.rates.scale import Scale
from cdrate.rates.verdict import NOT_A_POWER_LAW, NOT_CONVERGED
from cdrate.reporting.look import VARIABLE, Look, plain
from cdrate.reporting.panel import POOR_FIT, Panel, Pen
from cdrate.reporting.style import GUIDE, PREDICTION, log_axes, log_y, wrapped
from cdrate.reporting.view import Series, Sheet

GUIDE_DASHES = ("-.", ":")
# As shares of the axes.
GUIDE_WIDTH = 0.22
GUIDE_DROP = 0.24
GUIDE_MARGIN = 0.04
MARK_STEP = 0.06


def shown_labels(group: Group) -> dict[str, Any]:
    """Return a group's labels, with the name of an entry within a cell in place of its position."""
    labels = dict(group.labels)
    for dim in group.index:
        names = entry_names(group.source.dataset, dim)
        if names is not None and names.name in labels:
            labels[dim] = labels.pop(str(names.name))
    return labels


def series_of(fits: Sequence[Fit]) -> list[Series]:
    """Errors of estimates share one vertical scale, and any other variable has its own."""
    return [
        Series(shown_labels(fit.group) | {VARIABLE: fit.of}, fit, y_scale=_scale_key(fit))
        for fit in fits
    ]


def _scale_key(fit: Fit) -> Hashable:
    return "" if fit.claim.has_estimate(fit.of) else fit.of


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
    caption = f"Points with {fits[0].level:.0%} intervals, and fitted lines. {remark}".strip()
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
        panel.say_empty(wrapped(plain(first.note or "no finite values"), 40))
        return
    ax.set(xscale="log" if first.scale.is_power else "linear", yscale="log")
    for fit, pen in panel:
        _draw_fit(panel, fit, pen, power)
    x = np.unique(np.concatenate([fit.curve.x[_is_placed(fit)] for fit in panel.items])).astype(
        float
    )
    ax.update_datalim([(x[0], 1), (x[-1], 1)], updatey=False)
    ax.set_xmargin(0.07)
    # On a compensated plot, guides would flatten the differences of constants.
    if (
        panel.look.has_guides
        and not power
        and any(len(fit.curve.usable) > 1 for fit in panel.items)
    ):
        panel.later.append(partial(_draw_guides, panel))
    panel.later.append(partial(_draw_infinite, panel))
    may_be_linear = power != 0 or len(x) == 1
    panel.later.append(
        partial(log_axes, ax, may_be_linear) if first.scale.is_power else partial(log_y, ax)
    )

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
    values = np.array([curve.point(at) for at in curve.usable]).reshape(-1, 3).T
    pen.points(x, *(values * x**power))
    model, note, short = _model_of(fit, panel.look)
    if fit.verdict in (NOT_CONVERGED, NOT_A_POWER_LAW):
        note += f", {fit.verdict.replace('-', ' ')}"
    is_bent = fit.verdict == NOT_A_POWER_LAW and not fit.levels_off
    pen.note, pen.short_note = note, "" if pen.is_hollow else "bends" if is_bent else short
    if pen.is_hollow or (
        is_bent and not fit.shape.has_log_factor
    ):  # a fitted line would suggest a rate
        pen.line(x, values[0] * x**power, lw=0.6)
    elif len(x) > 1:
        between = (np.geomspace if fit.scale.is_power else np.linspace)(x[0], x[-1])
        pen.line(between, model(between) * between**power)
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


def _number(fit: Fit) -> str:
    return (
        "" if math.isnan(fit.slope.value) else true_minus(f"{fit.slope.value:.{fit.digits - 1}f}")
    )


def _model_of(fit: Fit, look: Look) -> tuple[Callable[[Floats], Floats], str, str]:
    """Return the model that describes the curve best, with a long and a short note on it."""
    floor, factor, scale = fit.shape.floor, fit.shape.log_factor, fit.scale
    sign = scale.direction
    if fit.levels_off and floor.has_rate:
        note = true_minus(f"slope {-sign * floor.b:.2f} to a floor of {floor.c.value:.2g}")
        return lambda x: floor.at(x**sign), note, "floor"
    if fit.levels_off:
        return lambda x: np.full(len(x), floor.c.value), f"level at {floor.c.value:.2g}", "floor"
    if fit.bend and fit.shape.has_log_factor:
        note = (
            true_minus(f"slope {-sign * factor.b.value:.2f}")
            + f" with log$^{{{factor.c.value:.1f}}}$"
        )
        return lambda x: factor.at(x**sign), note, _number(fit) + POOR_FIT
    slope = fit.slope.value
    number = _number(fit)
    note = number and f"slope {number}" + (
        f" with {log_text(look, scale)}" if scale.log_power else ""
    )
    note += ", a poor fit" * bool(fit.fits_badly and fit.verdict != NOT_A_POWER_LAW)
    short = number + POOR_FIT * bool(fit.fits_badly and number)
    return lambda x: fit.constant.value * scale.factor(x, slope), note, short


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
        ax.set_ylim((low, high * room) if at_top else (low / room, high))
        arrow: dict[str, Any] = {"ls": "", "marker": f"${marker}$", "ms": 6}
        for x, pen in series:
            pen.points(x, np.full(len(x), high * room**0.5 if at_top else low / room**0.5), **arrow)
        panel.key(label, **arrow)


def _draw_guides(panel: Panel) -> None:
    """Draw short strokes in the lower left corner, below the data, so that no one reads their height."""
    ax, fit = panel.ax, panel.items[0]
    guides, scale = fit.claim.guides(fit), fit.scale
    if not guides:
        return
    left, right = scale.positions(np.array(ax.get_xlim()))
    bottom, top = np.log(ax.get_ylim())
    steepest = max(map(abs, guides.values())) or 1
    start = left + GUIDE_MARGIN * (right - left)
    width = GUIDE_WIDTH * (right - left)
    # Flat data would turn the strokes upright: widen the view to keep them a fair size.
    height = max(top - bottom, steepest * width / GUIDE_DROP / 2)
    bottom, top = (bottom + top - height) / 2, (bottom + top + height) / 2
    width = min(width, GUIDE_DROP * height / steepest)
    nearby = [
        np.log(y)
        for line in ax.lines
        for x, y in np.asarray(line.get_xydata())
        if y > 0 and scale.positions(np.array(x)) <= start + 2 * width
    ]
    clear = min(nearby, default=top) - 2 * GUIDE_MARGIN * height
    drop = steepest * width
    bottom = min(bottom, clear - drop - GUIDE_MARGIN * height)
    ax.set_ylim(np.exp(bottom), np.exp(top))
    base = bottom + GUIDE_MARGIN * height
    log_x = np.array([0, width])
    for (label, slope), dashes in zip(guides.items(), itertools.cycle(GUIDE_DASHES)):
        heights = np.exp(base + (drop if slope < 0 else 0) + slope * log_x)
        x = np.exp(start + log_x) if scale.is_power else start + log_x
        ax.plot(x, heights, color=GUIDE, ls=dashes, scalex=False)
        without = ", without the log" if scale.log_power else ""
        panel.key(f"slope {true_minus(label)}{without}", ls=dashes)
