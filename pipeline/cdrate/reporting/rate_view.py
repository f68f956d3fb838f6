"""The view of any study that claims a rate."""

import itertools
import math
from functools import cached_property, partial
from typing import TypeVar

import xarray as xr

from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import slope_text
from cdrate.rates.fit import Claim, Fit
from cdrate.rates.fitting import fits_of, stated_options
from cdrate.rates.options import FitOptions
from cdrate.rates.sample_size import SampleSize
from cdrate.reporting.agreement import Agreement, agreements, has_rate
from cdrate.reporting.findings import asks_for_a_rate, finding, headline, size_finding
from cdrate.reporting.rate_tables import RateTables, effect_table, joined_table, sample_size_table
from cdrate.reporting.tables import Table
from cdrate.reporting.view import Finding, Sheet, TableMakers, View

T = TypeVar("T")
MOST_LISTED = 16  # fits in a terminal
MOST_SERIES = 7  # in a panel: one for each colour
MOST_SIZES_QUOTED = 3
MOST_LAWS = 4  # groups whose limit laws get a panel each


class RateView(View):
    rate_caption = "Hollow points on dashed lines had not converged."
    fewest_compared = 2  # labels of a dimension that gets a table of comparisons

    def __init__(self, dataset: xr.Dataset, claim: Claim, options: FitOptions) -> None:
        super().__init__(dataset)
        self.claim = claim
        self.options = options
        stated = stated_options(dataset)
        self.reference = stated.reference if options.reference is None else options.reference
        # A target is a value of one variable, so that of [fit] is not carried to another.
        is_inherited = options.target is None and options.of in (None, stated.of)
        self.target = stated.target if is_inherited else options.target

    @cached_property
    def fits(self) -> list[Fit]:
        options = self.options.model_copy(update={"target": self.target})
        fits = fits_of(self.dataset, self.claim, options)
        if not fits:
            raise InputError("there is no run to fit: the selection is empty")
        return fits

    @cached_property
    def filled(self) -> list[Fit]:
        """Without those that have no value at all, unless none has."""
        return [fit for fit in self.fits if not fit.is_empty] or self.fits

    @cached_property
    def sizes(self) -> list[SampleSize]:
        target = self.target
        return [] if target is None else [SampleSize(fit, target) for fit in self.filled]

    @cached_property
    def agreed(self) -> list[Agreement]:
        """A study that asks for a sample size is told of its rate only if it states a bound."""
        is_asked = not self.sizes or not math.isnan(self.fits[0].bound)
        return agreements(self.filled) if is_asked else []

    @cached_property
    def rate_tables(self) -> RateTables:
        return RateTables(self.fits)

    def headline(self) -> str:
        sentences = [size_finding(size).sentence for size in self.sizes[:MOST_SIZES_QUOTED]]
        return " ".join(filter(None, [*sentences, headline(self.agreed)]))

    def findings(self) -> list[Finding]:
        return [*map(size_finding, self.sizes), *map(finding, self.agreed)]

    def overview(self) -> Table:
        if self.sizes:
            return self.table()
        if not asks_for_a_rate(self.fits[0]):
            return self.rate_tables.curve()
        if len(self.filled) > MOST_LISTED:
            return joined_table(self.agreed)
        return self.rate_tables.rates()

    def table_makers(self) -> TableMakers:
        tables = self.rate_tables
        sizes: TableMakers = {"sample-size": partial(sample_size_table, self.sizes)}
        comparisons = {
            f"compare-{dim}": partial(effect_table, self.fits, dim, self.reference)
            for dim in self.fits[0].group.labels
            if self.dataset.sizes.get(dim, 0) >= self.fewest_compared
            and all(dim in fit.group.labels for fit in self.fits)
        }
        return {
            **(sizes if self.sizes else {}),
            "rates": tables.rates,
            "counts": tables.counts,
            "checks": tables.checks,
            "notes": tables.notes,
            "curve": tables.curve,
            **comparisons,
        }

    def bundles(self) -> list[list[Fit]]:
        """The fits of each panel."""
        by_variable = [list(fits) for _, fits in itertools.groupby(self.filled, lambda fit: fit.of)]
        return [bundle for fits in by_variable for bundle in in_panels(fits)]

    @property
    def is_plain(self) -> bool:
        """Whether it fits a power of the claim's own axis, as a kind's further figures assume."""
        fit = self.fits[0]
        is_one_power = not fit.curve.is_joint and fit.scale.is_power and not fit.tuning
        return is_one_power and fit.along == self.claim.along

    def sheets(self) -> list[Sheet]:
        from cdrate.reporting import form_plots
        from cdrate.reporting.rate_plots import draw_rate

        first = self.fits[0]
        caption = f"Points with {first.level:.0%} intervals, and fitted lines. {self.rate_caption}".strip()
        if first.curve.is_joint:
            caption = "If the joint model holds, all points fall on one line."
            rows = [fit for fit in self.filled if fit.along == first.along]
            panels = [partial(form_plots.draw_collapse, [fit]) for fit in rows]
            return [Sheet("rate", "Collapse", caption, panels)]
        bundles = self.bundles()
        sheets = [Sheet("rate", "Rate", caption, [partial(draw_rate, each) for each in bundles])]
        if self.target is not None:
            caption = "Each bar on the target is the interval of the size that reaches it."
            panels = [partial(form_plots.draw_sizes, each, self.target) for each in bundles]
            sheets.insert(0, Sheet("sample-size", "Sample size", caption, panels))
        if first.tuning:
            caption = (
                "The setting with the least statistic at each size. Crosses lie at the grid's edge."
            )
            panels = [partial(form_plots.draw_best, each) for each in bundles]
            sheets.append(Sheet("best", f"The best {first.tuning.name}", caption, panels))
        rated = [fit for fit in self.filled if fit.of == first.of and has_rate(fit)]
        if first.scale.is_power and first.statistic.name != "bias" and not self.sizes:
            caption = "The curves of different sizes coincide where the scaled error has reached its limit law."
            panels = [partial(form_plots.draw_limit_law, [fit], None) for fit in rated[:MOST_LAWS]]
            sheets.append(Sheet("limit-law", "Limit law", caption, panels))
        return sheets

    def with_points(self) -> list[list[Fit]]:
        return [bundle for bundle in self.bundles() if any(len(fit.curve.usable) for fit in bundle)]

    def compensated(self) -> list[Sheet]:
        """The points over the usual rate of an estimator, if the loss has one."""
        from cdrate.reporting.rate_plots import draw_rate

        if not self.is_plain or math.isnan(self.fits[0].order):
            return []
        caption = (
            f"The same points times n^({slope_text(self.fits[0].order / 2)}): a level line means the usual "
            "rate of an estimator, and its height is the constant."
        )
        panels = [partial(draw_rate, each, power=each[0].order / 2) for each in self.with_points()]
        return [Sheet("compensated", "Compensated error", caption, panels)]

    def methods(self) -> str:
        first = self.fits[0]
        scales = first.curve.scales
        axes = " and ".join(f"log {each.name}" if each.is_power else each.name for each in scales)
        factors = " ".join(scale.log_formula for scale in scales if scale.log_power)
        bounds = [scale.formula(scale.bound) for scale in scales if not math.isnan(scale.bound)]
        intervals = "percentile intervals from resampling whole seeds"
        if first.statistic.level is None:
            intervals = "Student intervals from the jackknife over whole seeds"
        text = (
            f"We regressed the log of the {first.statistic.in_words} of {first.name} over "
            f"{self.dataset['seed'].size:,} seeds{f', divided by {factors},' if factors else ''} "
            f"on {axes}, with {intervals}."
        )
        if first.tuning:
            text += f" Each replicate chose its own best {first.tuning.name}."
        if bounds:
            text += f" We compared the result with {' and '.join(bounds)}."
        if self.sizes:
            text += f" We interpolated between the values of {first.along} for where it reaches {self.target:g}."
        return text


def in_panels(series: list[T]) -> list[list[T]]:
    return [series[at : at + MOST_SERIES] for at in range(0, len(series), MOST_SERIES)]
