"""CD studies as a kind of experiment."""

import math
from typing import cast

import numpy as np
import xarray as xr

from cdrate.cd.theory.records import Theory
from cdrate.experiments.cd.results.claim import CD_CLAIM
from cdrate.experiments.cd.results.theory_tables import theory_tables
from cdrate.experiments.cd.results.view import CdView
from cdrate.experiments.cd.variables import RUN
from cdrate.experiments.parametric.claim import EXACT_ERRORS
from cdrate.experiments.parametric.kind import DATA_TABLES, ParametricKind
from cdrate.reporting.tables import Table
from cdrate.store.attributes import Json
from cdrate.store.layout import Layout

NORMAL_QUARTILE_RANGE = 1.349
NORMAL_95 = 1.96
AVERAGE_OVER_LINE = 1.7  # the usual width of the limit's interval, over that of one line
MOST_SEEDS_FORECAST = 1e18


class CdKind(ParametricKind):
    name = "cd"
    reader = "cdrate.experiments.cd.reader"
    usual_claim = CD_CLAIM
    view_class = CdView
    tables = (*DATA_TABLES, "schedules", "methods", "optimizers", "kernels", "cd", "theory")
    precision_of = ("delta", *EXACT_ERRORS, "delta_last", "delta_target")

    def recognises(self, dataset: xr.Dataset) -> bool:
        """Arithmetic drops most attributes, but coordinates keep theirs."""
        return "n" in dataset.coords and dataset["n"].attrs.get("long_name") == "sample size"

    def with_names(self, dataset: xr.Dataset) -> xr.Dataset:
        """Older stores do not say which variable is the theorem's."""
        dataset = super().with_names(dataset).copy()
        for variable in (each for each in RUN[:2] if each.name in dataset):
            if dataset[variable.name].attrs.get("long_name", "?") in variable.long_name:
                dataset[variable.name].attrs["long_name"] = variable.long_name
        return dataset

    def theory_tables(self, theory: Json, layout: Layout) -> list[Table]:
        dims = [dim for dim in layout.dims if dim not in ("n", "seed")]
        return theory_tables(cast(Theory, theory), dims)

    def seeds_for(self, half_width: float, theory: Json, layout: Layout) -> int | None:
        """From the predicted quartiles: the log of a median of S runs has variance (pi/2) sigma^2 / S."""
        sandwiches = [group["sandwich"] for group in theory["groups"] if "sandwich" in group]
        laws = [sandwich["sqrt_n_delta"] for sandwich in sandwiches if sandwich["identified"]]
        if not laws:
            return None
        sigma = max(math.log(law["q75"] / law["q25"]) for law in laws) / NORMAL_QUARTILE_RANGE
        log_n = np.log(layout.axis("n").array().astype(float))
        variance_with_one_seed = (
            AVERAGE_OVER_LINE**2 * math.pi / 2 * sigma**2 / (log_n.var() * len(log_n))
        )
        seeds = variance_with_one_seed * (NORMAL_95 / max(half_width, 1e-9)) ** 2
        return math.ceil(min(seeds, MOST_SEEDS_FORECAST))
