"""A tidy table of results, from a file or from memory: a row for each run."""

import math
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Mask
from cdrate.foundation.errors import InputError, describe
from cdrate.inputs.data.cells import NUMBER, ambiguous_numbers, clean, each, is_missing, number
from cdrate.inputs.data.columns import choose_columns
from cdrate.inputs.data.containers import as_frame
from cdrate.inputs.data.formats import load
from cdrate.inputs.data.observations import opens_with_labels
from cdrate.inputs.data.sheets import find_table
from cdrate.inputs.settings import show, under
from cdrate.inputs.settings.section import from_source

SPACED_NUMBER = re.compile(r"\d{1,3}( \d{3})+([.,]\d+)?")
INFINITIES = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf, "infinity": math.inf}


class TidyTable(NamedTuple):
    source: str
    frame: pd.DataFrame  # with the seed and the values under the names that were asked for
    left_out: list[str]


def read_tidy(
    data: Any, seed: str, values: Sequence[str], exclude: Sequence[str], sheet: str | None
) -> TidyTable:
    """Values become floats. Any other column becomes numbers if it holds nothing else, or else text."""
    source = "table"
    left_out: list[str] = []
    named = [seed, *values]
    if isinstance(data, str | os.PathLike) and os.fspath(data).lower().endswith(".parquet"):
        source, data = os.fspath(data), _read_parquet(data)
    elif isinstance(data, str | os.PathLike):
        source, data, left_out = load(data).one(sheet)
        if isinstance(data, pd.DataFrame):
            with from_source(source), under(""):
                data, above = find_table(data, named, True)
            left_out += above
    with from_source(source), under(""):
        frame = as_frame(data)
        if any(frame.index.names):
            frame = frame.reset_index()
        if frame.empty:
            raise InputError("it has no rows; give one for each run")
        labels = [str(label) for label in frame.columns]
        chosen = choose_columns(labels, None, exclude)
        asked = dict(zip(choose_columns(labels, named, None), named, strict=True))
        if 0 in chosen and 0 not in asked and opens_with_labels(frame):
            chosen.remove(0)
        columns = {}
        for at in sorted({*chosen, *asked}):
            name = asked.get(at, labels[at])
            if not name or name in columns:
                raise InputError(f"column {at + 1} has no name of its own; give it one")
            columns[name] = _column(frame.iloc[:, at], name, name in values)
        _refuse_ambiguous(frame.iloc[:, sorted({*chosen, *asked})])
    return TidyTable(source, pd.DataFrame(columns, index=frame.index), left_out)


def _read_parquet(path: str | os.PathLike[str]) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{os.fspath(path)}: cannot read it ({describe(error)})") from None


def _refuse(column: pd.Series, bad: Mask, name: object, problem: str) -> None:
    if bad.any():
        at = int(np.argmax(bad))
        raise InputError(
            f"row {column.index[at]}, column {show(name)}: {show(column.iloc[at])} {problem}"
        )


def _refuse_ambiguous(frame: pd.DataFrame) -> None:
    texts = frame.select_dtypes(exclude=["number", "bool"])
    bad = ambiguous_numbers(texts.to_numpy()) if texts.size else np.zeros(texts.shape, dtype=bool)
    problem = "may hold a decimal mark or a thousands separator; save it without separators"
    for at, (name, column) in enumerate(texts.items()):
        _refuse(column, bad[:, at], name, problem)


def _as_text(cell: Any) -> str:
    """Return a cell with single, plain spaces, and none between the thousands of a number."""
    text = " ".join(str(cell).split())
    return text.replace(" ", "") if SPACED_NUMBER.fullmatch(text) else text


def _column(column: pd.Series, name: str, holds_results: bool) -> Array:
    cells = column.to_numpy()
    if cells.dtype.kind in "biuf":
        missing = np.isnan(cells)
        numbers = cells
    else:
        cells = each(_as_text, cells).astype(object)
        missing = each(is_missing, cells)
        numbers = each(lambda cell: INFINITIES.get(clean(cell), number(cell)), cells)
    if holds_results:
        _refuse(column, np.isnan(numbers) & ~missing, name, "is not a number")
        return numbers.astype(float)
    problem = "leaves a setting or a replicate unnamed; fill it in"
    is_number = each(
        lambda cell: bool(NUMBER.fullmatch(clean(cell))) or clean(cell) in INFINITIES, cells
    )
    if cells.dtype.kind == "b" or not (is_number | missing).all() or missing.all():
        # Among text, words such as "none" are labels.
        _refuse(column, column.isna().to_numpy() | (cells == ""), name, problem)
        return cells
    _refuse(column, missing, name, problem)
    if cells.dtype.kind in "iu":
        return cells
    if each(lambda cell: clean(cell).isdigit(), cells).all():  # long ones would merge as floats
        return each(lambda cell: int(clean(cell)), cells)
    is_whole = (
        np.isfinite(numbers).all() and (numbers % 1 == 0).all() and abs(numbers).max() < 2**53
    )
    return numbers.astype(np.int64) if is_whole else numbers
