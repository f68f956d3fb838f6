"""The types of a setting's value. Each reader returns the value, or raises an InputError that says the fix."""

import difflib
import math
import numbers
import reprlib
import sys
from collections.abc import Iterable, KeysView, Mapping, Sequence, ValuesView
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BeforeValidator

from cdrate.foundation.arrays import Array, Floats
from cdrate.foundation.errors import InputError

T = TypeVar("T")
MAX_LIST = 1_000_000
MAX_LABEL = 100
ROUNDING_ERROR = 1e-13  # relative
LARGEST_ROUNDING = 0.01
JOINERS = dict.fromkeys((0xA0, 0x200C, 0x200D))  # invisible, but part of ordinary text


def show(value: object) -> str:
    """A user's value, short and on one line."""
    return str(value).lower() if isinstance(value, bool) else " ".join(reprlib.repr(value).split())


def show_key(key: object) -> str:
    is_plain = isinstance(key, str) and key.isprintable() and 0 < len(key) <= MAX_LABEL
    return str(key) if is_plain else show(key)


def suggestion(given: object, options: Iterable[str]) -> str:
    options = list(options)
    near = difflib.get_close_matches(str(given).lower()[:MAX_LABEL], options, n=1)
    return f"did you mean '{near[0]}'?" if near else f"use one of: {', '.join(options)}"


def choose(given: object, options: Mapping[str, T]) -> T:
    given = _scalar(given)
    if not isinstance(given, str) or given not in options:
        raise InputError(f"{show(given)} is not known; {suggestion(given, options)}")
    return options[given]


def _scalar(value: Any) -> Any:
    """An array of no dimensions, such as one element of a DataArray, is its one value."""
    is_array = hasattr(value, "__array__") and not isinstance(value, type)
    return np.asarray(value).item() if is_array and np.ndim(value) == 0 else value


def as_real(value: Any) -> float:
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        hint = " without quotes" if isinstance(value, str) else ""
        raise InputError(f"{show(value)} is not a number; write a number{hint}")
    size: Any = abs(value)
    if not (size <= sys.float_info.max if isinstance(value, int) else math.isfinite(size)):
        raise InputError(f"{show(value)} is not finite; write a finite number")
    return float(value) + 0.0  # -0.0 and 0.0 are one setting


def as_whole(value: Any, low: int, high: int) -> int:
    """An integer in a range. 1e3 counts as one, and so does np.geomspace's 31.99999999999999."""
    value = _scalar(value)
    number = as_real(value)
    nearest = value if isinstance(value, int) else round(number)
    if abs(number - nearest) > min(ROUNDING_ERROR * abs(number), LARGEST_ROUNDING):
        raise InputError(f"{show(value)} is not a whole number; write one such as {max(low, 1)}")
    if nearest < low:
        raise InputError(f"{show(value)} is too small; use {low} or more")
    if nearest > high:
        raise InputError(f"{show(value)} is past the limit; use {high:,} or less")
    return int(nearest)


def as_seed(value: Any) -> int:
    return as_whole(value, 0, 2**63 - 1)


def whole(low: int, high: int) -> BeforeValidator:
    return BeforeValidator(lambda value: as_whole(value, low, high))


def in_range(
    value: object,
    *,
    above: float = -math.inf,
    least: float = -math.inf,
    below: float = math.inf,
    most: float = math.inf,
) -> float:
    number = as_real(value)
    for fails, need in (
        (number <= above, f"above {above:g}"),
        (number < least, f"of {least:g} or more"),
        (number >= below, f"below {below:g}"),
        (number > most, f"of {most:g} or less"),
    ):
        if fails:
            raise InputError(f"{show(value)} is out of range; use a number {need}")
    return number


def real(**limits: float) -> BeforeValidator:
    return BeforeValidator(lambda value: in_range(value, **limits))


def word(value: object, options: Iterable[str]) -> str:
    return choose(value, {option: option for option in options})


def one_of(*options: str) -> BeforeValidator:
    return BeforeValidator(lambda value: word(value, options))


def as_flag(value: object) -> bool:
    value = _scalar(value)
    if not isinstance(value, bool):
        raise InputError(f"{show(value)} is not a switch; write true or false, without quotes")
    return bool(value)


def as_text(value: object) -> str:
    text = _scalar(value)
    is_text = isinstance(text, str) and text.strip() and text.translate(JOINERS).isprintable()
    if not is_text:
        raise InputError(f"{show(text)} is not usable text; write printable characters in quotes")
    return text


def as_label(value: object) -> str:
    text = as_text(value)
    if len(text) > MAX_LABEL:
        raise InputError(f"the name is too long; use {MAX_LABEL} characters or fewer")
    return text


def is_list(value: object) -> bool:
    """A sequence or any array, such as a Series, an Index or a DataArray."""
    if isinstance(value, str | bytes | type):
        return False
    if hasattr(value, "__array__"):
        return np.ndim(value) > 0
    return isinstance(value, Sequence | KeysView | ValuesView)


def as_list(value: Any) -> list[Any]:
    """A non-empty list. A scalar stands for a list of one."""
    if not is_list(value):
        return [_scalar(value)]
    if len(value) == 0:
        raise InputError("the list is empty; give at least one value")
    if len(value) > MAX_LIST:
        raise InputError(f"the list is past the limit; give {MAX_LIST:,} values or fewer")
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return [_scalar(entry) for entry in value]


def as_table(value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(
            f"{show(value)} is not a table; write keys and values, as in {{ key = value }}"
        )
    return dict(value)


def distinct(values: list[T]) -> list[T]:
    seen: set[T] = set()
    for value in values:
        if value in seen:
            raise InputError(f"{show(value)} is a duplicate; list each value once")
        seen.add(value)
    return values


Real = Annotated[float, real()]
Positive = Annotated[float, real(above=0)]
NonNegative = Annotated[float, real(least=0)]
Flag = Annotated[bool, BeforeValidator(as_flag)]
Text = Annotated[str, BeforeValidator(as_text)]
Listed = BeforeValidator(as_list)
Seed = Annotated[int, BeforeValidator(as_seed)]


def as_array(given: object) -> Array:
    """Return an array of numbers of any shape, from what a user's code gave."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError("its rows differ in length; give an array of numbers") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"{show(given)} is not an array of numbers; give one")
    return values


def as_shaped(returned: object, shape: tuple[int, ...], name: str, wanted: str) -> Floats:
    """Return what a user's function gave, as floats of this shape. A last axis of one may be left out."""
    values = np.asarray(returned)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} returned {show(returned)}; return {wanted}")
    if values.shape != shape and (*values.shape, 1) != shape:
        raise InputError(f"{name} returned shape {values.shape}; return {wanted}, of shape {shape}")
    return values.astype(float).reshape(shape)
