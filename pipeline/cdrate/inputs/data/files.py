"""Training data: the arrays of a file, or its table as one array."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import InputError
from cdrate.inputs.data.columns import choose_columns
from cdrate.inputs.data.formats import load
from cdrate.inputs.data.observations import read_observations
from cdrate.inputs.settings.values import suggestion


class DataFile(NamedTuple):
    path: Path
    arrays: dict[str, Any]  # a format that holds a single array gives it the name ""
    columns: list[str] | None = None  # a table's names, if it has a header
    # Columns that `pick` has yet to choose and to leave out, by number from 1.
    wanted: Sequence[str] | None = None
    excluded: Sequence[str] | None = None


def read_file(
    path: Path,
    columns: Sequence[str] | None = None,
    header: bool | None = None,
    exclude: Sequence[str] | None = None,
) -> DataFile:
    if not os.path.exists(path):
        raise InputError(
            f"cannot read {path}, as there is no such file; paths start at the study file"
        )
    contents = load(path)
    if not contents.is_table:
        if header:
            raise InputError(f"{path} is not a table of text, so it has no header; remove header")
        return DataFile(path, contents.parts, None, columns, exclude)
    table = read_observations(contents, columns, header, exclude)
    numbered = len(table.columns) > 2 and (table.values[0] == range(len(table.columns))).all()
    if (
        header is None and not table.named and numbered
    ):  # as pandas names columns that have no names
        table = read_observations(contents, columns, True, exclude)
    table.refuse(~np.isfinite(table.values), "is not a number")
    return DataFile(path, {"": table.values}, table.columns if table.named else None)


def pick(file: DataFile, names: tuple[str, ...] | None) -> Array:
    """The named arrays, one row a datum, stacked."""
    if names is None and len(file.arrays) != 1:
        raise InputError(
            f"{file.path} holds several arrays; name the ones to use, from {', '.join(file.arrays)}"
        )
    parts = [_rows_of(file, name) for name in names or file.arrays]
    if len({part.shape[1] for part in parts}) > 1:
        raise InputError(f"{file.path}: the arrays differ in width; name arrays of the same kind")
    rows = np.concatenate(parts)
    if file.wanted is None and file.excluded is None:
        return rows
    numbers = [str(at + 1) for at in range(rows.shape[1])]
    chosen = choose_columns(numbers, file.wanted, file.excluded)
    if not chosen:
        raise InputError(f"{file.path}: every column is excluded; keep at least one")
    return rows[:, chosen]


def _rows_of(file: DataFile, name: str) -> Array:
    if name not in file.arrays:
        fix = suggestion(name, file.arrays)
        if "" in file.arrays:
            fix = "remove this key, as the file holds one array"
        raise InputError(f"{file.path} holds no array {name!r}; {fix}")
    array = file.arrays[name]
    if hasattr(array, "toarray"):
        array = array.toarray()
    if array.ndim < 2 or array.size == 0 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{file.path}: {name or 'the array'} is not a table of numbers; "
            "give one row for each datum"
        )
    if array.ndim == 3 and 1 < array.shape[0] == array.shape[1] < array.shape[2]:
        raise InputError(
            f"{file.path}: shape {array.shape} looks like images along the last axis; "
            "move that axis first"
        )
    return array.reshape(len(array), -1)
