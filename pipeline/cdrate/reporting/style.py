"""The type, lines and ticks that all figures share."""

import contextlib
import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from cdrate.foundation.arrays import Array
from cdrate.reporting.look import MATHEMATICS, number_text

GUIDE = "#555555"
PREDICTION: dict[str, Any] = {
    "lw": 4,
    "alpha": 0.25,
    "ls": "-",
    "solid_capstyle": "butt",
    "zorder": 1,
}
# In points. Figures are made at their printed size, so these are the sizes on the page.
TYPE = 8
SMALL_TYPE = 7
SETTINGS: Any = {
    "font.size": TYPE,
    "axes.titlesize": TYPE,
    "axes.titlepad": 4,
    "axes.titley": 1.0,
    "axes.labelsize": TYPE,
    "figure.titlesize": TYPE,
    "xtick.labelsize": SMALL_TYPE,
    "ytick.labelsize": SMALL_TYPE,
    "legend.fontsize": SMALL_TYPE,
    "legend.frameon": False,
    "legend.borderpad": 0.1,
    "legend.borderaxespad": 0.2,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1.2,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.fonttype": "path",
    "svg.hashsalt": "cdrate",
    "savefig.bbox": "standard",
    "savefig.dpi": 200,
    "text.usetex": False,
}
UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
# Ratios of an axis's ends.
WIDE = 400  # powers of ten are enough
MEDIUM = 40
NARROW = 6
LOG_RATIO = 20
_parse = MathTextParser.parse
_formulas: dict[tuple[Any, ...], Any] = {}


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    with mpl.rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        with patch.object(MathTextParser, "parse", _parse_once):
            yield


def _parse_once(
    parser: MathTextParser, text: str, dpi: float = 72, prop: Any = None, **options: Any
) -> Any:
    """Matplotlib would set each formula again for every figure and format, which is a third of their time."""
    key = (
        str(vars(parser)),
        text,
        dpi,
        prop and prop.copy(),
        str(options),
        mpl.rcParams["mathtext.fontset"],
    )
    if key not in _formulas:
        _formulas[key] = _parse(parser, text, dpi, prop, **options)
    return _formulas[key]


class PaperFigure(Figure):
    """A Matplotlib figure that is saved with its fonts embedded, and that a notebook shows."""

    def savefig(self, fname: Any, **options: Any) -> None:
        settings = _for_pages(fname) if hasattr(fname, "get_pagecount") else {}
        with house_style(), mpl.rc_context(settings):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=130)
        return picture.getvalue()


def _for_pages(pages: Any) -> Any:
    """Return the font type for a page of a PdfPages, whose pages must all have the type in force as it closes."""
    if not pages.get_pagecount():  # so the file can have ours
        users, close = mpl.rcParams["pdf.fonttype"], pages.close
        mpl.rcParams["pdf.fonttype"] = SETTINGS["pdf.fonttype"]

        def close_and_restore() -> None:
            close()
            mpl.rcParams["pdf.fonttype"] = users

        pages.close = close_and_restore
    return {"pdf.fonttype": mpl.rcParams["pdf.fonttype"]}


def save(figure: Figure, target: Any, kind: str) -> None:
    """The first format fixes the layout. With an engine in place, saving draws the figure twice."""
    if engine := figure.get_layout_engine():
        with house_style():
            engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(target, format=kind, metadata=UNDATED[kind])


def wrapped(text: str, letters: int) -> str:
    """Break text into lines of about so many letters, but never within mathematics."""
    formulas = MATHEMATICS.findall(text)
    # Each formula stands as a word that is about as wide as it prints.
    sketch = MATHEMATICS.sub(
        lambda found: "\0" + "\1" * min(len(found[0]) // 3, letters // 2), text
    )
    sketch = re.sub(r"=\s(?=[\d\0])", "=\2", sketch).replace(" =", "\2=").replace(r"\$", "\3")
    lines = [
        line
        for part in sketch.splitlines()
        for line in textwrap.wrap(
            part, max(letters, 8), max_lines=4, placeholder="...", break_on_hyphens=False
        )
    ]
    restored = "\n".join(lines).translate({1: "", 2: " ", 3: r"\$"})
    return re.sub("\0", lambda _: formulas.pop(0), restored)


def set_scales(ax: Axes, **scales: str) -> None:
    """Setting a scale visits every panel that shares it. A user's Axes need it, to reset their ticks."""
    is_set = all(mpl.artist.getp(ax, name) == scale for name, scale in scales.items())
    if not (is_set and isinstance(ax.figure, PaperFigure)):
        ax.set(**scales)


def linear_if_narrow(ax: Axes) -> None:
    """Within a decade or so, a linear scale of y has better ticks than a log scale."""
    low, high = ax.get_ylim()
    if high < 2 * NARROW * low:
        set_scales(ax, yscale="linear")


def spans_decades(values: Array) -> bool:
    """Whether values are positive, and far enough apart for a log scale."""
    return bool(len(values) and values.min() > 0 and values.max() / LOG_RATIO > values.min())


def setting_axis(ax: Axes, values: Array) -> None:
    """Scale the horizontal axis for the values of a setting."""
    if spans_decades(values):
        set_scales(ax, xscale="log")
    elif values.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def enough_ticks(axis: PlotAxis) -> None:
    """Give three ticks or more to an axis whose limits are final, if it has a log scale."""
    if axis.get_scale() != "log":
        return
    low, high = axis.get_view_interval()
    axis.set_minor_locator(NullLocator())  # at print size they only blur the axis
    if high >= WIDE * low:
        return
    if high >= NARROW * low:
        axis.set_major_locator(LogLocator(subs=(1, 3) if high >= MEDIUM * low else (1, 2, 5)))
    else:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
    axis.set_major_formatter(FuncFormatter(lambda value, _: number_text(float(f"{value:.6g}"))))
