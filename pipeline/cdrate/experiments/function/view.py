"""The findings, tables and figures of a function study."""

from functools import cached_property, partial

import pandas as pd
import xarray as xr

from cdrate.experiments.function.claim import likely_axis
from cdrate.experiments.function.summary import MOST_ENTRIES, Summary, column_for
from cdrate.foundation.wording import counted, in_a_row
from cdrate.rates.fitting import stated_options
from cdrate.rates.groups import label_text, numeric_dimensions
from cdrate.rates.performance import PERFORMANCE, PerformanceOptions, performance_table
from cdrate.rates.uncrossed import STACK
from cdrate.reporting.rate_view import RateView
from cdrate.reporting.tables import Table, cell_text
from cdrate.reporting.view import MOST_QUOTED, Finding, Sheet, TableMakers, View
from cdrate.store.layout import STATUS

INTERVALS = "Student's, or Clopper and Pearson's for a variable that is only ever 0 or 1"


class SummaryView(View):
    """Of a study that claims no rate."""

    def __init__(
        self, dataset: xr.Dataset, of: list[str] | None = None, reference: object = None
    ) -> None:
        super().__init__(dataset)
        self.summary = Summary(dataset, of)
        self.reference = reference
        # The caller's options for that table, or else the study's.
        self.performance = dataset.attrs.get(PERFORMANCE) or self.about.study.get("performance")

    @property
    def paired(self) -> list[str]:
        """The settings whose values share their seeds. In results from elsewhere, any may."""
        pairings = self.about.fixed.get("paired", {})
        return [
            dim
            for dim in self.summary.dims
            if pairings.get(dim) or not (self.about.study or dim == STACK)
        ]

    def findings(self) -> list[Finding]:
        summary = self.summary
        entries = summary.frame.groupby("variable", sort=False)
        found = [
            self._finding(str(name), rows)._replace(is_in_headline=at < MOST_QUOTED)
            for at, (name, rows) in enumerate(entries)
        ]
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
        return Finding("", name, self._means(f"The mean of {name}", rows), tuple(details))

    def _means(self, subject: str, rows: pd.DataFrame) -> str:
        known = rows[rows["mean"].notna()].sort_values("mean", kind="stable").to_dict("records")
        if not known:
            return f"{subject} is not known."
        if len(known) == 1:
            return f"{subject} is {self._mean_text(known[0])}."
        return f"{subject} runs from {self._mean_text(known[0])} to {self._mean_text(known[-1])}."

    def _mean_text(self, row: dict) -> str:
        error = "" if pd.isna(row["se"]) else f" (standard error {row['se']:.2g})"
        labels = label_text({dim: row[column_for(dim)] for dim in self.summary.settings})
        return cell_text(row["mean"]) + error + (f" at {labels}" if labels else "")

    def table_makers(self) -> TableMakers:
        differences = {f"difference-{dim}": partial(self._differences, dim) for dim in self.paired}
        measures = {"performance": self._performance} if self.performance else {}
        return {**measures, "summary": self._summary, **differences, "warnings": self._warnings}

    def _performance(self) -> Table:
        frame = performance_table(self.dataset, PerformanceOptions.parse(self.performance))
        caption = "The measures of Morris, White & Crowther (2019), each with its Monte Carlo standard error."
        return Table("performance", "Performance", caption, frame)

    def _summary(self) -> Table:
        frame = self.summary.frame
        unused = [name for name in ("missing", "infinite", "heavy_tail") if not frame[name].any()]
        shown = frame.drop(columns=["min", "max", *unused], errors="ignore")
        caption = "The mean over seeds, with its Monte Carlo standard error and 95% interval."
        return Table("summary", "Summary", caption, frame, shown)

    def _differences(self, dim: str) -> Table:
        caption = f"The mean difference from the {dim} in `against`, paired by seed, with its 95% interval."
        frame = self.summary.differences(dim, self.reference)
        return Table(f"difference-{dim}", f"Differences by {dim}", caption, frame)

    def _warnings(self) -> Table:
        caption = "What the function warned of. These cells count like any others."
        return Table("warnings", "Warnings", caption, self.summary.warnings)

    def sheets(self) -> list[Sheet]:
        from cdrate.experiments.function.plots import summary_sheet

        axes = stated_options(self.dataset).along or numeric_dimensions(self.dataset[STATUS.name])
        return [summary_sheet(self.summary, likely_axis(axes))]

    def design(self) -> str:
        name = self.about.study.get("function", {}).get("name", "the function")
        seeds = self.summary.dataset.sizes["seed"]
        text = f"We ran {name} with {counted(seeds, 'seed')}"
        if not self.about.study:
            text = f"The results hold up to {counted(seeds, 'replicate')}"
        if self.summary.settings:
            text += f" for each value of {in_a_row(self.summary.settings, 'and')}"
        if self.paired and self.about.study:
            text += f", with common random numbers across {in_a_row(self.paired, 'and')}"
        return f"{text}."

    def methods(self) -> str:
        return (
            f"{self.design()} We report means over seeds with their Monte Carlo standard errors. "
            f"The 95% intervals are {INTERVALS}."
        )


class FittedView(RateView):
    """The rate, and then the summary of every variable."""

    fewest_compared = 1

    @cached_property
    def plain(self) -> SummaryView:
        return SummaryView(self.dataset, reference=self.reference)

    def table_makers(self) -> TableMakers:
        return super().table_makers() | self.plain.table_makers()

    def sheets(self) -> list[Sheet]:
        """The figure of means keeps to the variables that the caller named, if any."""
        summary = self.plain.summary
        names = [name for name in self.options.of or () if name in summary.names] or summary.names
        if self.fits[0].along not in summary.dims:  # the rate's figure shows these along that axis
            names = [name for name in names if name not in (fit.of for fit in self.fits)]
        return super().sheets() + (SummaryView(self.dataset, names).sheets() if names else [])

    def methods(self) -> str:
        return f"{self.plain.design()} {super().methods()}"
