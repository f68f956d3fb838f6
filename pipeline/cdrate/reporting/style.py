"""The look that all figures share: their colours, axes, legends and panels."""

import contextlib
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from cdrate.reporting.view import Panel

# Okabe and Ito's colour-blind safe palette. Markers repeat the distinction for print in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX"
GUIDE = "#555555"
# In inches.
PANEL_WIDTH = 4.6
PLOT_HEIGHT = 2.7
LEFT_MARGIN = 0.85
RIGHT_MARGIN = 0.2
TITLE_MARGIN = 0.15
TITLE_LINE = 0.165
AXIS_MARGIN = 0.64
SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "legend.fontsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,
    "svg.hashsalt": "cdrate",
    "text.usetex": False,
}
UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
LegendEntry = tuple[Any, str]  # an artist and its label
# Ratios of an axis's ends.
WIDE = 400  # powers of ten are enough
MEDIUM = 40
NARROW = 6


def plain(text: object, width: int = 56) -> str:
    """A user's text, wrapped, with nothing that Matplotlib would read as mathematics."""
    lines = textwrap.wrap(str(text), width, max_lines=4, placeholder="...")
    return "\n".join(lines).replace("$", r"\$")


def series_style(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[(index + index // len(MARKERS)) % len(MARKERS)],
    }


def legend_below(ax: Axes, entries: list[LegendEntry], columns: int = 1) -> None:
    """Under the axis label, where it can cover no data."""
    if entries:
        below = mpl.transforms.ScaledTranslation(0, -0.52, ax.figure.dpi_scale_trans)
        handles, labels = zip(*entries, strict=True)
        ax.legend(
            handles, labels, loc="upper left", bbox_to_anchor=(0, 0), bbox_transform=ax.transAxes + below,
            frameon=False, ncols=columns, borderaxespad=0, borderpad=0, labelspacing=0.35, columnspacing=1.2,
        )  # fmt: skip


def say_empty(ax: Axes, text: str = "no finite values") -> Axes:
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes, color=GUIDE)
    ax.set(xticks=[], yticks=[])
    return ax


def given_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5.5, 5), layout="constrained")[1]


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    with mpl.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def draw(panels: Sequence[Panel]) -> Figure:
    """Each row is as tall as its longest legend needs, so plots keep their size. Call within house_style."""
    fills_rows_of_three = len(panels) % 3 == 0 and len(panels) % 2 == 1
    columns = 3 if fills_rows_of_three else min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    width = PANEL_WIDTH * columns
    figure = Figure(figsize=(width, (PLOT_HEIGHT + AXIS_MARGIN) * rows))
    axes = [figure.add_subplot(rows, columns, at + 1) for at in range(len(panels))]
    for panel, ax in zip(panels, axes, strict=True):
        panel(ax)
    above = TITLE_MARGIN + TITLE_LINE * max(ax.get_title().count("\n") + 1 for ax in axes)
    legends = [ax.get_legend() for ax in axes]
    heights = [each.get_window_extent().height / figure.dpi if each else 0 for each in legends]
    below = [AXIS_MARGIN + max(heights[row * columns : (row + 1) * columns]) for row in range(rows)]
    height = rows * (above + PLOT_HEIGHT) + sum(below)
    figure.set_size_inches(width, height)
    plot_width = PANEL_WIDTH - LEFT_MARGIN - RIGHT_MARGIN
    for at, ax in enumerate(axes):
        row, column = divmod(at, columns)
        left = column * PANEL_WIDTH + LEFT_MARGIN
        bottom = height - (row + 1) * (above + PLOT_HEIGHT) - sum(below[:row])
        ax.set_position((left / width, bottom / height, plot_width / width, PLOT_HEIGHT / height))
    return figure


def stamp(figure: Figure, text: str) -> None:
    figure.text(0.003, 0.003, text, color=COLOURS[1], weight="bold", va="bottom")


def save(figure: Figure, target: Any, kind: str) -> None:
    figure.savefig(target, format=kind, dpi=170, metadata=UNDATED[kind])


def log_axes(ax: Axes, may_be_linear: bool = True) -> None:
    """Within a decade or so, a linear scale of y has better ticks."""
    ax.set(xscale="log", yscale="log")
    low, high = ax.get_ylim()
    if may_be_linear and high < 2 * NARROW * low:
        ax.set_yscale("linear")
    else:
        enough_ticks(ax.yaxis)
    enough_ticks(ax.xaxis)


def enough_ticks(axis: PlotAxis) -> None:
    """For an axis on a log scale whose limits are final."""
    low, high = axis.get_view_interval()
    axis.set_minor_formatter(NullFormatter())
    if high >= WIDE * low:
        return
    if high >= NARROW * low:
        axis.set_major_locator(LogLocator(subs=(1, 3) if high >= MEDIUM * low else (1, 2, 5)))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
        axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(_tick_text))


def _tick_text(value: float, position: int) -> str:
    if 1e-3 <= value < 1e5 or value <= 0:
        return f"{value:,g}"
    digits, power = f"{value:.4e}".split("e")
    factor = "" if float(digits) == 1 else rf"{float(digits):g}{{\times}}"
    return f"${factor}10^{{{int(power)}}}$"


def size_text(n: float) -> str:
    power = round(math.log10(n))
    return f"$10^{{{power}}}$" if power >= 2 and n == 10**power else f"{n:,.12g}"
