"""Where cdrate keeps its cache, and how it writes a file whole or not at all."""

import contextlib
import os
import re
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from cdrate.foundation.durability import patiently
from cdrate.foundation.errors import InputError

PathLike = str | os.PathLike[str]
DEVICE = re.compile(r"(aux|con|nul|prn|com\d|lpt\d)(\..*)?", re.IGNORECASE)
PARTIAL = ".partial"
INPUTS: set[Path] = set()  # that this process, or this command, has read


def cache_folder() -> Path:
    chosen = os.environ.get("CDRATE_CACHE")
    if chosen:
        return Path(chosen)
    # Linux's place was once used on every system, and may hold data that were put there by hand.
    former = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "cdrate"
    if os.path.isdir(former):
        return former
    return platformdirs.user_cache_path("cdrate", appauthor=False)


def is_a_device(name: str) -> bool:
    """Return whether this system lets no file have the name, as Windows does with aux, con and nul."""
    return os.name == "nt" and bool(DEVICE.fullmatch(name))


def as_input(path: Path) -> Path:
    """Note a file or a store that is being read, so that no output takes its place."""
    if os.path.exists(path):
        INPUTS.add(path.resolve())
    return path


def check_output(path: Path) -> None:
    target = path.resolve()
    for place in filter(os.path.exists, (target, *target.parents)):
        if any(os.path.exists(each) and each.samefile(place) for each in INPUTS):
            what = "this is an input" if place == target else f"it is within the input {place}"
            raise InputError(f"{path}: {what}, which is left as it is; write to another place")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the target's place only if the block succeeds.

    As with `open`, a link is followed, and a file that is there keeps its permissions.
    """
    check_output(path)
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):  # such as /dev/stdout
            yield path
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with written_whole(target, like=target) as scratch:
            yield scratch
    except OSError as error:
        may_be_open = os.name == "nt" and isinstance(error, PermissionError) and path.is_file()
        fix = "close the program that has it open" if may_be_open else "choose another place"
        raise InputError(f"{path}: cannot write it ({error.strerror or error}); {fix}") from None


@contextlib.contextmanager
def written_whole(target: Path, like: Path) -> Iterator[Path]:
    """Yield a scratch file that becomes the target, with the permissions of `like` if that exists."""
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        scratch.touch(0o600 if like.exists() else 0o666)
        yield scratch
        copy_permissions(like, scratch)
        patiently(lambda: os.replace(scratch, target))
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def copy_permissions(source: Path, target: Path) -> None:
    """Copy the mode and the group, as far as the source exists and the system allows."""
    with contextlib.suppress(OSError, AttributeError):  # Windows has no groups
        os.chown(target, -1, source.stat().st_gid)
    with contextlib.suppress(OSError):
        of_its_owner = stat.S_IRWXU if target.is_dir() else 0  # who must be able to fill a folder
        target.chmod(stat.S_IMODE(source.stat().st_mode) | of_its_owner)
