"""From a table as it was read to the rows that are fitted: counts, bit strings and missing values."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cdrate.foundation.arrays import Array, Ints
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.data.cells import WORDS, clean, each, is_missing
from cdrate.inputs.data.columns import listed, position
from cdrate.inputs.data.observations import Observations, read_observations
from cdrate.inputs.settings import under
from cdrate.inputs.settings.section import from_source

MAX_COUNT = 10**12
WORD_PAIRS = ("false/true", "no/yes", "f/t", "n/y")


def names_a_column(weights: Any) -> bool:
    return weights is not None and np.ndim(weights) == 0


def counted_rows(table: Observations, weights: Any, missing: str) -> tuple[Observations, Ints]:
    """The rows that count, and how many observations each stands for."""
    counts = _counts(table, weights)
    if names_a_column(weights):
        at = position(str(weights), table.columns)
        table = part(table, slice(None), np.arange(len(table.columns)) != at)
    kept = counts.values[:, 0] != 0
    if missing == "drop":
        gaps = kept & (_gaps(table).any(axis=1) | _gaps(counts)[:, 0])
        kept &= ~gaps
        if gaps.any():
            dropped = listed("row", pd.Index(table.rows)[gaps].tolist())
            note = f"{counted(int(gaps.sum()), 'row')} with missing values ({dropped})"
            table = replace(table, left_out=(*table.left_out, note))
    if not kept.any() or not table.columns:
        raise InputError(f"{table.source}: no observations are left; give rows that are complete")
    table = part(table, kept, slice(None))
    counts = part(counts, kept, slice(None))
    _refuse_gaps(table)
    nearest = np.clip(np.floor(counts.values), 0, MAX_COUNT)
    problem = "is not a count; weights say how often a row was seen, in whole numbers"
    counts.refuse(counts.values != nearest, problem)
    return split_bit_strings(table), counts.values[:, 0].astype(np.int64)


def part(table: Observations, rows: Any, columns: Any) -> Observations:
    return replace(
        table,
        values=table.values[rows][:, columns],
        cells=table.cells[rows][:, columns],
        rows=pd.Index(table.rows)[rows].tolist(),
        columns=np.array(table.columns, dtype=object)[columns].tolist(),
    )


def coding_of(table: Observations) -> str:
    """How the values were written, such as "0/1" or "n/y and 0/1"."""
    written = {clean(cell) for cell in pd.unique(table.cells.ravel())}
    words = [pair for pair in WORD_PAIRS if written & set(pair.split("/"))]
    if written <= set(WORDS):
        return " and ".join(words)
    levels = [f"{level:g}" for level in np.unique(pd.unique(table.values.ravel()))]
    numbers = "/".join(levels) if len(levels) <= 4 else f"numbers from {levels[0]} to {levels[-1]}"
    return " and ".join([*words, numbers])


def _counts(table: Observations, weights: Any) -> Observations:
    """A table of one column, so that a bad count is refused with its row."""
    if names_a_column(weights):
        with from_source(table.source), under("weights"):
            return part(table, slice(None), [position(str(weights), table.columns)])
    if isinstance(weights, pd.Series) and set(weights.index) == set(table.rows):
        weights = weights if weights.index.equals(pd.Index(table.rows)) else weights.loc[table.rows]
    counts = read_observations(np.ones(len(table.values)) if weights is None else weights)
    if counts.values.shape != (len(table.values), 1):
        raise InputError(
            f"weights: there are {counts.values.size:,} for {counted(len(table.values), 'row')}; "
            "give a count for each row, or the name of a column"
        )
    return replace(counts, source="weights")


def _gaps(table: Observations) -> Array:
    gaps = np.isnan(table.values)
    if gaps.any():
        gaps[gaps] = each(is_missing, table.cells[gaps])
    return gaps


def _refuse_gaps(table: Observations) -> None:
    try:
        table.refuse(_gaps(table), "")
    except InputError as error:
        raise InputError(f'{error}. missing="drop" (--missing drop) leaves such rows out') from None


def split_bit_strings(table: Observations) -> Observations:
    """One column of strings such as 0110, all of one length, is a column for each character."""
    if len(table.columns) > 1 or table.cells.dtype.kind in "biuf":
        return table
    strings = each(clean, table.cells[:, 0])
    width = len(strings[0])
    bits = re.compile(f"[01]{{{width}}}")
    if width < 2 or not all(map(bits.fullmatch, set(strings))):
        return table
    cells = strings.astype(str).view("U1").reshape(len(strings), width)
    columns = [str(at + 1) for at in range(width)]
    return replace(table, values=cells.astype(float), cells=cells, columns=columns, named=False)
