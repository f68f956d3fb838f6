"""The view of any study that claims a rate."""

import itertools
import math
from functools import cached_property, partial
from typing import TypeVar

import xarray as xr

from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import slope_text
from cdrate.rates.fit import Claim, Fit, LossArgument
from cdrate.rates.fitting import Names, fits_of
from cdrate.reporting.agreement import Agreement, agreements
from cdrate.reporting.findings import finding, headline
from cdrate.reporting.rate_tables import RateTables, joined_table
from cdrate.reporting.tables import Table
from cdrate.reporting.view import Finding, Sheet, TableMakers, View

T = TypeVar("T")
MOST_LISTED = 16  # fits in a terminal
MOST_SERIES = 7  # in a panel: one for each colour


class RateView(View):
    rate_caption = "Points with 95% intervals, and fitted lines. Hollow points on dashed lines had not converged."

    def __init__(
        self,
        dataset: xr.Dataset,
        claim: Claim,
        of: Names = None,
        statistic: str | float | None = None,
        loss: LossArgument = None,
    ) -> None:
        super().__init__(dataset)
        self.claim = claim
        self.of = of
        self.statistic = statistic
        self.loss = loss

    def with_loss(self, loss: LossArgument) -> View:
        return type(self)(self.dataset, self.claim, self.of, self.statistic, loss)

    @cached_property
    def fits(self) -> list[Fit]:
        fits = fits_of(self.dataset, self.claim, self.of, self.statistic, loss=self.loss)
        if not fits:
            raise InputError("there is no run to fit: the selection is empty")
        return fits

    @cached_property
    def filled(self) -> list[Fit]:
        """Without those that have no value at all, unless none has."""
        return [fit for fit in self.fits if not fit.is_empty] or self.fits

    @cached_property
    def agreed(self) -> list[Agreement]:
        return agreements(self.filled)

    @cached_property
    def rate_tables(self) -> RateTables:
        return RateTables(self.fits)

    def headline(self) -> str:
        return headline(self.agreed)

    def findings(self) -> list[Finding]:
        return [finding(agreement) for agreement in self.agreed]

    def overview(self) -> Table:
        if len(self.filled) > MOST_LISTED:
            return joined_table(self.agreed)
        return self.rate_tables.rates()

    def table_makers(self) -> TableMakers:
        tables = self.rate_tables
        return {
            "rates": tables.rates,
            "counts": tables.counts,
            "checks": tables.checks,
            "notes": tables.notes,
            "curve": tables.curve,
        }

    def bundles(self) -> list[list[Fit]]:
        """The fits of each panel."""
        by_variable = [list(fits) for _, fits in itertools.groupby(self.filled, lambda fit: fit.of)]
        return [bundle for fits in by_variable for bundle in in_panels(fits)]

    def sheets(self) -> list[Sheet]:
        from cdrate.reporting.rate_plots import draw_rate

        panels = [partial(draw_rate, bundle) for bundle in self.bundles()]
        return [Sheet("rate", "Rate", self.rate_caption, panels)]

    def with_points(self) -> list[list[Fit]]:
        return [bundle for bundle in self.bundles() if any(len(fit.curve.usable) for fit in bundle)]

    def compensated(self) -> list[Sheet]:
        """The points over the usual rate of an estimator, if the loss has one."""
        from cdrate.reporting.rate_plots import draw_rate

        loss = self.fits[0].loss
        power = (loss.order if loss else 1) / 2
        if math.isnan(power):
            return []
        caption = (
            f"The same points times n^({slope_text(power)}): a level line means the usual rate of an "
            "estimator, and its height is the constant."
        )
        panels = [partial(draw_rate, bundle, power=power) for bundle in self.with_points()]
        return [Sheet("compensated", "Compensated error", caption, panels)]

    def methods(self) -> str:
        first = self.fits[0]
        against = (
            ""
            if math.isnan(first.bound)
            else f", and compared the slope with {slope_text(first.bound)}"
        )
        return (
            f"We regressed the log of the {first.statistic.in_words} of {first.name} over "
            f"{self.dataset['seed'].size:,} seeds on log {first.along}, with {self.interval_method}{against}."
        )

    @property
    def interval_method(self) -> str:
        if self.fits[0].statistic.level is None:
            return "Student intervals from the jackknife over whole seeds"
        return "percentile intervals from resampling whole seeds"


def in_panels(series: list[T]) -> list[list[T]]:
    return [series[at : at + MOST_SERIES] for at in range(0, len(series), MOST_SERIES)]
