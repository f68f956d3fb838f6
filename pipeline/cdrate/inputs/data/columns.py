"""Choosing a table's columns by name."""

from collections.abc import Iterable
from typing import Any

from cdrate.foundation.errors import InputError
from cdrate.inputs.data.cells import clean
from cdrate.inputs.settings import show
from cdrate.inputs.settings.values import suggestion


def as_names(given: Any) -> list[str]:
    if given is None:
        return []
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [str(given)] if is_one else [str(name) for name in given]


def listed(noun: str, items: list[Any]) -> str:
    """Such as "row 4", or "columns 'a', 'b'", cut short where they are many."""
    return f"{noun}{'s' if len(items) > 1 else ''} {show(items)[1:-1]}"


def _positions(name: str, labels: list[str]) -> list[int]:
    """Return the exact matches, or else those in any letter case."""
    found = [at for at, label in enumerate(labels) if label == name]
    found = found or [at for at, label in enumerate(labels) if clean(label) == clean(name)]
    if not found:
        raise InputError(f"there is no column {show(name)}; {suggestion(name, labels[:50])}")
    return found


def position(name: str, labels: list[str]) -> int:
    first, *others = _positions(name, labels)
    if others:
        raise InputError(f"column {show(name)} stands twice; name each once")
    return first


def choose_columns(labels: list[str], columns: Any, exclude: Any) -> list[int]:
    wanted = [position(name, labels) for name in as_names(columns)]
    if len(set(wanted)) < len(wanted):
        raise InputError("a column stands twice in `columns`; name each once")
    unwanted = [at for name in as_names(exclude) for at in _positions(name, labels)]
    return [at for at in (range(len(labels)) if columns is None else wanted) if at not in unwanted]
