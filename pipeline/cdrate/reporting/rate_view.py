"""The view of any study that claims a rate."""

import itertools
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

import xarray as xr

from cdrate.rates.claim import Claim
from cdrate.rates.fit import Fit, Names, fits_of
from cdrate.reporting import verdicts
from cdrate.reporting.view import Finding, TableMakers, View

if TYPE_CHECKING:
    from cdrate.reporting.style import Sheet

T = TypeVar("T")
MOST_SERIES = 7  # in a panel: one for each colour


class RateView(View):
    rate_caption = "Points with 95% intervals, and fitted lines. Hollow points on dashed lines had not converged."

    def __init__(
        self,
        dataset: xr.Dataset,
        claim: Claim,
        of: Names = None,
        statistic: str | float | None = None,
    ) -> None:
        super().__init__(dataset)
        self.claim = claim
        self.of = of
        self.statistic = statistic

    @cached_property
    def fits(self) -> list[Fit]:
        return fits_of(self.dataset, self.claim, self.of, self.statistic)

    def findings(self) -> list[Finding]:
        return [verdicts.finding(fit) for fit in self.fits]

    def table_makers(self) -> TableMakers:
        return {
            "rates": lambda: verdicts.rates(self.fits),
            "counts": lambda: verdicts.counts(self.fits),
            "checks": lambda: verdicts.checks(self.fits),
            "curve": lambda: verdicts.curve(self.fits),
        }

    def bundles(self) -> list[list[Fit]]:
        """The fits of each panel."""
        by_variable = [list(fits) for _, fits in itertools.groupby(self.fits, lambda fit: fit.of)]
        return [bundle for fits in by_variable for bundle in in_panels(fits)]

    def sheets(self) -> "list[Sheet]":
        from cdrate.reporting.rate_plots import draw_rate
        from cdrate.reporting.style import Sheet

        return [
            Sheet(
                "rate",
                "Rate",
                self.rate_caption,
                [partial(draw_rate, bundle) for bundle in self.bundles()],
            )
        ]

    def methods(self) -> str:
        first = self.fits[0]
        return (
            f"We regressed the log of the {first.curve.statistic.name} of {first.of} over "
            f"{self.dataset['seed'].size:,} seeds on log {first.along}, with percentile intervals from resampling "
            f"whole seeds, and compared the slope with {first.bound:.3g}."
        )


def in_panels(series: list[T]) -> list[list[T]]:
    return [series[at : at + MOST_SERIES] for at in range(0, len(series), MOST_SERIES)]
