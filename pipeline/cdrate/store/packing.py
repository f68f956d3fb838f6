"""Turning results into a block's files. Workers do it for whole blocks, and the driver for the rest."""

from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Ints
from cdrate.store.attributes import Header
from cdrate.store.blocks import BlockCodec
from cdrate.store.cells import CellStore, inner_positions, positions_in, revision_of
from cdrate.store.grid import Places, Share
from cdrate.store.layout import (
    BOOKKEEPING,
    DONE,
    FAILED,
    NOT_REQUESTED,
    PENDING,
    STATUS,
    Layout,
    Results,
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

    def pack(self, results: Results, store: CellStore | None = None) -> list[Packed]:
        """`store` has the chunks so far. Without it, the results must be all that their blocks get."""
        shares = self.codec.grid.shares(self.places(results.cells))
        return [self._block(share, results, store) for share in shares]

    def _block(self, share: Share, results: Results, store: CellStore | None) -> Packed:
        codec = self.codec
        layout = codec.layout
        block = share.block
        shape = codec.grid.shape(block)
        chunks = {each.name: store.chunk(each, block) if store else None for each in layout.stored}
        news = results[share.rows].values
        news[DONE.name] = news[STATUS.name] != PENDING
        if layout.progress and news[STATUS.name][0] == FAILED:  # it keeps its checkpoint
            news = {each.name: news[each.name] for each in BOOKKEEPING}
        fresh = np.zeros(shape, dtype=bool)
        fresh[share.within] = True
        spots = np.ravel_multi_index(share.within, shape)
        was_done = codec.values(DONE, block, chunks[DONE.name])
        revision = 1 + max(map(revision_of, chunks.values()))
        files = []
        for variable in layout.stored:
            chunk = chunks[variable.name]
            values = np.ascontiguousarray(codec.values(variable, block, chunk))
            by_cell = values.reshape(fresh.size, *values.shape[len(shape) :])  # a view
            if variable == STATUS and chunk is None:
                by_cell[:] = NOT_REQUESTED
            if variable.name in news:
                widened = by_cell[spots]  # the store may have more labels within a cell
                widened[..., *inner_positions(layout, self.part, variable)] = news[variable.name]
                by_cell[spots] = widened
            elif not layout.progress:  # a continued cell keeps its flag until it starts afresh
                by_cell[spots] = variable.fill
            held = chunk.stamp.held(shape) if chunk and chunk.stamp else was_done
            files.append(codec.file(variable, block, values, revision, held | fresh))
        return Packed(files, len(share.rows))
