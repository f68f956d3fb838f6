"""Training data: the arrays of a file, or its table as one array."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import InputError
from cdrate.inputs.data.columns import choose_columns
from cdrate.inputs.data.formats import Contents
from cdrate.inputs.data.observations import read_observations
from cdrate.inputs.settings.values import suggestion

Names = Sequence[str] | None


class Rows(NamedTuple):
    values: Array  # a row for each datum
    places: list[str] | None = (
        None  # how messages name the columns, where some may have been left out
    )
    header: Names = None


def table_rows(file: Contents, columns: Names, exclude: Names, header: bool | None) -> Rows:
    table = read_observations(file, columns, header, exclude)
    # pandas numbers the columns that have no names.
    numbered = len(table.columns) > 2 and (table.values[0] == range(len(table.columns))).all()
    if header is None and not table.named and numbered:
        table = read_observations(file, columns, True, exclude)
    table.refuse(~np.isfinite(table.values), "is not a number")
    if not table.named:
        return Rows(table.values, table.columns)
    places = [repr(name) for name in table.columns] if columns or exclude else None
    return Rows(table.values, places, table.columns)


def array_rows(file: Contents, names: Names, columns: Names = None, exclude: Names = None) -> Rows:
    """Stack the named arrays. Their columns are chosen by number, from 1."""
    if names is None and len(file.parts) != 1:
        raise InputError(
            f"{file.source} holds several arrays; name the ones to use, from {', '.join(file.parts)}"
        )
    parts = [_rows_of(file, name) for name in names or file.parts]
    if len({part.shape[1] for part in parts}) > 1:
        raise InputError(f"{file.source}: the arrays differ in width; name arrays of the same kind")
    numbers = [str(at + 1) for at in range(parts[0].shape[1])]
    chosen = choose_columns(numbers, columns, exclude)
    if not chosen:
        raise InputError(f"{file.source}: every column is excluded; keep at least one")
    return Rows(np.concatenate(parts).take(chosen, axis=1), [numbers[at] for at in chosen])


def _rows_of(file: Contents, name: str) -> Array:
    if name not in file.parts:
        fix = suggestion(name, file.parts)
        if "" in file.parts:
            fix = "remove this key, as the file holds one array"
        raise InputError(f"{file.source} holds no array {name!r}; {fix}")
    array = file.parts[name]
    if hasattr(array, "toarray"):
        array = array.toarray()
    if array.ndim < 2 or array.size == 0 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{file.source}: {name or 'the array'} is not a table of numbers; "
            "give one row for each datum"
        )
    if array.ndim == 3 and 1 < array.shape[0] == array.shape[1] < array.shape[2]:
        raise InputError(
            f"{file.source}: shape {array.shape} looks like images along the last axis; "
            "move that axis first"
        )
    return array.reshape(len(array), -1)
