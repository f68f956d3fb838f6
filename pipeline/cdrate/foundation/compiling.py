"""Numba's options, in one place, with a disk cache that can never be stale or fatal."""

import contextlib
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

from cdrate.foundation.folders import cache_folder
from cdrate.foundation.provenance import source_digest

F = TypeVar("F", bound=Callable[..., Any])


class ForgivingCache(FunctionCache):
    """Recompiles when its files are truncated or its disk is full."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def _compile(function: F, **options: Any) -> F:
    # nogil: a kernel that holds the GIL misses Dask's heartbeats and outlives a killed driver.
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    config: Any = numba.config
    users_folder = config.CACHE_DIR
    # Numba watches only a function's own file, so the folder's name covers the helpers that it calls.
    version = source_digest(containing="cdrate.foundation.compiling")
    config.CACHE_DIR = os.path.join(users_folder or cache_folder(), "compiled", version)
    try:
        dispatcher._cache = ForgivingCache(function)
    except (RuntimeError, OSError):
        pass  # nowhere to write: compile in every process
    finally:
        config.CACHE_DIR = users_folder
    return cast(F, dispatcher)


def compiled(function: F) -> F:
    """For code that allocates no array. It needs no reference counts, so it compiles sooner."""
    return _compile(function, _nrt=False)


def helper(function: F) -> F:
    """For functions that only compiled code calls. Each caller compiles its own copy, under its own options.

    One shared copy would keep the floating-point options of whichever caller happened to compile first.
    """
    return cast(F, register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function))


def inlined(function: F) -> F:
    """For the body of a loop that must vectorise, which a real call would prevent."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def vectorised(function: F) -> F:
    """Lets LLVM reorder sums and fuse products. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"contract", "reassoc", "nsz"})
