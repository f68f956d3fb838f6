"""One table as text, Markdown, LaTeX or CSV. Users' labels stay text in each."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Floats
from cdrate.rates.curve import Interval
from cdrate.reporting.booktabs import booktabs, escaped_for_latex
from cdrate.reporting.look import Look

FORMATS = {"csv": "csv", "markdown": "md", "latex": "tex", "booktabs": "booktabs.tex"}
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
NOT_PLAIN_TEXT = re.compile(
    rf"\s*([=+\-@'\t\r].*|[$(]?[\d.,][\d.,:/\se+\-%)]*|true|false|{_MONTH}[ \-/]?\d+|\d+[ \-/]?{_MONTH})",
    re.I | re.S,
)


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    title: str
    caption: str
    frame: pd.DataFrame  # every column, for programs
    shown: pd.DataFrame | None = None  # fewer, for people

    @property
    def display(self) -> pd.DataFrame:
        return self.frame if self.shown is None else self.shown

    @property
    def header(self) -> list[str]:
        return [str(name) for name in self.display.columns]

    @property
    def rows(self) -> list[list[str]]:
        display = self.display
        if "converged" in self.header and display["converged"].hasnans:
            checks = display["converged"].astype(object).fillna("not checked")
            display = display.assign(converged=checks)
        return [[cell_text(value) for value in row] for row in display.itertuples(index=False)]

    @property
    def numeric(self) -> list[bool]:
        return [dtype.kind in "iuf" for dtype in self.display.dtypes]

    def written(self, kind: str, look: Look) -> str:
        """Return the table in one of FORMATS. Only a paper's table takes the names that figures use."""
        if kind == "booktabs":
            joined = replace(self, shown=_with_joined_intervals(self.display))
            caption = ". ".join(filter(None, [self.title, self.caption]))
            return booktabs(caption, joined.display, joined.rows, look)
        return getattr(self, kind)()

    def text(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

        def aligned(cells: list[str]) -> str:
            columns = zip(cells, widths, self.numeric, strict=True)
            padded = [
                cell.rjust(width) if right else cell.ljust(width) for cell, width, right in columns
            ]
            return "  ".join(padded).rstrip()

        return "\n".join(map(aligned, lines))

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            special = r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]"
            return "| " + " | ".join(re.sub(special, r"\\\g<0>", cell) for cell in cells) + " |"

        rule = "|" + "|".join("---:" if right else "---" for right in self.numeric) + "|"
        return "\n".join([line(self.header), rule, *map(line, self.rows)])

    def latex(self) -> str:
        def line(cells: list[str]) -> str:
            return " & ".join(map(escaped_for_latex, cells)) + r" \\"

        columns = "".join("r" if right else "l" for right in self.numeric)
        body = [r"\hline", line(self.header), r"\hline", *map(line, self.rows), r"\hline"]
        return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"])

    def csv(self) -> str:
        safe = spreadsheet_safe(self.frame)
        return safe.to_csv(index=False, lineterminator="\n", float_format="%.8g").rstrip("\n")


def cell_text(value: Any) -> str:
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return str(value)
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e7 else f"{value:.4g}"


def _as_precise_as_their_intervals(rows: Floats) -> list[list[str]]:
    """Write rows of a value and its two ends, with the decimals that give the least width two digits."""
    widths = rows[:, 2] - rows[:, 1]
    least = widths[np.isfinite(widths) & (widths > 0)].min(initial=math.inf)
    if not 1e-5 < least < math.inf:
        return [list(map(cell_text, row)) for row in rows]
    decimals = max(1 - math.floor(math.log10(least)), 0)
    return [
        ["" if math.isnan(value) else f"{value:,.{decimals}f}" for value in row] for row in rows
    ]


def _with_joined_intervals(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the frame with each x, x_low and x_high as one column. An unknown end is a question mark."""
    for name in frame.columns:
        low, high = f"{name}_low", f"{name}_high"
        if {name, low, high} <= set(frame.columns) and frame[name].dtype.kind == "f":
            rows = _as_precise_as_their_intervals(frame[[name, low, high]].to_numpy(float))
            texts = [
                f"{value} [{least or '?'}, {most or '?'}]" if value and (least or most) else value
                for value, least, most in rows
            ]
            frame = frame.drop(columns=[low, high]).assign(**{name: texts})
    return frame


def with_interval(frame: pd.DataFrame, name: str, digits: int = 3) -> list[str]:
    rows = zip(frame[name], frame[f"{name}_low"], frame[f"{name}_high"], strict=True)
    return [Interval(*row).text(digits) for row in rows]


def for_people(frame: pd.DataFrame, **decimals: int) -> pd.DataFrame:
    """Join the named columns with the ends of their intervals, and leave out those that are empty."""
    for name in decimals.keys() & set(frame.columns):
        joined = with_interval(frame, name, decimals[name])
        frame = frame.drop(columns=[f"{name}_low", f"{name}_high"]).assign(**{name: joined})
    return frame.loc[:, [name for name in frame if any(map(cell_text, frame[name]))]]


def spreadsheet_safe(frame: pd.DataFrame) -> pd.DataFrame:
    """A leading apostrophe marks the text that a spreadsheet would otherwise interpret."""

    def guard(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and NOT_PLAIN_TEXT.fullmatch(value) else value

    safe = frame.copy()
    for name, column in frame.items():
        if column.dtype.kind not in "iufb":
            safe[name] = column.map({value: guard(value) for value in column.unique()})
    return safe.rename(columns=guard)
