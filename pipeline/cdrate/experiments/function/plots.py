"""The figure of each variable's mean over seeds."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cdrate.experiments.function.summary import Summary, column_for
from cdrate.foundation.arrays import Array, Floats
from cdrate.rates.groups import label_text
from cdrate.reporting.rate_view import in_panels
from cdrate.reporting.style import (
    COLOURS,
    enough_ticks,
    legend_below,
    plain,
    say_empty,
    series_style,
)
from cdrate.reporting.view import Sheet

LOG_RATIO = 20  # positive values that span more get a logarithmic axis
DODGE = 0.4  # the share of a category's width over which its series are spread
LETTERS_ACROSS = 60
MOST_CATEGORIES = 7  # in a panel
BINS = 30
Series = tuple[str, pd.DataFrame]  # its name in the legend, and its rows of the summary


def summary_sheet(summary: Summary, along: str) -> Sheet:
    """Against `along` if the results have it, and else against their first dimension."""
    if not summary.dims:
        histograms = [partial(draw_histogram, *entry) for entry in summary.entries()]
        return Sheet("summary", "Distributions", "Each variable over the seeds.", histograms)
    along = along if along in summary.dims else summary.dims[0]
    others = [dim for dim in summary.dims if dim != along]
    labels = summary.dataset[along].values
    step = len(labels) if _are_numbers(labels) else MOST_CATEGORIES
    panels = []
    for name, rows in summary.frame.groupby("variable", sort=False):
        for first in range(0, len(labels), step):
            shown = labels[first : first + step]
            drawn = rows[np.isfinite(rows["mean"]) & rows[column_for(along)].isin(shown)]
            for bundle in in_panels(_series(drawn, others)):
                panels.append(partial(draw_means, str(name), along, shown, bundle))
    return Sheet("summary", "Means", "Means over seeds, with 95% intervals.", panels)


def _are_numbers(labels: Array) -> bool:
    return labels.dtype.kind in "iuf"


def _series(rows: pd.DataFrame, dims: list[str]) -> list[Series]:
    if not dims:
        return [("", rows)] if len(rows) else []
    groups = rows.groupby([column_for(dim) for dim in dims], sort=False)
    return [(label_text(dict(zip(dims, key, strict=True))), group) for key, group in groups]


def draw_means(name: str, along: str, labels: Array, series: list[Series], ax: Axes) -> None:
    is_numeric = _are_numbers(labels)
    sizes = np.linspace(7, 3.5, max(len(series), 3))  # points that coincide nest
    entries = []
    for at, (legend, rows) in enumerate(series):
        x = rows[column_for(along)].to_numpy()
        if not is_numeric:
            x = pd.Index(labels).get_indexer(x) + DODGE * ((at + 0.5) / len(series) - 0.5)
        style = series_style(at) | {"ms": sizes[at]}
        (line,) = ax.plot(x, rows["mean"], ls="-" if is_numeric else "", **style)
        ax.vlines(x, rows["low"], rows["high"], color=style["color"], lw=1)
        if legend:
            entries.append((line, plain(legend)))
    if not is_numeric:
        _name_categories(ax, labels)
    elif _spans_decades(labels):
        ax.set_xscale("log")
        enough_ticks(ax.xaxis)
    if _spans_decades(np.concatenate([rows["mean"] for _, rows in series])):
        ax.set_yscale("log")
        enough_ticks(ax.yaxis)
    ax.set_title(plain(f"{name} by {along}"))
    ax.set(xlabel=plain(along) if is_numeric else "", ylabel="mean")
    legend_below(ax, entries)


def _spans_decades(values: Array) -> bool:
    return bool(values.min() > 0 and values.max() / LOG_RATIO > values.min())


def _name_categories(ax: Axes, labels: Array) -> None:
    room = LETTERS_ACROSS // len(labels)
    names = [plain(label, room) for label in labels]
    ax.set_xticks(range(len(labels)), names, fontsize=7, linespacing=1.0)
    ax.set_xlim(-0.5, len(labels) - 0.5)


def draw_histogram(name: str, values: Floats, ax: Axes) -> None:
    ax.set_title(plain(name))
    finite = values[np.isfinite(values)]
    if not len(finite):
        say_empty(ax)
        return
    # Values that differ only by rounding leave no room for bins.
    is_constant = np.allclose(finite, finite[0], rtol=1e-12, atol=0)
    ax.hist(finite, bins=1 if is_constant else BINS, color=COLOURS[0])
    ax.set(xlabel=plain(name), ylabel="runs")
