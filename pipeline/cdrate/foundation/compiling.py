"""Numba's options, in one place."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from cdrate.foundation.compile_cache import CodeCache

F = TypeVar("F", bound=Callable[..., Any])


def _compile(function: F, **options: Any) -> F:
    # nogil: a kernel that holds the GIL misses Dask's heartbeats and outlives a killed driver.
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    dispatcher._cache = CodeCache(function)  # noqa: SLF001
    return cast(F, dispatcher)


def compiled(function: F) -> F:
    """For code that allocates no array. It needs no reference counts, so it compiles sooner."""
    return _compile(function, _nrt=False, fastmath=False)


def helper(function: F) -> F:
    """For functions that only compiled code calls. Each caller compiles its own copy, under its own options.

    One shared copy would keep the floating-point options of whichever caller happened to compile first.
    """
    options = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return register_jitable(_nrt=False, **options)(function)


def subroutine(function: F) -> F:
    """A helper that is too large to copy into each place that calls it."""
    return register_jitable(_nrt=False, error_model="numpy", no_cfunc_wrapper=True)(function)


def inlined(function: F) -> F:
    """For the body of a loop that must vectorise, which a real call would prevent."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def vectorised(function: F) -> F:
    """Lets LLVM reorder sums and fuse products. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"contract", "reassoc", "nsz"})
