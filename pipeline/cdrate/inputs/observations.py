"""A table of observations, from a file or from any container that Python users keep one in."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Floats, Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.cells import clean, each, is_missing, number
from cdrate.inputs.formats import load
from cdrate.inputs.settings import from_source, under
from cdrate.inputs.sheets import find_table
from cdrate.inputs.values import show, suggestion

# What pandas, R and readr call a first column of row labels.
LABEL_NAMES = ("", "unnamed: 0", "rownames", "row.names", "...1", "index", "id")
EMPTY = "there are no observations; give one row for each"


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
        if values.min() == 1 and values.max() == 2:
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
    loaded: dict[str, Any] | None = None,
) -> Observations:
    """From a path (whose contents may be `loaded` already), a DataFrame or an array."""
    source = os.fspath(data) if isinstance(data, str | os.PathLike) else "data"
    left_out: list[str] = []
    with from_source(source), under(""):
        if isinstance(data, str | os.PathLike):
            data = _one_of(loaded or load(Path(data)), sheet, left_out)
            if isinstance(data, pd.DataFrame):
                data, titles = find_table(data, as_names(columns), header)
                left_out += [f"title rows {show(titles)[1:-1]}"] if titles else []
        frame = as_frame(data)
        labels = [str(label) or str(at + 1) for at, label in enumerate(frame.columns)]
        chosen = choose_columns(labels, columns, exclude)
        if frame.empty or not chosen:
            raise InputError(EMPTY)
    others = [label for at, label in enumerate(labels) if at not in chosen]
    left_out += [f"columns {show(others)[1:-1]}"] if others else []
    row_labels = frame.index
    if columns is None and chosen[0] == 0 and _opens_with_labels(frame):
        row_labels = frame.iloc[:, chosen.pop(0)]
        left_out.append("the first column, of row labels")
    cells = frame.iloc[:, chosen].to_numpy()
    table = Observations(
        source=source,
        values=cells.astype(float) if cells.dtype.kind in "biuf" else each(number, cells),
        cells=cells,
        rows=frame.index,
        columns=[labels[at] for at in chosen],
        named=not isinstance(frame.columns, pd.RangeIndex),
        left_out=tuple(left_out),
        row_labels=row_labels,
        shape=getattr(data, "shape", ()),
    )
    _refuse_unclear_marks(table)
    return table


def as_frame(data: Any) -> pd.DataFrame:
    """Conversions that np.asarray would get wrong come first."""
    for method in ("toarray", "to_pandas", "to_frame"):  # SciPy; xarray, Arrow, Polars; a Series
        if hasattr(type(data), method) and getattr(data, "ndim", 0) <= 2:
            data = getattr(data, method)()
    if isinstance(data, pd.DataFrame):
        return data
    try:
        array = np.ma.asarray(data)
        if isinstance(data, dict) or array.dtype.names or isinstance(array.flat[0], dict):
            return pd.DataFrame(data)
    except IndexError:
        raise InputError(EMPTY) from None
    except ValueError:
        raise InputError("the rows differ in length; give a value for every column") from None
    if array.ndim == 0:
        raise InputError(
            f"a {type(data).__name__} is no table; give a file, a DataFrame or an array"
        )
    cells = np.array(array.tolist(), object) if array.mask.any() else np.asarray(array.data)
    frame = pd.DataFrame(cells.reshape(len(cells), -1), index=range(1, len(cells) + 1))
    return frame.set_axis(pd.RangeIndex(1, frame.shape[1] + 1), axis="columns")


def as_names(given: Any) -> list[str]:
    return [] if given is None else [str(name) for name in np.atleast_1d(np.array(given, object))]


def position(name: str, labels: list[str]) -> int:
    """An exact match, or else one in any letter case."""
    found = [at for at, label in enumerate(labels) if label == name]
    found = found or [at for at, label in enumerate(labels) if clean(label) == clean(name)]
    if not found:
        raise InputError(f"there is no column {show(name)}; {suggestion(name, labels[:50])}")
    if len(found) > 1:
        raise InputError(f"column {show(name)} stands twice; name each once")
    return found[0]


def choose_columns(labels: list[str], columns: Any, exclude: Any) -> list[int]:
    wanted = [position(name, labels) for name in as_names(columns)]
    if len(set(wanted)) < len(wanted):
        raise InputError("a column stands twice in `columns`; name each once")
    unwanted = [position(name, labels) for name in as_names(exclude)]
    return [at for at in (range(len(labels)) if columns is None else wanted) if at not in unwanted]


def _one_of(contents: dict[str, Any], sheet: str | None, left_out: list[str]) -> Any:
    if not contents:
        raise InputError(EMPTY)
    first = next(iter(contents))
    if sheet is None and len(contents) > 1 and not isinstance(contents[first], pd.DataFrame):
        raise InputError(f"it holds several arrays; give one as `sheet`, of {', '.join(contents)}")
    if sheet is not None and sheet not in contents:
        fix = suggestion(sheet, contents) if first else "it holds one table, so name none"
        raise InputError(f"it has no sheet {show(sheet)}; {fix}")
    left_out += [f"sheet {show(name)}" for name in contents if name != (sheet or first)]
    return contents[sheet or first]


def _opens_with_labels(frame: pd.DataFrame) -> bool:
    """By its name, or because it repeats the header, as in an adjacency matrix."""
    first = frame.iloc[:, 0]
    if isinstance(frame.columns, pd.RangeIndex) or frame.shape[1] < 2 or not first.is_unique:
        return False
    labels = first.map(str)
    name = clean(frame.columns[0])
    if sorted(labels) == sorted(map(str, frame.columns[1:])):
        return True
    are_values = labels.str.fullmatch(r"-?\d*\.\d+").any() or (name and len(first) <= 2)
    return name in LABEL_NAMES and not are_values


def _refuse_unclear_marks(table: Observations) -> None:
    """1,200 is 1.2 or 1200, unless another cell shows that commas are decimal marks."""
    if table.cells.dtype.kind in "biuf":
        return
    numbers = {clean(cell) for cell in pd.unique(table.cells.ravel()) if np.isfinite(number(cell))}
    grouped = {text for text in numbers if re.fullmatch(r"[+-]?[1-9]\d{0,2}[,.]\d{3}", text)}
    commas = {text for text in numbers if "," in text}
    unclear = {text for text in grouped if ("," in text) == (commas <= grouped)}
    if commas and unclear and not (np.abs(table.values) == 1).all():
        table.refuse(
            each(lambda cell: clean(cell) in unclear, table.cells),
            "may hold a decimal mark or a thousands separator; save the numbers without separators",
        )
