"""A table of observations, from a file or from memory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Floats, Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.data.cells import ambiguous_numbers, clean, each, is_missing, number
from cdrate.inputs.data.columns import as_names, choose_columns, listed
from cdrate.inputs.data.containers import as_frame
from cdrate.inputs.data.formats import Contents, load
from cdrate.inputs.data.sheets import find_table
from cdrate.inputs.settings import show, under
from cdrate.inputs.settings.section import from_source

# What pandas, R and readr call a first column of row labels.
LABEL_NAMES = ("", "unnamed: 0", "rownames", "row.names", "...1", "index", "id")


@dataclass(frozen=True, eq=False)
class Observations:
    source: str
    values: Floats  # NaN where a cell is missing or is no number
    cells: Array  # as they were given
    rows: Sequence[Any]
    columns: list[str]
    named: bool
    left_out: tuple[str, ...] = ()
    row_labels: Sequence[Any] = ()
    shape: tuple[int, ...] = ()  # of the array that it came from

    def column_name(self, column: int) -> str:
        return f"column {show(self.columns[column]) if self.named else self.columns[column]}"

    def refuse(self, bad: Mask, problem: str) -> None:
        """Raise about the first bad cell, if there is one."""
        if not bad.any():
            return
        row, column = map(int, np.unravel_index(bad.argmax(), bad.shape))
        cell = self.cells.item(row, column)
        what = f"{show(cell)} {problem}"
        if is_missing(cell):
            what = "the value is missing; fill it in, or remove the row"
        more = f" ({bad.sum() - 1:,} more cells are bad)" if bad.sum() > 1 else ""
        place = f"row {self.rows[row]}, {self.column_name(column)}"
        raise InputError(f"{self.source}: {place}: {what}{more}")

    def binary(self) -> Array:
        """0/1, -1/1, 1/2 or false/true, as 0 and 1."""
        values = self.values
        if (values == 2).any() and not (values < 1).any():
            values = values - 1
        self.refuse(
            ~np.isin(values, (-1, 0, 1)),
            "is not binary; use 0/1, -1/1 or true/false, exclude its column (or give it as "
            "weights, if it holds counts), or pass --header if the row holds names",
        )
        rarer = min(values == 0, values == -1, key=np.count_nonzero)
        self.refuse(rarer, "mixes two codings, as the data hold both 0 and -1; use one throughout")
        return (values > 0).astype(np.uint8)


def read_observations(
    data: Any,
    columns: Sequence[Any] | None = None,
    header: bool | None = None,
    exclude: Sequence[Any] | None = None,
    sheet: str | None = None,
) -> Observations:
    """From a path, a DataFrame or an array. `header` is detected unless given."""
    source = "data"
    left_out: list[str] = []
    if isinstance(data, str | os.PathLike | Contents):
        contents = data if isinstance(data, Contents) else load(data)
        source, data, left_out = contents.one(sheet)
        if isinstance(data, pd.DataFrame):
            with from_source(source), under(""):
                data, titles = find_table(data, as_names(columns), header)
            left_out += [listed("title row", titles)] if titles else []
    with from_source(source), under(""):
        frame = as_frame(data)
        labels = [str(label) or str(at + 1) for at, label in enumerate(frame.columns)]
        chosen = [] if frame.empty else choose_columns(labels, columns, exclude)
        if not chosen:
            raise InputError("there are no observations; give one row for each")
    others = [label for at, label in enumerate(labels) if at not in chosen]
    left_out += [listed("column", others)] if others else []
    row_labels = frame.index
    if columns is None and chosen[0] == 0 and len(chosen) > 1 and opens_with_labels(frame):
        row_labels = frame.iloc[:, chosen.pop(0)]
        left_out.append("the first column, of row labels")
    cells = frame.iloc[:, chosen].to_numpy()
    is_text = cells.dtype.kind not in "biuf"
    table = Observations(
        source=source,
        values=each(number, cells) if is_text else cells.astype(float),
        cells=cells,
        rows=frame.index,
        columns=[labels[at] for at in chosen],
        named=not isinstance(frame.columns, pd.RangeIndex),
        left_out=tuple(left_out),
        row_labels=row_labels,
        shape=np.shape(data),
    )
    if is_text:
        problem = "may hold a decimal mark or a thousands separator; save it without separators"
        table.refuse(ambiguous_numbers(cells), problem)
    return table


def opens_with_labels(frame: pd.DataFrame) -> bool:
    """By its name, or because it repeats the header, as in an adjacency matrix."""
    first = frame.iloc[:, 0]
    if isinstance(frame.columns, pd.RangeIndex) or not first.is_unique:
        return False
    labels = first.map(str)
    name = clean(frame.columns[0])
    if sorted(labels) == sorted(map(str, frame.columns[1:])):
        return True
    are_values = labels.str.fullmatch(r"-?\d*\.\d+").any() or (name and len(first) <= 2)
    return name in LABEL_NAMES and not are_values
