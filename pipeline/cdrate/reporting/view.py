"""What there is to say about a store. Each kind of experiment has its own view."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import xarray as xr

from cdrate.inputs.settings.values import choose
from cdrate.rates.completeness import cell_counts, has_bookkeeping
from cdrate.rates.frames import NoReferenceError
from cdrate.reporting.tables import Table
from cdrate.store.attributes import Description

Panel = Callable[[Any], object]  # it draws on the Matplotlib axes that it is given
TableMakers = dict[str, Callable[[], Table]]


@dataclass(frozen=True)
class Sheet:
    name: str
    title: str
    caption: str
    panels: Sequence[Panel]


class Finding(NamedTuple):
    verdict: str
    subject: str
    sentence: str
    details: tuple[str, ...] = ()


class View(ABC):
    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset
        self.about = Description.of(dataset.attrs)

    def headline(self) -> str:
        """Two or three sentences that an author could quote; empty where the findings are that."""
        return ""

    @abstractmethod
    def findings(self) -> list[Finding]: ...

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

    @property
    def partial(self) -> bool:
        return has_bookkeeping(self.dataset) and cell_counts(self.dataset).pending > 0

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
