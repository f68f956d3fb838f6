"""Users' functions that one of our algorithms calls many times in a cell: a step, a kernel, a psi."""

import contextlib
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cdrate.foundation.errors import InputError
from cdrate.foundation.keyed_streams import cell_keys, seed_global_generators
from cdrate.inputs.code.isolation import Attempt, Isolated, attempted, own_turn, with_torch_seeded


class Callback:
    """A function as it was when its study was read. If it may draw, call it within `isolated`."""

    def __init__(self, code: Isolated) -> None:
        self.code = code
        self.function: Callable[..., Any] = code.copy()
        self.__wrapped__ = self.function  # where `inspect` looks for its source
        self.__name__ = code.name
        self.has_drawn = False  # from a global generator

    @classmethod
    def of(cls, given: object, folder: Path, signature: str, loaded: object = None) -> "Callback":
        """Read "file.py:name" or the function itself. `signature` is as in "psi(theta, states)"."""
        callback = cls(Isolated.of(given, folder, loaded=loaded))
        check_signature(callback.function, callback.__name__, signature)
        return callback

    def __reduce__(self) -> tuple[Any, ...]:
        return Callback, (self.code,)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    @property
    def is_pure(self) -> bool:
        """Whether its calls have so far depended on their arguments alone, so that cells may share them."""
        return not (self.has_drawn or self.code.keeps_state)


def frozen(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a copy of a function that is hashed by what it returns, and not by its fingerprint.

    One that cannot be copied still serves in this process, and is refused when it is sent.
    """
    try:
        callback = Callback(Isolated.unhashed(function))
    except Exception:
        return function
    callback.__wrapped__ = function  # a copy may not lead to the source
    return callback


def check_signature(function: Callable[..., Any], name: str, signature: str) -> None:
    try:
        inspect.signature(function).bind(*signature.split(","))
    except TypeError:
        count = len(signature.split(","))
        raise InputError(f"{name} must take {count} arguments, as in {signature}") from None
    except ValueError:  # a built-in function may have no signature
        pass


@contextlib.contextmanager
def isolated(callbacks: Sequence[Callback], key: bytes) -> Iterator[None]:
    """Let each start from the values that were hashed, with the global generators seeded from the key."""
    with contextlib.ExitStack() as stack:
        if not callbacks:
            yield
            return
        stack.enter_context(own_turn())
        for callback in callbacks:
            stack.callback(setattr, callback, "function", callback.function)
            callback.function = stack.enter_context(callback.code.lent())
        seed_global_generators(key)
        before = _global_states()
        yield
        if _global_states() != before:
            for callback in callbacks:
                callback.has_drawn = True


def attempt_with(callbacks: Sequence[Callback], key: bytes, work: Callable[[], Any]) -> Attempt:
    """Do a cell's work, and keep its exception and its warnings from going further."""

    def in_isolation() -> Any:
        with isolated(callbacks, key):
            return work()

    with own_turn():
        return with_torch_seeded(lambda: attempted(in_isolation))


def result_with(callbacks: Sequence[Callback], work: Callable[[], Any]) -> Any:
    """Do work that belongs to no cell. An exception of the user's becomes an InputError."""
    if not callbacks:
        return work()
    attempt = attempt_with(callbacks, cell_keys(["no cell"], [0])[0], work)
    if attempt.error:
        raise InputError(attempt.error)
    return attempt.result


def _global_states() -> tuple[Any, ...]:
    state: Any = np.random.get_state()  # noqa: NPY002
    torch = sys.modules.get("torch")
    of_torch = torch and torch.get_rng_state().numpy().tobytes()
    return state[1].tobytes(), state[2:], random.getstate(), of_torch
