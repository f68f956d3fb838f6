"""The findings, tables and figures of a CD study."""

import itertools
import json
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

import numpy as np

from cdrate.experiments.cd.records import Theory
from cdrate.experiments.cd.results.inference import comparison_table, exceedance_table, split_table
from cdrate.experiments.cd.results.slack import slack_table
from cdrate.experiments.cd.results.theory_tables import theory_tables
from cdrate.rates.fit import Fit
from cdrate.rates.groups import Group, groups_of
from cdrate.reporting.rate_view import RateView, in_panels
from cdrate.reporting.tables import Table, with_interval
from cdrate.reporting.view import TableMakers

if TYPE_CHECKING:
    from cdrate.reporting.style import Sheet

MOST_TOGETHER = 6  # groups that share a panel though they differ in several settings


class CdView(RateView):
    @cached_property
    def groups(self) -> list[Group]:
        return groups_of(self.dataset, "delta", "n")

    def table_makers(self) -> TableMakers:
        makers = super().table_makers()
        makers |= {"exceedance": self._exceedance, "split": self._split}
        for dim in self.groups[0].index:
            if self.dataset.sizes[dim] > 1:
                makers[f"compare-{dim}"] = partial(self._comparison, dim)
        if "gradient_bias" in self.dataset:
            makers["proof"] = self._proof
        shown = {"groups": [group.theory for group in self.groups if group.theory]}
        dims = [
            name for name in self.groups[0].labels if name in self.groups[0].theory.get("key", {})
        ]
        for table in theory_tables(cast(Theory, self.about.theory | shown), dims):
            makers[table.name] = partial(lambda same: same, table)
        return makers

    def _exceedance(self) -> Table:
        caption = "Statement (8) with exact 95% intervals. K is exceeded by half of the runs at the smallest n."
        frame = exceedance_table(self.groups, self.fits[0].of)
        return Table(
            "exceedance", "Exceedance", caption, frame, frame.dropna(axis="columns", how="all")
        )

    def _split(self) -> Table:
        caption = "Median distances: MLE to truth, limit to MLE, and average to limit."
        return Table("split", "Where the error comes from", caption, split_table(self.groups))

    def _comparison(self, dim: str) -> Table:
        frame, shown = comparison_table(self.fits, dim), None
        if len(frame):
            shown = frame[[name for name in frame if not str(name).endswith(("_low", "_high"))]]
            shown = shown.assign(
                **{
                    name: with_interval(frame, name)
                    for name in ("slope_difference", "constant_ratio")
                }
            )
        caption = (
            "Paired by seed, with 95% intervals. "
            f"If {dim} changes only the constant, the slope difference is zero."
        )
        return Table(f"compare-{dim}", f"The effect of {dim}", caption, frame, shown)

    def _proof(self) -> Table:
        caption = (
            "Medians over runs, each at its tightest checkpoint. "
            "`holds` is the share of runs that meet the bound."
        )
        return Table("proof", "The proof, observed", caption, slack_table(self.groups))

    def bundles(self) -> list[list[Fit]]:
        """Few enough series for a panel, each setting's variables side by side. Empty panels are left out."""
        by_variable: dict[str, list[Fit]] = {}
        for fit in self.fits:
            by_variable.setdefault(fit.of, []).append(fit)
        dims = list(self.groups[0].index)
        outer = next(
            dims[:count]
            for count in range(len(dims) + 1)
            if np.prod([self.dataset.sizes[dim] for dim in dims[count:]]) <= MOST_TOGETHER
            or sum(self.dataset.sizes[dim] > 1 for dim in dims[count:]) <= 1
        )
        columns = []
        for fits in by_variable.values():
            runs = [
                list(run)
                for _, run in itertools.groupby(
                    fits, lambda fit: [fit.group.index[dim] for dim in outer]
                )
            ]
            columns.append([bundle for run in runs for bundle in in_panels(run)])
        bundles = [bundle for row in zip(*columns, strict=False) for bundle in row]
        return [
            bundle for bundle in bundles if any(len(fit.curve.usable) for fit in bundle)
        ] or bundles[:1]

    def sheets(self) -> "list[Sheet]":
        from cdrate.experiments.cd.results import plots
        from cdrate.reporting.rate_plots import draw_rate
        from cdrate.reporting.style import Sheet

        bundles = self.bundles()
        sheets = [
            *super().sheets(),
            Sheet(
                "compensated",
                "Compensated error",
                "The same points times sqrt(n): a level line means the rate n^(-1/2), and its height is the constant.",
                [partial(draw_rate, bundle, power=0.5) for bundle in bundles],
            ),
            Sheet(
                "trajectories",
                "Error against t",
                f"As in Figure 2 of Jiang, Wu & Wong: medians and quartiles over up to {plots.TRAJECTORY_SEEDS} seeds.",
                [partial(plots.draw_trajectories, group) for group in self.groups],
            ),
            Sheet(
                "exceedance",
                "Exceedance",
                "The theorem says that this probability tends to zero. Bands are exact 95% intervals.",
                [
                    partial(plots.draw_exceedance, [fit.group for fit in bundle], bundle[0].of)
                    for bundle in bundles
                ],
            ),
        ]
        if "gradient_bias" in self.dataset:
            panels = [
                partial(plots.draw_proof, g, name)
                for g in self.groups
                for name in ("gradient_bias", "ball_time")
            ]
            sheets.append(
                Sheet(
                    "proof", "The proof, observed", "Medians over runs; bounds are dashed.", panels
                )
            )
        return sheets

    def methods(self) -> str:
        dataset, model = self.dataset, dict(self.about.study["model"])
        family, theta = model.pop("family"), model.pop("theta", [])
        details = [f"{key} = {value}" for key, value in model.items() if key != "values"]
        details += [f"theta* = {json.dumps(theta)}"] if 0 < len(theta) <= 10 else []
        formulas = {
            f"{group.labels.get('schedule')}: eta_t = {group.theory['schedule']['formula']}": None
            for group in self.groups
            if group.theory
        }
        idle = {"limits": self.about.study["cd"]["limits"], "batch": 1, "boundary": "none"}
        settings = [
            f"{name} = {value}"
            for name, value in self.about.study["cd"].items()
            if value and value != idle.get(name)
        ]
        sweeps = [
            f"{dim} in {{{', '.join(map(str, dataset[dim].values))}}}"
            for dim in self.groups[0].index
            if dim != "schedule"
        ]
        sizes = self.groups[0].x
        return (
            f"We drew datasets from the {family} family ({', '.join(details)}) at {len(sizes)} sample sizes from "
            f"{sizes[0]:,} to {sizes[-1]:,}, with {dataset['seed'].size:,} seeds each, and ran contrastive divergence "
            f"with {', '.join(sweeps + settings)}. The schedules were {'; '.join(formulas)}. Runs of one seed and size "
            "share their dataset. delta is the largest distance of the running average from theta* over the second "
            "half of the averaging period, and delta_limit that of the stable root of the dataset's mean drift. We "
            f"regressed the log of the {self.fits[0].curve.statistic.name} over seeds on log n, with percentile "
            "intervals from resampling whole seeds, and compared the slope with the n^(-1/3) bound of Jiang, Wu & "
            "Wong (2016)."
        )
