"""Whether anything that a copy of a user's code holds has changed, within one process."""

import functools
import sys
import types
from collections.abc import Iterable
from typing import Any

import cloudpickle
import xxhash

from cdrate.inputs.code.fingerprint import CLASS_NOTES, is_pythons_own
from cdrate.inputs.code.pickling import (
    CachedFunction,
    is_a_dispatcher,
    is_library,
    numpy_global_generator,
    python_global_generator,
)


def snapshot(value: object) -> bytes | None:
    """A hash that is quick enough to take after every cell. None if it holds, say, an open file."""
    total = xxhash.xxh3_128()
    try:
        _Recorder(types.SimpleNamespace(write=total.update)).dump(value)
    except Exception:
        return None
    return total.digest()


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
    return getattr(sys.modules.get(name), "__dict__", None) is namespace and is_library(name)


def _variables(namespace: dict[str, Any]) -> list[object]:
    return [each for each in namespace.items() if not is_pythons_own(each[0])]
