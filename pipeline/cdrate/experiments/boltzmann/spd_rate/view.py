"""The findings, tables and figures of a study of SPD's rate."""

import json
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING

from cdrate.experiments.boltzmann.training.view import MOST_SERIES, data_text, methods_text
from cdrate.rates.fit import SPD_CLAIM, Fit, fits_of
from cdrate.reporting import verdicts
from cdrate.reporting.tables import Table
from cdrate.reporting.view import Finding, View

if TYPE_CHECKING:
    from cdrate.reporting.style import Sheet


class SpdView(View):
    default_statistic = SPD_CLAIM.statistic

    @cached_property
    def fits(self) -> list[Fit]:
        return fits_of(self.dataset, self.of, self.statistic)

    def findings(self) -> list[Finding]:
        return [verdicts.finding(fit) for fit in self.fits]

    def table_makers(self) -> dict[str, Callable[[], Table]]:
        return verdicts.table_makers(lambda: self.fits)

    def sheets(self) -> "list[Sheet]":
        from cdrate.reporting.rate_plots import draw_rate
        from cdrate.reporting.style import Sheet

        panels = [partial(draw_rate, self.fits[at : at + MOST_SERIES]) for at in range(0, len(self.fits), MOST_SERIES)]
        caption = "Theorem 1 of Nitanda & Suzuki: a 1/M term, and a floor from inner accuracy and gradient noise."
        return [Sheet("rate", "Rate", caption, panels)]

    def methods(self) -> str:
        data = data_text(self.study, json.loads(self.dataset.attrs["layout"])["fixed"])
        return (
            f"We ran SPD (Nitanda & Suzuki, 2017) on an RBM with {self.study['model']['hidden'][0]} hidden units and "
            f"{data}, from {self.dataset['seed'].size} random starts, with exact gradients plus Gaussian noise. The "
            f"settings were {methods_text(self.study)}. We averaged |grad f|^2 over the first M iterates, which is its "
            "expectation at the random iterate, and regressed its log on log M."
        )
