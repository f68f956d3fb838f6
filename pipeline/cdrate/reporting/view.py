"""What there is to say about a store. Each kind of experiment has its own view."""

import importlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import xarray as xr

from cdrate.foundation.errors import InputError
from cdrate.rates.completeness import cell_counts
from cdrate.reporting.tables import Table

if TYPE_CHECKING:
    from cdrate.reporting.style import Sheet

VIEWS = {
    "cd": "cdrate.experiments.cd.results.view.CdView",
    "training": "cdrate.experiments.boltzmann.training.view.TrainingView",
    "spd-rate": "cdrate.experiments.boltzmann.spd_rate.view.SpdView",
}


class Finding(NamedTuple):
    verdict: str
    subject: str
    sentence: str


class View(ABC):
    default_statistic = "median"

    def __init__(self, dataset: xr.Dataset, of: list[str] | None = None, statistic: str | float | None = None) -> None:
        self.dataset, self.of, self.statistic = dataset, of, statistic or self.default_statistic
        self.study: dict[str, Any] = json.loads(dataset.attrs["study"])

    @abstractmethod
    def findings(self) -> list[Finding]: ...

    @abstractmethod
    def table_makers(self) -> dict[str, Callable[[], Table]]:
        """By name, the main one first. Each is computed only when asked for."""

    @abstractmethod
    def sheets(self) -> "list[Sheet]": ...

    @abstractmethod
    def methods(self) -> str:
        """A paragraph for a paper."""

    @property
    def partial(self) -> bool:
        return cell_counts(self.dataset)["pending"] > 0

    def tables(self) -> list[Table]:
        return [table for make in self.table_makers().values() if len((table := make()).frame)]


def view_of(dataset: xr.Dataset, of: list[str] | None = None, statistic: str | float | None = None) -> View:
    if dataset.attrs.get("experiment") not in VIEWS:
        raise InputError("this Dataset does not come from a cdrate store; get one from cdrate.open(store)")
    module, _, name = VIEWS[dataset.attrs["experiment"]].rpartition(".")
    view: View = getattr(importlib.import_module(module), name)(dataset, of, statistic)
    return view
