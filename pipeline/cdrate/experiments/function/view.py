"""The findings, tables and figures of a function study."""

from functools import cached_property, partial

import pandas as pd
import xarray as xr

from cdrate.experiments.function.claim import likely_axis
from cdrate.experiments.function.summary import MOST_ENTRIES, Summary, column_for
from cdrate.foundation.wording import counted
from cdrate.rates.fitting import Names
from cdrate.rates.groups import label_text
from cdrate.reporting.rate_tables import effect_table
from cdrate.reporting.rate_view import RateView
from cdrate.reporting.tables import Table, cell_text
from cdrate.reporting.view import Finding, Sheet, TableMakers, View

INTERVALS = "Student's, or Clopper and Pearson's for a variable that is only ever 0 or 1"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


class SummaryView(View):
    """Of a study that claims no rate."""

    def __init__(self, dataset: xr.Dataset, of: Names = None) -> None:
        super().__init__(dataset)
        self.summary = Summary(dataset, of)

    @property
    def paired(self) -> list[str]:
        pairings = self.about.fixed.get("paired", {})
        return [dim for dim in self.summary.dims if pairings.get(dim)]

    def findings(self) -> list[Finding]:
        summary = self.summary
        entries = summary.frame.groupby("variable", sort=False)
        found = [self._finding(str(name), rows) for name, rows in entries]
        for name in summary.names:
            count = summary.entry_count(name)
            if count > MOST_ENTRIES:
                sentence = f"It has {count:,} entries, too many to list; the store holds them."
                found.append(Finding("", name, sentence))
        return found

    def _finding(self, name: str, rows: pd.DataFrame) -> Finding:
        details = []
        missing = int(rows["missing"].sum())
        if missing:
            details.append(f"It has no value in {counted(missing, 'run')}, which means leave out.")
        infinite = int(rows["infinite"].sum())
        if infinite:
            details.append(f"It is infinite in {counted(infinite, 'run')}.")
        heavy = int(rows["heavy_tail"].sum())
        if heavy:
            details.append(
                f"In {counted(heavy, 'group')}, one run holds over half of the variance, so the "
                "standard error may be far too small; the median is safer."
            )
        known = rows[rows["mean"].notna()].sort_values("mean", kind="stable").to_dict("records")
        if not known:
            sentence = "It has no mean."
        elif len(known) == 1:
            sentence = f"Its mean is {self._mean_text(known[0])}."
        else:
            sentence = (
                f"Its mean runs from {self._mean_text(known[0])} to {self._mean_text(known[-1])}."
            )
        return Finding("", name, sentence, tuple(details))

    def _mean_text(self, row: dict) -> str:
        error = "" if pd.isna(row["se"]) else f" (standard error {row['se']:.2g})"
        labels = label_text({dim: row[column_for(dim)] for dim in self.summary.dims})
        return cell_text(row["mean"]) + error + (f" at {labels}" if labels else "")

    def table_makers(self) -> TableMakers:
        differences = {f"difference-{dim}": partial(self._differences, dim) for dim in self.paired}
        return {"summary": self._summary, **differences, "warnings": self._warnings}

    def _summary(self) -> Table:
        frame = self.summary.frame
        unused = [name for name in ("missing", "infinite", "heavy_tail") if not frame[name].any()]
        shown = frame.drop(columns=["min", "max", *unused], errors="ignore")
        caption = "The mean over seeds, with its Monte Carlo standard error and 95% interval."
        return Table("summary", "Summary", caption, frame, shown)

    def _differences(self, dim: str) -> Table:
        caption = (
            f"The mean difference from the first {dim}, paired by seed, with its 95% interval."
        )
        frame = self.summary.differences(dim)
        return Table(f"difference-{dim}", f"Differences by {dim}", caption, frame)

    def _warnings(self) -> Table:
        caption = "What the function warned of. These cells count like any others."
        return Table("warnings", "Warnings", caption, self.summary.warnings)

    def sheets(self) -> list[Sheet]:
        from cdrate.experiments.function.plots import summary_sheet

        fitted_along = self.about.study.get("fit", {}).get("along")
        axes = self.about.layout.axes if self.about.layout else ()
        return [summary_sheet(self.summary, fitted_along or likely_axis(axes))]

    def design(self) -> str:
        name = self.about.study.get("function", {}).get("name", "the function")
        text = f"We ran {name} with {counted(self.summary.dataset.sizes['seed'], 'seed')}"
        if self.summary.dims:
            text += f" for each value of {_listed(self.summary.dims)}"
        if self.paired:
            text += f", with common random numbers across {_listed(self.paired)}"
        return f"{text}."

    def methods(self) -> str:
        return (
            f"{self.design()} We report means over seeds with their Monte Carlo standard errors. "
            f"The 95% intervals are {INTERVALS}."
        )


class FittedView(RateView):
    """The rate, and then the summary of every variable."""

    rate_caption = "Points with 95% intervals, and fitted lines."

    @cached_property
    def plain(self) -> SummaryView:
        return SummaryView(self.dataset)

    def table_makers(self) -> TableMakers:
        dims = [dim for dim in self.plain.summary.dims if dim != self.claim.along]
        effects = {f"compare-{dim}": partial(self._effect, dim) for dim in dims}
        return super().table_makers() | effects | self.plain.table_makers()

    def _effect(self, dim: str) -> Table:
        return effect_table(self.fits, dim)

    def sheets(self) -> list[Sheet]:
        return [*super().sheets(), *self.plain.sheets()]

    def methods(self) -> str:
        return f"{self.plain.design()} {super().methods()}"
