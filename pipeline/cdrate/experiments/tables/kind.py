"""What is claimed of results that were made elsewhere."""

import math

import xarray as xr

from cdrate.experiments.function.kind import FunctionKind
from cdrate.experiments.function.names import RESERVED
from cdrate.experiments.function.settings import SAMPLE_SIZE
from cdrate.rates.fit import Claim
from cdrate.rates.groups import as_named, numeric_dimensions
from cdrate.rates.uncrossed import SOURCE


class TableKind(FunctionKind):
    """It has no study, and is shown like a function study."""

    fits_unasked = True

    def claim_about(self, dataset: xr.Dataset) -> Claim:
        names = tuple(str(name) for name in dataset if name not in RESERVED)
        axes = numeric_dimensions(dataset)
        along = as_named(SAMPLE_SIZE, dataset)
        is_clear = len(axes) == 1 and along not in dataset.coords
        return Claim(names, axes[0] if is_clear else along, "median", math.nan)

    def recognises(self, dataset: xr.Dataset) -> bool:
        return "seed" in dataset.coords and dataset["seed"].attrs.get(SOURCE) == "table"

    def cautions(self, dataset: xr.Dataset) -> list[str]:
        return []
