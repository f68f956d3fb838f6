"""The plots of a training study."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cdrate.experiments.boltzmann.trained import Machine, stored_machine
from cdrate.experiments.boltzmann.training.learning_curves import LearningCurve
from cdrate.foundation.arrays import Array
from cdrate.rates.groups import Group, label_text
from cdrate.reporting.rate_plots import split_labels
from cdrate.reporting.style import legend_below, plain, say_empty, series_style
from cdrate.store.layout import DIVERGED

PICTURES = 24


def draw_curves(quantity: str, curves: list[LearningCurve], split: str, x: str, ax: Axes) -> Axes:
    shared, names = split_labels([curve.group for curve in curves])
    ax.set_title(plain(shared))
    entries, later = [], list[float]()
    for at, (name, curve) in enumerate(zip(names, curves, strict=True)):
        if curve.rows:
            table, style = pd.DataFrame(curve.rows), series_style(at)
            ax.fill_between(
                table[x],
                table[f"{split}_min"],
                table[f"{split}_max"],
                color=style["color"],
                alpha=0.15,
                lw=0,
            )
            line = ax.plot(table[x], table[split], markevery=max(1, len(table) // 10), **style)[0]
            entries.append((line, plain(name or "median")))
            later += list(table[f"{split}_min"][table["epoch"] >= table["epoch"].max() / 10])
    if not entries:
        return say_empty(ax, "nothing evaluated yet")
    # The first epochs lie far below the rest, and would flatten the differences that matter.
    low, high = min(later), max(row[f"{split}_max"] for curve in curves for row in curve.rows)
    low = max(low, 4 * high) if high < 0 else low  # as would a run that has blown up
    if high > low:
        ax.set_ylim(low - 0.15 * (high - low), high + 0.05 * (high - low))
    ax.set(
        xlabel="epoch" if x == "epoch" else "CPU seconds of training",
        ylabel=f"{split} {quantity} (nats)",
    )
    legend_below(ax, entries)
    return ax


def _first_machine(group: Group, ax: Axes) -> Machine | None:
    trained = np.flatnonzero((group.raw("epochs_done")[0] > 0) & ~group.with_status(DIVERGED)[0])
    if not len(trained):
        say_empty(ax, "no trained machine")
        return None
    cell = group.source.dataset.isel({**group.index, "seed": trained[0]})
    ax.set_title(plain(label_text(group.labels | {"seed": cell["seed"].item()})))
    return stored_machine(cell, {})


def _mosaic(ax: Axes, rows: Array, **style: Any) -> None:
    """Square images side by side; rows of any other width as they are."""
    side = math.isqrt(rows.shape[1])
    if side**2 == rows.shape[1]:
        across = math.ceil(math.sqrt(1.4 * len(rows)))
        down = math.ceil(len(rows) / across)
        tiles = np.pad(
            rows.reshape(-1, side, side),
            ((0, down * across - len(rows)), (0, 1), (0, 1)),
            constant_values=np.nan,
        )
        rows = (
            tiles.reshape(down, across, side + 1, side + 1)
            .swapaxes(1, 2)
            .reshape(down * (side + 1), -1)[:-1, :-1]
        )
    ax.imshow(
        rows,
        interpolation="nearest",
        aspect="equal" if rows.shape[1] < 4 * len(rows) else "auto",
        **style,
    )
    ax.set_axis_off()


def draw_filters(group: Group, ax: Axes) -> Axes:
    if machine := _first_machine(group, ax):
        filters = machine.weights[0].T
        filters = filters[np.argsort(-np.linalg.norm(filters, axis=1))[:PICTURES]]
        _mosaic(
            ax,
            filters / (np.abs(filters).max(axis=1, keepdims=True) + 1e-30),
            cmap="RdBu_r",
            vmin=-1,
            vmax=1,
        )
    return ax


def draw_samples(group: Group, ax: Axes) -> Axes:
    if machine := _first_machine(group, ax):
        _mosaic(
            ax, machine.sample(PICTURES, sweeps=500).astype(float), cmap="Greys", vmin=-0.25, vmax=1
        )
    return ax
