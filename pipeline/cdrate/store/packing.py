"""Turning results into a block's files. Workers do it for whole blocks, and the driver for the rest."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array, Ints
from cdrate.store.attributes import Header
from cdrate.store.blocks import BlockCodec
from cdrate.store.cells import inner_positions, positions_in, revision_of
from cdrate.store.chunks import Chunk
from cdrate.store.grid import Block, Places, Share
from cdrate.store.layout import (
    BOOKKEEPING,
    DONE,
    FAILED,
    NOT_REQUESTED,
    PENDING,
    STATUS,
    Layout,
    Results,
    Variable,
)
from cdrate.store.location import File


class Packed(NamedTuple):
    """A block, ready to be written."""

    files: list[File]  # in the order of writing: `done` is the last
    cell_count: int  # of the results in it


class Packer:
    """It holds no folder, so a worker can have it."""

    def __init__(self, header: Header, part: Layout) -> None:
        self.codec = BlockCodec(header)
        self.part = part  # the study's own layout
        self.positions = positions_in(header.layout, part)

    def places(self, cells: Ints) -> Places:
        """Where cells of the study stand in the store."""
        own = np.unravel_index(cells, self.part.shape)
        return tuple(positions[at] for positions, at in zip(self.positions, own, strict=True))

    def pack(
        self, results: Results, read: Callable[[Variable, Block], Chunk | None] | None = None
    ) -> list[Packed]:
        """`read` gives the chunks so far. Without it, the results must be all that their blocks get."""
        packed = []
        for share in self.codec.grid.shares(self.places(results.cells)):
            variables = self.codec.layout.in_writing_order
            chunks = {each.name: read(each, share.block) if read else None for each in variables}
            packed.append(self._block(share, results.values, chunks))
        return packed

    def _block(
        self, share: Share, results: Mapping[str, Array], chunks: dict[str, Chunk | None]
    ) -> Packed:
        codec = self.codec
        layout = codec.layout
        shape = codec.grid.shape(share.block)
        rows = _as_slice(share.rows)
        news = {name: values[rows] for name, values in results.items()}
        news[DONE.name] = news[STATUS.name] != PENDING
        if layout.progress and news[STATUS.name][0] == FAILED:  # it keeps its checkpoint
            news = {each.name: news[each.name] for each in BOOKKEEPING}
        fresh = np.zeros(shape, dtype=bool)
        fresh[share.within] = True
        spots = _as_slice(np.ravel_multi_index(share.within, shape))
        was_done = codec.values(DONE, share.block, chunks[DONE.name])
        revision = 1 + max(map(revision_of, chunks.values()))
        files = []
        for variable in layout.in_writing_order:
            chunk = chunks[variable.name]
            values = np.ascontiguousarray(codec.values(variable, share.block, chunk))
            by_cell = values.reshape(fresh.size, *values.shape[len(shape) :])  # a view
            if variable == STATUS and chunk is None:
                by_cell[:] = NOT_REQUESTED
            if variable.name in news:
                self._put(variable, by_cell, spots, news[variable.name])
            elif not layout.progress:  # a continued cell keeps its flag until it starts afresh
                by_cell[spots] = variable.fill
            held = chunk.stamp.held(shape) if chunk and chunk.stamp else was_done
            files.append(codec.file(variable, share.block, values, revision, held | fresh))
        return Packed(files, len(share.rows))

    def _put(self, variable: Variable, by_cell: Array, spots: Ints | slice, new: Array) -> None:
        if by_cell.shape[1:] == new.shape[1:]:
            by_cell[spots] = new
            return
        widened = by_cell[spots]
        widened[(slice(None), *inner_positions(self.codec.layout, self.part, variable))] = new
        by_cell[spots] = widened


def _as_slice(positions: Ints) -> Ints | slice:
    """Most are consecutive, and a slice copies several times as fast."""
    if (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions
