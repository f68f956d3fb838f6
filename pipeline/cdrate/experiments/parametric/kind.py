"""What the kinds that estimate theta from a family's datasets have in common."""

import importlib
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, cast

import xarray as xr

from cdrate.cd.theory.records import Theory
from cdrate.experiments.kind import Kind, Reading
from cdrate.experiments.parametric.losses import PARAMETER, TO_TARGET
from cdrate.experiments.parametric.mixing import mixing_cautions
from cdrate.experiments.parametric.theory import merged_theory
from cdrate.inputs.settings import Tables
from cdrate.rates.fit import Claim
from cdrate.store.attributes import Description, Json
from cdrate.store.layout import Layout, Point

DATA_TABLES = ("model", "truths", "data", "grid")  # which say what datasets are drawn


class ParametricKind(Kind):
    reader: ClassVar[str]  # the module whose `read` and `tables_of_cell` serve a study of one size
    usual_claim: ClassVar[Claim]

    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        from cdrate.experiments.parametric.sizes import read_with_sizes

        return read_with_sizes(importlib.import_module(self.reader).read, tables, root_seed, folder)

    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        return importlib.import_module(self.reader).tables_of_cell(layout, point)

    def claim(self, about: Description) -> Claim:
        claim = self.usual_claim
        if "data" in about.study:
            return replace(claim, variables=(*claim.variables, TO_TARGET))
        return claim

    def with_names(self, dataset: xr.Dataset) -> xr.Dataset:
        """Where the model's size is swept, a position in theta is another parameter at each size."""
        layout = Description.of(dataset.attrs).layout
        is_by_position = PARAMETER in dataset.coords and dataset[PARAMETER].dtype.kind in "iu"
        if layout is None or layout.spelled_out or not is_by_position:
            return dataset
        from cdrate.experiments.parametric.sizes import with_parameter_names

        return with_parameter_names(dataset, layout.fixed["model"])

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        return mixing_cautions(dataset)

    def merged_theory(self, stored: Json, new: Json, layout: Layout) -> Json:
        return (
            dict(merged_theory(cast(Theory, stored), cast(Theory, new), layout)) if stored else new
        )
