"""Run to a precision: how many seeds the next round needs."""

import math
from collections.abc import Callable

import xarray as xr

from cdrate.experiments.study import Precision
from cdrate.foundation.errors import warn
from cdrate.rates.fit import fits_of


def widest_half_width(dataset: xr.Dataset, of: str) -> float:
    """NaN if no group has an interval."""
    widths = [(fit.record["slope_high"] - fit.record["slope_low"]) / 2 for fit in fits_of(dataset, of)]
    return max((width for width in widths if not math.isnan(width)), default=math.nan)


def next_round(dataset: xr.Dataset, precision: Precision, say: Callable[[str], None]) -> int | None:
    """None when the study is over. The rounds follow from the results alone, so a resumed study repeats them."""
    seeds, width = dataset.sizes["seed"], widest_half_width(dataset, precision.of)
    report = f"with {seeds:,} seeds the widest half-width on the slope of {precision.of} is {width:.4f}"
    if math.isnan(width):
        warn(f"no slope of {precision.of} can be fitted, so no seeds are added")
    elif width <= precision.half_width:
        say(f"Precision met: {report}")
    elif seeds >= precision.max_seeds:
        warn(f"the precision of {precision.half_width:g} was not met: {report}; raise max_seeds to go on")
    else:
        growth = min(max(1.1 * min(width / precision.half_width, 10) ** 2, 1.25), 4)
        say(f"Adding seeds: {report}, against a target of {precision.half_width:g}")
        return min(math.ceil(seeds * growth), precision.max_seeds)
    return None
