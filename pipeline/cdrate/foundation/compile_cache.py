"""A disk cache for Numba that is never stale, poisoned or fatal.

Numba's own watches one source file, and numbers its entries through an index that writers share without a lock.
Here an entry's name is a hash of everything that it depends on, and its content vouches for that name.
"""

import contextlib
import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache

from cdrate.foundation.folders import cache_folder, written_whole
from cdrate.foundation.provenance import PACKAGE

SEAL_BYTES = hashlib.sha256().digest_size
# Parsing the files instead would take a third of a second at every start.
PLAIN_IMPORT = re.compile(r"^ *import (cdrate\S*)", re.MULTILINE)
FROM_IMPORT = re.compile(r"^ *from (cdrate\S*) import (\([^)]*|.*)", re.MULTILINE)


@functools.cache
def _imported_files(source: Path) -> list[Path]:
    """The package's files that a source file imports."""
    text = source.read_text(encoding="utf-8")
    modules = PLAIN_IMPORT.findall(text)
    for module, names in FROM_IMPORT.findall(text):
        modules += [module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))]
    stems = [
        PACKAGE.parent.joinpath(*name.split(".")) for name in modules if name.startswith("cdrate.")
    ]
    candidates = [
        file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py")
    ]
    return [file for file in candidates if file.is_file()]


@functools.cache
def dependency_digest(source: Path) -> str:
    """A hash of a source file, and of every file of the package that it reaches through imports."""
    reached = {source}
    waiting = [source]
    while waiting:
        new = set(_imported_files(waiting.pop())) - reached
        reached |= new
        waiting += new
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(reached))).hexdigest()


class CodeCache(NullCache):
    """One file for each function, version of the source, signature and processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        config: Any = numba.config
        self.name = function.__qualname__
        self.folder = Path(config.CACHE_DIR or cache_folder()) / "compiled"
        self.source = dependency_digest(Path(function.__code__.co_filename))
        # Its constructor would make folders for Numba's own cache. Only its packing is wanted.
        self.packer = CompileResultCacheImpl.__new__(CompileResultCacheImpl)

    def _entry(self, signature: Any, codegen: Any) -> Path:
        versions = (numba.__version__, llvmlite.__version__, np.__version__, sys.version)
        key = repr((self.name, self.source, signature, codegen.magic_tuple(), versions))
        return self.folder / f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """None, which means compile it, unless a sound entry is there."""
        target_context.refresh()
        entry = self._entry(sig, target_context.codegen())
        with contextlib.suppress(Exception):
            content = entry.read_bytes()
            payload = content[SEAL_BYTES:]
            if content[:SEAL_BYTES] == _seal(entry, payload):
                return self.packer.rebuild(target_context, pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """With nowhere to write, every process compiles."""
        entry = self._entry(sig, cres.codegen)
        with contextlib.suppress(Exception):
            payload = numba.core.serialize.dumps(self.packer.reduce(cres))
            entry.parent.mkdir(parents=True, exist_ok=True)
            with written_whole(entry, like=entry) as scratch:
                scratch.write_bytes(_seal(entry, payload) + payload)


def _seal(entry: Path, payload: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + payload).digest()
