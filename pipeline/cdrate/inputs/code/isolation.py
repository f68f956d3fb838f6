"""Calling a user's function so that each result depends on its cell alone.

Every call starts from the captured values as they were hashed, and with the global generators of
NumPy and Python seeded from the cell. Its warnings and its exception are kept, and go no further.
"""

import contextlib
import pickle
import random
import sys
import threading
import traceback
import types
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from cdrate.foundation.arrays import Rng
from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.keyed_streams import keyed_stream, seed_global_generators
from cdrate.foundation.streams import digest
from cdrate.inputs.code.fingerprint import HASH_DIGITS, Fingerprint, Part, is_library
from cdrate.inputs.code.pickling import IMPORTS, pickle_with_code
from cdrate.inputs.code.snapshots import snapshot
from cdrate.inputs.code.usercode import load_reference
from cdrate.inputs.settings import show

Function = Callable[..., Any]
# From the function, the cell's place among the keys and its generator, to what is kept of the call.
Call = Callable[[Function, int, Rng], Any]
MOST_WARNINGS = 3  # distinct ones, of a cell
LONGEST_MESSAGE = 150
DASK_MODULES_THAT_DRAW = ("utils_comm", "comm.core", "scheduler", "worker")

_turn = threading.RLock()  # the global generators and the warning filters belong to the process


class Attempt(NamedTuple):
    result: Any  # None after an error
    error: str
    warning: str


class _Copy(NamedTuple):
    """The function with all that it reaches, apart from the user's own objects."""

    function: Function
    imported: dict[str, types.ModuleType]
    generators: dict[str, list[object]]

    def generator_states(self) -> dict[str, bytes]:
        return {name: pickle.dumps(each) for name, each in self.generators.items()}


@dataclass
class Isolated:
    """A function as it was when its study was read. It pickles, with the user's modules."""

    name: str
    fingerprint: dict[str, Part]
    content: bytes
    keeps_state: bool = False  # a call has changed what it captured, so each now gets its own copy
    _spare: tuple[_Copy, bytes | None] | None = field(default=None, repr=False)  # with its state

    @classmethod
    def of(cls, given: object, folder: Path) -> Self:
        """From "file.py:name", whose path starts at `folder`, or from the function itself."""
        function = load_reference(given, folder) if isinstance(given, str) else given
        if not callable(function):
            raise InputError(f"{show(given)} is not a function; name one")
        beside = None
        if isinstance(given, str):
            beside = (folder / given.rpartition(":")[0]).parent
        with _importing_afresh(beside):
            found = Fingerprint(function, beside or folder)
            content = pickle_with_code((function, found.imported, found.generators))
        isolated = cls(_name_of(function), found.parts, content)
        try:
            isolated.copy()
        except Exception as error:
            raise InputError(
                f"it cannot be sent to workers, as its copy does not load ({describe(error)})"
            ) from None
        return isolated

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.fingerprint, self.content)

    @property
    def digest(self) -> str:
        return digest(self.fingerprint)[:HASH_DIGITS]

    def copy(self) -> Function:
        """For looking at, as for its signature."""
        return self._fresh().function

    def attempts(self, keys: Sequence[bytes], call: Call) -> list[Attempt]:
        """One call for each key of `cell_keys`. A call may be repeated, so it should only return."""
        _give_dask_its_own_generator()
        with _turn, _global_generators_restored(), _Listener().listening() as listener:
            if not self.keeps_state:
                shared = self._on_one_copy(keys, call, listener)
                if shared is not None:
                    return shared
            found = []
            for at, key in enumerate(keys):
                found += _attempts(self._fresh(), [(at, key)], call, listener)
            return found

    def _fresh(self) -> _Copy:
        return _Copy(*pickle.loads(self.content))

    def _on_one_copy(
        self, keys: Sequence[bytes], call: Call, listener: "_Listener"
    ) -> list[Attempt] | None:
        """Most functions change nothing, and so can share a copy. None if that proves wrong."""
        if self._spare is None:
            fresh = self._fresh()
            self._spare = fresh, snapshot(fresh)
        copy, before = self._spare
        self._spare = None  # until it is known to be unchanged
        found = _attempts(copy, list(enumerate(keys)), call, listener)
        if before is not None and snapshot(copy) == before:
            self._spare = copy, before
            return found
        self.keeps_state = True
        return found if len(keys) == 1 else None


def _attempts(
    copy: _Copy, keys: list[tuple[int, bytes]], call: Call, listener: "_Listener"
) -> list[Attempt]:
    before = copy.generator_states()
    found = []
    with _importable(copy.imported):
        for at, key in keys:
            seed_global_generators(key)
            try:
                with np.errstate(all="warn", under="ignore"):
                    result = call(copy.function, at, keyed_stream(key))
                found.append(Attempt(result, "", listener.take()))
            except (Exception, SystemExit) as error:
                found.append(Attempt(None, _explained(error), listener.take()))
    used = [name for name, state in copy.generator_states().items() if state != before[name]]
    if used:
        problem = (
            f"it draws from the generator in {used[0]}, which would give every cell the same "
            "numbers; draw from its first argument"
        )
        return [Attempt(None, problem, "")] * len(keys)
    return found


def _explained(error: BaseException) -> str:
    """With the last line of the user's own code that ran."""
    text = str(error) if isinstance(error, InputError) else describe(error, LONGEST_MESSAGE)
    places = [
        f" ({Path(frame.f_globals.get('__file__', frame.f_code.co_name)).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library(frame.f_globals.get("__name__"))
    ]
    return text + places[-1] if places else text


class _Listener:
    """Collects the warnings of the calling thread, whatever the filters were."""

    def __init__(self) -> None:
        self.heard: dict[str, None] = {}
        self.thread = threading.get_ident()

    @contextlib.contextmanager
    def listening(self) -> Iterator[Self]:
        with warnings.catch_warnings():
            self._reset_filters()
            self.others = warnings.showwarning
            warnings.showwarning = self._hear
            yield self

    def _reset_filters(self) -> None:
        warnings.resetwarnings()
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", ResourceWarning)  # it comes when garbage is collected
        self.filters = list(warnings.filters)

    def _hear(self, message: Any, *place: Any, **keywords: Any) -> None:
        if threading.get_ident() != self.thread:
            self.others(message, *place, **keywords)
        elif len(self.heard) < MOST_WARNINGS:
            self.heard[describe(message, LONGEST_MESSAGE)] = None

    def take(self) -> str:
        """Those of the call that has just ended. Any filter that it set ends with it."""
        text = "; ".join(self.heard)
        self.heard.clear()
        if warnings.filters != self.filters:
            self._reset_filters()
        return text


def _give_dask_its_own_generator() -> None:
    """Its event loop draws from Python's global one at any moment, which would shift a cell's numbers."""
    for name in DASK_MODULES_THAT_DRAW:
        module = sys.modules.get(f"distributed.{name}")
        if getattr(module, "random", None) is random:
            vars(module)["random"] = random.Random()


@contextlib.contextmanager
def _global_generators_restored() -> Iterator[None]:
    numpy_state = np.random.get_state(legacy=False)  # noqa: NPY002
    python_state = random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


@contextlib.contextmanager
def _importable(modules: dict[str, types.ModuleType]) -> Iterator[None]:
    """So that an import inside the function finds the module as it was hashed."""
    replaced = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(replaced)


@contextlib.contextmanager
def _importing_afresh(folder: Path | None) -> Iterator[None]:
    """Modules of the user's that load inside are forgotten, so that the next study sees any edit."""
    added = [] if folder is None else [str(folder.absolute())]
    with IMPORTS:
        before = set(sys.modules)
        sys.path[:0] = added
        try:
            yield
        finally:
            for name in [name for name in set(sys.modules) - before if not is_library(name)]:
                del sys.modules[name]
            for entry in added:
                sys.path.remove(entry)


def _name_of(function: Any) -> str:
    inner = getattr(function, "func", function)  # of a partial
    name = getattr(inner, "__name__", type(inner).__name__)
    return "the function" if name == "<lambda>" else str(name)
