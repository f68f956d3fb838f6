"""A picture of a fit: the matrix of couplings, or each parameter with its interval."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import replacing
from cdrate.foundation.streams import digest
from cdrate.reporting.files import FIGURE_FORMATS
from cdrate.reporting.look import COLOURS, plain
from cdrate.reporting.style import GUIDE, house_style, save

SIZE = (7.0, 6.2)
MOST_LABELS = 40
MOST_UNITS_WITH_MARKS = 64
LONGEST_LABEL = 22


def plot_couplings(fitted: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the couplings of an fvbm fit as a matrix, or another family's parameters as intervals.

    Args:
        fitted: The table that `estimate` returned, whole.
        ax: Where to draw. By default, a new figure.

    Returns:
        The axes.
    """
    if not isinstance(fitted, pd.DataFrame) or not {"family", "level"} <= fitted.attrs.keys():
        raise InputError("this is no result of `estimate`; pass the table that it returned")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    if fitted.attrs["family"] == "fvbm":
        _draw_matrix(fitted, ax)
    else:
        _draw_intervals(fitted, ax)
    return ax


def write_picture(fitted: pd.DataFrame, path: Path) -> None:
    with house_style(), replacing(path) as scratch:
        height = SIZE[1] if fitted.attrs["family"] == "fvbm" else 1.6 + 0.3 * len(fitted)
        figure = Figure(figsize=(SIZE[0], min(height, 30)), layout="constrained")
        plot_couplings(fitted, ax=figure.add_subplot())
        save(figure, scratch, picture_format(path))


def picture_format(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FIGURE_FORMATS:
        raise InputError(f"{path}: end the picture's name with .png, .pdf or .svg")
    return kind


def _label(name: str) -> str:
    return plain(name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 3]}...")


def _square(values: Floats, size: int) -> Floats:
    matrix = np.zeros((size, size))
    matrix[np.triu_indices(size)] = values
    matrix += matrix.T
    np.fill_diagonal(matrix, np.nan)
    return matrix


def _draw_matrix(fitted: pd.DataFrame, ax: Axes) -> None:
    units = fitted.attrs["columns"]
    if digest(list(fitted.index)) != fitted.attrs["order"]:
        raise InputError("the table was sorted or cut; pass it as `estimate` returned it")
    couplings = _square(fitted["estimate"].to_numpy(), len(units))
    largest = np.nanmax(np.abs(couplings), initial=0) or 1.0
    colours = colormaps["RdBu_r"].with_extremes(bad="#d9d9d9")
    image = ax.imshow(couplings, cmap=colours, vmin=-largest, vmax=largest, interpolation="nearest")
    values = "spins of -1 and 1" if fitted.attrs["coding"] == "spin" else "units of 0 and 1"
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label=f"coupling between {values}")
    title = f"Couplings, from {fitted.attrs['n']:,} observations"
    title += f", with l2 = {fitted.attrs['l2']:g}" if fitted.attrs["l2"] else ""
    if len(units) <= MOST_UNITS_WITH_MARKS:
        clear = ((fitted["low"] > 0) | (fitted["high"] < 0)).to_numpy()
        rows, columns = np.nonzero(_square(clear, len(units)) > 0)
        size = min(30, 4000 / len(units) ** 2 + 1)
        ax.scatter(columns, rows, s=size, color="black", edgecolors="white", linewidths=size / 40)
        title += f"\nA dot: the pair's own {100 * fitted.attrs['level']:g}% interval excludes zero"
    ticks = range(0, len(units), -(-len(units) // MOST_LABELS))
    labels = [_label(units[at]) for at in ticks]
    ax.set_xticks(ticks, labels, rotation=90)
    ax.set_yticks(ticks, labels)
    ax.set_title(title + _flag(fitted))
    ax.grid(False)


def _draw_intervals(fitted: pd.DataFrame, ax: Axes) -> None:
    places = np.arange(len(fitted))
    ax.axvline(0, color=GUIDE, linewidth=0.8)
    ax.hlines(places, fitted["low"], fitted["high"], color=COLOURS[0])
    ax.plot(fitted["estimate"], places, "o", color=COLOURS[0])
    ax.set_yticks(places, [_label(name) for name in fitted.index])
    ax.set_ylim(len(fitted) - 0.5, -0.5)
    ax.set_xlabel(f"estimate, with its {100 * fitted.attrs['level']:g}% interval")
    ax.set_title(f"Parameters of the {fitted.attrs['family']} model{_flag(fitted)}")


def _flag(fitted: pd.DataFrame) -> str:
    if fitted.attrs["degenerate"]:
        return "\nThe fitted model is degenerate"
    return "" if fitted.attrs["converged"] else "\nThe fit has not converged"
