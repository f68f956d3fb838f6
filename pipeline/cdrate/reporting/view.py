"""What there is to say about a store. Each kind of experiment has its own view."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import xarray as xr

from cdrate.inputs.settings.values import choose
from cdrate.rates.curve import Interval
from cdrate.rates.frames import NoReferenceError
from cdrate.reporting.figure_options import FigureOptions
from cdrate.reporting.look import Look
from cdrate.reporting.tables import Table
from cdrate.store.attributes import Description

MOST_QUOTED = 3  # findings of one sort in a headline
TableMakers = dict[str, Callable[[], Table]]


class Series(NamedTuple):
    """One curve of a figure. Panels share an axis where their series have the same key for it."""

    labels: dict[str, Any]
    item: Any  # what the sheet's function draws
    x_scale: Hashable = ""  # None for an axis of its own
    y_scale: Hashable = ""


@dataclass(frozen=True)
class Sheet:
    """What one figure shows, before it is arranged in panels."""

    name: str
    title: str
    caption: str
    series: Sequence[Series]
    draw: Callable[[Any], object]  # it draws one Panel
    has_hue: bool = True  # False where a series needs the colours, and so a panel, for itself
    notes: str = ""  # the heading of the series' short notes


class Measured(NamedTuple):
    """One number of a group, to be drawn against a setting."""

    labels: dict[str, Any]
    value: Interval
    predicted: float = math.nan
    converged: bool | None = None


class Finding(NamedTuple):
    verdict: str
    subject: str
    sentence: str
    details: tuple[str, ...] = ()
    is_in_headline: bool = False


class View(ABC):
    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset
        self.about = Description.of(dataset.attrs)
        # What figures call variables and dimensions, unless the user says otherwise.
        self.symbols: Mapping[str, str] = {}

    def headline(self) -> list[str]:
        """A few sentences that an author could quote."""
        return [finding.sentence for finding in self.findings() if finding.is_in_headline]

    @abstractmethod
    def findings(self) -> list[Finding]: ...

    def further_findings(self) -> list[Finding]:
        """Return the findings without what the headline has said."""
        headline = " ".join(self.headline())
        trimmed = (
            finding._replace(
                sentence="" if finding.is_in_headline else finding.sentence,
                details=tuple(text for text in finding.details if text[1:-1] not in headline),
            )
            for finding in self.findings()
        )
        return [finding for finding in trimmed if finding.sentence or finding.details]

    def overview(self) -> Table:
        """The table that a terminal shows."""
        return self.table()

    @abstractmethod
    def table_makers(self) -> TableMakers:
        """By name, the main one first. Each is computed only when asked for."""

    @abstractmethod
    def sheets(self) -> list[Sheet]:
        """The figures. Import Matplotlib here, so that tables need not wait for it."""

    @abstractmethod
    def methods(self) -> str:
        """A paragraph for a paper."""

    def look(self, given: FigureOptions | None = None) -> Look:
        return Look(self.dataset, self.symbols, given or FigureOptions())

    def table(self, name: str | None = None) -> Table:
        """Return one table, by default the main one."""
        makers = self.table_makers()
        return choose(next(iter(makers)) if name is None else name, makers)()

    def tables(self) -> list[Table]:
        made = []
        for make in self.table_makers().values():
            with contextlib.suppress(NoReferenceError):  # it is a label of another dimension
                made.append(make())
        return [table for table in made if len(table.display)]
