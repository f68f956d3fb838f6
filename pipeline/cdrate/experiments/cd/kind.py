"""CD studies as a kind of experiment."""

import math
from pathlib import Path
from typing import cast

import numpy as np
import xarray as xr

from cdrate.experiments.cd.records import Theory, merged_theory
from cdrate.experiments.cd.results.claim import CD_CLAIM, EXACT_ERRORS
from cdrate.experiments.cd.results.theory_tables import theory_tables
from cdrate.experiments.cd.results.view import CdView
from cdrate.experiments.kind import Kind, Reading
from cdrate.experiments.mixing import mixing_cautions
from cdrate.inputs.settings import Tables
from cdrate.inputs.usercode import is_own_code
from cdrate.rates.claim import Claim
from cdrate.rates.fit import Names
from cdrate.reporting.tables import Table
from cdrate.reporting.view import View
from cdrate.store.attributes import Description, Json
from cdrate.store.corrections import Correction, where_setting
from cdrate.store.layout import Layout, Point

NORMAL_QUARTILE_RANGE = 1.349
NORMAL_95 = 1.96
MOST_SEEDS_FORECAST = 1e18


def _exact_with_own_kernel(dataset: xr.Dataset, layout: Layout) -> xr.DataArray:
    exact = where_setting(dataset, layout, "method", lambda method: method == "exact")
    return exact & where_setting(dataset, layout, "kernel", is_own_code)


class CdKind(Kind):
    name = "cd"
    tables = ("model", "truths", "grid", "schedules", "kernels", "cd", "theory")
    corrections = (
        Correction(
            "exact_ran_cd",
            'method = "exact" with a kernel of your own ran CD instead',
            _exact_with_own_kernel,
        ),
    )
    precision_of = ("delta", *EXACT_ERRORS)

    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        from cdrate.experiments.cd import reader

        return reader.read(tables, root_seed, folder)

    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        from cdrate.experiments.cd import reader

        return reader.tables_of_cell(layout, point)

    def claim(self, about: Description) -> Claim:
        return CD_CLAIM

    def view(self, dataset: xr.Dataset, of: Names, statistic: str | float | None) -> View:
        return CdView(dataset, CD_CLAIM, of, statistic)

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        return mixing_cautions(dataset)

    def array_cautions(self, array: xr.DataArray) -> list[str]:
        if array.name == "delta" and "long_name" in array.attrs:
            return [
                "a bare array cannot show whether its runs converged; pass the whole Dataset, as in fit_rate(ds)"
            ]
        return []

    def merged_theory(self, stored: Json, new: Json, layout: Layout) -> Json:
        return dict(merged_theory(cast(Theory, stored), cast(Theory, new), layout))

    def theory_tables(self, theory: Json, layout: Layout) -> list[Table]:
        return theory_tables(
            cast(Theory, theory), [dim for dim in layout.dims if dim not in ("n", "seed")]
        )

    def seeds_for(self, half_width: float, theory: Json, layout: Layout) -> int | None:
        """From the predicted quartiles: the log of a median of S runs has variance (pi/2) sigma^2 / S."""
        laws = [
            group["sandwich"]["sqrt_n_delta"] for group in theory["groups"] if "sandwich" in group
        ]
        if not laws:
            return None
        sigma = max(math.log(law["q75"] / law["q25"]) for law in laws) / NORMAL_QUARTILE_RANGE
        log_n = np.log(layout.axis("n").array().astype(float))
        variance_with_one_seed = math.pi / 2 * sigma**2 / (log_n.var() * len(log_n))
        seeds = variance_with_one_seed * (NORMAL_95 / max(half_width, 1e-9)) ** 2
        return math.ceil(min(seeds, MOST_SEEDS_FORECAST))
