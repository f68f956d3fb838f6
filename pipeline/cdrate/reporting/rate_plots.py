"""The plot of a rate, and what other plots of groups share."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cdrate.foundation.arrays import Floats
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


def draw_rate(fits: list[Fit], ax: Axes, power: float = 0.0) -> Axes:
    """Values are multiplied by x^power."""
    if not fits:
        return say_empty(ax)
    shared, names = split_labels([fit.group for fit in fits])
    first = fits[0]
    title = first.name if first.loss else first.claim.caption(first.of)
    ax.set_title(plain(title) + (f"\n{plain(shared)}" if shared else ""))
    if not any(map(has_marks, fits)):
        return say_empty(ax, plain(first.note or "no finite values", 45))
    # Points that coincide nest, and all stay visible.
    sizes = np.linspace(7, 3.5, max(len(fits), 3))
    styles = [series_style(at) | {"ms": sizes[at]} for at in range(len(fits))]
    entries = [_draw_fit(ax, *series, power) for series in zip(fits, names, styles, strict=True)]
    x = np.unique(np.concatenate([fit.curve.x[fit.curve.runs > 0] for fit in fits])).astype(float)
    x = x[x > 0]
    entries += _draw_predictions(ax, fits, power)
    entries += _draw_left_out(ax, fits, styles, power)
    ax.set(xscale="log", yscale="log")
    margin = max(x[-1] / x[0], 2) ** 0.05
    ax.set_xlim(x[0] / margin, x[-1] * margin)
    # On a compensated plot, guides would flatten the differences of constants.
    if not power and any(len(fit.curve.usable) > 1 for fit in fits):
        entries += _draw_guides(ax, first.claim.guides(first))
    entries += _draw_infinite(ax, fits, styles)
    log_axes(ax, may_be_linear=power > 0 or len(x) == 1)
    scale = {0: "", 0.5: r"$\sqrt{n}\,\times$ ", 1: r"$n\,\times$ "}.get(
        power, rf"$n^{{{power:g}}}\,\times$ "
    )
    quantity = f"{first.loss.name} loss" if first.loss else first.of
    ax.set_xlabel(plain(first.claim.caption(first.along)))
    ax.set_ylabel(f"{scale}{first.statistic.in_words} of {plain(quantity)}")
    legend_below(ax, entries)
    return ax


def has_marks(fit: Fit) -> bool:
    """Whether a plot of it would show anything."""
    return bool(((fit.curve.points > 0) & (fit.curve.x > 0)).any())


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
        x = np.geomspace(x[0], x[-1])
        ax.plot(x, model(x) * x**power, color=style["color"], ls=dashes, zorder=3)
    label = label.replace("-", "\u2212")
    if fit.verdict in (NOT_CONVERGED, NOT_A_POWER_LAW):
        label += f", {fit.verdict.replace('-', ' ')}"
    elif fit.fits_badly and model == fit.line_at:
        label += ", a poor fit"
    handle = Line2D([], [], ls=dashes, mfc=face, **style)
    return handle, plain(f"{name}: {label}" if name else label)


def _model_of(fit: Fit) -> tuple[Callable[[Floats], Floats], str]:
    if fit.levels_off and fit.floor.has_rate:
        return fit.floor.at, f"slope -{fit.floor.b:.2f} to a floor of {fit.floor.c.value:.2g}"
    if fit.levels_off:
        return lambda x: np.full(len(x), fit.floor.c.value), f"level at {fit.floor.c.value:.2g}"
    if fit.has_log_factor and fit.bend:
        factor = fit.log_factor
        return factor.at, f"slope -{factor.b.value:.2f} with log^{factor.c.value:.1f}"
    return fit.line_at, "no slope" if math.isnan(
        fit.slope.value
    ) else f"slope {fit.slope.value:.2f}"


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
        left_out = np.isfinite(curve.points) & (curve.points > 0) & (curve.x > 0)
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
            (fit.curve.x[is_off(fit.curve.points) & (fit.curve.x > 0)], style["color"])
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


def _draw_guides(ax: Axes, guides: dict[str, float]) -> list[LegendEntry]:
    """Short strokes in the lower left corner, below the data, so that no one reads their height."""
    if not guides:
        return []
    left, right = np.log(ax.get_xlim())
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
        if y > 0 and np.log(x) <= start + 2 * width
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
        line = ax.plot(np.exp(start + log_x), np.exp(log_y), color=GUIDE, ls=dashes, lw=1.1)[0]
        entries.append((line, f"slope {label} (at any height)"))
    return entries
