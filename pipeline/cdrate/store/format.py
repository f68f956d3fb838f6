"""The store's format: the arrays' metadata, and the chunks that all of a cell's variables share."""

import itertools
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from cdrate.foundation.arrays import Array
from cdrate.store.attributes import Header, Json
from cdrate.store.layout import Layout, Variable

CHUNK_CELLS = 4096
CHUNK_BYTES = 2**24
Block = tuple[int, ...]  # a chunk's position along every axis of the layout


@dataclass(frozen=True)
class ChunkGrid:
    """How a layout's cells are cut into blocks. Each variable has one chunk for each block."""

    layout: Layout
    chunks: tuple[int, ...]

    def blocks(self) -> Iterator[Block]:
        sizes = zip(self.layout.shape, self.chunks, strict=True)
        return itertools.product(*(range(math.ceil(length / chunk)) for length, chunk in sizes))

    def region(self, block: Block) -> tuple[slice, ...]:
        spans = zip(block, self.chunks, self.layout.shape, strict=True)
        return tuple(
            slice(at * chunk, min((at + 1) * chunk, length)) for at, chunk, length in spans
        )

    def shape(self, block: Block) -> tuple[int, ...]:
        return tuple(span.stop - span.start for span in self.region(block))

    def shown(self, per_axis: tuple[Any, ...]) -> tuple[Any, ...]:
        """Drop the entries of axes that have no dimension."""
        return tuple(
            entry for entry, axis in zip(per_axis, self.layout.axes, strict=True) if axis.shown
        )

    def chunk_key(self, variable: Variable, block: Block) -> str:
        position = self.shown(block) + (0,) * len(variable.dims)
        return "/".join([variable.name, "c", *map(str, position)])


def constants(layout: Layout) -> Iterator[tuple[Variable, Array]]:
    """Coordinates and spelled-out definitions. Each is one chunk, and `dims` lists all its dimensions."""
    for axis in (*layout.axes, *layout.inner):
        if axis.shown and axis.indexed:
            labels = axis.array()
            dtype = str(labels.dtype) if axis.numeric else "str"
            yield Variable(axis.name, axis.long_name, (axis.name,), dtype), labels
    for name, variable in layout.spelled_out.items():
        axis = layout.axis(name)
        values = np.array([axis.definitions[label] for label in axis.labels])
        if axis.shown:
            yield replace(variable, dims=(name, *variable.dims)), values
        else:
            yield variable, values[0]


def choose_chunks(layout: Layout) -> tuple[int, ...]:
    """Thousands of cells, seeds first. Cells that checkpoint get a chunk each, so one never rewrites another."""
    room = 1 if layout.progress else max(1, min(CHUNK_CELLS, CHUNK_BYTES // layout.cell_bytes))
    chunks = []
    for length in reversed(layout.shape):
        chunks.append(math.ceil(length / math.ceil(length / room)))
        room //= chunks[-1]
    return tuple(reversed(chunks))


def array_attributes(variable: Variable) -> Json:
    """Flags follow the CF convention."""
    attributes: Json = {"long_name": variable.long_name}
    if variable.flags:
        attributes["flag_values"] = list(range(len(variable.flags)))
        attributes["flag_meanings"] = " ".join(variable.flags)
    return attributes


def metadata_files(header: Header) -> dict[str, bytes]:
    """Each array's metadata, the chunks of the constants, and a root with all of it consolidated."""
    files: dict[str, Any] = {}
    layout = header.layout
    grid = ChunkGrid(layout, header.chunks)
    group = zarr.create_group(files, attributes=header.attributes())

    def create(
        variable: Variable, dims: tuple[str, ...], shape: tuple[int, ...], chunks: tuple[int, ...]
    ) -> Any:
        return group.create_array(
            variable.name,
            shape=shape,
            chunks=chunks,
            dtype=str if variable.dtype == "str" else variable.dtype,
            fill_value=variable.fill,
            dimension_names=dims,
            attributes=array_attributes(variable),
            compressors=[ZstdCodec(level=1), Crc32cCodec()],
            config={"write_empty_chunks": True},
        )

    for variable in layout.stored:
        inner = layout.inner_shape(variable)
        shape = grid.shown(layout.shape) + inner
        create(variable, layout.dims + variable.dims, shape, grid.shown(grid.chunks) + inner)
    for variable, values in constants(layout):
        create(variable, variable.dims, values.shape, values.shape)[...] = values
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Consolidated metadata"
        )  # without it, xarray warns instead
        zarr.consolidate_metadata(files)
    return {key: buffer.to_bytes() for key, buffer in files.items()}
