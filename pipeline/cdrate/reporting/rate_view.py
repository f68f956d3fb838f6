"""The view of any study that claims a rate."""

import math
from collections.abc import Iterable
from functools import cached_property, partial

import xarray as xr

from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.rates.curve import NO_NOISE, RESIDUALS
from cdrate.rates.fit import Claim, Fit
from cdrate.rates.fitting import fits_of, stated_options, target_of
from cdrate.rates.options import FitOptions
from cdrate.rates.sample_size import SampleSize
from cdrate.rates.statistics import Bias
from cdrate.rates.uncrossed import further_settings
from cdrate.reporting.agreement import Agreement, agreements, has_rate
from cdrate.reporting.findings import asks_for_a_rate, finding, headline, quoted, size_finding
from cdrate.reporting.rate_tables import RateTables, effect_table, sample_size_table
from cdrate.reporting.tables import Table
from cdrate.reporting.view import MOST_QUOTED, Finding, Sheet, TableMakers, View


class RateView(View):
    rate_caption = ""
    fewest_compared = 2  # labels of a dimension that gets a table of comparisons

    def __init__(self, dataset: xr.Dataset, claim: Claim, options: FitOptions) -> None:
        super().__init__(dataset)
        self.claim = claim
        self.symbols = claim.symbols
        self.options = options
        stated = stated_options(dataset)
        self.reference = stated.reference if options.reference is None else options.reference
        self.target = target_of(options, stated)

    @cached_property
    def fits(self) -> list[Fit]:
        fits = fits_of(self.dataset, self.claim, self.options)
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

    def headline(self) -> list[str]:
        sentences = [size_finding(size).sentence for size in self.sizes[:MOST_QUOTED]]
        if others := self.sizes[MOST_QUOTED:]:
            sentences.append(f"The table has {counted(len(others), 'more size')}.")
        return sentences + headline(self.agreed)

    def findings(self) -> list[Finding]:
        def marked(found: Iterable[Finding], count: int) -> list[Finding]:
            return [each._replace(is_in_headline=at < count) for at, each in enumerate(found)]

        of_sizes = marked(map(size_finding, self.sizes), MOST_QUOTED)
        stated = quoted(self.agreed)
        return of_sizes + marked(map(finding, self.agreed), len(stated))

    def overview(self) -> Table:
        return self.table(None if self.sizes or asks_for_a_rate(self.fits[0]) else "curve")

    def table_makers(self) -> TableMakers:
        tables = RateTables(self.fits, set(self.filled))
        sizes = {"sample-size": partial(sample_size_table, self.sizes)} if self.sizes else {}
        crossed = [dim for dim, size in self.dataset.sizes.items() if size >= self.fewest_compared]
        compared = {*crossed, *further_settings(self.dataset)}
        comparisons = {
            f"compare-{dim}": partial(effect_table, self.fits, dim, self.reference)
            for dim in self.fits[0].group.labels
            if dim in compared and all(dim in fit.group.labels for fit in self.fits)
        }
        return {
            **sizes,
            "rates": tables.rates,
            "counts": tables.counts,
            "checks": tables.checks,
            "notes": tables.notes,
            "curve": tables.curve,
            **comparisons,
        }

    @property
    def is_plain(self) -> bool:
        """Whether it fits a power of the claim's own axis, as a kind's further figures assume."""
        fit = self.fits[0]
        is_one_power = not fit.curve.is_joint and fit.scale.is_power and not fit.tuning
        return is_one_power and fit.along == self.claim.along

    def sheets(self) -> list[Sheet]:
        from cdrate.reporting import form_plots, rate_plots

        first = self.fits[0]
        if first.curve.is_joint:
            once = [fit for fit in self.filled if fit.along == first.along]
            return [form_plots.collapse_sheet(once)]
        sheets = form_plots.size_sheets(self.sizes) if self.sizes else []
        if self.agreed:
            # Those that have anything to show on log scales, or else the first.
            drawn = [fit for fit in self.filled if (fit.curve.points > 0).any()] or self.filled[:1]
            sheets.append(rate_plots.rate_sheet(drawn, self.rate_caption))
        if first.tuning:
            sheets.append(form_plots.best_sheet(self.filled))
        is_of_errors = first.statistic.power == 1 and not isinstance(first.statistic, Bias)
        if first.scale.is_power and is_of_errors and not self.sizes:
            names = self.options.of or stated_options(self.dataset).of or [first.of]
            rated = [fit for fit in self.filled if fit.of in names and has_rate(fit)]
            sheets.append(form_plots.limit_law_sheet(rated))
        return sheets

    def methods(self) -> str:
        first = self.fits[0]
        scales = first.curve.scales
        axes = " and ".join(f"log {each.name}" if each.is_power else each.name for each in scales)
        factors = " ".join(scale.log_formula for scale in scales if scale.log_power)
        bounds = dict.fromkeys(
            fit.scale.formula(fit.bound) for fit in self.fits if not math.isnan(fit.bound)
        )
        divided = f", divided by {factors}," if factors else ""
        text = (
            f"We regressed the log of the {first.statistic.in_words} of {first.name} over "
            f"{counted(self.dataset['seed'].size, 'seed')}{divided} on {axes}"
        )
        if first.curve.errors_from == NO_NOISE:
            text += ". The values have no noise, so we report the last local order."
        else:
            is_of_seeds = first.curve.errors_from != RESIDUALS
            text += f", with {first.statistic.intervals if is_of_seeds else 'errors from the residuals'}."
        if first.curve.is_averaged:
            text += (
                " The slope is that in the limit: the median of an average of generalised least-squares "
                "fits, which drop small sizes or add a second-order term, weighted as by Jay & Neil (2021)."
            )
        elif isinstance(first.scale.window, list) and not first.curve.is_in_window.all():
            text += " The line is over the sizes from {:g} to {:g}.".format(*first.scale.window)
        if first.tuning:
            text += f" Each replicate chose its own best {first.tuning.name}."
        if bounds:
            text += f" We compared the result with {' and '.join(bounds)}."
        if self.sizes:
            text += f" We interpolated between the values of {first.along} for where it reaches {self.target:g}."
        return text
