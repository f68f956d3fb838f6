"""The plots of a training study."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import ScalarFormatter

from cdrate.boltzmann.trained import Machine
from cdrate.experiments.machines.loading import stored_machine
from cdrate.experiments.machines.training.learning_curves import LearningCurve
from cdrate.foundation.arrays import Array
from cdrate.rates.groups import Group, label_text
from cdrate.reporting.rate_plots import split_labels
from cdrate.reporting.style import legend_below, plain, say_empty, series_style
from cdrate.store.layout import DIVERGED

PICTURES = 24
SAMPLE_SWEEPS = 500
MOST_MARKERS = 10
EARLY_SHARE = 0.1  # of the epochs: they lie far below the rest, and may leave the plot
WORST_SHOWN = 4  # times the best value, so that a run that blew up flattens no other
LOG_SCALE_PAST = 3  # times our last epoch, for published points
MOSAIC_ASPECT = 1.4
MOST_STRETCH = 4  # a wider picture of rows fills its panel instead


def draw_curves(
    quantity: str,
    published: dict[int, float],
    curves: list[LearningCurve],
    split: str,
    x: str,
    ax: Axes,
) -> Axes:
    shared, names = split_labels([curve.group for curve in curves])
    ax.set_title(plain(shared))
    entries = []
    in_view: list[float] = []
    for at, (name, curve) in enumerate(zip(names, curves, strict=True)):
        if not curve.rows:
            continue
        table = pd.DataFrame(curve.rows)
        style = series_style(at)
        least, greatest = table[f"{split}_min"], table[f"{split}_max"]
        ax.fill_between(table[x], least, greatest, color=style["color"], alpha=0.15, lw=0)
        every = max(1, len(table) // MOST_MARKERS)
        (line,) = ax.plot(table[x], table[split], markevery=every, **style)
        entries.append((line, plain(name or "median")))
        later = table["epoch"] >= EARLY_SHARE * table["epoch"].max()
        in_view += [*least[later], greatest.max()]
    if not entries:
        return say_empty(ax, "nothing evaluated yet")
    if published and (split, x) == ("test", "epoch"):
        last = max(row["epoch"] for curve in curves for row in curve.rows)
        entries.append((_draw_published(ax, published, last), "published"))
        in_view += published.values()
    _show_range(ax, min(in_view), max(in_view))
    ax.set_xlabel("epoch" if x == "epoch" else "CPU seconds of training")
    ax.set_ylabel(f"{split} {quantity} (nats)")
    legend_below(ax, entries)
    return ax


def _draw_published(ax: Axes, published: dict[int, float], last: int) -> Any:
    (points,) = ax.plot(list(published), list(published.values()), "k*", markersize=9, zorder=1)
    if max(published) > LOG_SCALE_PAST * last:
        ax.set_xscale("symlog", linthresh=1)
        ax.xaxis.set_major_formatter(ScalarFormatter())
        ax.autoscale(axis="x")
    return points


def _show_range(ax: Axes, low: float, high: float) -> None:
    if high < 0:
        low = max(low, WORST_SHOWN * high)
    if math.isfinite(high - low) and high > low:
        ax.set_ylim(low - 0.15 * (high - low), high + 0.05 * (high - low))


def _first_machine(group: Group, ax: Axes) -> Machine | None:
    trained = np.flatnonzero((group.raw("epochs_done")[0] > 0) & ~group.with_status(DIVERGED)[0])
    if not len(trained):
        say_empty(ax, "no trained machine")
        return None
    cell = group.source.dataset.isel({**group.index, "seed": trained[0]})
    ax.set_title(plain(label_text(group.labels | {"seed": cell["seed"].item()})))
    return stored_machine(cell, {})


def _tiled(images: Array) -> Array:
    """Square images side by side, with a line of NaN between them."""
    count, side, _ = images.shape
    across = math.ceil(math.sqrt(MOSAIC_ASPECT * count))
    down = math.ceil(count / across)
    tiles = np.pad(images, ((0, down * across - count), (0, 1), (0, 1)), constant_values=np.nan)
    sheet = tiles.reshape(down, across, side + 1, side + 1).swapaxes(1, 2)
    return sheet.reshape(down * (side + 1), -1)[:-1, :-1]


def _mosaic(ax: Axes, rows: Array, **style: Any) -> None:
    """Rows that are no square images are shown as they are."""
    side = math.isqrt(rows.shape[1])
    picture = _tiled(rows.reshape(-1, side, side)) if side**2 == rows.shape[1] else rows
    aspect: Any = "equal" if picture.shape[1] < MOST_STRETCH * len(picture) else "auto"
    ax.imshow(picture, interpolation="nearest", aspect=aspect, **style)
    ax.set_axis_off()


def draw_filters(group: Group, ax: Axes) -> Axes:
    machine = _first_machine(group, ax)
    if machine:
        filters = machine.weights[0].T
        filters = filters[np.argsort(-np.linalg.norm(filters, axis=1))[:PICTURES]]
        largest = np.abs(filters).max(axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
        _mosaic(ax, filters / largest, cmap="RdBu_r", vmin=-1, vmax=1)
    return ax


def draw_samples(group: Group, ax: Axes) -> Axes:
    machine = _first_machine(group, ax)
    if machine:
        samples = machine.sample(PICTURES, sweeps=SAMPLE_SWEEPS).astype(float)
        _mosaic(ax, samples, cmap="Greys", vmin=-0.25, vmax=1)
    return ax
