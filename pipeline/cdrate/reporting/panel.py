"""One panel of a figure, as the functions that draw on it see it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from cdrate.foundation.arrays import Array, Mask
from cdrate.reporting.look import Look
from cdrate.reporting.style import GUIDE

# In points.
DODGE_STEP = 2.0
DODGE_SPAN = 8.0


@dataclass(eq=False)
class Pen:
    """The style of one series in one panel, and what the figure says of that series."""

    ax: Axes
    item: Any  # what is to be drawn
    name: str
    colour: Any
    marker: str
    dashes: Any
    rank: int  # among `count` series that are dodged against each other
    count: int
    is_hollow: bool = False
    note: str = ""  # for the legend, where that has an entry for each series
    # For the panel's margin, where an entry stands for series in several panels.
    short_note: str = ""
    last_y: float = np.nan

    @property
    def handle(self) -> Line2D:
        face = "white" if self.is_hollow else self.colour
        return Line2D([], [], color=self.colour, marker=self.marker, mfc=face, ls=self.dashes)

    def points(
        self, x: ArrayLike, y: ArrayLike, *ends: ArrayLike, spread: float = 1.0, **style: Any
    ) -> None:
        """Draw markers, with intervals if their two ends are given, a little aside from other series'."""
        face = "white" if self.is_hollow else self.colour
        style = {"marker": self.marker, "ls": "", "mfc": face, "zorder": 4} | style
        drawn: list[Any] = self.ax.plot(x, y, color=self.colour, **style)
        if ends:
            bars = {"color": self.colour, "lw": 0.8, "zorder": 3, "alpha": style.get("alpha")}
            drawn.append(self.ax.vlines(x, ends[0], ends[1], **bars))
        self._dodge(drawn, spread)
        if np.size(y) and style["marker"] == self.marker:
            self.last_y = np.asarray(y)[-1]

    def line(self, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        style = {"color": self.colour, "ls": self.dashes, "zorder": 3} | style
        self._dodge(self.ax.plot(x, y, **style))

    def _dodge(self, artists: list[Any], spread: float = 1.0) -> None:
        """The shift is on the page, so that the data keep their values."""
        step = spread * min(DODGE_STEP, DODGE_SPAN / self.count)
        inches = step * (self.rank - (self.count - 1) / 2) / 72
        shift = ScaledTranslation(inches, 0, self.ax.figure.dpi_scale_trans)
        for artist in artists:
            artist.set_transform(self.ax.transData + shift)

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike) -> None:
        self.ax.fill_between(x, low, high, color=self.colour, alpha=0.15, lw=0)


@dataclass(eq=False)
class Panel:
    ax: Axes
    look: Look
    pens: list[Pen]
    keys: dict[str, Any] = field(default_factory=dict)  # the legend's entries that are no series
    # To be called once all panels have their data, and so the shared scales their limits.
    later: list[Callable[[], object]] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[Any, Pen]]:
        return ((pen.item, pen) for pen in self.pens)

    @property
    def items(self) -> list[Any]:
        return [pen.item for pen in self.pens]

    def key(self, text: str, **style: Any) -> None:
        """Explain a line or a marker in the legend."""
        style.setdefault("color", GUIDE)
        self.keys.setdefault(text, Line2D([], [], **style))

    def by_size(self, along: str, x: Array, shown: Mask, most: int) -> Iterator[tuple[int, dict]]:
        """Yield the places and styles of at most so many sizes, evenly spread, and list them in the legend."""
        points = np.flatnonzero(shown)
        styles = self.look.styles(along, x.tolist())
        for at in points[np.unique(np.linspace(0, len(points) - 1, most).round().astype(int))]:
            size = x[at].item()
            self.key(self.look.label(along, size), **styles[size])
            yield at, styles[size]

    def reference(self, y: float) -> None:
        """Draw a level line to compare with, unless guides are turned off."""
        if self.look.has_guides:
            self.ax.axhline(y, color=GUIDE, ls="--", lw=0.8, zorder=1)
            self.key("reference value", ls="--", lw=0.8)

    def hollow(self, pen: Pen) -> None:
        """Mark a series whose runs had not converged."""
        pen.is_hollow = True
        self.key("not converged", ls="", marker="o", mfc="white")

    def say_empty(self, text: str = "no finite values") -> None:
        self.ax.text(
            0.5, 0.5, text, ha="center", va="center", transform=self.ax.transAxes, color=GUIDE
        )
