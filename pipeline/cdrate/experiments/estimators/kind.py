"""Rival estimators as a kind of experiment."""

import xarray as xr

from cdrate.experiments.estimators.claim import ESTIMATORS_CLAIM
from cdrate.experiments.estimators.view import EstimatorsView, sandwich_table
from cdrate.experiments.parametric.kind import ParametricKind
from cdrate.experiments.parametric.losses import TO_TARGET
from cdrate.reporting.tables import Table
from cdrate.store.attributes import Json
from cdrate.store.layout import Layout


class EstimatorsKind(ParametricKind):
    name = "estimators"
    reader = "cdrate.experiments.estimators.reader"
    usual_claim = ESTIMATORS_CLAIM
    view_class = EstimatorsView
    tables = ("model", "truths", "data", "grid", "estimators")
    precision_of = ("delta", TO_TARGET)

    def recognises(self, dataset: xr.Dataset) -> bool:
        return "theta_hat" in dataset and "estimator" in dataset.coords

    def theory_tables(self, theory: Json, layout: Layout) -> list[Table]:
        table = sandwich_table(
            theory["groups"], [dim for dim in layout.dims if dim not in ("n", "seed")]
        )
        return [table] if len(table.frame) else []
