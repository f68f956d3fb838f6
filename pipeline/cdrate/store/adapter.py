"""Zarr's view of a folder, for reading only, in which each file can be inspected."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import MemoryStore

from cdrate.store.location import Folder

# Sees each key with its bytes (None if absent), and returns the bytes to use.
Inspector = Callable[[str, bytes | None], bytes | None]


class FolderStore(Store):
    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, folder: Folder, inspect: Inspector) -> None:
        super().__init__(read_only=True)
        self.folder = folder
        self.inspect = inspect

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        data = await asyncio.to_thread(lambda: self.inspect(key, self.folder.read(key)))
        files = {} if data is None else {key: prototype.buffer.from_bytes(data)}
        # A user's sharded array asks for part of a file, which Zarr's own store can cut out.
        return await MemoryStore(files).get(key, prototype, byte_range)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[Any]
    ) -> list[Any]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self.folder.read, key) is not None

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in await asyncio.to_thread(self.folder.keys):
            if key.startswith(prefix):
                yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        folder = self.folder.child(prefix) if prefix else self.folder
        for name in await asyncio.to_thread(folder.entries):
            yield name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")
