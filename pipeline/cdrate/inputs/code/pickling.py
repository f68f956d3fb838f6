"""Users' code as bytes: for workers that have none of their files, and to keep it as it was hashed."""

import contextlib
import functools
import io
import marshal
import pickle
import random
import site
import sys
import sysconfig
import threading
import types
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, Self, cast

import cloudpickle
import numpy as np

from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.provenance import PACKAGE

IMPORTS = threading.RLock()  # over sys.modules, sys.path and cloudpickle's registry
CachedFunction = type(functools.cache(print))
DISPATCHING_CODE = cast(Any, functools.singledispatch(print)).__code__
CLASS_ID_ARGUMENT = -2  # of cloudpickle's functions that rebuild a class or an Enum
GLOBALS_ARGUMENT = 1  # of the one that rebuilds a function
MODULE_IDENTITY = ("__package__", "__name__", "__path__", "__file__")


def is_users(module: object) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and is_users_file(file)


@functools.cache
def is_users_file(file: str) -> bool:
    if not file.endswith(".py") or "site-packages" in file or "dist-packages" in file:
        return False
    # Homebrew's prefix is a link, while its modules have their real paths.
    libraries = (sysconfig.get_path("stdlib"), site.getusersitepackages(), PACKAGE)
    return not any(Path(file).resolve().is_relative_to(Path(each).resolve()) for each in libraries)


def holds_own_code(folders: Any) -> bool:
    """For a package with no __init__.py."""
    return any(is_users_file(f"{each}/_.py") for each in folders or ())


def is_own_module(value: object) -> bool:
    if not isinstance(value, types.ModuleType):
        return False
    if value.__name__ == "__main__" or is_users(value):
        return True
    return vars(value).get("__file__") is None and holds_own_code(vars(value).get("__path__"))


def is_library(module_name: object) -> bool:
    """Never `__main__`, although in a spawned worker that module goes by another name."""
    module = sys.modules.get(module_name) if isinstance(module_name, str) else None
    return module is not None and module_name != "__main__" and not is_own_module(module)


def numpy_global_generator() -> np.random.RandomState:
    return np.random.normal.__self__  # type: ignore[attr-defined]


def python_global_generator() -> random.Random:
    return random.seed.__self__  # type: ignore[attr-defined]


def is_a_dispatcher(value: object) -> bool:
    """Whether functools.singledispatch made it."""
    return isinstance(value, types.FunctionType) and value.__code__ is DISPATCHING_CODE


@dataclass(frozen=True)
class Globals:
    """Variables that no instruction names. Loading it puts them beside the functions of their module."""

    namespace: dict[str, Any]
    names: list[str]

    @classmethod
    def of(cls, namespace: dict[str, Any], words: list[str]) -> Self:
        """Take those of some words that name a variable which can be sent."""
        names = []
        for word in words:
            with contextlib.suppress(Exception):
                _dumps(namespace[word])
                names.append(word)
        return cls(namespace, names)


class _Call:
    """Loads as what the call returns."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self.reduced = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduced


def _new_module(identity: dict[str, Any]) -> types.ModuleType:
    module = types.ModuleType("")
    vars(module).update(identity, __builtins__=__builtins__)
    return module


def _itself(value: object) -> object:
    return value


def _register(dispatcher: Any, functions: dict[type, Callable[..., Any]]) -> None:
    for kind, function in functions.items():
        dispatcher.register(kind, function)


def _compiled_anew(kind: Any, states: dict[str, Any]) -> object:
    return kind._rebuild(**states)  # noqa: SLF001


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.homes: dict[int, _Call] = {}

    def _home(self, namespace: dict[str, Any]) -> _Call:
        """cloudpickle would part a module from its functions, so that `helper.SCALE = 2` did nothing."""
        identity = {key: namespace[key] for key in MODULE_IDENTITY if key in namespace}
        return self.homes.setdefault(id(namespace), _Call(_new_module, identity))

    def reducer_override(self, value: Any) -> Any:
        # `from random import gauss` and scipy.stats.norm refer to these. A copy would escape seeding.
        for find in (numpy_global_generator, python_global_generator):
            if value is find():
                return find, ()
        if isinstance(value, types.ModuleType) and _travels_by_value(value):
            names = {key: each for key, each in vars(value).items() if key != "__builtins__"}
            return _itself, (self._home(vars(value)),), names
        if isinstance(value, types.CodeType):
            # cloudpickle drops its file, which tracebacks and debuggers need.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, Globals):
            names = {name: value.namespace[name] for name in value.names}
            return _itself, (self._home(value.namespace),), names
        if is_a_dispatcher(value) and not is_library(value.__module__):
            registry = dict(value.registry)
            return functools.singledispatch, (value.__wrapped__,), registry, None, None, _register
        if _is_compiled_by_numba(value):
            # With its old id, it would load as whatever a process has compiled before, or has cached.
            states = value._reduce_states() | {"uuid": uuid.uuid4().hex}  # noqa: SLF001
            return _compiled_anew, (type(value), states)
        if isinstance(value, CachedFunction) and not is_library(value.__module__):
            settings = value.cache_parameters()
            return _cached, (value.__wrapped__, settings["maxsize"], settings["typed"])
        if isinstance(value, functools.cached_property):  # before Python 3.12 it holds a lock
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        reduced = super().reducer_override(value)
        if isinstance(value, types.FunctionType) and isinstance(reduced, tuple):
            arguments = list(reduced[1])
            arguments[GLOBALS_ARGUMENT] = _Call(vars, self._home(value.__globals__))
            return (reduced[0], tuple(arguments), *reduced[2:])
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            # With its id, loading a class would overwrite the user's own, or another run's.
            arguments = list(reduced[1])
            arguments[CLASS_ID_ARGUMENT] = None
            return (reduced[0], tuple(arguments), *reduced[2:])
        return reduced


def _is_compiled_by_numba(value: object) -> bool:
    dispatcher = getattr(sys.modules.get("numba.core.dispatcher"), "Dispatcher", ())
    return isinstance(value, dispatcher) and not is_library(vars(value)["py_func"].__module__)


def _travels_by_value(module: types.ModuleType) -> bool:
    return is_users(module) or module.__name__ not in sys.modules


def _cached(function: Callable[..., Any], most: int | None, typed: bool) -> Callable[..., Any]:
    return functools.lru_cache(most, typed)(function)


def pickle_with_code(value: object) -> bytes:
    """A pickle that holds the user's functions, and the values that they refer to."""
    try:
        return _dumps(value)
    except Exception as error:
        raise InputError(
            f"the study's own code cannot be sent to workers ({describe(error)}); "
            "keep open files, locks and connections out of its functions"
        ) from None


def _dumps(value: object) -> bytes:
    with IMPORTS:
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in list(sys.modules.items())
            if is_users(module) and module.__name__ == name and name not in registered
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            content = io.BytesIO()
            _Pickler(content).dump(value)
            return content.getvalue()
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


@contextlib.contextmanager
def sent_to_pools() -> Iterator[None]:
    """Let multiprocessing send a copy's functions and classes, which it could not find by name."""

    def by_value(pickler: object, value: Any) -> Any:
        is_code = isinstance(value, types.FunctionType | type)
        if is_code and not is_library(value.__module__):
            return pickle.loads, (_dumps(value),)
        return NotImplemented

    pickler: Any = ForkingPickler
    is_outermost = "reducer_override" not in vars(pickler)
    if is_outermost:
        pickler.reducer_override = by_value
    try:
        yield
    finally:
        if is_outermost:
            del pickler.reducer_override
