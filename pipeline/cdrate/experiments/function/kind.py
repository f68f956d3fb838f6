"""Any function as a kind of experiment."""

from pathlib import Path

import xarray as xr

from cdrate.experiments.function.claim import claim_of
from cdrate.experiments.function.names import WARNING
from cdrate.experiments.function.summary import Summary
from cdrate.experiments.function.view import FittedView, SummaryView
from cdrate.experiments.kind import Kind, Reading
from cdrate.foundation.errors import DamagedStoreError, InputError
from cdrate.inputs.settings import Tables
from cdrate.rates.fit import Claim
from cdrate.rates.fitting import Names
from cdrate.reporting.view import View
from cdrate.store.attributes import Description
from cdrate.store.layout import REASON, Layout, Point


class FunctionKind(Kind):
    name = "function"
    tables = ("function", "paired", "returns", "grid", "fit", "precision")

    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        from cdrate.experiments.function import reader

        return reader.read(tables, root_seed, folder)

    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        raise InputError(
            "a store holds no code, so replay needs the study too; name it with --study, or study="
        )

    def claim(self, about: Description) -> Claim:
        return claim_of(about)

    def precision_variables(self, claim: Claim) -> tuple[str, ...]:
        if not claim.variables:
            raise InputError("it narrows the interval of a slope; add a [fit] table")
        return claim.variables

    def view(self, dataset: xr.Dataset, of: Names, statistic: str | float | None) -> View:
        about = Description.of(dataset.attrs)
        claim = self.claim(about)
        has_axis = claim.along in dataset.dims
        if statistic is not None or (has_axis and (of or "fit" in about.study)):
            return FittedView(dataset, claim, of, statistic)
        return SummaryView(dataset, of)

    def recognises(self, dataset: xr.Dataset) -> bool:
        return WARNING.name in dataset and REASON.name in dataset

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        try:
            return Summary(dataset).cautions()
        except DamagedStoreError:  # it is reported where the variable is used
            return []
