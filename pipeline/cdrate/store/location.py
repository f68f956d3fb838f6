"""A folder on a local disk or in an object store, with writes that survive a crash."""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cdrate.foundation.durability import patiently, sync_file, sync_folder
from cdrate.foundation.errors import CdrateError, InputError, RunError, describe
from cdrate.foundation.folders import copy_permissions, written_whole
from cdrate.store.attributes import ROOT

WRITING_THREADS = 32  # a write is mostly a wait for the disk or the network
FILES_AT_ONCE = 256
BYTES_AT_ONCE = 2**27
File = tuple[str, bytes]  # a key, and its content


class Writable:
    def write(self, key: str, data: bytes) -> None:
        raise NotImplementedError

    def write_all(self, files: Iterable[File]) -> None:
        """In no order. All of them are durable when it returns."""
        with ThreadPoolExecutor(WRITING_THREADS) as pool:
            writes: deque[tuple[Future[None], int]] = deque()
            held = 0
            for key, data in files:
                writes.append((pool.submit(self.write, key, data), len(data)))
                held += len(data)
                while len(writes) > FILES_AT_ONCE or held > BYTES_AT_ONCE:
                    write, size = writes.popleft()
                    write.result()
                    held -= size
            for write, _ in writes:
                write.result()


class LocalFolder(Writable):
    """Whatever is made in or beside a store gets the permissions of that store."""

    def __init__(self, path: Path, store: Path | None = None) -> None:
        self.path = path
        self.name = path.name
        self.store = store or path

    def __str__(self) -> str:
        return str(self.path)

    def child(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name, self.store)

    def sibling(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path.parent / name, self.store)

    def make(self) -> None:
        self._make(self.path)

    def _make(self, path: Path, within: Path | None = None) -> None:
        """Make a folder and its parents, up to `within`, which must exist."""
        if path != within and not path.is_dir():
            self._make(path.parent, within)
            path.mkdir(exist_ok=True)
            copy_permissions(self.store, path)
            sync_folder(path.parent)

    def read(self, key: str) -> bytes | None:
        path = self.path / key
        try:
            return patiently(path.read_bytes)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def write(self, key: str, data: bytes) -> None:
        """All or nothing, and on the disk when it returns. A folder that has gone is not made again."""
        target = self.path / key
        self._make(target.parent, within=self.path)
        with written_whole(target, like=self.store / ROOT) as scratch, scratch.open("wb") as file:
            file.write(data)
            sync_file(file)
        sync_folder(target.parent)

    def create(self, key: str, data: bytes) -> None:
        """Raises FileExistsError if another process got there first."""
        self.make()
        file = (self.path / key).open("xb")
        try:
            with file:
                file.write(data)
        except OSError:
            self.delete(key)
            raise

    def delete(self, key: str) -> None:
        patiently(lambda: (self.path / key).unlink(missing_ok=True))

    def entries(self) -> list[str]:
        """Raises NotADirectoryError for a file."""
        try:
            return sorted(os.listdir(self.path))
        except FileNotFoundError:
            return []

    def keys(self) -> list[str]:
        walk = os.walk(self.path)
        return [
            Path(folder, name).relative_to(self.path).as_posix()
            for folder, _, names in walk
            for name in names
        ]

    def clear(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            patiently(lambda: shutil.rmtree(self.path))

    def remove_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def adopt(self, source: "Folder", name: str) -> None:
        """Replace one entry by the source's. Repeating it after a crash is harmless."""
        assert isinstance(source, LocalFolder)
        new = source.path / name
        target = (self.path / name).resolve()
        if not new.exists():
            return
        copy_permissions(target, new)
        if target.is_dir():
            patiently(lambda: shutil.rmtree(target))
        try:
            patiently(lambda: new.replace(target))
        except OSError:  # a mount point, or a link to another disk
            copy = shutil.copytree if new.is_dir() else shutil.copyfile
            copy(new, target)
        sync_folder(self.path)


class RemoteFolder(Writable):
    """Through fsspec. An object's put is atomic and durable by itself."""

    def __init__(self, files: Any, path: str) -> None:
        self.files = files
        self.path = path.rstrip("/")
        self.name = self.path.rpartition("/")[2]

    def __str__(self) -> str:
        return f"s3://{self.path}"

    def child(self, name: str) -> "RemoteFolder":
        return RemoteFolder(self.files, f"{self.path}/{name}")

    def sibling(self, name: str) -> "RemoteFolder":
        return RemoteFolder(self.files, f"{self.path.rpartition('/')[0]}/{name}")

    def make(self) -> None:
        """A prefix needs no making."""

    def read(self, key: str) -> bytes | None:
        try:
            return self.files.cat_file(f"{self.path}/{key}")
        except FileNotFoundError:
            return None

    def write(self, key: str, data: bytes) -> None:
        self.files.pipe_file(f"{self.path}/{key}", data)

    def create(self, key: str, data: bytes) -> None:
        self.files.pipe_file(f"{self.path}/{key}", data, mode="create")

    def delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.files.rm_file(f"{self.path}/{key}")

    def entries(self) -> list[str]:
        try:
            found = self.files.ls(self.path, detail=False)
        except FileNotFoundError:
            return []
        if self.path in found:
            raise NotADirectoryError(self.path)
        return sorted({path[len(self.path) + 1 :].rstrip("/") for path in found} - {""})

    def keys(self) -> list[str]:
        found = self.files.find(self.path)
        if self.path in found:
            raise NotADirectoryError(self.path)
        return [path[len(self.path) + 1 :] for path in found]

    def clear(self) -> None:
        keys = self.keys()
        for key in keys:  # not fsspec's recursive rm, which reads * and [ in a name as a pattern
            self.delete(key)

    def remove_if_empty(self) -> None:
        """An empty prefix is already gone."""

    def adopt(self, source: "Folder", name: str) -> None:
        if name.endswith(".json"):
            keys = [name]
        else:
            self.child(name).clear()
            keys = [f"{name}/{key}" for key in source.child(name).keys()]  # noqa: SIM118
        for key in keys:
            self.files.cp_file(f"{source.path}/{key}", f"{self.path}/{key}")


Folder = LocalFolder | RemoteFolder


def locate(address: str | os.PathLike[str]) -> Folder:
    if not isinstance(address, str | os.PathLike):
        raise InputError(
            f"a {type(address).__name__} is not a store's path; give one such as results/rate.zarr"
        )
    text = os.fspath(address)
    if text.startswith("file://"):
        from urllib.request import url2pathname

        text = url2pathname(text.removeprefix("file://").removeprefix("localhost"))
    if "://" not in text:
        if not text or "\0" in text:
            raise InputError(f"{text!r} is not a path; name the store, as in results/rate.zarr")
        try:
            return LocalFolder(Path(text).expanduser().resolve())
        except UnicodeEncodeError:
            raise InputError(
                f"{text}: this locale allows no such letters in a path; set PYTHONUTF8=1, or rename it"
            ) from None
    protocol, _, path = text.partition("://")
    if protocol != "s3" or "/" not in path.strip("/"):
        raise InputError(
            f"{text}: not a place for a store; use a local path or s3://bucket/name.zarr"
        )
    try:
        import fsspec

        # With more concurrency, s3fs asks for each object's size before it reads it.
        files = fsspec.filesystem("s3", use_listings_cache=False, max_concurrency=1)
        return RemoteFolder(files, path)
    except ImportError:
        raise InputError(f"{text}: s3:// needs s3fs; install cdrate with its s3 extra") from None


@contextlib.contextmanager
def storage_errors(folder: Folder, kind: type[CdrateError] = RunError) -> Iterator[None]:
    """Turn a full disk, a missing permission or a lost connection into one line."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, OSError) or type(error).__module__.startswith("botocore")):
            raise
        raise kind(
            f"{folder}: storage failed ({describe(error)}); committed cells are safe: "
            "free space or restore access, then run the study again"
        ) from None
