"""The plot of an estimator's error against its cost."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cdrate.rates.fit import Fit
from cdrate.rates.statistics import MEDIAN
from cdrate.rates.verdict import NOT_CONVERGED
from cdrate.reporting.panel import Panel
from cdrate.reporting.rate_plots import quantity_label, series_of
from cdrate.reporting.style import set_scales
from cdrate.reporting.view import Sheet

# By the variable that holds a cost: its figure's name, and its words.
COSTS = {"seconds": ("cost", "CPU seconds"), "site_updates": ("site-updates", "site updates")}


def cost_sheet(fits: Sequence[Fit], cost: str) -> Sheet:
    name, words = COSTS[cost]
    caption = (
        "There is one point for each n, the largest lowest. An upright line is a cost free of n."
    )
    costly = [fit for fit in fits if (fit.group.values(cost) > 0).any()]
    return Sheet(
        name, f"Error against {words}", caption, series_of(costly), partial(_draw_cost, cost)
    )


def _draw_cost(cost: str, panel: Panel) -> None:
    for fit, pen in panel:
        costs, errors = MEDIAN.of(fit.group.values(cost)), fit.curve.points
        shown = np.isfinite(costs + errors) & (costs > 0) & (errors > 0)
        if fit.verdict == NOT_CONVERGED:
            panel.hollow(pen)
        pen.points(costs[shown], errors[shown], ls=pen.dashes)
    if not any(np.isfinite(pen.last_y) for pen in panel.pens):
        panel.say_empty()
        return
    panel.ax.set(xlabel=f"median {COSTS[cost][1]} of one fit", ylabel=quantity_label(panel))
    set_scales(panel.ax, xscale="log", yscale="log")
