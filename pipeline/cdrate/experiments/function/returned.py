"""What a user's function returns, as numbers and their labels.

Every number is stored as a float, so that NaN can mark a value that is missing.
"""

import dataclasses
import decimal
import numbers
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import show
from cdrate.store.layout import Label, Point

LONE_NAME = "value"
EXPECTED = "return a number, or a dict of numbers and arrays"


class Labels(NamedTuple):
    """Of the entries along one dimension of a Series, a DataFrame or a DataArray."""

    values: tuple[Label, ...]
    name: str  # of the index or the coordinate; empty if it has none
    dimension: str  # a DataArray's


class Labelled(NamedTuple):
    values: Floats
    labels: tuple[Labels, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


Value = float | Floats | Labelled
Numbers = dict[str, Value]


def as_numbers(returned: Any, point: Point) -> Numbers:
    """Arrays are copied, as the function may use them again."""
    if isinstance(returned, float):
        return {LONE_NAME: returned}
    if returned is None:
        return {}
    entries = _entries(returned)
    if entries is None:
        return {LONE_NAME: _value(returned, "it returned")}
    found: Numbers = {}
    for name, value in entries.items():
        if name in point and np.ndim(value) == 0 and value == point[name]:
            continue  # it only repeats a setting
        found[name] = value if isinstance(value, float) else _value(value, f"its {show(name)} is")
    return found


def _entries(returned: Any) -> Mapping[Any, Any] | None:
    """None unless its values have names."""
    if isinstance(returned, Mapping):
        return returned
    if isinstance(returned, tuple) and hasattr(returned, "_asdict"):
        return returned._asdict()
    if dataclasses.is_dataclass(returned):
        return {each.name: getattr(returned, each.name) for each in dataclasses.fields(returned)}
    if isinstance(returned, pd.Series) and returned.index.inferred_type == "string":
        if not returned.index.is_unique:
            raise InputError("it returned a Series that repeats a name; give each name once")
        return returned.to_dict()
    return None


def is_missing(value: object) -> bool:
    """One NaN stands for a whole array of them."""
    return isinstance(value, float) and value != value


def _value(value: Any, subject: str) -> Value:
    if isinstance(value, pd.Series | pd.DataFrame):
        labels = [_labels(index, index.name, "") for index in value.axes]
    elif isinstance(value, xr.DataArray):
        labels = [
            _labels(value.get_index(dim), dim if dim in value.coords else None, str(dim))
            for dim in value.dims
        ]
    else:
        labels = []
    if labels and not value.size:  # such as the counts of nothing
        return np.nan
    floats = _floats(value, subject)
    return Labelled(floats, tuple(labels)) if isinstance(floats, np.ndarray) and labels else floats


def _labels(index: pd.Index, name: object, dimension: str) -> Labels:
    """A label that stands twice is told apart by its turn, as in "a (2)"."""
    values = [_label(each) for each in index.tolist()]
    if len(set(values)) < len(values):
        turns = Counter[Label]()
        for at, value in enumerate(values):
            turns[value] += 1
            values[at] = value if turns[value] == 1 else f"{value} ({turns[value]})"
    return Labels(tuple(values), name if isinstance(name, str) else "", dimension)


def _label(value: object) -> Label:
    if isinstance(value, tuple):
        return ", ".join(map(str, value))
    is_a_number = type(value) in (int, float) and abs(value) < 2**63  # type: ignore[arg-type]
    return value if is_a_number else str(value)  # type: ignore[return-value]


def _floats(value: Any, subject: str) -> float | Floats:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        raise InputError(f"{subject} ragged rows; pad them with NaN to one shape") from None
    if array.dtype.kind == "O" and all(map(_is_real_or_missing, array.flat)):
        array = np.where(pd.isna(array), np.nan, array).astype(float)
    if array.dtype.kind == "c":
        raise InputError(f"{subject} a complex number; return its parts, or its modulus")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{subject} {show(value)}; {EXPECTED}")
    if array.size == 0:
        raise InputError(f"{subject} an empty array; return NaN where there is no value")
    floats = array.astype(float)
    if np.ma.isMaskedArray(value):
        floats[np.ma.getmaskarray(value)] = np.nan
    return floats if floats.ndim else float(floats)


def _is_real_or_missing(value: object) -> bool:
    is_real = isinstance(value, numbers.Real | decimal.Decimal | np.bool_)
    return is_real or value is None or value is pd.NA
