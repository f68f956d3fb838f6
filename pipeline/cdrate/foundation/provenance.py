"""Which code and which machine produced a result."""

import functools
import hashlib
import importlib.metadata
import itertools
import os
import platform
from collections.abc import Iterable
from pathlib import Path

from cdrate.foundation.version import __version__

PACKAGE = Path(__file__).parents[1]
NUMERICAL_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite")
NUMBA_FEATURES = ("NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")


@functools.cache
def source_digest() -> str:
    """A hash of the package's source files, whatever their line ends."""
    total = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py"), key=Path.as_posix):
        total.update(path.read_text(encoding="utf-8").encode())
    return total.hexdigest()[:12]


@functools.cache
def environment() -> dict[str, str]:
    """Everything outside the study on which the last bit of a result may depend."""
    from llvmlite.binding import get_host_cpu_name

    return {
        "cdrate": __version__,
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in NUMERICAL_LIBRARIES},
        "platform": f"{platform.system()} {platform.machine()} {get_host_cpu_name()}",
        "numba's target": _numba_target(get_host_cpu_name()),
    }


def _numba_target(host: str) -> str:
    """The processor that Numba compiles for, which these variables can make another than the host."""
    changes = (f"{name}={os.environ[name]}" for name in NUMBA_FEATURES if name in os.environ)
    return " ".join([os.environ.get("NUMBA_CPU_NAME", host), *changes])


def changes_among(old: Iterable[dict[str, str]], new: Iterable[dict[str, str]]) -> list[str]:
    """Return every difference between one of some environments and one of some others.

    What only one of the two records is no change.
    """
    changes = (
        f"{key} {before[key]} against {value}"
        for before, now in itertools.product(old, new)
        for key, value in now.items()
        if before.get(key, value) != value
    )
    return list(dict.fromkeys(changes))
