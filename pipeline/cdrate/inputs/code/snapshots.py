"""Whether anything that a copy of a user's code holds has changed, within one process."""

import functools
import hashlib
import operator
import sys
import types
from collections.abc import Iterable
from typing import Any

import cloudpickle
import numpy as np

from cdrate.inputs.code.fingerprint import CLASS_NOTES, PLAIN, is_pythons_own
from cdrate.inputs.code.pickling import (
    CachedFunction,
    is_a_dispatcher,
    is_library,
    numpy_global_generator,
    python_global_generator,
)

MODULES_OWN = frozenset({"__builtins__", "__spec__", "__loader__"})


def snapshot(value: object) -> bytes | None:
    """A hash that is quick enough to take after every cell. None if it holds, say, an open file."""
    total = hashlib.sha256()
    try:
        _Recorder(types.SimpleNamespace(write=total.update)).dump(value)
    except Exception:
        return None
    return total.digest()


class PlainState:
    """The same question in a microsecond or two, for code that holds nothing but containers of constants."""

    def __init__(self, value: object) -> None:
        self.holders: list[tuple[Any, list[object]]] = []  # each with the objects in it
        self.is_plain = True
        seen = set()
        waiting = [value]
        while waiting and self.is_plain:
            each = waiting.pop()
            if type(each) in PLAIN or id(each) in seen or _is_installed(each):
                continue
            seen.add(id(each))
            members = _members(each)
            self.is_plain = members is not None
            self.holders.append((each, members or []))
            waiting += members or ()

    def is_unchanged(self) -> bool:
        """False also where it cannot tell."""
        for holder, before in self.holders if self.is_plain else ():
            now = _members(holder) or []
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                return False
        return self.is_plain


def _members(value: Any) -> list[object] | None:
    kind = type(value)
    if kind is dict:
        return [*value, *(each for key, each in value.items() if key not in MODULES_OWN)]
    if kind in (list, tuple):
        return list(value)
    if kind is types.FunctionType:
        return [
            value.__globals__,
            vars(value),
            value.__defaults__,
            value.__kwdefaults__,
            value.__closure__,
        ]
    if kind is types.CellType:
        return [] if value == types.CellType() else [value.cell_contents]
    return [vars(value)] if kind is types.ModuleType else None


def _is_installed(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return _is_a_librarys(vars(value))
    if isinstance(value, types.FunctionType):
        return _is_a_librarys(value.__globals__) and not is_a_dispatcher(value)
    return isinstance(value, np.ufunc) or (isinstance(value, type) and is_library(value.__module__))


class _Recorder(cloudpickle.Pickler):
    """Its pickle is never loaded, so code stands in it by its address, and only its data are written."""

    def reducer_override(self, value: Any) -> Any:
        contents = None if value is list else _contents(value)
        return NotImplemented if contents is None else (list, (), None, iter(contents))


def _contents(value: Any) -> Iterable[object] | None:
    """None for an ordinary object."""
    if is_a_dispatcher(value):
        return list(value.registry.values())
    if isinstance(value, types.FunctionType):
        if _is_a_librarys(value.__globals__):
            return [id(value)]
        own = (value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value))
        return [id(value.__code__), *own, *_variables(value.__globals__)]
    if isinstance(value, types.ModuleType):
        return [id(value)] if _is_a_librarys(vars(value)) else _variables(vars(value))
    if isinstance(value, type):
        if is_library(value.__module__):
            return [id(value)]
        members = [each for each in vars(value).items() if not each[0].startswith(CLASS_NOTES)]
        return [value.__bases__, *members]
    if isinstance(value, types.CellType):
        return [] if value == types.CellType() else [value.cell_contents]
    if isinstance(value, CachedFunction):  # what it remembers is no change
        return [value.__wrapped__]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if value is numpy_global_generator() or value is python_global_generator():
        return []
    return None


def _is_a_librarys(namespace: dict[str, Any]) -> bool:
    name = namespace.get("__name__", "")
    return is_library(name) and vars(sys.modules[name]) is namespace


def _variables(namespace: dict[str, Any]) -> list[object]:
    return [each for each in namespace.items() if not is_pythons_own(each[0])]
