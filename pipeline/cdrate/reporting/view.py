"""What there is to say about a store. Each kind of experiment has its own view."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import xarray as xr

from cdrate.foundation.errors import InputError
from cdrate.rates.completeness import cell_counts
from cdrate.rates.fit import LossArgument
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

    def with_loss(self, loss: LossArgument) -> "View":
        if loss is not None:
            raise InputError("loss: this kind of study has no estimate to apply a loss to")
        return self

    def headline(self) -> str:
        """Two or three sentences that an author could quote; empty where the findings are that."""
        return ""

    @abstractmethod
    def findings(self) -> list[Finding]: ...

    def overview(self) -> Table:
        """The table that a terminal shows."""
        return next(iter(self.table_makers().values()))()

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
        return cell_counts(self.dataset).pending > 0

    def tables(self) -> list[Table]:
        made = [make() for make in self.table_makers().values()]
        return [table for table in made if len(table.display)]
