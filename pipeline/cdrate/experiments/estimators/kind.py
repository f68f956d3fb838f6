"""Rival estimators as a kind of experiment."""

import json

import xarray as xr

from cdrate.experiments.estimators.claim import ESTIMATORS_CLAIM, WITHOUT_RUNS
from cdrate.experiments.estimators.view import EstimatorsView, sandwich_table
from cdrate.experiments.parametric.kind import DATA_TABLES, ParametricKind
from cdrate.experiments.parametric.losses import TO_TARGET
from cdrate.reporting.tables import Table
from cdrate.store.attributes import Description, Json
from cdrate.store.layout import Layout


class EstimatorsKind(ParametricKind):
    name = "estimators"
    reader = "cdrate.experiments.estimators.reader"
    usual_claim = ESTIMATORS_CLAIM
    view_class = EstimatorsView
    tables = (*DATA_TABLES, "estimators")
    precision_of = ("delta", TO_TARGET)

    def theory_tables(self, theory: Json, layout: Layout) -> list[Table]:
        table = sandwich_table(
            theory["groups"], [dim for dim in layout.dims if dim not in ("n", "seed")]
        )
        return [table] if len(table.frame) else []

    def recognises(self, dataset: xr.Dataset) -> bool:
        has_our_sizes = (
            "n" in dataset.coords and dataset["n"].attrs.get("long_name") == "number of data"
        )
        return has_our_sizes or "estimate_status" in dataset

    def with_names(self, dataset: xr.Dataset) -> xr.Dataset:
        layout = Description.of(dataset.attrs).layout
        if layout and "estimator" in dataset.coords:
            entries = layout.axis("estimator").definitions
            labels = [label for label, entry in entries.items() if "schedule" not in entry]
            marked = dataset["estimator"].assign_attrs({WITHOUT_RUNS: json.dumps(labels)})
            dataset = dataset.assign_coords(estimator=marked)
        return super().with_names(dataset)
