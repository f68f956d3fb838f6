"""What the kinds that estimate theta from a family's datasets have in common."""

import importlib
from pathlib import Path
from typing import ClassVar, cast

import xarray as xr

from cdrate.cd.theory.records import Theory
from cdrate.experiments.kind import Kind, Reading
from cdrate.experiments.parametric.fit_table import as_the_study_asks
from cdrate.experiments.parametric.mixing import mixing_cautions
from cdrate.experiments.parametric.theory import merged_theory
from cdrate.inputs.settings import Tables
from cdrate.rates.fit import Claim
from cdrate.rates.fitting import Names
from cdrate.reporting.rate_view import RateView
from cdrate.reporting.view import View
from cdrate.store.attributes import Description, Json
from cdrate.store.layout import Layout, Point


class ParametricKind(Kind):
    reader: ClassVar[str]  # the module whose `read` and `tables_of_cell` serve a study of one size
    usual_claim: ClassVar[Claim]
    view_class: ClassVar[type[RateView]]

    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        from cdrate.experiments.parametric.sizes import read_with_sizes

        return read_with_sizes(importlib.import_module(self.reader).read, tables, root_seed, folder)

    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        return importlib.import_module(self.reader).tables_of_cell(layout, point)

    def claim(self, about: Description) -> Claim:
        return as_the_study_asks(self.usual_claim, about)

    def view(self, dataset: xr.Dataset, of: Names, statistic: str | float | None) -> View:
        return self.view_class(dataset, self.claim(Description.of(dataset.attrs)), of, statistic)

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        return mixing_cautions(dataset)

    def merged_theory(self, stored: Json, new: Json, layout: Layout) -> Json:
        return (
            dict(merged_theory(cast(Theory, stored), cast(Theory, new), layout)) if stored else new
        )
