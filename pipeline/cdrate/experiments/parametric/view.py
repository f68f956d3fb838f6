"""What the views of both kinds of study share: the tables of theory, the methods, and what a budget buys."""

import json
import math
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import xarray as xr

from cdrate.experiments.parametric.bias import BIAS_CAPTION, bias_table
from cdrate.experiments.parametric.losses import TRUTH
from cdrate.experiments.parametric.theory import chosen_runs
from cdrate.foundation.wording import counted
from cdrate.rates.curve import FEWEST_POINTS
from cdrate.rates.fit import Claim, Fit
from cdrate.rates.fitting import fits_of, stated_options
from cdrate.rates.frames import curve_table
from cdrate.rates.groups import Group, groups_of, label_text
from cdrate.rates.options import FitOptions
from cdrate.reporting.look import Look
from cdrate.reporting.rate_view import RateView
from cdrate.reporting.tables import Table
from cdrate.reporting.view import Finding, Measured, Sheet, TableMakers
from cdrate.store.attributes import Json

BUDGET = "site_updates"
MOST_QUOTED = 6
MOST_LISTED = 10  # entries of theta


class ParametricView(RateView):
    def __init__(self, dataset: xr.Dataset, claim: Claim, options: FitOptions) -> None:
        """A study of budgets with too few sizes for a rate is fitted along the budget."""
        super().__init__(dataset, claim, options)
        self.has_own_axis = bool(options.along or stated_options(dataset).along)
        has_a_rate = self.has_own_axis or dataset.sizes.get("n", 1) >= FEWEST_POINTS
        self._sweeps_budgets = BUDGET in dataset.dims and dataset[BUDGET].dtype.kind in "iuf"
        self.is_about_budgets = self._sweeps_budgets and not has_a_rate
        if self.is_about_budgets:
            self.options = options.model_copy(
                update={"along": [BUDGET], "of": options.of or ["delta"]}
            )

    @abstractmethod
    def sheets_along_n(self, rates: list[Sheet]) -> list[Sheet]:
        """Return the figures of the rate with the kind's own, in their order."""

    @abstractmethod
    def what_was_fitted(self) -> str:
        """Return the part of the methods that follows the data."""

    def further_findings(self) -> list[Finding]:
        return [] if self.is_about_budgets and self._best else super().further_findings()

    @cached_property
    def groups(self) -> list[Group]:
        return groups_of(self.dataset, "delta", "n")

    def rms(self, of: str) -> list[Fit]:
        """Return the fits of an error's RMS along n, whatever the options."""
        options = FitOptions(of=[of], statistic="rms")
        return fits_of(self.dataset, self.claim, options, stated=FitOptions())

    def _along_the_budget(self, best_over: list[str] | None = None) -> list[Fit]:
        """Return the error at each budget. One that is fixed, or follows n, is shown along n."""
        stated = stated_options(self.dataset)
        options = FitOptions.of_arguments(
            of=["delta"],
            along=[BUDGET if self._sweeps_budgets else "n"],
            statistic=self.options.statistic or stated.statistic,
            loss=self.options.loss or stated.loss,
            best_over=best_over,
        )
        return fits_of(self.dataset, self.claim, options, stated=FitOptions())

    @cached_property
    def _best(self) -> list[Fit]:
        """The best m at each budget, for the runs that have both."""
        has_a_budget = BUDGET in self.dataset.dims or self.about.setting(BUDGET) is not None
        if not has_a_budget or self.dataset.sizes.get("m", 1) == 1 or "delta" not in self.dataset:
            return []
        fits = self._along_the_budget(best_over=["m"])
        return [
            fit
            for fit in fits
            if fit.group.has("movement") and np.isfinite(fit.group.values("movement")).any()
        ]

    def headline(self) -> list[str]:
        """A study of budgets is not told that its short runs have no rate."""
        if not self._best or self.has_own_axis:
            return super().headline()
        sentences = [_best_text(fit) for fit in self._best[:MOST_QUOTED]]
        if self._best[MOST_QUOTED:]:
            sentences.append("The table `budget` has the other groups.")
        return sentences if self._sweeps_budgets else sentences + super().headline()

    def overview(self) -> Table:
        return self._budget() if self._best and not self.has_own_axis else super().overview()

    def table_makers(self) -> TableMakers:
        return super().table_makers() | ({"budget": self._budget} if self._best else {})

    def bias(self, errors: Iterable[str]) -> Table:
        """Return the bias of the estimates behind these errors."""
        estimates = {of: self.claim.estimates.get(of, "") for of in errors}
        stored = {of: name for of, name in estimates.items() if {name, TRUTH} <= set(self.dataset)}
        return Table("bias", "Signed bias", BIAS_CAPTION, bias_table(self.groups, stored))

    def _budget(self) -> Table:
        frame = curve_table(self._best)
        frame = frame[[*frame.loc[:, :"runs"], "value", "low", "high", "best", "tied"]]
        shown = frame.drop(columns=["low", "high"])
        caption = (
            f"The least {self._best[0].statistic.in_words} error over m at equal cost, with its interval. "
            "`tied` lists the values of m that cannot be told from the best on the same datasets."
        )
        return Table("budget", "The best m for a budget", caption, frame, shown)

    def sheets(self) -> list[Sheet]:
        from cdrate.reporting.rate_plots import compensated_sheet

        if self.is_about_budgets:
            return self._budget_sheets()
        rates, order = super().sheets(), self.fits[0].order
        if self.is_plain and not math.isnan(order):
            rates.append(compensated_sheet(self.with_points, order / 2))
        return self._budget_sheets() + self.sheets_along_n(rates)

    @property
    def with_points(self) -> list[Fit]:
        return [fit for fit in self.filled if len(fit.curve.usable)]

    def _budget_sheets(self) -> list[Sheet]:
        from cdrate.reporting.setting_plots import setting_sheets

        if not self._sweeps_budgets or "delta" not in self.dataset:
            return []
        fits = self._along_the_budget()
        found = [
            Measured(fit.group.labels | {BUDGET: budget}, fit.curve.point(at))
            for fit in fits
            for at, budget in enumerate(fit.curve.x.tolist())
        ]

        def axis_label(look: Look) -> str:
            first = fits[0]
            error = f"{first.loss.name} loss" if first.loss else look.text("delta")
            return f"{first.statistic.in_words} {error}"

        caption = "Each run makes the steps that its budget pays for. Bars are 95% intervals."
        sheets = setting_sheets("error", "Error", caption, found, axis_label, is_log=True)
        return [each for each in sheets if each.name.endswith(BUDGET)]

    def methods(self) -> str:
        dataset, study = self.dataset, self.about.study
        dims = list(self.groups[0].index)
        source = "a law outside " if "data" in study else ""
        sweeps = [
            f"{dim} in {{{', '.join(map(str, dataset[dim].values.ravel()))}}}"
            for dim in (*dims, "n")
            if dim not in ("schedule", "estimator")
        ]
        text = (
            f"We drew datasets from {source}{_model_text(study['model'])}, with {', '.join(sweeps)} and "
            f"{counted(dataset['seed'].size, 'seed')}. {self.what_was_fitted()} "
        )
        if chosen := chosen_runs((group.theory for group in self.groups), dims):
            text += f"The runs were chosen beforehand, for each n ({'; '.join(chosen)}). "
        return text + super().methods()


def _model_text(model: Json) -> str:
    details = [
        f"{key} = {value}"
        for key, value in model.items()
        if key not in ("family", "theta", "values")
    ]
    if 0 < len(model.get("theta", [])) <= MOST_LISTED:
        details.append(f"theta* = {json.dumps(model['theta'])}")
    return f"the {model['family']} family" + (f" ({', '.join(details)})" if details else "")


def _best_text(fit: Fit) -> str:
    assert fit.tuning is not None
    tuning, x = fit.tuning, fit.curve.x
    answers = [
        f"{tuning.best[at]}{f' (tied with {tuning.tied[at]})' if tuning.tied[at] else ''} at {fit.along} = {x[at]:g}"
        for at in sorted({0, len(x) - 1})
    ]
    subject = f"For {label_text(fit.group.labels)}, the" if fit.group.labels else "The"
    return f"{subject} best m at equal cost is {', and '.join(answers)}."
