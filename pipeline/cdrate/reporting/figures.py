"""From a sheet to a Matplotlib figure: its panels, their shared scales, and one legend."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import ScaledTranslation

from cdrate.foundation.errors import InputError
from cdrate.rates.completeness import cell_counts, has_bookkeeping
from cdrate.reporting import style
from cdrate.reporting.arrangement import (
    Arrangement,
    arrange,
    hue_among,
    labels_by_dimension,
    shared_labels,
)
from cdrate.reporting.figure_options import WIDTHS
from cdrate.reporting.look import COLOURS, MARKERS, VARIABLE, Look, is_number
from cdrate.reporting.panel import Panel, Pen
from cdrate.reporting.view import Series, Sheet

# In inches.
LONE_WIDTH = 4.5
NARROWEST_PANEL = 1.55
NARROWEST_WITH_INTERVALS = 2.5  # in its margin, where they would leave a narrower panel no room
PANEL_HEIGHTS = (1.35, 2.7)
PAGE_HEIGHT = 7.0  # of the panels alone
AXIS_LABELS = 0.3
ASPECT = 0.72
LETTERS_AN_INCH = 15
ROWS_A_PAGE = 5
MOST_PANELS = 100
MOST_ENTRIES = 16  # of an ordered palette, in the legend
DASHES = (
    "-",
    (0, (4, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (8, 2)),
    (0, (3, 1, 1, 1, 1, 1)),
)


def _width(look: Look, otherwise: float) -> float:
    width = look.options.width or otherwise
    return WIDTHS[width] if isinstance(width, str) else width


def pages(sheet: Sheet, look: Look, rows_a_page: int = ROWS_A_PAGE) -> list[Arrangement]:
    """Return the sheet's panels, in parts that each fit on a page."""
    has_one_scale = len({each.y_scale for each in sheet.series}) == 1
    narrowest = NARROWEST_PANEL + (0 if has_one_scale else 2 * AXIS_LABELS)
    whole = arrange(sheet, look, max(int(_width(look, WIDTHS["full"]) // narrowest), 1))
    firsts = range(0, len(whole.rows), rows_a_page)
    return [whole._replace(rows=whole.rows[first : first + rows_a_page]) for first in firsts]


def check_panels(sheet: Sheet, every: list[Arrangement]) -> None:
    """Refuse more panels than anyone would wait for."""
    count = sum(bool(panel) for page in every for row in page.rows for panel in row)
    if count > MOST_PANELS:
        raise InputError(
            f"the figure {sheet.name} would have {count:,} panels, and at most {MOST_PANELS} are drawn; "
            f"select fewer values of {' or '.join(every[0].titled)} with `sel` in Python, or make one of them the `hue`"
        )


def _pens(
    ax: Axes, series: Sequence[Series], sheet: Sheet, look: Look, hue: str | None
) -> list[Pen]:
    """Colour and marker follow the hue. Any other dimension within the panel changes the dashes."""
    labels = labels_by_dimension(sheet.series).get(hue or "", [None])
    styles = look.styles(hue or "", labels)
    others = [dim for dim, each in labels_by_dimension(series).items() if dim != hue and each[1:]]
    variants = list(dict.fromkeys(tuple(each.labels.get(dim) for dim in others) for each in series))
    pens = []
    for each in series:
        label = each.labels.get(hue) if hue else None
        rest = {dim: each.labels.get(dim) for dim in others}
        variant = variants.index(tuple(rest.values()))
        is_named = len(labels) > 1 or look.dataset.sizes.get(hue, 0) > 1
        name = look.label(hue, label, alone=not rest) if hue and is_named else ""
        pen = Pen(
            ax,
            each.item,
            name=", ".join(filter(None, [name, look.label_list(rest)])),
            colour=styles[label]["color"],
            marker=styles[label]["marker"],
            dashes=DASHES[variant % len(DASHES)],
            rank=labels.index(label) * len(variants) + variant,
            count=len(labels) * len(variants),
        )
        pens.append(pen)
    return sorted(pens, key=lambda pen: pen.rank)


def _fill(sheet: Sheet, panels: list[Panel]) -> None:
    for panel in panels:
        sheet.draw(panel)
    for panel in panels:
        style.enough_ticks(panel.ax.xaxis)
        style.enough_ticks(panel.ax.yaxis)
    for finish in [each for panel in panels for each in panel.later]:
        finish()


def draw_on(ax: Axes | None, sheet: Sheet, look: Look) -> Axes:
    """Draw all series of a sheet on the user's Axes, or on new ones, with a legend below them."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(5.5, 5), layout="constrained")[1]
    hue = hue_among(look, sheet.series, has_panels=False)
    panel = Panel(ax, look, _pens(ax, sheet.series, sheet, look, hue))
    earlier = vars(ax).setdefault("cdrate_panels", [])
    taken = sum(len(each.pens) for each in earlier)
    for at, pen in enumerate(panel.pens if earlier else (), start=taken):
        pen.colour, pen.marker = COLOURS[at % len(COLOURS)], MARKERS[at % len(MARKERS)]
    earlier.append(panel)
    _fill(sheet, [panel])
    ax.set_title(style.wrapped(look.label_list(shared_labels(sheet.series)), 56))
    entries: dict[str, Any] = {}
    for each in earlier:
        for text, key in _entries([each], letters=64, is_ordered=False).items():
            # An earlier call's series may have that text.
            while text in entries and key.get_color() != style.GUIDE:
                text += " "
            entries[text] = key
    if entries:
        below = ScaledTranslation(0, -0.52, ax.figure.dpi_scale_trans)
        ax.legend(
            entries.values(), entries, loc="upper left", bbox_to_anchor=(0, 0), bbox_transform=ax.transAxes + below,
            frameon=False, ncols=1 if max(map(len, entries)) > 20 else 3, borderaxespad=0, borderpad=0,
            handlelength=3.5,
        )  # fmt: skip
    return ax


def draw(sheet: Sheet, look: Look, page: Arrangement) -> Figure:
    """Draw a page of a sheet, at exactly the width that the options ask for."""
    rows, columns = len(page.rows), max(map(len, page.rows))
    width = _width(look, WIDTHS["full"] if columns > 1 else LONE_WIDTH)
    letters = _letters(width / columns - AXIS_LABELS)  # across one panel
    with style.house_style():
        figure = style.PaperFigure(
            (width, width), style.SETTINGS["savefig.dpi"], layout="constrained"
        )
        grid = figure.add_gridspec(rows, columns, wspace=0.05)
        panels: dict[tuple[int, int], Panel] = {}
        first: dict[tuple[str, Hashable], Axes] = {}
        for row, column in itertools.product(range(rows), range(columns)):
            if series := next(iter(page.rows[row][column:]), None):
                scales = {"sharex": series[0].x_scale, "sharey": series[0].y_scale}
                shared = {side: first.get((side, scale)) for side, scale in scales.items()}
                ax = figure.add_subplot(grid[row, column], **shared)
                first = {key: ax for key in scales.items() if key[1] is not None} | first
                panels[row, column] = Panel(ax, look, _pens(ax, series, sheet, look, page.hue))
                titled = {dim: series[0].labels.get(dim) for dim in page.titled if dim != VARIABLE}
                ax.set_title(style.wrapped(look.label_list(titled), letters))
        _fill(sheet, list(panels.values()))
        height = float(np.clip(min(ASPECT * width / columns, PAGE_HEIGHT / rows), *PANEL_HEIGHTS))
        for panel in panels.values():
            panel.ax.set_xlabel(style.wrapped(panel.ax.get_xlabel(), letters))
            panel.ax.set_ylabel(style.wrapped(panel.ax.get_ylabel(), _letters(height)))
        _drop_repeated_labels({place: panel.ax for place, panel in panels.items()})
        hues = labels_by_dimension(sheet.series).get(page.hue or "", [""])
        entries = _entries(list(panels.values()), _letters(width) - 4, is_number(hues[0]))
        below = _legend(figure, entries).get_window_extent().height / figure.dpi if entries else 0
        titles = max(len(panel.ax.get_title().splitlines()) for panel in panels.values())
        figure.set_size_inches(width, rows * (height + 0.13 * titles) + AXIS_LABELS + below)
        if has_bookkeeping(look.dataset) and cell_counts(look.dataset).pending:
            figure.suptitle("partial data", x=0.995, ha="right", color=COLOURS[1], weight="bold")
        if not _has_one_series_a_name(list(panels.values())):
            for panel in panels.values():
                _write_notes(panel, look.symbol(sheet.notes), width / columns, height - AXIS_LABELS)
    return figure


def _letters(inches: float) -> int:
    return int(LETTERS_AN_INCH * inches)


def _drop_repeated_labels(axes: dict[tuple[int, int], Axes]) -> None:
    """Leave an axis unlabelled where the panel to its left, or below it, says the same."""
    said = {place: (ax.get_xlabel(), ax.get_ylabel()) for place, ax in axes.items()}
    for (row, column), ax in axes.items():
        below, left = (row + 1, column), (row, column - 1)
        is_shared = below in axes and ax.get_shared_x_axes().joined(ax, axes[below])
        if is_shared and said[below][0] == said[row, column][0]:
            ax.set_xlabel("")
            ax.tick_params(axis="x", which="both", labelbottom=False)
        if left in axes and said[left][1] == said[row, column][1]:
            ax.set_ylabel("")
        if left in axes and ax.get_shared_y_axes().joined(ax, axes[left]):
            ax.tick_params(axis="y", which="both", labelleft=False)


def _has_one_series_a_name(panels: list[Panel]) -> bool:
    names = [pen.name for panel in panels for pen in panel.pens]
    return len(set(names)) == len(names)


def _entries(panels: list[Panel], letters: int, is_ordered: bool) -> dict[str, Any]:
    """Return the legend's artists by their texts: first the series, and then the other keys."""
    pens = sorted((pen for panel in panels for pen in panel.pens), key=lambda pen: pen.rank)
    has_notes = _has_one_series_a_name(panels)
    entries = {}
    for pen in pens:
        text = ": ".join(filter(None, [pen.name, pen.note if has_notes else ""]))
        if text and (text not in entries or not pen.is_hollow):
            entries[text] = pen.handle
    if is_ordered and len(entries) > MOST_ENTRIES:
        kept = np.linspace(0, len(entries) - 1, MOST_ENTRIES).round()
        entries = {text: entries[text] for at, text in enumerate(entries) if at in kept}
    notes = {part for pen in pens if has_notes for part in pen.note.split(", ")}
    for panel in panels:
        entries |= {text: key for text, key in panel.keys.items() if text not in notes}
    # Matplotlib leaves out an entry that starts with an underscore.
    return {
        style.wrapped(text, letters).replace("_", "\u200b_", text[0] == "_"): key
        for text, key in entries.items()
    }


def _legend(figure: Figure, entries: dict[str, Any]) -> Legend:
    """Add the legend below the panels, in the fewest rows that fit the figure's width."""
    choices = {math.ceil(len(entries) / rows) for rows in range(1, len(entries) + 1)}
    for columns in sorted(choices, reverse=True):
        legend = figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
        if columns == 1 or legend.get_window_extent().width < 0.98 * figure.bbox.width:
            break
        legend.remove()
    return legend


def _write_notes(panel: Panel, heading: str, width: float, inches: float) -> None:
    """Write each series' short note in the right margin, in the order in which the series end."""
    ax = panel.ax
    to_share = ax.transScale + ax.transLimits
    pens = [pen for pen in panel.pens if pen.short_note and np.isfinite(pen.last_y)]
    ends = [
        (to_share.transform((ax.get_xlim()[1], pen.last_y))[1], pen.short_note, pen.colour)
        for pen in pens
    ]
    ends.sort(key=lambda end: -round(end[0], 2))
    if ends and heading:
        ends.insert(0, (ends[0][0], heading, style.GUIDE))
    gap = 1.1 * style.SMALL_TYPE / 72 / inches
    if not ends or gap * len(ends) > 1.1:
        return
    steps = gap * np.arange(len(ends))
    wanted = np.minimum([end[0] for end in ends], 1) + gap * bool(heading) * (steps == 0)
    heights = np.maximum(np.minimum.accumulate(wanted + steps) - steps, steps[::-1] + gap / 2)
    for height, (_, note, colour) in zip(heights, ends, strict=True):
        text = note if width >= NARROWEST_WITH_INTERVALS else note.partition(" [")[0]
        ax.annotate(
            text, (1, height), (3, 0), "axes fraction", "offset points",
            va="center", color=colour, fontsize=style.SMALL_TYPE, annotation_clip=False,
        )  # fmt: skip
