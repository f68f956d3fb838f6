"""Users' own functions: loading them from a file, and telling when they changed."""

import ast
import contextlib
import hashlib
import inspect
import sys
import textwrap
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.folders import as_input
from cdrate.inputs.code.pickling import IMPORTS, is_users
from cdrate.inputs.settings import show

HASHED_BITS = 36  # of a number's 53
_helper_modules: list[str] = []  # that the latest file imported, each after those that it did

Stored = TypeVar("Stored")


def is_reference(value: object) -> bool:
    return isinstance(value, str) and (".py:" in value or value.endswith(".py"))


def is_own_code(definition: object) -> bool:
    """Whether a stored definition is the hash of a user's code."""
    return isinstance(definition, dict) and "code" in definition


def load_reference(reference: str, folder: Path) -> Any:
    """The object that "file.py:name" names. The file runs afresh, so an edit is always seen."""
    file, separator, name = reference.rpartition(".py:")
    if not separator:
        raise InputError(f'{reference!r} names no object; write it as "file.py:name"')
    path = folder / f"{file}.py"
    module = types.ModuleType(f"cdrate_user_{path.stem}")
    module.__file__ = str(path.absolute())
    try:
        source = as_input(path).read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {path} ({describe(error)}); paths start at the study file"
        ) from None
    with _importing_beside(path, module):
        try:
            exec(compile(source, module.__file__, "exec"), module.__dict__)
        except (Exception, SystemExit) as error:
            raise InputError(f"{path} raised {describe(error)}; mend that file") from None
    if not hasattr(module, name):
        raise InputError(f"{path} defines no {name!r}; name one of its top-level objects")
    return getattr(module, name)


def helper_namespaces() -> list[dict[str, Any]]:
    """Return the globals of the user's modules that the latest file imported."""
    return [vars(sys.modules[name]) for name in _helper_modules if name in sys.modules]


def load_function(given: object, folder: Path) -> Callable[..., Any]:
    """From "file.py:name", or from the function itself."""
    function = load_reference(given, folder) if isinstance(given, str) else given
    if not callable(function):
        raise InputError(f"{show(given)} is not a function; name one")
    return function


@contextlib.contextmanager
def _importing_beside(path: Path, module: types.ModuleType) -> Iterator[None]:
    """Let a file import its neighbours, then forget them all, so that they pickle by value."""
    folder = path.absolute().parent
    with IMPORTS:
        for name in _helper_modules:
            sys.modules.pop(name, None)
        _helper_modules.clear()
        before = set(sys.modules)
        sys.path.insert(0, str(folder))
        sys.modules[module.__name__] = module
        try:
            yield
        finally:
            sys.path.remove(str(folder))
            del sys.modules[module.__name__]
            imported = [name for name in list(sys.modules) if name not in before]
            _helper_modules.extend(name for name in imported if is_users(sys.modules[name]))


def behaviour_digest(*outputs: Floats) -> str:
    """A hash of what a function returned, blind to last-bit differences between machines."""
    total = hashlib.sha256()
    for output in outputs:
        mantissa, exponent = np.frexp(np.asarray(output, dtype=float) + 0.0)
        rounded = np.ldexp(np.round(np.ldexp(mantissa, HASHED_BITS)), exponent - HASHED_BITS)
        total.update(rounded.astype("<f8").tobytes())
    return total.hexdigest()[:16]


def code_digest(function: Callable[..., Any] | None) -> str:
    """A hash of a function's source without comments and layout; empty where there is no source."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))  # type: ignore[arg-type]
    except (OSError, TypeError, SyntaxError):
        return ""
    definition = tree.body[0]
    if not isinstance(definition, ast.FunctionDef):
        return ""  # a lambda's source is the whole statement around it
    body = definition.body[1:] if ast.get_docstring(definition) else definition.body
    text = "\n".join(ast.unparse(node) for node in (definition.args, *body))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def without_code(stored: Stored) -> Stored:
    """Pass on settings that come from a store, unless reading them would run a file."""
    if is_reference(stored):
        raise InputError(
            f"the store names the code {show(stored)}, which cdrate never wrote there and will "
            "not run; pass a study of your own"
        )
    if isinstance(stored, dict | list | tuple):
        for each in stored.values() if isinstance(stored, dict) else stored:
            without_code(each)
    return stored
