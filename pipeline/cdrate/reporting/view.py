"""What there is to say about a store. Each kind of experiment has its own view."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import xarray as xr

from cdrate.rates.completeness import cell_counts
from cdrate.reporting.tables import Table
from cdrate.store.attributes import Description

if TYPE_CHECKING:
    from cdrate.reporting.style import Sheet

TableMakers = dict[str, Callable[[], Table]]


class Finding(NamedTuple):
    verdict: str
    subject: str
    sentence: str


class View(ABC):
    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset
        self.about = Description.of(dataset.attrs)

    @abstractmethod
    def findings(self) -> list[Finding]: ...

    @abstractmethod
    def table_makers(self) -> TableMakers:
        """By name, the main one first. Each is computed only when asked for."""

    @abstractmethod
    def sheets(self) -> "list[Sheet]":
        """The figures. Import Matplotlib here, so that tables need not wait for it."""

    @abstractmethod
    def methods(self) -> str:
        """A paragraph for a paper."""

    @property
    def partial(self) -> bool:
        return cell_counts(self.dataset).pending > 0

    def tables(self) -> list[Table]:
        made = [make() for make in self.table_makers().values()]
        return [table for table in made if len(table.frame)]
