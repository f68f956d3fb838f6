"""The plot of a rate, and what other plots of groups share."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.wording import slope_text
from cdrate.rates.evidence import Prediction
from cdrate.rates.fit import Fit
from cdrate.rates.groups import Group, label_text
from cdrate.rates.verdict import NOT_A_POWER_LAW, NOT_CONVERGED
from cdrate.reporting.style import (
    GUIDE,
    LegendEntry,
    legend_below,
    log_axes,
    plain,
    say_empty,
    series_style,
)

GUIDE_DASHES = ("-.", ":")
# As shares of the axes.
GUIDE_WIDTH = 0.22
GUIDE_DROP = 0.24
GUIDE_MARGIN = 0.04
MARK_STEP = 0.045


def split_labels(groups: list[Group]) -> tuple[str, list[str]]:
    """What all groups share, for a title, and what tells each apart, for a legend."""
    first = groups[0].labels
    varying = [name for name in first if len({group.labels[name] for group in groups}) > 1]
    shared = {name: label for name, label in first.items() if name not in varying}
    names = [label_text({name: group.labels[name] for name in varying}) for group in groups]
    return label_text(shared), names


def titled(fits: list[Fit], ax: Axes) -> list[str]:
    """Title the axes by the variable and the shared labels, and return each fit's name for the legend."""
    shared, names = split_labels([fit.group for fit in fits])
    first = fits[0]
    title = first.name if first.loss or first.tuning else first.claim.caption(first.of)
    ax.set_title(plain(title) + (f"\n{plain(shared)}" if shared else ""))
    return names


def quantity_label(fit: Fit, power: float = 0.0, of_runs: bool = False) -> str:
    """Name the fitted statistic, or else the runs' own values, times the axis to a power."""
    x = plain(fit.along)
    scale = {0.0: "", 1.0: f"{x} \N{MULTIPLICATION SIGN} "}.get(
        power, rf"{x}$^{{{slope_text(power)}}}\,\times$ "
    )
    quantity = plain(f"{fit.loss.name} loss" if fit.loss else fit.of)
    return scale + (quantity if of_runs else f"{fit.statistic.in_words} of {quantity}")


def draw_rate(fits: list[Fit], ax: Axes, power: float = 0.0) -> Axes:
    """Values are multiplied by x^power."""
    if not fits:
        return say_empty(ax)
    first = fits[0]
    names = titled(fits, ax)
    if not any(map(has_marks, fits)):
        return say_empty(ax, plain(first.note or "no finite values", 45))
    # Points that coincide nest, and all stay visible.
    sizes = np.linspace(7, 3.5, max(len(fits), 3))
    styles = [series_style(at) | {"ms": sizes[at]} for at in range(len(fits))]
    entries = [_draw_fit(ax, *series, power) for series in zip(fits, names, styles, strict=True)]
    x = np.unique(np.concatenate([fit.curve.x[_is_placed(fit)] for fit in fits])).astype(float)
    entries += _draw_predictions(ax, fits, power)
    entries += _draw_left_out(ax, fits, styles, power)
    ax.set_yscale("log")
    if first.scale.is_power:
        ax.set_xscale("log")
        margin = max(x[-1] / x[0], 2) ** 0.05
        ax.set_xlim(x[0] / margin, x[-1] * margin)
    # On a compensated plot, guides would flatten the differences of constants.
    if not power and any(len(fit.curve.usable) > 1 for fit in fits):
        entries += _draw_guides(ax, first)
    entries += _draw_infinite(ax, fits, styles)
    if first.scale.is_power:
        log_axes(ax, may_be_linear=power != 0 or len(x) == 1)
    ax.set_xlabel(plain(first.claim.caption(first.along)))
    ax.set_ylabel(quantity_label(first, power))
    legend_below(ax, entries)
    return ax


def _is_placed(fit: Fit) -> Mask:
    """Return which points have runs, and a place on the horizontal axis."""
    return (fit.curve.runs > 0) & np.isfinite(fit.curve.positions[:, 0])


def has_marks(fit: Fit) -> bool:
    """Whether a plot of it would show anything."""
    return bool(((fit.curve.points > 0) & _is_placed(fit)).any())


def _draw_fit(ax: Axes, fit: Fit, name: str, style: dict[str, Any], power: float) -> LegendEntry:
    """Unconverged groups get hollow markers and a dashed line."""
    curve = fit.curve
    stuck = fit.verdict == NOT_CONVERGED
    face = "white" if stuck else style["color"]
    dashes: Any = (0, (3, 2)) if stuck else "-"
    x = curve.x[curve.usable].astype(float)
    ax.plot(x, curve.points[curve.usable] * x**power, ls="", mfc=face, zorder=4, **style)
    for at, size in zip(curve.usable, x, strict=True):
        ends = np.array(curve.point(at)[1:]) * size**power
        ax.plot([size, size], ends, color=style["color"], lw=1, marker="_", ms=6, zorder=3)
    model, label = _model_of(fit)
    if len(x) > 1:
        x = (np.geomspace if fit.scale.is_power else np.linspace)(x[0], x[-1])
        ax.plot(x, model(x) * x**power, color=style["color"], ls=dashes, zorder=3)
    label = label.replace("-", "\u2212")
    if fit.verdict in (NOT_CONVERGED, NOT_A_POWER_LAW):
        label += f", {fit.verdict.replace('-', ' ')}"
    handle = Line2D([], [], ls=dashes, mfc=face, **style)
    return handle, plain(f"{name}: {label}" if name else label)


def _model_of(fit: Fit) -> tuple[Callable[[Floats], Floats], str]:
    """Return the model that describes the curve best, and its label."""
    floor, factor, scale = fit.shape.floor, fit.shape.log_factor, fit.scale
    sign = scale.direction
    if fit.levels_off and floor.has_rate:
        label = f"slope {-sign * floor.b:.2f} to a floor of {floor.c.value:.2g}"
        return lambda x: floor.at(x**sign), label
    if fit.levels_off:
        return lambda x: np.full(len(x), floor.c.value), f"level at {floor.c.value:.2g}"
    if fit.bend and fit.shape.has_log_factor:
        label = f"slope {-sign * factor.b.value:.2f} with log^{factor.c.value:.1f}"
        return lambda x: factor.at(x**sign), label
    slope = fit.slope.value
    label = "no slope" if math.isnan(slope) else f"slope {slope:.{fit.digits - 1}f}"
    label += f" with {scale.log_formula}" if scale.log_power else ""
    is_poor = fit.fits_badly and fit.verdict != NOT_A_POWER_LAW
    return lambda x: fit.constant.value * scale.factor(x, slope), label + ", a poor fit" * is_poor


def _draw_predictions(ax: Axes, fits: list[Fit], power: float) -> list[LegendEntry]:
    spans: dict[Prediction, list[float]] = {}
    for fit in fits:
        if fit.prediction and len(fit.curve.usable):
            line = fit.prediction._replace(constant=float(f"{fit.prediction.constant:.6g}"))
            spans.setdefault(line, []).extend(fit.curve.x[fit.curve.usable])
    entries = {}
    for line, sizes in sorted(spans.items()):
        x = np.unique(sizes).astype(float)
        y = line.at(x) * x**power
        marker = "_" if len(x) == 1 else ""
        entries[line.basis] = ax.plot(
            x, y, color="#999999", lw=5, alpha=0.4, zorder=1, marker=marker
        )[0]
    return [(drawn, f"predicted by {basis}") for basis, drawn in entries.items()]


def _draw_left_out(
    ax: Axes, fits: list[Fit], styles: list[dict[str, Any]], power: float
) -> list[LegendEntry]:
    any_drawn = False
    for fit, style in zip(fits, styles, strict=True):
        curve = fit.curve
        left_out = np.isfinite(curve.points) & (curve.points > 0) & _is_placed(fit)
        left_out[curve.usable] = False
        if left_out.any():
            x = curve.x[left_out].astype(float)
            ax.plot(x, curve.points[left_out] * x**power, "x", color=style["color"], ms=style["ms"])
            any_drawn = True
    key = Line2D([], [], ls="", marker="x", color=GUIDE)
    return [(key, "left out of the line")] if any_drawn else []


def _draw_infinite(ax: Axes, fits: list[Fit], styles: list[dict[str, Any]]) -> list[LegendEntry]:
    """Values that a log scale cannot hold, as arrows in a margin of their own."""
    entries = []
    for marker, label, is_off in (
        ("\u2191", "infinite", np.isposinf),
        ("\u2193", "zero or less", lambda points: points <= 0),
    ):
        series = [
            (fit.curve.x[is_off(fit.curve.points) & _is_placed(fit)], style["color"])
            for fit, style in zip(fits, styles, strict=True)
        ]
        series = [(x, colour) for x, colour in series if len(x)]
        if not series:
            continue
        low, high = ax.get_ylim()
        room = (high / low) ** (1.5 * MARK_STEP * len(series))
        at_top = label == "infinite"
        ax.set_ylim((low, high * room) if at_top else (low / room, high))
        arrow: dict[str, Any] = {"ls": "", "marker": f"${marker}$", "ms": 7}
        for rank, (x, colour) in enumerate(series):
            inset = MARK_STEP * (rank + 0.7)
            y = np.full(len(x), 1 - inset if at_top else inset)
            ax.plot(x, y, color=colour, transform=ax.get_xaxis_transform(), scaley=False, **arrow)
        entries.append((Line2D([], [], color=GUIDE, **arrow), label))
    return entries


def _draw_guides(ax: Axes, fit: Fit) -> list[LegendEntry]:
    """Short strokes in the lower left corner, below the data, so that no one reads their height."""
    guides, scale = fit.claim.guides(fit), fit.scale
    if not guides:
        return []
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
    entries = []
    for (label, slope), dashes in zip(guides.items(), itertools.cycle(GUIDE_DASHES)):
        log_y = base + (drop if slope < 0 else 0) + slope * log_x
        x = np.exp(start + log_x) if scale.is_power else start + log_x
        line = ax.plot(x, np.exp(log_y), color=GUIDE, ls=dashes, lw=1.1)[0]
        without = "without the log, " if scale.log_power else ""
        entries.append((line, f"slope {label} ({without}at any height)"))
    return entries
