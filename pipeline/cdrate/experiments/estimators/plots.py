"""Error against CPU time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cdrate.rates.bootstrap import MEDIAN
from cdrate.rates.fit import Fit
from cdrate.reporting.rate_plots import split_labels
from cdrate.reporting.style import (
    LegendEntry,
    legend_below,
    log_axes,
    plain,
    say_empty,
    series_style,
)


def draw_cost(fits: list[Fit], cost: str, ax: Axes) -> Axes:
    """One point for each n."""
    shared, names = split_labels([fit.group for fit in fits])
    ax.set_title("Error against CPU time" + (f"\n{plain(shared)}" if shared else ""))
    entries: list[LegendEntry] = []
    for at, (fit, name) in enumerate(zip(fits, names, strict=True)):
        seconds = MEDIAN.of(fit.group.values(cost))
        errors = fit.curve.points
        shown = np.isfinite(seconds + errors) & (seconds > 0) & (errors > 0)
        if shown.any():
            style = series_style(at)
            ax.plot(seconds[shown], errors[shown], **style)
            entries.append((Line2D([], [], **style), plain(name or fit.name)))
    if not entries:
        return say_empty(ax)
    log_axes(ax, may_be_linear=False)
    ax.set_xlabel(f"median {cost} of one fit")
    ax.set_ylabel(f"{fits[0].statistic.in_words} of {plain(fits[0].name)}")
    legend_below(ax, entries)
    return ax
