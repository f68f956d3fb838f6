"""Zarr's view of a folder: durable writes, and reads that never pass damage off as data."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

import google_crc32c
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from cdrate.store.location import Folder

# Sees each key with its bytes (None if absent), and returns the bytes to use.
Inspector = Callable[[str, bytes | None], bytes | None]


def checksum_holds(chunk: bytes) -> bool:
    """Every chunk ends with the CRC-32C of the rest."""
    return len(chunk) > 4 and google_crc32c.value(chunk[:-4]).to_bytes(4, "little") == chunk[-4:]


class FolderStore(Store):
    supports_writes = supports_deletes = supports_listing = True

    def __init__(self, folder: Folder, inspect: Inspector | None = None) -> None:
        super().__init__(read_only=False)
        self.folder, self.inspect = folder, inspect

    def __eq__(self, other: object) -> bool:
        return self is other

    def with_read_only(self, read_only: bool = False) -> "FolderStore":
        copy = FolderStore(self.folder, self.inspect)
        copy._read_only = read_only
        return copy

    def _read(self, key: str) -> bytes | None:
        data = self.folder.read(key)
        return self.inspect(key, data) if self.inspect else data

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        assert byte_range is None, "only sharded arrays read ranges"
        data = await asyncio.to_thread(self._read, key)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[Any]
    ) -> list[Any]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self.folder.read, key) is not None

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()
        await asyncio.to_thread(self.folder.write, key, value.to_bytes())

    async def delete(self, key: str) -> None:
        self._check_writable()
        await asyncio.to_thread(self.folder.delete, key)

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await asyncio.to_thread(self.folder.keys):
            if key.startswith(prefix):
                yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await asyncio.to_thread(
            (self.folder.child(prefix) if prefix else self.folder).entries
        ):
            yield name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")
