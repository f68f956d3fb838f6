"""A study's [precision] table: add seeds until every slope's interval is narrow enough."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

import numpy as np
import xarray as xr

from cdrate.experiments.grid import MAX_SEEDS
from cdrate.foundation.errors import InputError, warn
from cdrate.inputs.settings import Positive, Section, SettingError, under, whole, word
from cdrate.inputs.settings.values import as_table
from cdrate.rates.curve import FEWEST_POINTS
from cdrate.rates.fit import Claim
from cdrate.rates.fitting import fits_of
from cdrate.rates.options import FitOptions
from cdrate.store.layout import MAX_CELLS, Layout

FEWEST_FIRST_SEEDS = 10
MARGIN = 1.1  # over the seeds that the latest width calls for
LEAST_GROWTH = 1.25
MOST_GROWTH = 4
# Sixteen times the seeds should leave a quarter of the width. More than this share is a stall.
LOOK_BACK = 16
STALLED = 0.7


class Precision(Section):
    half_width: Positive
    max_seeds: Annotated[int, whole(2, MAX_SEEDS)]
    of: Any

    @classmethod
    def checked(
        cls, table: object, variables: Sequence[str], layout: Layout, axes: Sequence[str]
    ) -> Self:
        """`of` is one of `variables`, by default the first."""
        if not variables:
            raise InputError("it narrows the interval of a slope; add a [fit] table")
        precision = cls.parse({"of": variables[0]} | as_table(table))
        with under("of"):
            word(precision.of, variables)
        seeds = layout.axis("seed")
        if not isinstance(seeds.labels, range) or len(seeds) < FEWEST_FIRST_SEEDS:
            raise InputError(
                f"it grows a count of seeds; set grid.seeds to a count of {FEWEST_FIRST_SEEDS} or more "
                "for the first round"
            )
        if precision.max_seeds < len(seeds):
            raise SettingError("max_seeds", f"it is below grid.seeds; use {len(seeds)} or more")
        if layout.size // len(seeds) * precision.max_seeds > MAX_CELLS:
            raise SettingError(
                "max_seeds", f"the grid would pass the limit of {MAX_CELLS:,} cells; lower it"
            )
        for along in axes:
            if layout.has_axis(along) and len(layout.axis(along)) < FEWEST_POINTS:
                raise InputError(
                    f"a slope needs three values of {along} or more; add some to grid.{along}"
                )
        return precision

    def next_round(
        self, dataset: xr.Dataset, claim: Claim, say: Callable[[str], None]
    ) -> int | None:
        """The seeds to run; None when the study is over.

        The rounds follow from the results alone, so a resumed study repeats them.
        """
        seeds = dataset.sizes["seed"]
        width = self._half_width(dataset, claim)
        report = (
            f"with {seeds:,} seeds the widest half-width on the slope of {self.of} is {width:.4f}"
        )
        if math.isnan(width):
            warn(f"no slope of {self.of} can be fitted, so no seeds are added")
        elif width <= self.half_width:
            say(f"Precision met: {report}")
        elif seeds >= self.max_seeds:
            warn(
                f"the precision of {self.half_width:g} was not met: {report}; raise max_seeds to go on"
            )
        elif self._has_stalled(dataset, claim, width):
            warn(
                f"the precision of {self.half_width:g} was not met, and more seeds no longer narrow the "
                f"interval: {report}; extend the grid towards the limit"
            )
        else:
            say(f"Adding seeds: {report}, against a target of {self.half_width:g}")
            wanted = MARGIN * min(width / self.half_width, MOST_GROWTH) ** 2
            growth = np.clip(wanted, LEAST_GROWTH, MOST_GROWTH)
            return min(math.ceil(seeds * growth), self.max_seeds)
        return None

    def _half_width(self, dataset: xr.Dataset, claim: Claim) -> float:
        fits = fits_of(dataset, claim, FitOptions(of=self.of))
        widths = [(fit.slope.high - fit.slope.low) / 2 for fit in fits]
        return max((width for width in widths if not math.isnan(width)), default=math.nan)

    def _has_stalled(self, dataset: xr.Dataset, claim: Claim, width: float) -> bool:
        """More seeds show more of a bend, so the interval of a bent curve can stay as wide."""
        fewer = dataset.sizes["seed"] // LOOK_BACK
        if fewer < FEWEST_FIRST_SEEDS:
            return False
        return width > STALLED * self._half_width(dataset.isel(seed=slice(fewer)), claim)
