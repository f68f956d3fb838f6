"""The plot of a rate, and what other plots of groups share."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from cdrate.foundation.arrays import Floats
from cdrate.rates.bootstrap import interval
from cdrate.rates.curve import FEWEST_SEEDS
from cdrate.rates.fit import Fit
from cdrate.rates.groups import Group, label_text
from cdrate.reporting.style import GUIDE, LegendEntry, legend_below, plain, say_empty, series_style

GUIDE_DASHES = ("-.", ":")
GUIDE_HEIGHT = 1.8  # over the highest first point


def split_labels(groups: list[Group]) -> tuple[str, list[str]]:
    """What all groups share, for a title, and what tells each apart, for a legend."""
    varying = [
        name for name in groups[0].labels if len({group.labels[name] for group in groups}) > 1
    ]
    shared = {name: label for name, label in groups[0].labels.items() if name not in varying}
    return label_text(shared), [
        label_text({name: group.labels[name] for name in varying}) for group in groups
    ]


def log_axes(ax: Axes, may_be_linear: bool = True) -> None:
    """Within a decade or so, a linear scale has better ticks."""
    ax.set(xscale="log", yscale="log")
    ax.xaxis.set_minor_formatter(NullFormatter())
    low, high = ax.get_ylim()
    if high < 12 * low and may_be_linear:
        ax.set_yscale("linear")
    elif high < 100 * low:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 4 * low else MaxNLocator(5))
        ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())


def draw_rate(fits: list[Fit], ax: Axes, power: float = 0.0) -> Axes:
    """Values are multiplied by x^power."""
    if not fits:
        return say_empty(ax)
    shared, names = split_labels([fit.group for fit in fits])
    first = fits[0]
    ax.set_title(plain(first.claim.caption(first.of)) + (f"\n{plain(shared)}" if shared else ""))
    sizes = np.linspace(
        7, 3.5, max(len(fits), 3)
    )  # points that coincide nest, and all stay visible
    entries = [
        _draw_fit(ax, fit, name, series_style(at) | {"ms": sizes[at]}, power)
        for at, (fit, name) in enumerate(zip(fits, names, strict=True))
    ]
    drawn = [fit for fit in fits if len(fit.curve.usable)]
    if not drawn:
        return say_empty(ax, plain(first.note or "no finite values", 45))
    x = np.unique(np.concatenate([fit.curve.x[fit.curve.usable] for fit in drawn])).astype(float)
    entries += _draw_predictions(ax, drawn, x, power)
    if (
        len(x) > 1 and not power
    ):  # on a compensated plot they would flatten the differences of constants
        entries += _draw_guides(ax, drawn, x)
    log_axes(ax, may_be_linear=power > 0 or len(x) == 1)
    scale = r"$\sqrt{n}\,\times$ " if power else ""
    ax.set_xlabel(plain(first.claim.caption(first.along)))
    ax.set_ylabel(f"{scale}{first.curve.statistic.name} of {plain(first.of)}")
    legend_below(ax, entries)
    return ax


def _draw_fit(ax: Axes, fit: Fit, name: str, style: dict[str, Any], power: float) -> LegendEntry:
    """Unconverged groups get hollow markers and a dashed line."""
    curve = fit.curve
    stuck = fit.verdict == "not-converged"
    face = "white" if stuck else style["color"]
    dashes: Any = (0, (3, 2)) if stuck else "-"
    x = curve.x[curve.usable].astype(float)
    ax.plot(x, curve.estimates[0, curve.usable] * x**power, ls="", mfc=face, zorder=4, **style)
    for at, size in zip(curve.usable, x, strict=True):
        if curve.runs[at] >= FEWEST_SEEDS:
            ends = np.array(interval(curve.estimates[1:, at])) * size**power
            ax.plot([size, size], ends, color=style["color"], lw=1, marker="_", ms=6, zorder=3)
    if fit.levels_off:
        x = np.geomspace(x[0], x[-1])
        model = fit.floor.at(x)
        label = f"slope \u2212{fit.floor.b:.2f}, floor {fit.floor.c.value:.2g}"
    else:
        model = fit.line_at(x)
        label = (
            "no slope"
            if math.isnan(fit.slope.value)
            else f"slope {fit.slope.value:.2f}".replace("-", "\u2212")
        )
    ax.plot(x, model * x**power, color=style["color"], ls=dashes, zorder=3)
    if fit.verdict.startswith("not-"):
        label += f", {fit.verdict.replace('-', ' ')}"
    return Line2D([], [], ls=dashes, mfc=face, **style), plain(
        f"{name}: {label}" if name else label
    )


def _draw_predictions(ax: Axes, fits: list[Fit], x: Floats, power: float) -> list[LegendEntry]:
    lines = [fit.prediction for fit in fits if fit.prediction and fit.prediction.constant > 0]
    distinct = {line._replace(constant=round(line.constant, 9)) for line in lines}
    marker = "_" if len(x) == 1 else ""
    entries = {}
    for line in sorted(distinct):
        y = line.constant * x ** (power + line.slope)
        entries[line.basis] = ax.plot(
            x, y, color="#999999", lw=5, alpha=0.4, zorder=1, marker=marker
        )[0]
    return [(drawn, f"predicted by {basis}") for basis, drawn in entries.items()]


def _draw_guides(ax: Axes, fits: list[Fit], x: Floats) -> list[LegendEntry]:
    """From one point, a little above the data at the left, so that they fan out clear of it."""
    top = GUIDE_HEIGHT * max(fit.curve.estimates[0, fit.curve.usable[0]] for fit in fits)
    guides = fits[0].claim.guides(fits[0].bound)
    entries = []
    for (label, slope), dashes in zip(guides.items(), itertools.cycle(GUIDE_DASHES)):
        line = ax.plot(x, top * (x / x[0]) ** slope, color=GUIDE, ls=dashes, lw=1, zorder=2)[0]
        entries.append((line, f"guide: {label}"))
    return entries
