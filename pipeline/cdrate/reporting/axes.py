"""Logarithmic axes with enough ticks to read, however short their range."""

from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

# Ratios of an axis's ends.
WIDE = 400  # powers of ten are enough
MEDIUM = 40
NARROW = 6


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
