"""The plots of a joint fit, a best setting, a sample size and a limit law."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.rates.fit import Fit
from cdrate.rates.groups import label_text
from cdrate.rates.sample_size import SampleSize
from cdrate.rates.verdict import MATCHES
from cdrate.reporting.rate_plots import quantity_label, titled
from cdrate.reporting.style import (
    GUIDE,
    LegendEntry,
    enough_ticks,
    legend_below,
    log_axes,
    plain,
    say_empty,
    series_style,
    size_text,
)

LAW_DASHES = ("-", "--", ":", "-.")
MOST_LAW_SIZES = 8
LAW_LEVELS = np.linspace(0.0025, 0.9975, 200)
SHOWN_TAIL = 0.01  # of each law, that may lie outside the plot


def draw_collapse(fits: list[Fit], ax: Axes) -> Axes:
    """Draw joint fits against their fitted product of powers, along which they should be straight."""
    names = titled(fits, ax)
    entries: list[LegendEntry] = []
    for fit, name in zip(fits, names, strict=True):
        curve = fit.curve
        if math.isnan(fit.slope.value):
            continue
        product = np.exp(curve.fitted_logs) / fit.constant.value
        # One fit has a series for each value of its other axes, and several have one series each.
        series: dict[str, list[int]] = {}
        for at in curve.usable.tolist():
            others = zip(curve.scales[1:], curve.coordinates[1:], strict=True)
            own = label_text({scale.name: f"{x[at]:g}" for scale, x in others})
            series.setdefault(name or own, []).append(at)
        for label, points in series.items():
            style = series_style(len(entries))
            ends = np.array([curve.point(at)[1:] for at in points]).T
            ax.vlines(product[points], *ends, color=style["color"], lw=1)
            marks = ax.plot(product[points], curve.points[points], ls="", alpha=0.85, **style)[0]
            entries.append((marks, plain(label)))
        span = np.array([product[curve.usable].min(), product[curve.usable].max()])
        ax.plot(span, fit.constant.value * span, color=GUIDE, lw=1, zorder=1)
    if not entries:
        return say_empty(ax, plain(fits[0].note or "no slope", 45))
    log_axes(ax, may_be_linear=False)
    curve = fits[0].curve
    slopes = zip(curve.scales, curve.line[1:, 0], strict=True)
    formula = " ".join(scale.formula(float(f"{slope:.2g}")) for scale, slope in slopes)
    ax.set_xlabel(plain(formula) if len(fits) == 1 else "each group's fitted product of powers")
    ax.set_ylabel(quantity_label(fits[0]))
    label = "the joint fit" + (", a poor one" if any(fit.bend for fit in fits) else "")
    legend_below(ax, [*entries, (Line2D([], [], color=GUIDE, lw=1), label)], 1 if fits[1:] else 3)
    return ax


def draw_best(fits: list[Fit], ax: Axes) -> Axes:
    """Draw the best setting at each size."""
    entries = []
    for at, (fit, name) in enumerate(zip(fits, titled(fits, ax), strict=True)):
        tuning, curve = fit.tuning, fit.curve
        assert tuning is not None
        style = series_style(at)
        inside = curve.has_runs & ~tuning.at_edge
        best = (
            tuning.best
            if tuning.best.dtype.kind in "iuf"
            else np.array(list(map(plain, tuning.best)))
        )
        marks = ax.plot(curve.x[inside], best[inside], **style)[0]
        ax.plot(curve.x[tuning.at_edge], best[tuning.at_edge], "x", color=style["color"])
        slope = "" if math.isnan(fit.best_slope.value) else f"slope {fit.best_slope.value:.2f}"
        entries.append((marks, plain(": ".join(filter(None, [name, slope])))))
        ax.set_ylabel(plain(f"best {tuning.name}"))
    if any(fit.tuning and np.isfinite(fit.tuning.logs[0]).all() for fit in fits):
        ax.set_yscale("log")
        enough_ticks(ax.yaxis)
    _label_the_axis(fits[0], ax)
    legend_below(ax, [entry for entry in entries if entry[1]])
    return ax


def _label_the_axis(fit: Fit, ax: Axes) -> None:
    ax.set_xlabel(plain(fit.claim.caption(fit.along)))
    if fit.scale.is_power and (fit.curve.x > 0).any():
        ax.set_xscale("log")
        enough_ticks(ax.xaxis)


def draw_sizes(fits: list[Fit], target: float, ax: Axes) -> Axes:
    """Draw each curve, and on the target the interval of the size that reaches it."""
    sizes = [SampleSize(fit, target) for fit in fits]
    entries: list[LegendEntry] = []
    for at, (size, name) in enumerate(zip(sizes, titled(fits, ax), strict=True)):
        curve, style = size.fit.curve, series_style(at)
        x = curve.x[size.points]
        line = ax.plot(x, curve.points[size.points], lw=1, **style)[0]
        ends = np.array([size.point_interval(each) for each in size.points]).reshape(-1, 2).T
        ax.vlines(x, *ends, color=style["color"], lw=1)
        value, low, high = size.size
        ax.plot(
            [low, high],
            [target, target],
            color=style["color"],
            lw=6,
            alpha=0.45,
            solid_capstyle="butt",
        )
        ax.plot([value], [target], "|", color=style["color"], ms=12, mew=1.5)
        found = (
            "not found" if math.isnan(value) else f"{size.fit.along} = {float(f'{value:.3g}'):,g}"
        )
        entries.append((line, plain(f"{name}: {found}" if name else found)))
    entries.append((ax.axhline(target, color=GUIDE, ls="--", lw=1, zorder=1), "the target"))
    is_positive = all((size.fit.curve.points[size.points] > 0).all() for size in sizes)
    if is_positive and target > 0 and not sizes[0].is_of_a_share:
        ax.set_yscale("log")
        enough_ticks(ax.yaxis)
    _label_the_axis(fits[0], ax)
    ax.set_ylabel(quantity_label(fits[0]))
    legend_below(ax, entries)
    return ax


def usual_exponent(fit: Fit) -> float:
    """Return the power of the axis that levels a curve: theory's, or a bound that it matches, or its own."""
    law = fit.claim.limit_law(fit)
    if law:
        return law.exponent
    return -fit.bound if fit.verdict == MATCHES else -round(fit.slope.value, 2)


def draw_limit_law(fits: list[Fit], exponent: float | None, ax: Axes) -> Axes:
    """Draw the distribution function of the scaled values at each size, and theory's limit of it."""
    first = fits[0]
    if len(fits) > len(LAW_DASHES) or first.curve.is_joint or not first.scale.is_power:
        raise InputError(
            f"a limit law is drawn for a power of one axis, and {len(LAW_DASHES)} groups at most; "
            "select with .sel()"
        )
    exponent = usual_exponent(first) if exponent is None else exponent
    if math.isnan(exponent):
        raise InputError("exponent: these runs have no slope to take it from; give one")
    names = titled(fits, ax)
    shown = np.flatnonzero(
        np.any([fit.curve.has_runs for fit in fits], axis=0) & first.curve.is_on_scale
    )
    if not len(shown):
        return say_empty(ax)
    shown = shown[np.unique(np.linspace(0, len(shown) - 1, MOST_LAW_SIZES).round().astype(int))]
    colours = colormaps["viridis"](np.linspace(0, 0.88, len(shown)))
    x = first.curve.x
    entries: list[LegendEntry] = [
        (Line2D([], [], color=colour), f"{plain(first.along)} = {size_text(x[at])}")
        for at, colour in zip(shown, colours, strict=True)
    ]
    ends: list[float] = []
    predicted = None
    for fit, name, dashes in zip(fits, names, LAW_DASHES, strict=False):
        scaled = fit.values / fit.scale.factor(x, -exponent)[:, None]
        for at, colour in zip(shown, colours, strict=True):
            ends += _draw_law(ax, scaled[at], color=colour, ls=dashes)
        law = fit.claim.limit_law(fit)
        if law and math.isclose(law.exponent, exponent) and not fit.scale.log_power:
            _draw_law(ax, law.draws, color="#999999", lw=5, alpha=0.4, zorder=1)
            predicted = ax.lines[-1]
        if name:
            entries.append((Line2D([], [], color=GUIDE, ls=dashes), plain(name)))
    if predicted:
        entries.append((predicted, "predicted"))
    if ends and min(ends) < max(ends):
        ax.set_xlim(min(ends) - 0.03 * np.ptp(ends), max(ends))
    divided = plain(f" / {first.scale.log_formula}") if first.scale.log_power else ""
    ax.set_xlabel(quantity_label(first, exponent, of_runs=True) + divided)
    ax.set(ylabel="share of runs at or below", ylim=(-0.03, 1.03))
    legend_below(ax, entries, columns=1 if fits[1:] else 3)
    return ax


def _draw_law(ax: Axes, values: Floats, **style: Any) -> list[float]:
    """Draw a distribution function, and return the ends of the range that shows most of it."""
    values = values[~np.isnan(values)]
    if not np.isfinite(values).any():
        return []
    ax.step(
        np.quantile(values, LAW_LEVELS, method="inverted_cdf"), LAW_LEVELS, where="post", **style
    )
    return np.quantile(values[np.isfinite(values)], [SHOWN_TAIL, 1 - SHOWN_TAIL]).tolist()
