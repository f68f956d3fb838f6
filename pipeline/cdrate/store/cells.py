"""Cells in a store, a block at a time. Arrays here have every axis of the layout, shown or not."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from cdrate.foundation.arrays import Array, Ints, Mask
from cdrate.foundation.errors import DamagedStoreError
from cdrate.store.attributes import ROOT, Header
from cdrate.store.blocks import BlockCodec
from cdrate.store.chunks import Chunk
from cdrate.store.grid import Block, Places
from cdrate.store.layout import DONE, NOT_REQUESTED, PENDING, STATUS, Layout, Variable
from cdrate.store.location import Folder
from cdrate.store.missing_estimates import errors_behind, is_to_be_infinite
from cdrate.store.root import find_header, write_header


class CellStore:
    def __init__(self, folder: Folder, header: Header) -> None:
        self.folder = folder
        self.header = header
        self.layout = header.layout
        self.grid = header.grid
        self.codec = BlockCodec(header)

    @classmethod
    def at(cls, folder: Folder) -> "CellStore | None":
        """None if the folder holds no store."""
        header = find_header(folder, folder.read(ROOT))
        return None if header is None else cls(folder, header)

    def chunk(self, variable: Variable, block: Block) -> Chunk | None:
        """None if it was never written. Raises if it is damaged."""
        key = self.grid.chunk_key(variable, block)
        data = self.folder.read(key)
        chunk = self.codec.opened(key, data)
        if data is not None and chunk is None:
            raise DamagedStoreError(damage_message(self.folder, key, "damaged"))
        return chunk

    def read(self, variable: Variable, block: Block) -> Array:
        return self.codec.values(variable, block, self.chunk(variable, block))

    def take(self, variable: Variable, places: Places) -> Array:
        """The values of some cells, a row for each, as this release would have stored them."""
        values = self._take(variable, places)
        if variable.name in errors_behind(self.layout) and np.isnan(values).any():

            def rows_of(name: str) -> Array:
                return self._take(self.layout.variable(name), places).reshape(len(values), -1)

            values[is_to_be_infinite(self.layout, variable.name, rows_of)] = np.inf
        return values

    def _take(self, variable: Variable, places: Places) -> Array:
        values = self.layout.blank(variable, (len(places[0]),))
        for share in self.grid.shares(places):
            values[share.rows] = self.read(variable, share.block)[share.within]
        return values

    def whole(self, variable: Variable, skip: Collection[Block] = ()) -> Array:
        """A one-value-a-cell variable, with its fill value in the blocks to skip."""
        values = self.layout.blank(variable, self.layout.shape)
        for block in self.grid.blocks():
            if block not in skip:
                values[self.grid.region(block)] = self.read(variable, block)
        return values

    def write_flags(self, block: Block, status: Array, done: Mask) -> None:
        """For withdrawing cells: `done` goes first, so that it never vouches for a changed status."""
        revision = revision_of(self.chunk(DONE, block))
        for variable, values in ((DONE, done), (STATUS, status)):
            self.folder.write(*self.codec.file(variable, block, values, revision, done))

    def update(self, **changes: Any) -> None:
        """Change attributes that leave the layout alone, and restore any that were replaced."""
        header = replace(self.header, **changes)
        write_header(self.folder, header)
        self.header = header


def revision_of(chunk: Chunk | None) -> int:
    return chunk.stamp.revision if chunk and chunk.stamp else 0


def damage_message(folder: Folder, key: str, problem: str) -> str:
    return f"{folder}: chunk {key} is {problem}; run the study again to recompute its cells"


def positions_in(whole: Layout, part: Layout) -> list[Ints]:
    return [whole.axis(axis.name).positions(axis) for axis in part.axes]


def inner_positions(whole: Layout, part: Layout, variable: Variable) -> tuple[Any, ...]:
    """An index that picks the part's values out of the whole's inner dimensions."""
    if all(whole.axis(dim).labels == part.axis(dim).labels for dim in variable.dims):
        return (slice(None),) * len(variable.dims)
    return np.ix_(*(whole.axis(dim).positions(part.axis(dim)) for dim in variable.dims))


def settled_status(status: Array | int, done: Mask, requested: Mask) -> Array:
    """Only `done` vouches for a status. Every other cell is pending, or was not asked for."""
    waiting = np.where(requested, np.int8(PENDING), np.int8(NOT_REQUESTED))
    return np.where(done, status, waiting).astype(np.int8)
