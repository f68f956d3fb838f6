"""Where cdrate keeps its cache, and how it writes a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from cdrate.foundation.errors import InputError

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    chosen = os.environ.get("CDRATE_CACHE")
    if chosen:
        return Path(chosen)
    # Linux's place was once used on every system, and may hold data that were put there by hand.
    former = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "cdrate"
    if os.path.isdir(former):
        return former
    return platformdirs.user_cache_path("cdrate", appauthor=False)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes the target's place only if the block succeeds."""
    scratch = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot write it ({error.strerror or error}); choose another place"
        ) from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
