"""The blocks into which a store's cells are cut. Each variable has one chunk for each block."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cdrate.foundation.arrays import Ints
from cdrate.store.layout import Layout, Variable

CHUNK_CELLS = 4096
CHUNK_BYTES = 2**24
Block = tuple[int, ...]  # a chunk's position along every axis of the layout
Places = tuple[Ints, ...]  # of some cells: their positions along each axis


class Share(NamedTuple):
    """Those of some cells that lie in one block."""

    block: Block
    rows: Ints  # which of them
    within: Places


@dataclass(frozen=True)
class ChunkGrid:
    layout: Layout
    chunks: tuple[int, ...]
    separator: str = "/"  # within a chunk's key

    @property
    def counts(self) -> tuple[int, ...]:
        """Of blocks along each axis."""
        sizes = zip(self.layout.shape, self.chunks, strict=True)
        return tuple(math.ceil(length / chunk) for length, chunk in sizes)

    def blocks(self) -> Iterator[Block]:
        return itertools.product(*map(range, self.counts))

    def region(self, block: Block) -> tuple[slice, ...]:
        spans = zip(block, self.chunks, self.layout.shape, strict=True)
        return tuple(
            slice(at * chunk, min((at + 1) * chunk, length)) for at, chunk, length in spans
        )

    def shape(self, block: Block) -> tuple[int, ...]:
        spans = zip(block, self.chunks, self.layout.shape, strict=True)
        return tuple([min(chunk, length - at * chunk) for at, chunk, length in spans])

    def shares(self, places: Places) -> Iterator[Share]:
        blocks = [at // chunk for at, chunk in zip(places, self.chunks, strict=True)]
        within = [at % chunk for at, chunk in zip(places, self.chunks, strict=True)]
        numbers = np.ravel_multi_index(blocks, self.counts)
        order = np.argsort(numbers, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            if len(rows):
                block = tuple(int(at[rows[0]]) for at in blocks)
                yield Share(block, rows, tuple(at[rows] for at in within))

    def shown(self, per_axis: tuple[Any, ...]) -> tuple[Any, ...]:
        """Drop the entries of axes that have no dimension."""
        entries = zip(per_axis, self.layout.axes, strict=True)
        return tuple(entry for entry, axis in entries if axis.shown)

    def chunk_key(self, variable: Variable, block: Block) -> str:
        position = self.shown(block) + (0,) * len(variable.dims)
        return f"{variable.name}/" + self.separator.join(["c", *map(str, position)])

    def block_of(self, key: str) -> Block:
        position = map(int, key.partition("/")[2].split(self.separator)[1:])
        return tuple(next(position) if axis.shown else 0 for axis in self.layout.axes)


def choose_chunks(layout: Layout) -> tuple[int, ...]:
    """Thousands of cells, seeds first.

    Cells that checkpoint get a chunk each, so that one never rewrites another.
    """
    room = 1 if layout.progress else max(1, min(CHUNK_CELLS, CHUNK_BYTES // layout.cell_bytes))
    chunks = []
    for length in reversed(layout.shape):
        pieces = math.ceil(length / room)
        chunks.append(math.ceil(length / pieces))
        room //= chunks[-1]
    return tuple(reversed(chunks))
