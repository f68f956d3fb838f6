"""Tables of observations, as spreadsheets, R, pandas and NumPy save them."""

import csv
import gzip
import io
import math
import os
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Floats, Mask
from cdrate.foundation.errors import InputError, describe
from cdrate.inputs.text import decode
from cdrate.inputs.values import show, suggestion

SEPARATORS = "\t;,| "
WORDS = dict.fromkeys(("true", "yes"), 1.0) | dict.fromkeys(("false", "no"), 0.0)
MISSING = {"", "na", "n/a", "nan", "null", "none", "?", ".", "-", "#n/a", "<na>"}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
Row = tuple[int, list[str]]  # with its line number


@dataclass(frozen=True, eq=False)
class Observations:
    source: str
    values: Floats  # NaN where a cell is missing or is no number
    cells: Array  # as they were given
    rows: Sequence[Any]
    columns: list[str]
    named: bool

    def column_name(self, column: int) -> str:
        return f"column {show(self.columns[column]) if self.named else self.columns[column]}"

    def refuse(self, bad: Mask, problem: str) -> None:
        """Raise about the first bad cell, if there is one."""
        if bad.any():
            row, column = np.unravel_index(bad.argmax(), bad.shape)
            cell = self.cells[row, column]
            cell = cell.item() if isinstance(cell, np.generic) else cell
            missing = pd.isna(cell) is True or _clean(cell) in MISSING
            what = (
                "the value is missing; fill it in, or remove the row"
                if missing
                else f"{show(cell)} {problem}"
            )
            more = f" ({bad.sum() - 1:,} more cells are bad)" if bad.sum() > 1 else ""
            raise InputError(
                f"{self.source}: row {self.rows[int(row)]}, {self.column_name(int(column))}: {what}{more}"
            )

    def binary(self) -> Array:
        """0/1, -1/1 or false/true, as 0 and 1."""
        values = self.values
        self.refuse(
            ~np.isin(values, (-1, 0, 1)),
            "is not binary; use 0/1, -1/1 or true/false, leave its column out, or pass --header if the row holds names",
        )
        rarer = min(values == 0, values == -1, key=np.count_nonzero)
        self.refuse(
            rarer, "mixes two codings, as the data hold both 0 and -1; use 0/1 or -1/1 throughout"
        )
        return (values > 0).astype(np.uint8)


def unzipped(content: bytes) -> bytes:
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def read_observations(
    data: Any, columns: Sequence[str] | None = None, header: bool | None = None
) -> Observations:
    """From a path, a DataFrame or an array. `header` is detected unless given."""
    source = "data"
    if isinstance(data, str | os.PathLike):
        source = os.fspath(data)
        try:
            content = unzipped(Path(data).expanduser().read_bytes())
        except (OSError, ValueError, EOFError, zlib.error) as error:
            raise InputError(f"{source}: cannot read it ({describe(error)})") from None
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise InputError(f"{source}: this is a workbook or an archive; save the sheet as CSV")
        if content.startswith((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT")):
            raise InputError(
                f"{source}: this is a MATLAB file; save the matrix as CSV, or load it with scipy.io"
            )
        if not content.startswith(b"\x93NUMPY"):
            return _from_text(decode(content), source, columns, header)
        try:
            data = np.load(io.BytesIO(content), allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise InputError(
                f"{source}: not a plain array ({describe(error)}); save numbers with numpy.save"
            ) from None
    if isinstance(data, pd.DataFrame):
        names = (
            None
            if isinstance(data.columns, pd.RangeIndex)
            else [str(name) for name in data.columns]
        )
        return _assemble(source, data.to_numpy(), data.index, names, columns)
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(
            f"{source}: the rows differ in length; give a value for every column"
        ) from None
    if array.ndim == 0 or array.size == 0:
        raise InputError(f"{source}: there are no observations; give one row for each")
    return _assemble(source, array.reshape(len(array), -1), range(1, len(array) + 1), None, columns)


def _assemble(
    source: str, cells: Array, rows: Any, names: list[str] | None, wanted: Sequence[str] | None
) -> Observations:
    labels = names or [str(at + 1) for at in range(cells.shape[1])]
    if wanted is not None:
        wanted = [wanted] if isinstance(wanted, str) else [str(name) for name in wanted]
        for name in wanted:
            if name not in labels:
                raise InputError(
                    f"{source}: there is no column {show(name)}; {suggestion(name, labels[:50])}"
                )
            if labels.count(name) > 1 or wanted.count(name) > 1:
                raise InputError(f"{source}: column {show(name)} stands twice; name each once")
        cells, labels = cells[:, [labels.index(name) for name in wanted]], wanted
    if cells.size == 0:
        raise InputError(f"{source}: there are no observations; give one row for each")
    if cells.dtype.kind in "biuf":
        values = cells.astype(float)
    else:
        codes, distinct = pd.factorize(cells.astype(object).ravel(), use_na_sentinel=False)
        values = np.array([_number(cell) for cell in distinct])[codes].reshape(cells.shape)
    return Observations(source, values, cells, rows, labels, names is not None)


def _clean(cell: Any) -> str:
    return (
        str(cell).strip().strip("'\"").strip().lower().replace("\u2212", "-").replace("\u2013", "-")
    )


def _number(cell: Any) -> float:
    text = _clean(cell)
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else WORDS.get(text, math.nan)


def _split(text: str, separator: str) -> list[Row]:
    if separator == " ":
        text = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text).replace("\t", " ")
        text = re.sub(r"(?m)^# ", "", text)  # the header of numpy.savetxt
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line, row) for line, row in rows if any(row)]


def _separator(text: str) -> str:
    """The first that splits most rows into numbers. The comma comes late, as it may be a decimal mark."""
    sample = "\n".join(text.strip().split("\n", 200)[:200])
    readable = {
        separator: sum(
            len(row) > 1 and any(not math.isnan(_number(cell)) for cell in row)
            for _, row in _split(sample, separator)
        )
        for separator in SEPARATORS
    }
    best = max(readable.values())
    return (
        next(separator for separator, rows in readable.items() if 2 * rows >= best) if best else ","
    )


def _is_data(row: list[str], width: int) -> bool:
    """A first row with a typo must stay a row, to be refused, and not pass for a title or a header."""
    filled = [cell for cell in row if cell]
    values = [not math.isnan(_number(cell)) or _clean(cell) in MISSING for cell in filled]
    return values[0] if len(filled) < width else 2 * sum(values) >= len(values)


def _find_header(
    rows: list[Row], wanted: Sequence[str] | None, header: bool | None
) -> tuple[list[str] | None, int]:
    """The columns' names, if any, and the position of the first row of data. Titles above are passed over."""
    width = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    for at, (_, row) in enumerate(rows[:50]):
        if (
            wanted
            and header is not False
            and set(wanted) <= set(row)
            and math.isnan(_number(wanted[0]))
        ):
            return row, at + 1
    first = next(
        (at for at, (_, row) in enumerate(rows) if _is_data(row, width)), min(1, len(rows) - 1)
    )
    filled = [cell for cell in rows[first][1] if cell]
    above = rows[first - 1][1] if first else []
    if 2 * sum(map(bool, above)) > len(filled):
        return (None, first - 1) if header is False else (above, first)
    # pandas numbers its columns 0, 1, 2, ... when they have no names.
    counting = filled == [str(at) for at in range(len(filled))]
    indexed = not rows[first][1][0] and [row[0] for _, row in rows[first + 1 : first + 3]] == [
        "0",
        "1",
    ]
    if header or (header is None and counting and indexed):
        return rows[first][1], first + 1
    return None, first


def _from_text(
    text: str, source: str, wanted: Sequence[str] | None, header: bool | None
) -> Observations:
    text = re.sub(r"(?im)\A\"?sep=.\"?$|^\x1a\s*\Z", "", text)
    try:
        rows = _split(text, _separator(text))
    except csv.Error as error:
        raise InputError(
            f"{source}: not readable as CSV ({error}); save it as CSV or TSV"
        ) from None
    names, first = _find_header(rows, wanted, header) if rows else (None, 0)
    if not (body := rows[first:]):
        raise InputError(f"{source}: there are no observations; give one row for each")
    width = max(Counter(len(row) for _, row in body).most_common(1)[0][0], len(names or []))
    for line, row in body:
        if any(row[width:]):
            raise InputError(
                f"{source}: row {line} has {len(row)} values, and the others {width}; make them agree"
            )
    cells = np.array([row[:width] + [""] * (width - len(row)) for _, row in body], dtype=object)
    if names is not None:
        # R writes no name over its row names.
        names = (
            ["", *names]
            if len(names) == width - 1 and any(cells[:, -1])
            else names + [""] * (width - len(names))
        )
    keep = [at for at in range(width) if not _is_margin(names[at] if names else None, cells[:, at])]
    labels = None if names is None else [names[at].removeprefix("# ") or str(at + 1) for at in keep]
    return _assemble(source, cells[:, keep], [line for line, _ in body], labels, wanted)


def _is_margin(name: str | None, cells: Array) -> bool:
    """An empty column, or the unnamed column of row labels that pandas and R write."""
    if not name and not any(cells):
        return True
    return (
        name in ("", "Unnamed: 0")
        and len(set(cells)) == len(cells) > 2
        and not any("." in cell for cell in cells)
    )
