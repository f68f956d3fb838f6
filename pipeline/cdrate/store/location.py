"""A folder on a local disk or in an object store, with writes that survive a crash."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cdrate.foundation.errors import CdrateError, InputError, RunError, describe

PARTIAL = ".partial"


class LocalFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name

    def __str__(self) -> str:
        return str(self.path)

    def child(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    def sibling(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path.parent / name)

    def read(self, key: str) -> bytes | None:
        try:
            return (self.path / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def write(self, key: str, data: bytes) -> None:
        """All or nothing, and on the disk when it returns."""
        target = self.path / key
        _make_folder(target.parent)
        partial = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        _sync(target.parent)

    def create(self, key: str, data: bytes) -> None:
        """Raises FileExistsError if another process got there first."""
        _make_folder(self.path)
        file = (self.path / key).open("xb")
        try:
            with file:
                file.write(data)
        except OSError:
            self.delete(key)
            raise

    def delete(self, key: str) -> None:
        (self.path / key).unlink(missing_ok=True)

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
            shutil.rmtree(self.path)

    def remove_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            self.path.rmdir()

    def adopt(self, source: "Folder", name: str) -> None:
        """Replace one entry by the source's. Repeating it after a crash is harmless."""
        assert isinstance(source, LocalFolder)
        if (source.path / name).exists():
            _make_folder(self.path)
            if (self.path / name).is_dir():
                shutil.rmtree(self.path / name)
            try:
                (source.path / name).replace(self.path / name)
            except OSError:  # the store is a mount point
                copy = shutil.copytree if (source.path / name).is_dir() else shutil.copyfile
                copy(source.path / name, self.path / name)
            _sync(self.path)


class RemoteFolder:
    """Through fsspec. An object's put is atomic and durable by itself."""

    def __init__(self, files: Any, path: str) -> None:
        self.files, self.path, self.name = (
            files,
            path.rstrip("/"),
            path.rstrip("/").rpartition("/")[2],
        )

    def __str__(self) -> str:
        return f"s3://{self.path}"

    def child(self, name: str) -> "RemoteFolder":
        return RemoteFolder(self.files, f"{self.path}/{name}")

    def sibling(self, name: str) -> "RemoteFolder":
        return RemoteFolder(self.files, f"{self.path.rpartition('/')[0]}/{name}")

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
        return sorted({key.partition("/")[0] for key in self.keys()})

    def keys(self) -> list[str]:
        found = self.files.find(self.path)
        if self.path in found:
            raise NotADirectoryError(self.path)
        return [path[len(self.path) + 1 :] for path in found]

    def clear(self) -> None:
        for (
            key
        ) in self.keys():  # not fsspec's recursive rm, which reads * and [ in a name as a pattern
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
    text = os.fspath(address).removeprefix("file://")
    if "://" not in text:
        if not text or "\0" in text:
            raise InputError(f"{text!r} is not a path; name the store, as in results/rate.zarr")
        return LocalFolder(Path(text).expanduser().resolve())
    protocol, _, path = text.partition("://")
    if protocol != "s3" or "/" not in path.strip("/"):
        raise InputError(
            f"{text}: not a place for a store; use a local path or s3://bucket/name.zarr"
        )
    try:
        import fsspec

        return RemoteFolder(fsspec.filesystem("s3", use_listings_cache=False), path)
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
            "free space or restore access, then run the same command again"
        ) from None


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        _make_folder(path.parent)
        path.mkdir(exist_ok=True)
        _sync(path.parent)


def _sync(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every file system can sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
