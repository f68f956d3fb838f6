"""Cells in a store, a chunk at a time. Arrays here have every axis of the layout, shown or not."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import zarr
from zarr.core.array import AsyncArray
from zarr.storage import StorePath

from cdrate.foundation.arrays import Array, Ints, Mask
from cdrate.store.adapter import FolderStore, checksum_holds
from cdrate.store.attributes import ROOT, Header
from cdrate.store.format import Block, ChunkGrid
from cdrate.store.layout import DONE, NOT_REQUESTED, PENDING, STATUS, Layout, Variable
from cdrate.store.location import Folder


class CellStore:
    def __init__(self, folder: Folder, root: bytes) -> None:
        self.folder = folder
        self.root = root
        self.header = Header.from_root(root, folder)
        self.layout = self.header.layout
        self.grid = ChunkGrid(self.layout, self.header.chunks)
        members, store = json.loads(root)["consolidated_metadata"]["metadata"], FolderStore(folder)
        # Chunks of fill values are written too, so that a missing chunk always means something.
        config: Any = {"write_empty_chunks": True}
        self.arrays = {
            v.name: zarr.Array(AsyncArray(members[v.name], StorePath(store, v.name), config))
            for v in self.layout.stored
        }

    def read(self, variable: Variable, block: Block) -> Array:
        region = self.grid.region(block)
        values = np.asarray(
            self.arrays[variable.name][self.grid.shown(region)], dtype=variable.memory_dtype
        )
        return values.reshape(self.grid.shape(block) + self.layout.inner_shape(variable))

    def write(self, variable: Variable, block: Block, values: Array) -> None:
        cells = len(self.layout.axes)
        shape = self.grid.shown(values.shape[:cells]) + values.shape[cells:]
        self.arrays[variable.name][self.grid.shown(self.grid.region(block))] = values.reshape(shape)

    def gather(self, variable: Variable, positions: dict[str, Ints]) -> Array:
        """The values at every combination of these positions, by axis. An axis that the store lacks has one."""
        values = self.arrays[variable.name].oindex[
            tuple(positions[dim] for dim in self.layout.dims)
        ]
        shape = tuple(map(len, positions.values())) + self.layout.inner_shape(variable)
        return np.asarray(values, dtype=variable.memory_dtype).reshape(shape)

    def is_sound(self, variable: Variable, block: Block) -> bool:
        return checksum_holds(self.folder.read(self.grid.chunk_key(variable, block)) or b"")

    def whole(self, variable: Variable, skip: Iterable[Block] = ()) -> Array:
        """A one-value-a-cell variable, with its fill value in the blocks to skip."""
        values, skip = self.layout.blank(variable, self.layout.shape), set(skip)
        for block in self.grid.blocks():
            if block not in skip:
                values[self.grid.region(block)] = self.read(variable, block)
        return values

    def write_flags(self, block: Block, status: Array, done: Mask) -> None:
        """For withdrawing cells: `done` goes first, so that it never vouches for a changed status."""
        self.write(DONE, block, done)
        self.write(STATUS, block, status)

    def update(self, **changes: Any) -> None:
        """Change attributes that leave the layout alone."""
        header = replace(self.header, **changes)
        if header.attributes() != self.header.attributes():
            root = json.dumps(
                json.loads(self.root) | {"attributes": header.attributes()}, indent=2
            ).encode()
            self.folder.write(ROOT, root)
            self.root, self.header = root, header


def positions_in(whole: Layout, part: Layout) -> list[Ints]:
    return [whole.axis(axis.name).positions(axis) for axis in part.axes]


def inner_positions(whole: Layout, part: Layout, variable: Variable) -> tuple[Any, ...]:
    """An index that picks the part's values out of the whole's inner dimensions."""
    if whole.inner_shape(variable) == part.inner_shape(variable):
        return (slice(None),) * len(variable.dims)
    return np.ix_(*(whole.axis(dim).positions(part.axis(dim)) for dim in variable.dims))


def requested_mask(whole: Layout, part: Layout) -> Mask:
    mask = np.zeros(whole.shape, dtype=bool)
    mask[np.ix_(*positions_in(whole, part))] = True
    return mask


def settled_status(status: Array | int, done: Mask, requested: Mask) -> Array:
    """Only `done` vouches for a status. Every other cell is pending, or was not asked for."""
    waiting = np.where(requested, np.int8(PENDING), np.int8(NOT_REQUESTED))
    return np.where(done, status, waiting).astype(np.int8)
