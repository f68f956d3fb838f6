"""The tables that every rate study shares."""

import math
from functools import cached_property

import pandas as pd

from cdrate.rates.fit import Fit, RunCounts
from cdrate.rates.frames import comparison_table, curve_table, fit_labels, rate_table
from cdrate.rates.sample_size import SampleSize, size_table
from cdrate.reporting.tables import Table, for_people, with_interval

CHECKS = [
    *("slope", "slope_se", "overall_slope", "slope_without_smallest", "lack_of_fit_p"),
    *("floor_a", "floor_b", "floor_c", "floor_c_low", "log_b", "log_c", "log_lack_of_fit_p"),
]


class RateTables:
    """For programs they hold every fit. People are not shown those that have no value at all."""

    def __init__(self, fits: list[Fit], filled: set[Fit]) -> None:
        self.fits = fits
        self.is_shown = [fit in filled for fit in fits]
        self.labels = max((list(fit_labels(fit)) for fit in fits), key=len)
        self.percent = f"{fits[0].level:.0%}"

    @cached_property
    def frame(self) -> pd.DataFrame:
        return rate_table(self.fits)

    def rates(self) -> Table:
        frame = self.frame[self.is_shown]
        runs = zip(frame["used"], frame["attempted"], strict=True)
        shown = frame[self.labels].assign(
            slope=with_interval(frame, "slope", max(fit.digits for fit in self.fits)),
            constant=frame["constant"],
            K=frame["envelope"],
            used=[f"{used:,}/{attempted:,}" for used, attempted in runs],
            verdict=frame["verdict"],
        )
        first = self.fits[0]
        where = "" if first.curve.is_one_line else " in the limit"
        ends = "" if frame["slope_low"].isna().all() else f", with its {self.percent} interval"
        caption = f"Slope of the log {first.statistic.name}{where}{ends}."
        if len(set(frame["bound"].dropna())) > 1:
            shown.insert(len(self.labels) + 1, "bound", frame["bound"], allow_duplicates=True)
        if first.tuning:
            best = [fit.best_slope.text() for fit in self.fits]
            shown.insert(len(self.labels) + 1, "best slope", pd.Series(best), allow_duplicates=True)
            caption += f" The best slope is that of the best {first.tuning.name} itself."
        if frame["envelope"].isna().all() and any(math.isnan(fit.bound) for fit in self.fits):
            return Table("rates", "Rates", caption, self.frame, shown.drop(columns="K"))
        caption += " K is the least constant for which the bound's line covers every point."
        return Table("rates", "Rates", caption, self.frame, shown)

    def counts(self) -> Table:
        columns = [*self.labels, *RunCounts._fields]
        caption = (
            "Used runs are finite. Infinite ones count in quantiles too; undetermined and failed "
            "ones cannot."
        )
        return Table("counts", "Run counts", caption, self.frame[columns])

    def checks(self) -> Table:
        along = self.fits[0].along
        caption = (
            f"The floor model is a {along}^-b + c, and floor_c_low the lower end of c's {self.percent} interval. "
            f"The log model is a {along}^-b (log {along})^c."
        )
        columns = self.labels + CHECKS
        shown = for_people(self.frame.loc[self.is_shown, columns].dropna(how="all", subset=CHECKS))
        return Table("checks", "Checks on the line", caption, self.frame[columns], shown)

    def notes(self) -> Table:
        frame = self.frame.loc[self.frame["note"] != "", [*self.labels, "verdict", "note"]]
        return Table("notes", "Notes", "What else to know of each fit.", frame)

    def curve(self) -> Table:
        frame = curve_table(self.fits)
        shown = for_people(frame.drop(columns=["low", "high"], errors="ignore"), local_slope=2)
        caption = (
            "The statistic with its Monte Carlo standard error, the slope to the next point, and the "
            "slope onward. `weight` is the share of the averaged fits that use the point."
        )
        return Table("curve", "Points and local slopes", caption, frame, shown)


def effect_table(fits: list[Fit], dim: str, reference: object) -> Table:
    frame = comparison_table(fits, dim, reference)
    shown = for_people(frame, slope_difference=3, constant_ratio=3)
    caption = (
        f"Paired by seed, with {fits[0].level:.0%} intervals. "
        f"If {dim} changes only the constant, the slope difference is zero."
    )
    return Table(f"compare-{dim}", f"The effect of {dim}", caption, frame, shown)


def sample_size_table(sizes: list[SampleSize]) -> Table:
    first = sizes[0]
    frame = size_table(sizes)
    caption = (
        f"The {first.fit.along} at which the {first.fit.statistic.in_words} over the seeds reaches {first.target:g}, "
        f"with its {first.fit.level:.0%} interval."
    )
    idle = ["statistic", *({"along", "target"} - first.fit.group.labels.keys())]
    shown = frame.drop(columns=idle + ([] if any(frame["note"]) else ["note"]))
    return Table("sample-size", "Sample size", caption, frame, shown)
