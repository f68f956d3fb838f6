"""What a user's function returns, as variables of the store.

Every number is stored as a float, so that NaN can mark a value that is missing.
"""

import dataclasses
import decimal
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cdrate.experiments.function.names import WARNING, checked_name, is_a_timing
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import show
from cdrate.store.layout import Axis, Layout, Point, Variable

Numbers = dict[str, float | Floats]
Shapes = dict[str, tuple[int, ...]]
LONE_NAME = "value"
MOST_NUMBERS = 10**7  # in one cell
MOST_VARIABLES = 1000
EXPECTED = "return a number, or a dict of numbers and arrays"


def as_numbers(returned: Any, point: Point) -> Numbers:
    """Arrays are copied, as the function may use them again."""
    if isinstance(returned, float):
        return {LONE_NAME: returned}
    if returned is None:
        raise InputError(f"it returned None; {EXPECTED}")
    entries = _entries(returned)
    if entries is None:
        return {LONE_NAME: _floats(returned, "it returned")}
    found = {}
    for name, value in entries.items():
        if name in point and np.ndim(value) == 0 and value == point[name]:
            continue  # it only repeats a setting
        found[name] = value if isinstance(value, float) else _floats(value, f"its {show(name)} is")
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


def shape_text(shape: tuple[int, ...]) -> str:
    return f"an array of shape {shape}" if shape else "a number"


def with_variables(outline: Layout, shapes: Shapes) -> Layout:
    """Raises an InputError for a name that the store cannot take."""
    if not 0 < len(shapes) <= MOST_VARIABLES:
        raise InputError(f"there are {len(shapes):,} variables; give from 1 to {MOST_VARIABLES:,}")
    if sum(np.prod(shape, dtype=float) for shape in shapes.values()) > MOST_NUMBERS:
        raise InputError(f"a cell has over {MOST_NUMBERS:,} numbers; return summaries of them")
    taken = [axis.name for axis in outline.axes]
    variables = []
    inner = []
    for name, shape in shapes.items():
        taken.append(checked_name(name, taken))
        dims = _dimensions(name, len(shape))
        for dim, size in zip(dims, shape, strict=True):
            taken.append(checked_name(dim, taken))
            inner.append(Axis(dim, f"position in {name}", range(size)))
        variables.append(Variable(name, name, dims, repeatable=not is_a_timing(name)))
    return dataclasses.replace(outline, inner=tuple(inner), variables=(*variables, WARNING))


def _dimensions(name: str, count: int) -> tuple[str, ...]:
    if count == 1:
        return (f"{name}_index",)
    return tuple(f"{name}_index_{at}" for at in range(count))


def shapes_in(layout: Layout) -> Shapes:
    own = [each for each in layout.variables if each.dtype == "float64"]
    return {variable.name: layout.inner_shape(variable) for variable in own}
