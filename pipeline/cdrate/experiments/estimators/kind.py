"""Rival estimators as a kind of experiment."""

from pathlib import Path
from typing import cast

import xarray as xr

from cdrate.cd.theory.records import Theory
from cdrate.experiments.estimators.claim import ESTIMATORS_CLAIM
from cdrate.experiments.estimators.variables import SAMPLER_VERSION
from cdrate.experiments.estimators.view import EstimatorsView, sandwich_table
from cdrate.experiments.kind import Kind, Reading
from cdrate.experiments.parametric.fit_table import as_the_study_asks
from cdrate.experiments.parametric.losses import TO_TARGET
from cdrate.experiments.parametric.mixing import mixing_cautions
from cdrate.experiments.parametric.theory import merged_theory
from cdrate.inputs.settings.section import Tables
from cdrate.rates.fit import Claim
from cdrate.rates.fitting import Names
from cdrate.reporting.tables import Table
from cdrate.reporting.view import View
from cdrate.store.attributes import Description, Json
from cdrate.store.layout import Layout, Point


class EstimatorsKind(Kind):
    name = "estimators"
    tables = ("model", "truths", "data", "grid", "estimators", "fit")
    precision_of = ("delta", TO_TARGET)

    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        from cdrate.experiments.estimators import reader
        from cdrate.experiments.parametric.sizes import read_with_sizes

        return read_with_sizes(reader.read, tables, root_seed, folder)

    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        from cdrate.experiments.estimators import reader

        return reader.tables_of_cell(layout, point)

    def sampler_version(self, numerics: int) -> int:
        return SAMPLER_VERSION

    def claim(self, about: Description) -> Claim:
        return as_the_study_asks(ESTIMATORS_CLAIM, about)

    def view(self, dataset: xr.Dataset, of: Names, statistic: str | float | None) -> View:
        return EstimatorsView(dataset, self.claim(Description.of(dataset.attrs)), of, statistic)

    def recognises(self, dataset: xr.Dataset) -> bool:
        return "theta_hat" in dataset and "estimator" in dataset.coords

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        return mixing_cautions(dataset)

    def merged_theory(self, stored: Json, new: Json, layout: Layout) -> Json:
        return (
            dict(merged_theory(cast(Theory, stored), cast(Theory, new), layout)) if stored else new
        )

    def theory_tables(self, theory: Json, layout: Layout) -> list[Table]:
        table = sandwich_table(
            theory["groups"], [dim for dim in layout.dims if dim not in ("n", "seed")]
        )
        return [table] if len(table.frame) else []
