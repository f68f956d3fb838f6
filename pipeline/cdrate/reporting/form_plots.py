"""The plots of a joint fit, a best setting, a sample size and a limit law."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.rates.fit import Fit
from cdrate.rates.notes import bend, note
from cdrate.rates.sample_size import SampleSize
from cdrate.rates.scale import Scale
from cdrate.rates.verdict import MATCHES
from cdrate.reporting.look import Look, number_text, plain
from cdrate.reporting.panel import Panel
from cdrate.reporting.rate_plots import (
    formula_text,
    log_text,
    quantity_label,
    series_of,
    true_minus,
)
from cdrate.reporting.setting_plots import setting_sheets
from cdrate.reporting.style import GUIDE, PREDICTION, set_scales, wrapped
from cdrate.reporting.view import Measured, Sheet

LAW_DASHES = ("-", "--", ":", "-.")
MOST_LAWS = 24  # groups whose limit laws get a panel each
MOST_LAW_SIZES = 8
LAW_LEVELS = np.linspace(0.0025, 0.9975, 200)
LAW_MARKS = 50  # levels between a curve's markers
SHOWN_TAIL = 0.01  # of each law, that may lie outside the plot


def collapse_sheet(fits: Sequence[Fit]) -> Sheet:
    caption = "If the joint model holds, all points fall on one line."
    series = [each._replace(x_scale=None) for each in series_of(fits)]
    return Sheet("rate", "Collapse", caption, series, _draw_collapse, has_hue=False)


def _draw_collapse(panel: Panel) -> None:
    """Draw joint fits against their fitted product of powers, along which they should be straight."""
    ax, look = panel.ax, panel.look
    fitted = [(fit, pen) for fit, pen in panel if not math.isnan(fit.slope.value)]
    if not fitted:
        panel.say_empty(wrapped(plain(note(panel.items[0]) or "no slope"), 40))
        return
    for fit, pen in fitted:
        curve = fit.curve
        slopes = curve.coefficients[1:, 0]
        product = np.prod(list(map(Scale.factor, curve.scales, curve.coordinates, slopes)), axis=0)
        # A lone fit takes its colours from its second axis.
        second, labels = curve.scales[1].name, curve.coordinates[1]
        for label, style in look.styles(second, labels.tolist()).items():
            points = curve.usable[labels[curve.usable] == label]
            own = pen if fitted[1:] else replace(pen, colour=style["color"], marker=style["marker"])
            if len(points):
                own.points(product[points], *np.array([curve.point(at) for at in points]).T)
            if len(points) and not fitted[1:]:
                panel.key(look.label(second, label), ls="", **style)
        span = np.array([product[curve.usable].min(), product[curve.usable].max()])
        ax.plot(span, curve.constant.value * span, color=GUIDE, zorder=1)
        panel.key("the joint fit, a poor one" if bend(fit) else "the joint fit")
    pairs = zip(curve.scales, slopes, strict=True)
    factors = [formula_text(look, scale, float(f"{slope:.2g}")) for scale, slope in pairs]
    ax.set_xlabel("each group's fitted product of powers" if fitted[1:] else " ".join(factors))
    ax.set(ylabel=quantity_label(panel))
    set_scales(ax, xscale="log", yscale="log")


def best_sheet(fits: Sequence[Fit]) -> Sheet:
    caption = "The setting with the least statistic at each size."
    title = f"The best {fits[0].tuning.name if fits[0].tuning else 'setting'}"
    return Sheet("best", title, caption, series_of(fits), _draw_best, notes="slope")


def _draw_best(panel: Panel) -> None:
    for fit, pen in panel:
        tuning, curve = fit.tuning, fit.curve
        inside = curve.has_runs & ~tuning.at_edge
        best = tuning.best
        if best.dtype.kind not in "iuf":
            best = np.array(
                [panel.look.label(tuning.name, each, alone=True) for each in best.tolist()]
            )
        pen.points(curve.x[inside], best[inside], ls=pen.dashes)
        if tuning.at_edge.any():
            pen.points(curve.x[tuning.at_edge], best[tuning.at_edge], marker="x")
            panel.key("at the grid's edge", ls="", marker="x")
        if not math.isnan(fit.best_slope.value):
            pen.short_note = true_minus(f"{fit.best_slope.value:.2f}")
            pen.note = f"slope {pen.short_note}"
        panel.ax.set_ylabel(f"best {panel.look.text(tuning.name)}")
        if np.isfinite(tuning.logs[0]).all():
            set_scales(panel.ax, yscale="log")
    _label_the_axis(panel)


def _label_the_axis(panel: Panel) -> None:
    fit = panel.items[0]
    panel.ax.set_xlabel(panel.look.text(fit.along))
    if fit.scale.is_power and (fit.curve.x > 0).any():
        set_scales(panel.ax, xscale="log")


def size_sheets(sizes: Sequence[SampleSize]) -> list[Sheet]:
    """Return the figure of the curves and their target, and those of the size against each numeric setting."""
    fit, target = sizes[0].fit, sizes[0].target
    caption = "Each bar on the target is the interval of the size that reaches it."
    is_log = target > 0 and all(
        (size.fit.curve.points[size.points] > 0).all() and not size.fit.is_of_a_share
        for size in sizes
    )
    series = series_of([size.fit for size in sizes])
    draw = partial(_draw_sizes, {size.fit: size for size in sizes}, is_log)
    found = [Measured(each.labels, size.size) for each, size in zip(series, sizes, strict=True)]

    def axis_label(look: Look) -> str:
        return (
            f"{look.symbol(fit.along)} at which {look.text(fit.of)} reaches {number_text(target)}"
        )

    curves = Sheet("sample-size", "Sample size", caption, series, draw, notes=fit.along)
    caption = f"The {fit.along} that reaches {target:g}, with its {fit.level:.0%} interval."
    others = setting_sheets(curves.name, curves.title, caption, found, axis_label, is_log=True)
    return [curves, *others]


def _draw_sizes(sizes: dict[Fit, SampleSize], is_log: bool, panel: Panel) -> None:
    """Draw each curve, and on the target the interval of the size that reaches it."""
    for fit, pen in panel:
        size, curve = sizes[fit], fit.curve
        ends = np.array([size.point_interval(each) for each in size.points]).reshape(-1, 2).T
        pen.line(curve.x[size.points], curve.points[size.points])
        pen.points(curve.x[size.points], curve.points[size.points], *ends)
        value, low, high = size.size
        pen.line([low, high], [size.target] * 2, lw=5, alpha=0.45, ls="-", solid_capstyle="butt")
        pen.line([value], [size.target], marker="|", ms=9, mew=1.2)
        pen.note = pen.short_note = "not found"
        if not math.isnan(value):
            pen.short_note = number_text(float(f"{value:.3g}"))
            pen.note = f"{panel.look.symbol(fit.along)} = {pen.short_note}"
    panel.ax.axhline(size.target, color=GUIDE, ls="--", lw=0.8, zorder=1)
    panel.key("the target", ls="--", lw=0.8)
    panel.key("interval of the crossing", lw=5, alpha=0.45, solid_capstyle="butt")
    if is_log:
        set_scales(panel.ax, yscale="log")
    _label_the_axis(panel)
    panel.ax.set_ylabel(quantity_label(panel))


def usual_exponent(fit: Fit) -> float:
    """Return the power of the axis that levels a curve: theory's, or a bound that it matches, or its own."""
    if fit.prediction and fit.prediction.limit_draws:
        return -fit.prediction.slope / fit.statistic.power
    slope = fit.bound if fit.verdict == MATCHES else round(fit.slope.value, 2)
    return -slope / np.nan_to_num(fit.statistic.power, nan=1)


def limit_law_sheet(fits: Sequence[Fit], exponent: float | None = None) -> Sheet:
    caption = (
        "The curves of different sizes coincide where the scaled error has reached its limit law. "
        "Only groups that have a rate are shown."
    )
    if len(fits) > MOST_LAWS:
        caption += f" These are the first {MOST_LAWS} of {len(fits):,} groups."
    series = [each._replace(x_scale=None, y_scale="") for each in series_of(fits[:MOST_LAWS])]
    draw = partial(_draw_limit_law, exponent)
    return Sheet("limit-law", "Limit law", caption, series, draw, has_hue=False)


def _draw_limit_law(exponent: float | None, panel: Panel) -> None:
    """Draw the distribution function of the scaled values at each size, and theory's limit of it."""
    ax, look, first = panel.ax, panel.look, panel.items[0]
    if len(panel.items) > len(LAW_DASHES) or first.curve.is_joint or not first.scale.is_power:
        raise InputError(
            f"a limit law is drawn for a power of one axis, and {len(LAW_DASHES)} groups at most; "
            "select with .sel()"
        )
    exponent = usual_exponent(first) if exponent is None else exponent
    if math.isnan(exponent):
        raise InputError("exponent: these runs have no slope to take it from; give one")
    has_runs = np.any([fit.curve.has_runs for fit in panel.items], axis=0)
    shown = has_runs & first.curve.is_on_scale
    if not shown.any():
        panel.say_empty()
        return
    x = first.curve.x
    ends: list[float] = []
    for (fit, pen), dashes in zip(panel, LAW_DASHES, strict=False):
        pen.colour, pen.marker, pen.dashes = GUIDE, "", dashes
        scaled = fit.values / fit.scale.factor(x, -exponent)[:, None]
        for order, (at, style) in enumerate(panel.by_size(first.along, x, shown, MOST_LAW_SIZES)):
            marks = (order * LAW_MARKS // MOST_LAW_SIZES, LAW_MARKS)
            ends += _draw_law(ax, scaled[at], ls=dashes, markevery=marks, **style)
        draws = fit.prediction and fit.prediction.limit_draws
        if draws and math.isclose(usual_exponent(fit), exponent) and not fit.scale.log_power:
            _draw_law(ax, draws(), color=GUIDE, **PREDICTION)
            panel.key("predicted by theory", **PREDICTION)
    if ends and min(ends) < max(ends):
        ax.set_xlim(min(ends) - 0.03 * np.ptp(ends), max(ends))
    divided = f" / {log_text(look, first.scale)}" if first.scale.log_power else ""
    ax.set_xlabel(quantity_label(panel, exponent, of_runs=True) + divided)
    ax.set(ylabel="share of runs at or below", ylim=(-0.03, 1.03))


def _draw_law(ax: Axes, values: Floats, **style: Any) -> list[float]:
    """Draw a distribution function, and return the ends of the range that shows most of it."""
    values = values[~np.isnan(values)]
    if not np.isfinite(values).any():
        return []
    ax.step(
        np.quantile(values, LAW_LEVELS, method="inverted_cdf"), LAW_LEVELS, where="post", **style
    )
    return np.quantile(values[np.isfinite(values)], [SHOWN_TAIL, 1 - SHOWN_TAIL]).tolist()
