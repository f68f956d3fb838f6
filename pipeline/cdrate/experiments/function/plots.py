"""The figure of each variable's mean over seeds."""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cdrate.experiments.function.summary import Summary, column_for
from cdrate.foundation.arrays import Array
from cdrate.rates.uncrossed import RESTATES, STACK
from cdrate.reporting.look import VARIABLE
from cdrate.reporting.panel import Panel
from cdrate.reporting.style import set_scales, setting_axis, spans_decades, wrapped
from cdrate.reporting.view import Series, Sheet

USUAL_COVERAGE = 0.95
CATEGORY_SPREAD = 3.0  # names stand far apart, so series there are dodged this much further
LEVEL_LETTERS = 24  # longer names along an axis are slanted
BINS = 30


def summary_sheet(summary: Summary, along: str) -> Sheet:
    """Draw against `along` if the results have it, and else against their first dimension."""
    if not summary.dims:
        entries = [Series({VARIABLE: each[0]}, each, None, None) for each in summary.entries()]
        caption = "Each variable over the seeds."
        return Sheet("summary", "Distributions", caption, entries, _draw_histogram, has_hue=False)
    if along not in summary.settings:
        along = summary.settings[-1 if STACK in summary.dims else 0]
    restating = [name for name in summary.settings if RESTATES in summary.dataset[name].attrs]
    replaced = [along, *np.atleast_1d(summary.dataset[along].attrs.get(RESTATES, []))[:1]]
    others = [name for name in summary.settings if name not in (*restating, *replaced)]
    known = summary.frame[np.isfinite(summary.frame["mean"].astype(float))]
    columns = {VARIABLE: "variable"} | {name: column_for(name) for name in others}
    series = []
    for key, rows in known.groupby(list(columns.values()), sort=False):
        labels = {dim: rows[column].tolist()[0] for dim, column in columns.items()}
        series.append(Series(labels, rows, y_scale=key[0]))
    draw = partial(_draw_means, along, pd.unique(summary.dataset[along].values.ravel()), known)
    return Sheet("summary", "Means", "Means over seeds, with 95% intervals.", series, draw)


def _usual_reference(name: str, rows: pd.DataFrame) -> float | None:
    """Return the level that a coverage or a bias should have. A name such as covered_90 states its own."""
    if "cover" in name.lower() and rows["min"].min() >= 0 and rows["max"].max() <= 1:
        is_of_intervals = re.search(r"(?<![a-z])cover", name.lower())  # which "recovered" is not
        stated = re.search(r"(?<![\d\[])([5-9]\d)(?![\d\]])", name)
        return (int(stated[1]) / 100 if stated else USUAL_COVERAGE) if is_of_intervals else None
    is_signed = rows["min"].min() < 0 < rows["max"].max()
    return 0.0 if is_signed and re.search(r"(?<![a-z])(bias|err)", name.lower()) else None


def _draw_means(along: str, labels: Array, every_row: pd.DataFrame, panel: Panel) -> None:
    ax, look = panel.ax, panel.look
    is_numeric = labels.dtype.kind in "iuf"
    for rows, pen in panel:
        rows = rows.sort_values(column_for(along)) if is_numeric else rows
        x = rows[column_for(along)].to_numpy()
        values = rows[["mean", "low", "high"]].to_numpy(float).T
        if is_numeric:
            pen.points(x, *values, ls=pen.dashes)
        else:
            pen.points(pd.Index(labels).get_indexer(x), *values, spread=CATEGORY_SPREAD)
    names = list(dict.fromkeys(rows["variable"].iloc[0] for rows in panel.items))
    drawn = every_row[every_row["variable"].isin(names)]
    stated = look.options.references or {}
    references = [
        stated.get(name, stated.get(name.partition("[")[0], _usual_reference(name, drawn)))
        for name in names
    ]
    levels = [level for level in dict.fromkeys(references) if level is not None]
    for level in levels:
        panel.reference(level)
    if spans_decades(np.append(drawn["mean"].to_numpy(float), levels)):
        set_scales(ax, yscale="log")
    if not is_numeric:
        texts = [look.label(along, label, alone=True) for label in labels.tolist()]
        slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        is_long = max(map(len, texts)) * len(texts) > LEVEL_LETTERS
        ax.set_xticks(
            range(len(labels)), [wrapped(text, 20) for text in texts], **(slant if is_long else {})
        )
        ax.set_xlim(-0.5, len(labels) - 0.5)
    else:
        setting_axis(ax, labels)
    quantities = (
        look.text(name) if look.is_named(name) else f"mean of {look.text(name)}" for name in names
    )
    ax.set(xlabel=look.text(along), ylabel=", ".join(quantities))


def _draw_histogram(panel: Panel) -> None:
    (((name, values), pen),) = panel
    panel.ax.set(xlabel=panel.look.text(name), ylabel="runs")
    finite = values[np.isfinite(values)]
    if not len(finite):
        panel.say_empty()
        return
    # Values that differ only by rounding leave no room for bins.
    is_constant = np.allclose(finite, finite[0], rtol=1e-12, atol=0)
    panel.ax.hist(finite, bins=1 if is_constant else BINS, color=pen.colour)
