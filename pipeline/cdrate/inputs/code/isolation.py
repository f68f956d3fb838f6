"""Calling a user's function so that each result depends on its cell alone.

Every call starts from the captured values as they were hashed, and with the global generators of
NumPy and Python seeded from the cell. Its warnings and its exception are kept, and go no further.
"""

import contextlib
import functools
import os
import pickle
import random
import sys
import threading
import traceback
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from cdrate.foundation.arrays import Rng
from cdrate.foundation.errors import InputError, Skip, describe
from cdrate.foundation.keyed_streams import keyed_stream, seed_global_generators
from cdrate.foundation.signals import forks_obey_sigterm
from cdrate.foundation.streams import digest
from cdrate.inputs.code.fingerprint import HASH_DIGITS, Fingerprint, Part
from cdrate.inputs.code.pickling import (
    is_library,
    pickle_with_code,
    python_global_generator,
    sent_to_pools,
)
from cdrate.inputs.code.snapshots import snapshot
from cdrate.inputs.code.user_files import UserFiles, importing_afresh
from cdrate.inputs.code.usercode import helper_namespaces, load_function

Function = Callable[..., Any]
# From the function and the cell's generator, to what is kept of the call.
Call = Callable[[Function, Rng], Any]
Result = TypeVar("Result")

MOST_WARNINGS = 3  # distinct ones, of a cell
LONGEST_MESSAGE = 150
# Every warning is shown, but for those that come when garbage is collected.
FILTERS = (("ignore", None, ResourceWarning, None, 0), ("always", None, Warning, None, 0))

_turn = threading.RLock()  # the global generators and the warning filters belong to the process


class Attempt(NamedTuple):
    result: Any  # None after an error
    error: str
    warning: str
    is_skipped: bool = False  # `error` then says why


class _Copy:
    """The function with all that it reaches, apart from the user's own objects."""

    def __init__(self, content: bytes, is_shared: bool = False) -> None:
        self.held = pickle.loads(content)
        self.function, self.imported, self.generators, _ = self.held
        self.first_states = {name: pickle.dumps(each) for name, each in self.generators.items()}
        self.first_snapshot = snapshot(self.held) if is_shared else None

    def is_unchanged(self) -> bool:
        return self.first_snapshot is not None and snapshot(self.held) == self.first_snapshot

    def complaint(self) -> str:
        """Return what is wrong, if calls have moved a captured generator on."""
        for name, generators in self.generators.items():
            if pickle.dumps(generators) != self.first_states[name]:
                return (
                    f"it draws from the generator in {name}, which would give every cell the same "
                    "numbers; draw from the generator that it is given"
                )
        return ""


@dataclass
class Isolated:
    """A function as it was when its study was read. It pickles, with the user's modules."""

    name: str
    fingerprint: dict[str, Part]
    content: bytes
    files: UserFiles | None = None  # an experiment sends them apart
    keeps_state: bool = False  # a call has changed what it captured, so each now gets its own copy
    _spare: _Copy | None = field(default=None, repr=False)  # that no call has changed
    _changed: _Copy | None = field(default=None, repr=False)  # by the first such call

    @classmethod
    def of(
        cls, given: object, folder: Path, texts: Iterable[str] = (), loaded: object = None
    ) -> Self:
        """From "file.py:name", whose path starts at `folder`, or from the function itself.

        `texts` are those that it will be given, which may be formulas. `loaded` is the function, if the
        caller has run its file already.
        """
        function = load_function(loaded or given, folder)
        beside = None
        if isinstance(given, str):
            beside = (folder / given.rpartition(":")[0]).parent
        with importing_afresh(beside):
            found = Fingerprint(function, beside or folder, texts)
            content = pickle_with_code(
                (function, found.imported, found.generators, found.named_in_text)
            )
        helpers = helper_namespaces() if beside else []
        files = UserFiles.of([*helpers, *reversed(found.namespaces.values())])
        isolated = cls(_name_of(function), found.parts, content, files)
        try:
            isolated.copy()
        except Exception as error:
            raise InputError(
                f"it cannot be sent to workers, as its copy does not load ({describe(error)})"
            ) from None
        return isolated

    @classmethod
    def unhashed(cls, function: Function) -> Self:
        """Return it with no fingerprint."""
        return cls(_name_of(function), {}, pickle_with_code((function, {}, {}, [])))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.fingerprint, self.content)

    @property
    def digest(self) -> str:
        return digest(self.fingerprint)[:HASH_DIGITS]

    def copy(self) -> Function:
        """For looking at, as for its signature."""
        return _Copy(self.content).function

    def attempts(self, keys: Sequence[bytes], call: Call) -> list[Attempt]:
        """Make one call for each key of `cell_keys`."""
        found = []
        with own_turn():
            for key in keys:
                copy = self._take_copy()
                attempt = _attempt(copy, key, call)
                complaint = self._take_back(copy)
                found.append(Attempt(None, complaint, "") if complaint else attempt)
        return found

    @contextlib.contextmanager
    def lent(self) -> Iterator[Function]:
        """Lend a copy for any number of calls. It serves again only if they leave it unchanged."""
        copy = self._take_copy()
        with _importable(copy.imported):
            yield copy.function
        if complaint := self._take_back(copy):
            raise InputError(complaint)

    def _take_copy(self) -> _Copy:
        """Most functions change nothing, and so their calls can share a copy."""
        copy = self._spare or _Copy(self.content, is_shared=not self.keeps_state)
        self._spare = None  # until it is known to be unchanged
        return copy

    def _take_back(self, copy: _Copy) -> str:
        """Keep a copy that is unchanged. Return any complaint about the calls that used it."""
        if copy.is_unchanged():
            self._spare = copy
            return ""
        self.keeps_state = True
        self._changed = self._changed or copy
        return copy.complaint()

    def parts_that_calls_change(self) -> set[str]:
        """Return the names in its fingerprint that a call has been seen to change."""
        if self._changed is None:
            return set()
        with (
            contextlib.suppress(InputError),
            importing_afresh(None),
            _importable(self._changed.imported),
        ):
            before = Fingerprint(self.copy(), Path()).parts
            after = Fingerprint(self._changed.function, Path()).parts
            return {name for name in before | after if before.get(name) != after.get(name)}
        return set()


def _attempt(copy: _Copy, key: bytes, call: Call) -> Attempt:
    def work() -> Any:
        importable = _importable(copy.imported) if copy.imported else contextlib.nullcontext()
        with importable, np.errstate(all="warn", under="ignore"):
            return call(copy.function, keyed_stream(key))

    seed_global_generators(key)
    return attempted(work)


def attempted(work: Callable[[], Any]) -> Attempt:
    """Return the work's result or its exception, with the warnings that it gave."""
    process = os.getpid()
    heard: dict[str, None] = {}
    try:
        with warnings.catch_warnings():  # any filter that the work sets ends with it
            _listen(heard)
            try:
                result = work()
            finally:
                if os.getpid() != process:  # a fork of the cell must not go on as a second worker
                    _end_fork(sys.exception())
    except Skip as skip:
        return Attempt(None, f"skipped: {skip}".removesuffix(": "), "", is_skipped=True)
    except (Exception, SystemExit) as error:
        return Attempt(None, _explained(error), "; ".join(heard))
    return Attempt(result, "", "; ".join(heard))


def _listen(heard: dict[str, None]) -> None:
    """Collect the distinct warnings of this thread, whatever the filters were."""
    thread = threading.get_ident()
    show_as_before = warnings.showwarning

    def hear(message: Any, *place: Any, **keywords: Any) -> None:
        if threading.get_ident() != thread:
            show_as_before(message, *place, **keywords)
        elif len(heard) < MOST_WARNINGS:
            heard[describe(message, LONGEST_MESSAGE)] = None

    warnings.filters = list(FILTERS)
    warnings.showwarning = hear


def _end_fork(error: BaseException | None) -> None:
    """Exit with the status that Python would give."""
    code = error.code if isinstance(error, SystemExit) else error
    os._exit(code if isinstance(code, int) else int(code is not None))


def with_torch_seeded(work: Callable[[], Result]) -> Result:
    """Do the work again if it imported PyTorch, whose generator could not be seeded before."""
    had_torch = "torch" in sys.modules
    result = work()
    return work() if "torch" in sys.modules and not had_torch else result


def _explained(error: BaseException) -> str:
    """With the last line of the user's own code that ran."""
    text = str(error) if isinstance(error, InputError) else describe(error, LONGEST_MESSAGE)
    places = [
        f" ({Path(frame.f_globals.get('__file__', frame.f_code.co_name)).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library(frame.f_globals.get("__name__"))
    ]
    return text + places[-1] if places else text


@functools.lru_cache(maxsize=1)
def _give_dask_its_own_generator(modules_loaded: int) -> None:
    """Its event loop draws from Python's global one at any moment, which would shift a cell's numbers."""
    own = random.Random()
    members = {name: getattr(own, name, getattr(random, name)) for name in random.__all__}
    for name, module in list(sys.modules.items()):
        if name not in ("dask.sizeof", "tornado.ioloop") and not name.startswith("distributed."):
            continue
        for key, value in list(vars(module).items()):
            if value is random:
                vars(module)[key] = types.SimpleNamespace(**members)
            elif (
                isinstance(value, types.MethodType) and value.__self__ is python_global_generator()
            ):
                vars(module)[key] = getattr(own, value.__name__)


@contextlib.contextmanager
def own_turn() -> Iterator[None]:
    """Keep other threads from the global generators, and restore those afterwards."""
    _give_dask_its_own_generator(len(sys.modules))
    with _turn:
        numpy_state = np.random.get_state(legacy=False)  # noqa: NPY002
        python_state = random.getstate()
        torch = sys.modules.get("torch")
        torch_state = torch and torch.get_rng_state()
        try:
            with sent_to_pools(), forks_obey_sigterm():
                yield
        finally:
            if torch:
                torch.set_rng_state(torch_state)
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


def _name_of(function: Any) -> str:
    inner = getattr(function, "func", function)  # of a partial
    name = getattr(inner, "__name__", type(inner).__name__)
    return "the function" if name == "<lambda>" else str(name)
