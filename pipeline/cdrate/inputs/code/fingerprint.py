"""A hash of all that a user's function can reach: its code, its helpers and the values it captured.

Each named thing has a part of its own, so that a refusal can say which one changed. Installed
libraries that it calls count by name alone.
"""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import itertools
import logging
import marshal
import math
import random
import re
import sys
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import pandas as pd

from cdrate.foundation.errors import InputError, describe
from cdrate.inputs.code.definitions import Import, global_names, imports, meaning, texts
from cdrate.inputs.code.pickling import (
    CachedFunction,
    Globals,
    holds_own_code,
    is_a_dispatcher,
    is_library,
    is_own_module,
    is_users_file,
    numpy_global_generator,
    python_global_generator,
)
from cdrate.inputs.code.released import released_name

Part = str | int | float  # a hash, or a captured number itself
ROOT = "function"
HASH_DIGITS = 16
PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes})
MARSHAL_VERSION = 2  # later ones depend on which equal values are one object
PICKLE_PROTOCOL = 4
GENERATORS = (np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence, random.Random)
FORMULA = re.compile(r"[~@]|^\s*[01]\s*\+|\w\(")
WORD = re.compile(r"[^\W\d]\w*")
QUERY_NAME = re.compile(rf"(?<!\w)@({WORD.pattern})")
CALL = re.compile(rf"(?<![\w.])({WORD.pattern})\(")
LONGEST_FORMULA = 10_000
MOST_FORMULAS = 1000  # in a list
# What Python and pydantic note in a class for themselves. Some of it differs between processes.
CLASS_NOTES = (
    *("__module__", "__doc__", "__dict__", "__weakref__", "__slotnames__", "_abc_impl"),
    *("__firstlineno__", "__static_attributes__", "__annotat", "__orig_bases__", "__signature__"),
    *("__pydantic_core", "__pydantic_validator", "__pydantic_se", "__pydantic_parent"),
    "__pydantic_decorators",
)


class Fingerprint:
    """Raises an InputError that names any captured value which cannot be sent to workers.

    Attributes:
        parts: A hash for the function, and for each name that it reaches.
        generators: The random generators that it captured, by name.
        imported: The user's modules that it imports only when it is called.
        named_in_text: The global variables that its formulas and queries may name.
        namespaces: The globals of the user's functions, by id.
    """

    def __init__(
        self, function: Callable[..., Any], folder: Path, given: Iterable[str] = ()
    ) -> None:
        """`given` are the texts that the function will be given."""
        self.parts: dict[str, Part] = {}
        self.generators: dict[str, list[object]] = {}
        self.imported: dict[str, types.ModuleType] = {}
        self._folder = folder.absolute()
        self._labels: dict[Hashable, str] = {}
        self._waiting: deque[tuple[str, object]] = deque()
        # By id. The value is kept too, so that its id is not given to another.
        self._hashes: dict[int, tuple[str, object]] = {}
        self._texts: set[str] = set()
        self.namespaces: dict[int, dict[str, Any]] = {}
        self._refer(ROOT, ROOT, function)
        while self._waiting:
            self._label, value = self._waiting.popleft()
            self.parts[self._label] = self._part(value)
            if not self._waiting:
                self._refer_to_names_in_texts()
        self.parts |= _installed_source(function)
        # A formula's other words may be columns, so they travel, and are left to the spot checks.
        formulas = (text for text in (*self._texts, *given) if FORMULA.search(text))
        words = sorted({word for text in formulas for word in WORD.findall(text)})
        found = (Globals.of(namespace, words) for namespace in self.namespaces.values())
        self.named_in_text = [each for each in found if each.names]

    def _refer_to_names_in_texts(self) -> None:
        """In a query, @name is a variable; in a formula, name( is a function."""
        names = {name for text in self._texts if "@" in text for name in QUERY_NAME.findall(text)}
        names |= {name for text in self._texts if "~" in text for name in CALL.findall(text)}
        for namespace, name in itertools.product(self.namespaces.values(), sorted(names)):
            if not isinstance(namespace.get(name), types.ModuleType):
                self._global(namespace, (name,))

    def _part(self, value: object) -> Part:
        if type(value) in (bool, int) or (isinstance(value, float) and math.isfinite(value)):
            return value  # type: ignore[return-value]
        try:
            return self._hash(value)
        except InputError:
            raise
        except Exception as error:
            what = "it" if self._label == ROOT else f"{self._label}, which it uses,"
            raise InputError(
                f"{what} cannot be sent to workers ({describe(error)}); make open files, locks "
                "and connections inside the function"
            ) from None

    def _refer(self, binding: Hashable, name: str, value: object) -> str:
        """The label of a variable's own part. `binding` tells apart variables of one name."""
        if binding not in self._labels:
            label = name
            while label in self.parts:
                label += "'"
            self._labels[binding] = label
            self.parts[label] = ""
            self._waiting.append((label, value))
        return self._labels[binding]

    def _hash(self, value: Any) -> str:
        if type(value) is str and len(value) <= LONGEST_FORMULA:
            self._texts.add(value)
        if type(value) in PLAIN:
            return _digest(marshal.dumps(value, MARSHAL_VERSION))
        if id(value) not in self._hashes:
            self._hashes[id(value)] = ("within itself", value)
            self._hashes[id(value)] = (_digest(self._content(value)), value)
        return self._hashes[id(value)][0]

    def _content(self, value: Any) -> bytes:
        kind = type(value)
        if kind in (list, tuple) and PLAIN.issuperset(map(type, value)):
            if len(value) <= MOST_FORMULAS:
                self._texts.update(each for each in value if type(each) is str)
            return marshal.dumps(value, MARSHAL_VERSION)
        if kind is np.ndarray and not (value.dtype.hasobject or value.dtype.names):
            return f"{value.dtype.str} {value.shape}".encode() + value.tobytes()
        hashes = [self._hash(piece) for piece in self._pieces(value)]
        if isinstance(value, set | frozenset):
            hashes.sort()
        return " ".join([kind.__name__, *hashes]).encode()

    def _pieces(self, value: Any) -> Any:
        """What a value is made of."""
        if type(value) in (list, tuple) or isinstance(value, set | frozenset):
            return value
        if type(value) is dict:
            return list(value), list(value.values())
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return self._class(value)
        if value is numpy_global_generator() or value is python_global_generator():
            return ()
        if isinstance(value, GENERATORS):
            self.generators.setdefault(self._label, []).append(value)
        if isinstance(value, Path) and value.is_relative_to(self._folder):  # a project may move
            return value.relative_to(self._folder).parts
        return _steady_form(value) or _pickled_form(value)

    def _function(self, function: types.FunctionType) -> list[object]:
        if _is_exported(function, function.__module__, function.__qualname__):
            return [_public_name(function.__module__, function.__qualname__)]
        if is_a_dispatcher(function):
            return [dict(vars(function)["registry"])]
        code = function.__code__
        home = function.__globals__.get("__name__")
        pieces: list[object] = [function.__defaults__, function.__kwdefaults__, vars(function)]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if cell != types.CellType():
                pieces.append(self._refer(id(cell), name, cell.cell_contents))
        if is_library(home):  # such as a decorator's wrapper
            return [*pieces, _public_name(home, code.co_qualname)]
        self.namespaces[id(function.__globals__)] = function.__globals__
        self._texts.update(texts(code))
        for chain in sorted(set(global_names(code))):  # their order varies with Python's version
            pieces.append(self._global(function.__globals__, chain))
        for statement in sorted(set(imports(code))):
            pieces += self._import(function.__globals__, statement)
        return [*pieces, meaning(code)]

    def _global(self, namespace: dict[str, Any], chain: tuple[str, ...], path: str = "") -> str:
        """Of a user's module, only the attribute that is named; all of it if none is."""
        name, *attributes = chain
        if name not in namespace or is_pythons_own(name):
            return ""
        value = namespace[name]
        if attributes and is_own_module(value) and attributes[0] in vars(value):
            return self._global(vars(value), tuple(attributes), f"{path}{name}.")
        return self._refer((id(namespace), name), path + name, value)

    def _module(self, module: types.ModuleType) -> list[str]:
        if not is_own_module(module):
            return [module.__name__]
        names = sorted(vars(module))
        labels = [self._global(vars(module), (name,), f"{module.__name__}.") for name in names]
        return [label for label in labels if label]

    def _class(self, kind: type) -> list[object]:
        if is_library(kind.__module__) and "<locals>" not in kind.__qualname__:
            return [_public_name(kind.__module__, kind.__qualname__)]
        members = sorted(name for name in vars(kind) if not name.startswith(CLASS_NOTES))
        return [kind.__name__, kind.__bases__, {name: vars(kind)[name] for name in members}]

    def _import(self, namespace: dict[str, Any], statement: Import) -> list[object]:
        dotted = "." * statement.level + statement.module
        name = importlib.util.resolve_name(dotted, namespace.get("__package__"))
        top = name.partition(".")[0]
        if not _names_own_module(top):
            return []
        try:
            __import__(name, fromlist=statement.names)
        except Exception as error:
            raise InputError(f"it imports {name}, which raised {describe(error)}") from None
        for each, module in list(sys.modules.items()):
            if each.partition(".")[0] == top and is_own_module(module):
                self.imported[each] = module
        module = sys.modules[name]
        if not statement.names:
            return [module, sys.modules[top]]
        return [self._global(vars(module), (each,), f"{name}.") for each in statement.names]


def _installed_source(function: Any) -> dict[str, Part]:
    """Where the function itself is in an installed package, any edit to that package is a change."""
    inner = inspect.unwrap(getattr(function, "func", function))  # of a partial, and decorated
    package = str(getattr(inner, "__module__", "")).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None)
    if not is_library(package) or file is None:
        return {}
    path = Path(file)
    files = sorted(path.parent.rglob("*.py")) if path.stem == "__init__" else [path]
    return {f"the package {package}": _digest(b"".join(each.read_bytes() for each in files))}


def is_pythons_own(name: str) -> bool:
    """Such as a module's __file__."""
    return name.startswith("__") and name.endswith("__")


def _names_own_module(name: str) -> bool:
    """Without importing it, as a library may be slow to load, or be on the workers only."""
    if name in sys.modules:
        return is_own_module(sys.modules[name])
    spec = importlib.util.find_spec(name)
    if spec is None:
        return False
    if spec.origin is None:
        return holds_own_code(spec.submodule_search_locations)
    return is_users_file(spec.origin)


def _is_exported(value: object, module_name: object, name: object) -> bool:
    """Whether a library has this very object under this name."""
    if not is_library(module_name) or not isinstance(name, str):
        return False
    found = sys.modules[str(module_name)]
    for attribute in name.split("."):
        found = getattr(found, attribute, None)  # type: ignore[assignment]
    return found is value or getattr(found, "__func__", None) is value


def _public_name(module_name: object, name: str) -> str:
    """Libraries rename their private modules."""
    public = [each for each in str(module_name).split(".") if not each.startswith("_")]
    return released_name(".".join([*(public or [str(module_name)]), name]))


def _steady_form(value: Any) -> tuple[object, ...]:
    """For values whose pickles vary with the process or with the library's version."""
    kind = type(value)
    if isinstance(value, np.generic):
        return (np.asarray(value),)
    if kind is np.ndarray and value.dtype.names:  # the gaps between fields hold anything
        return ({name: value[name] for name in value.dtype.names},)
    if kind is np.ndarray:
        return value.shape, value.ravel().tolist()
    if isinstance(value, pd.DataFrame):
        return value.columns, value.index, [column for _, column in value.items()]
    if isinstance(value, pd.Series):
        return value.index, value.name, repr(value.dtype), value.to_numpy()
    if isinstance(value, pd.Index):
        return list(value.names), value.to_numpy()
    if isinstance(value, CachedFunction):
        return (value.__wrapped__,)
    if isinstance(value, functools.cached_property):
        return (value.func,)
    if isinstance(value, logging.Logger | TypeVar):
        return ("no bearing on results",)
    if not is_library(kind.__module__):
        return ()
    if kind.__module__.startswith("numba.") and hasattr(value, "targetoptions"):
        compiled = getattr(value, "_dispatcher", value)  # a ufunc has its function one level down
        if hasattr(compiled, "py_func"):
            return compiled.py_func, value.targetoptions
    name = getattr(value, "__dict__", {}).get("name", "")
    if _is_exported(value, kind.__module__, name):  # such as scipy.stats.norm
        return (_public_name(kind.__module__, name),)
    return ()


def _pickled_form(value: Any) -> list[object]:
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    if any(kind.__module__ == "cdrate" for kind in type(value).__mro__):
        # As the release pickled an RBM, and so hashed it.
        reduced = object.__reduce_ex__(value, PICKLE_PROTOCOL)
    else:
        reduced = reducer(value) if reducer else value.__reduce_ex__(PICKLE_PROTOCOL)
    if isinstance(reduced, str):
        return [_public_name(getattr(value, "__module__", None), reduced)]
    # After the constructor, its arguments and the state come iterators over any items.
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:HASH_DIGITS]
