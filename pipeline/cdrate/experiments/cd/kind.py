"""CD studies as a kind of experiment."""

import math
from pathlib import Path
from typing import cast

import numpy as np
import xarray as xr

from cdrate.cd.theory.records import Theory
from cdrate.experiments.cd.corrections import CORRECTIONS
from cdrate.experiments.cd.results.claim import BARE_ARRAY, CD_CLAIM, EXACT_ERRORS, is_from_a_store
from cdrate.experiments.cd.results.theory_tables import theory_tables
from cdrate.experiments.cd.results.view import CdView
from cdrate.experiments.kind import Kind, Reading
from cdrate.experiments.parametric.fit_table import as_the_study_asks
from cdrate.experiments.parametric.mixing import mixing_cautions
from cdrate.experiments.parametric.theory import merged_theory
from cdrate.inputs.settings.section import Tables
from cdrate.rates.fit import Claim
from cdrate.rates.fitting import Names
from cdrate.rates.groups import as_dataset
from cdrate.reporting.tables import Table
from cdrate.reporting.view import View
from cdrate.store.attributes import Description, Json
from cdrate.store.layout import Layout, Point

NORMAL_QUARTILE_RANGE = 1.349
NORMAL_95 = 1.96
MOST_SEEDS_FORECAST = 1e18


class CdKind(Kind):
    name = "cd"
    tables = ("model", "truths", "data", "grid", "schedules", "kernels", "cd", "theory", "fit")
    numerics = 2
    corrections = CORRECTIONS
    precision_of = ("delta", *EXACT_ERRORS, "delta_last", "delta_target")

    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        from cdrate.experiments.cd import reader
        from cdrate.experiments.parametric.sizes import read_with_sizes

        return read_with_sizes(reader.read, tables, root_seed, folder)

    def sampler_version(self, numerics: int) -> int:
        return numerics

    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        from cdrate.experiments.cd import reader

        return reader.tables_of_cell(layout, point)

    def claim(self, about: Description) -> Claim:
        return as_the_study_asks(CD_CLAIM, about)

    def precision_variables(self, claim: Claim) -> tuple[str, ...]:
        return tuple(dict.fromkeys([claim.variables[0], *self.precision_of]))

    def view(self, dataset: xr.Dataset, of: Names, statistic: str | float | None) -> View:
        return CdView(dataset, self.claim(Description.of(dataset.attrs)), of, statistic)

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        return mixing_cautions(dataset)

    def array_cautions(self, array: xr.DataArray) -> list[str]:
        is_of_runs = array.name not in EXACT_ERRORS and is_from_a_store(as_dataset(array))
        return [BARE_ARRAY] if is_of_runs else []

    def merged_theory(self, stored: Json, new: Json, layout: Layout) -> Json:
        return dict(merged_theory(cast(Theory, stored), cast(Theory, new), layout))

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
        variance_with_one_seed = math.pi / 2 * sigma**2 / (log_n.var() * len(log_n))
        seeds = variance_with_one_seed * (NORMAL_95 / max(half_width, 1e-9)) ** 2
        return math.ceil(min(seeds, MOST_SEEDS_FORECAST))
