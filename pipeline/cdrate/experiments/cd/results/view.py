"""The findings, tables and figures of a CD study."""

import math
from functools import cached_property, partial
from typing import cast

from cdrate.cd.theory.records import Theory
from cdrate.experiments.cd.results.claim import ESTIMATES
from cdrate.experiments.cd.results.inference import exceedance_table, split_table
from cdrate.experiments.cd.results.slack import slack_table
from cdrate.experiments.cd.results.theory_tables import theory_tables
from cdrate.experiments.parametric.efficiency import efficiency, efficiency_sheets
from cdrate.experiments.parametric.view import ParametricView
from cdrate.reporting.tables import Table, for_people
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
        return Table("exceedance", "Exceedance", caption, frame, for_people(frame))

    def _split(self) -> Table:
        caption = "Median distances: MLE to truth, limit to MLE, and average to limit."
        needed = ("theta_bar", "theta_limit", "theta_mle", "delta_limit", "delta_mle")
        frame = split_table(self.groups if set(needed) <= set(self.dataset) else [])
        return Table("split", "Where the error comes from", caption, frame, for_people(frame))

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

        fits = [fit for fit in self.with_points if self.is_plain and fit.loss is None]
        errors = [(fit.group, fit.of) for fit in fits if fit.of in ESTIMATES]
        traced = [group for group in self.groups if plots.trajectory_series(group)]
        return [
            *rates,
            *self._efficiency_sheets(),
            plots.trajectory_sheet(traced),
            plots.exceedance_sheet(errors),
            plots.proof_sheet(self.groups),
        ]

    def _efficiency_sheets(self) -> list[Sheet]:
        """Draw the efficiency of each group's exact limit. Under a wrong model, errors are mostly bias."""
        has_both = "delta_limit" in self.dataset and "delta_mle" in self.dataset
        if not (self.is_plain and has_both) or "data" in self.about.study:
            return []
        found = []
        for limit, mle in zip(self.rms("delta_limit"), self.rms("delta_mle"), strict=True):
            predicted = limit.group.theory.get("sandwich", {}).get("efficiency") or math.nan
            if not limit.is_empty:
                found.append(Measured(limit.group.labels, efficiency(limit, mle).ratio, predicted))
        return efficiency_sheets(found, "the MLE", "efficiency of the limit")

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
