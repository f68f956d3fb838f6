"""The plots of a training study."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import ScalarFormatter

from cdrate.boltzmann.trained import Machine
from cdrate.experiments.machines.loading import stored_machine
from cdrate.foundation.arrays import Array
from cdrate.rates.groups import Group
from cdrate.reporting.panel import Panel
from cdrate.reporting.view import Series, Sheet
from cdrate.store.layout import DIVERGED

PICTURES = 24
SAMPLE_SWEEPS = 500
MOST_MARKERS = 10
EARLY_SHARE = 0.1  # of the epochs: they lie far below the rest, and may leave the plot
WORST_SHOWN = 4  # times the best value, so that a run that blew up flattens no other
LOG_SCALE_PAST = 3  # times our last epoch, for published points
MOSAIC_ASPECT = 1.4
MOST_STRETCH = 4  # a wider picture of rows fills its panel instead


def draw_curves(quantity: str, published: dict[int, float], x: str, panel: Panel) -> None:
    """Each item is a learning curve and the split of the data to draw it on."""
    ax = panel.ax
    in_view: list[float] = []
    for (curve, split), pen in panel:
        if not curve.rows:
            continue
        table = pd.DataFrame(curve.rows)
        least, greatest = table[f"{split}_min"], table[f"{split}_max"]
        pen.band(table[x], least, greatest)
        every = max(1, len(table) // MOST_MARKERS)
        pen.points(table[x], table[split], ls=pen.dashes, markevery=every, spread=0)
        later = table["epoch"] >= EARLY_SHARE * table["epoch"].max()
        in_view += [*least[later], greatest.max()]
    if not in_view:
        panel.say_empty("nothing evaluated yet")
        return
    splits = list(dict.fromkeys(split for _, split in panel.items))
    if published and "test" in splits and x == "epoch":
        _draw_published(panel, published, max(curve.last_epoch for curve, _ in panel.items))
        in_view += published.values()
    _show_range(ax, min(in_view), max(in_view))
    ax.set_xlabel(panel.look.text("epoch") if x == "epoch" else "CPU seconds of training")
    ax.set_ylabel(f"{', '.join(splits)} {quantity} (nats)")


def _draw_published(panel: Panel, published: dict[int, float], last: int) -> None:
    ax = panel.ax
    star: dict[str, Any] = {"color": "black", "marker": "*", "ls": "", "ms": 7}
    ax.plot(list(published), list(published.values()), zorder=1, **star)
    panel.key("published", **star)
    if max(published) > LOG_SCALE_PAST * last:
        ax.set_xscale("symlog", linthresh=1)
        ax.xaxis.set_major_formatter(ScalarFormatter())
        ax.autoscale(axis="x")


def _show_range(ax: Axes, low: float, high: float) -> None:
    """Show this range, and any that another panel on the same scale has asked for."""
    if high < 0:
        low = max(low, WORST_SHOWN * high)
    if math.isfinite(high - low) and high > low:
        ends = [low - 0.15 * (high - low), high + 0.05 * (high - low)]
        if not all(each.get_autoscaley_on() for each in ax.get_shared_y_axes().get_siblings(ax)):
            ends += ax.get_ylim()
        ax.set_ylim(min(ends), max(ends))


def picture_sheets(groups: list[Group]) -> list[Sheet]:
    series = [Series(group.labels, group, None, None) for group in groups]
    filters = "The first layer's largest weight vectors, for the first seed that was trained."
    chains = f"Independent Gibbs chains of that machine, after {SAMPLE_SWEEPS} sweeps."
    return [
        Sheet("filters", "Filters", filters, series, partial(_draw, _filters), has_hue=False),
        Sheet("samples", "Samples", chains, series, partial(_draw, _samples), has_hue=False),
    ]


def _draw(picture: Callable[[Axes, Machine], None], panel: Panel) -> None:
    (group,) = panel.items
    trained = np.flatnonzero((group.raw("epochs_done")[0] > 0) & ~group.with_status(DIVERGED)[0])
    if not len(trained):
        panel.say_empty("no trained machine")
        return
    cell = group.source.dataset.isel({**group.index, "seed": trained[0]})
    picture(panel.ax, stored_machine(cell, {}))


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


def _filters(ax: Axes, machine: Machine) -> None:
    filters = machine.weights[0].T
    filters = filters[np.argsort(-np.linalg.norm(filters, axis=1))[:PICTURES]]
    largest = np.abs(filters).max(axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
    _mosaic(ax, filters / largest, cmap="RdBu_r", vmin=-1, vmax=1)


def _samples(ax: Axes, machine: Machine) -> None:
    samples = machine.sample(PICTURES, sweeps=SAMPLE_SWEEPS).astype(float)
    _mosaic(ax, samples, cmap="Greys", vmin=-0.25, vmax=1)
