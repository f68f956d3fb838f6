"""A table of observations, from a file or from memory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Floats, Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.data.cells import ambiguous_numbers, clean, each, is_missing, label_key, number
from cdrate.inputs.data.columns import as_names, choose_columns, listed
from cdrate.inputs.data.containers import as_frame
from cdrate.inputs.data.formats import Contents, load
from cdrate.inputs.data.sheets import Comments, find_table
from cdrate.inputs.settings import show, under
from cdrate.inputs.settings.section import from_source

# What pandas, R and readr call a first column of row labels.
LABEL_NAMES = ("", "unnamed: 0", "rownames", "row.names", "...1", "index", "id")
EXACT_IN_A_FLOAT = 2**53


@dataclass(frozen=True, eq=False)
class Observations:
    source: str
    values: Floats  # NaN where a cell is missing or is no number
    cells: Array  # as they were given
    rows: Sequence[Any]
    columns: list[str]
    named: bool
    left_out: tuple[str, ...] = ()
    row_labels: Sequence[Any] = ()  # none where the rows are only counted
    shape: tuple[int, ...] = ()  # of the array that it came from
    commented_names: Sequence[str] = ()  # the words of the last comment above it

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
    commented_names: Sequence[str] = ()
    is_a_file = isinstance(data, str | os.PathLike | Contents)
    if is_a_file:
        contents = data if isinstance(data, Contents) else load(data)
        source, data, left_out = contents.one(sheet)
        if isinstance(data, pd.DataFrame):
            with from_source(source), under(""):
                commented_names = Comments.of(data).last_on_top
                data, above = find_table(data, as_names(columns), header)
            left_out += above
    with from_source(source), under(""):
        frame = as_frame(data)
        labels = [str(label) or str(at + 1) for at, label in enumerate(frame.columns)]
        chosen = [] if frame.empty else choose_columns(labels, columns, exclude)
        if not chosen:
            raise InputError("there are no observations; give one row for each")
    counts_rows = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    row_labels = () if is_a_file or counts_rows else frame.index
    is_spare = 0 not in chosen or (columns is None and len(chosen) > 1)
    has_labels = is_spare and opens_with_labels(frame)
    others = [label for at, label in enumerate(labels) if at not in chosen and at >= has_labels]
    left_out += [listed("column", others)] if others else []
    if has_labels:
        row_labels = frame.iloc[:, 0]
        chosen = [at for at in chosen if at]
        left_out.append("the first column, of row labels")
    taken = frame.iloc[:, chosen]
    # Beside a column of floats, long whole numbers would be rounded.
    cells = taken.to_numpy(object if _holds_long_wholes(taken) else None)
    is_text = cells.dtype.kind not in "biuf"
    table = Observations(
        source=source,
        values=_with_category_codes(each(number, cells), taken) if is_text else cells.astype(float),
        cells=cells,
        rows=frame.index,
        columns=[labels[at] for at in chosen],
        named=not isinstance(frame.columns, pd.RangeIndex),
        left_out=tuple(left_out),
        row_labels=row_labels,
        shape=np.shape(data),
        commented_names=commented_names,
    )
    if is_text:
        problem = "may hold a decimal mark or a thousands separator; save it without separators"
        table.refuse(ambiguous_numbers(cells), problem)
    return table


def _with_category_codes(values: Floats, frame: pd.DataFrame) -> Floats:
    """Ordered categories that are no numbers count from 0."""
    values = values.copy()
    for at, (_, column) in enumerate(frame.items()):
        is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
        if is_ordered and np.isnan(values[column.notna(), at]).any():
            values[:, at] = column.cat.codes.where(column.notna())
    return values


def _holds_long_wholes(frame: pd.DataFrame) -> bool:
    wholes = frame.select_dtypes("integer")
    return frame.dtypes.nunique() > 1 and bool((wholes.abs() > EXACT_IN_A_FLOAT).any(axis=None))


def opens_with_labels(frame: pd.DataFrame) -> bool:
    """By its name, or because it repeats the header, as in an adjacency matrix."""
    first = frame.iloc[:, 0]
    if isinstance(frame.columns, pd.RangeIndex) or not first.is_unique:
        return False
    labels = first.map(str)
    name = clean(frame.columns[0])
    own, header = (set(map(label_key, each)) for each in (labels, frame.columns[1:]))
    shared_names = [label for label in own & header if isinstance(label, str)]
    # An edge list's first edge may be taken for its header.
    by_chance = 1 if len(header) <= 2 else 0
    if own == header or len(own & header) > max(len(own) / 2, 2) or len(shared_names) > by_chance:
        return True
    are_values = labels.str.fullmatch(r"-?\d*\.\d+").any() or (name and len(first) <= 2)
    return name in LABEL_NAMES and not are_values
