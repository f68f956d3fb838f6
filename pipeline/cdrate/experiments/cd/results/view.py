"""The findings, tables and figures of a CD study."""

import math
from functools import cached_property, partial
from typing import cast

import pandas as pd

from cdrate.cd.theory.records import Theory
from cdrate.experiments.cd.results.claim import ESTIMATES
from cdrate.experiments.cd.results.inference import exceedance_table, split_table
from cdrate.experiments.cd.results.slack import slack_table
from cdrate.experiments.cd.results.theory_tables import theory_tables
from cdrate.experiments.parametric.efficiency import efficiency_sheets, measured_efficiency
from cdrate.experiments.parametric.view import ParametricView
from cdrate.rates.fitting import fits_of
from cdrate.rates.options import FitOptions
from cdrate.reporting.tables import Table
from cdrate.reporting.view import Measured, Sheet, TableMakers


class CdView(ParametricView):
    def table_makers(self) -> TableMakers:
        makers = super().table_makers()
        makers["bias"] = lambda: self.bias(fit.of for fit in self.filled)
        makers |= {"exceedance": self._exceedance, "split": self._split}
        if "gradient_bias" in self.dataset:
            makers["proof"] = self._proof
        for name in self._theory_tables:
            makers[name] = partial(self._theory_tables.__getitem__, name)
        return makers

    @cached_property
    def _theory_tables(self) -> dict[str, Table]:
        records = [group.theory for group in self.groups if group.theory]
        if not records:
            return {}
        dims = [name for name in self.groups[0].labels if name in records[0]["key"]]
        theory = cast(Theory, self.about.theory | {"groups": records})
        return {table.name: table for table in theory_tables(theory, dims)}

    def _exceedance(self) -> Table:
        caption = "Statement (8) with exact 95% intervals. K is exceeded by half of the runs at the smallest n."
        of = self.fits[0].of
        frame = exceedance_table(self.groups, of if of in ESTIMATES else "delta")
        shown = frame.dropna(axis="columns", how="all")
        return Table("exceedance", "Exceedance", caption, frame, shown)

    def _split(self) -> Table:
        caption = "Median distances: MLE to truth, limit to MLE, and average to limit."
        needed = ("theta_bar", "theta_limit", "theta_mle", "delta_limit", "delta_mle")
        frame = (
            split_table(self.groups)
            if all(name in self.dataset for name in needed)
            else pd.DataFrame()
        )
        shown = frame.dropna(axis="columns", how="all")
        return Table("split", "Where the error comes from", caption, frame, shown)

    def _proof(self) -> Table:
        caption = (
            "Medians over runs, each at its tightest checkpoint. "
            "`holds` is the share of runs that meet the bound."
        )
        frame = slack_table(self.groups)
        shown = frame[frame["runs"] > 0] if len(frame) else None
        return Table("proof", "The proof, observed", caption, frame, shown)

    def sheets_along_n(self, rates: list[Sheet]) -> list[Sheet]:
        from cdrate.experiments.cd.results import plots

        errors = [
            fit
            for fit in self.with_points
            if self.is_plain and fit.loss is None and fit.of in ESTIMATES
        ]
        return [
            *rates,
            *efficiency_sheets(self._efficiencies(), "the MLE", "efficiency of the limit"),
            plots.trajectory_sheet(
                [group for group in self.groups if plots.trajectory_series(group)]
            ),
            plots.exceedance_sheet([(fit.group, fit.of) for fit in errors]),
            plots.proof_sheet(self.groups),
        ]

    def _efficiencies(self) -> list[Measured]:
        """Return the efficiency of each group's exact limit. Under a wrong model, errors are mostly bias."""
        names = ["delta_limit", "delta_mle"]
        if (
            not self.is_plain
            or "data" in self.about.study
            or not all(name in self.dataset for name in names)
        ):
            return []
        options = FitOptions(of=names, statistic="rms")
        fits = fits_of(self.dataset, self.claim, options, stated=FitOptions())
        pairs = zip(*([fit for fit in fits if fit.of == name] for name in names), strict=True)
        return [
            Measured(
                limit.group.labels,
                measured_efficiency(limit, mle),
                limit.group.theory.get("sandwich", {}).get("efficiency") or math.nan,
                None,
            )
            for limit, mle in pairs
            if not limit.is_empty
        ]

    def what_was_fitted(self) -> str:
        formulas = {
            f"{group.labels.get('schedule')}: eta_t = {group.theory['schedule']['formula']}": None
            for group in self.groups
            if group.theory
        }
        idle = {"batch": 1, "boundary": "none", "optimizer": "sgd"}
        settings = [
            f"{name} = {value}"
            for name, value in self.about.study["cd"].items()
            if name != "limits" and value and value not in (idle.get(name), "auto")
        ]
        theorem = " The bound of n^(-1/3) on the error is that of Jiang, Wu & Wong (2016)."
        return (
            f"We ran contrastive divergence with {', '.join(settings) or 'those settings'}. The schedules were "
            f"{'; '.join(formulas)}. Runs of one seed and size share their dataset. delta is the largest "
            "distance of the running average from theta* over the second half of the averaging period, and "
            "delta_limit that of the point to which the run's mean drift leads."
            f"{theorem if self.claim.is_theorem(self.fits[0]) else ''}"
        )
