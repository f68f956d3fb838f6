"""The store's format: its metadata, and the chunks that all of a cell's variables share."""

import itertools
import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import digest
from cdrate.store.layout import Layout, Variable
from cdrate.store.location import Folder

FORMAT_VERSION = 1
ROOT = "zarr.json"
CHUNK_CELLS = 4096
CHUNK_BYTES = 2**24
Block = tuple[int, ...]  # a chunk's position along every axis of the layout


@dataclass(frozen=True)
class Header:
    """The root's attributes. They are the store's truth: coordinates can be written again from them."""

    layout: Layout
    chunks: tuple[int, ...]
    study: dict[str, Any]
    versions: list[dict[str, str]]  # every environment that has added cells
    theory: dict[str, Any]
    complete: bool = False

    @property
    def generation(self) -> str:
        """Changes whenever a chunk's name could come to mean other cells."""
        return digest(self.layout.to_json(), self.chunks)

    def attributes(self) -> dict[str, Any]:
        """Nested values are JSON text, which xarray can carry into any other format."""
        nested = {
            "study": self.study,
            "versions": self.versions,
            "theory": self.theory,
            "layout": self.layout.to_json() | {"chunks": self.chunks},
        }
        return {
            "cdrate_format": FORMAT_VERSION,
            "name": self.study["name"],
            "state": "complete" if self.complete else "partial",  # for readers without cdrate
            "experiment": self.layout.experiment,
            "numerics": self.layout.numerics,
            "generation": self.generation,
            **{key: json.dumps(value, sort_keys=True) for key, value in nested.items()},
        }

    @classmethod
    def from_root(cls, root: bytes, where: Folder) -> "Header":
        attributes = our_attributes(root)
        if attributes is None:
            raise InputError(f"{where}: not a cdrate store; name a folder that `cdrate run` wrote")
        if attributes["cdrate_format"] != FORMAT_VERSION:
            raise InputError(
                f"{where}: the store has format {attributes['cdrate_format']}, from a newer cdrate; this one "
                f"reads format {FORMAT_VERSION}: upgrade cdrate"
            )
        try:
            nested = {key: json.loads(attributes[key]) for key in ("study", "versions", "theory")}
            layout = json.loads(attributes["layout"])
            chunks = tuple(layout.pop("chunks"))
            return cls(Layout.from_json(layout), chunks, complete=attributes.get("state") == "complete", **nested)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{where}: the attributes in its {ROOT} are damaged; restore that file") from None

    def blocks(self) -> Iterator[Block]:
        counts = (-(-length // chunk) for length, chunk in zip(self.layout.shape, self.chunks, strict=True))
        return itertools.product(*map(range, counts))

    def region(self, block: Block) -> tuple[slice, ...]:
        spans = zip(block, self.chunks, self.layout.shape, strict=True)
        return tuple(slice(at * chunk, min((at + 1) * chunk, length)) for at, chunk, length in spans)

    def shown(self, per_axis: tuple[Any, ...]) -> tuple[Any, ...]:
        """Drop the entries of axes that have no dimension."""
        return tuple(entry for entry, axis in zip(per_axis, self.layout.axes, strict=True) if axis.shown)

    def chunk_key(self, variable: Variable, block: Block) -> str:
        return "/".join([variable.name, "c", *map(str, self.shown(block)), *"0" * len(variable.dims)])

    def constants(self) -> dict[str, tuple[Variable, Array]]:
        """Coordinates and spelled-out definitions. Each is one chunk, and `dims` lists all its dimensions."""
        layout, found = self.layout, {}
        for axis in (*layout.axes, *layout.inner):
            if axis.shown and axis.indexed:
                labels = axis.array()
                dtype = str(labels.dtype) if axis.numeric else "str"
                found[axis.name] = Variable(axis.name, axis.long_name, (axis.name,), dtype), labels
        for name, variable in layout.spelled_out.items():
            axis = layout.axis(name)
            values = np.array([axis.definitions[label] for label in axis.labels])
            whole = replace(variable, dims=(name, *variable.dims))
            found[variable.name] = (whole, values) if axis.shown else (variable, values[0])
        return found


def our_attributes(root: bytes | None) -> dict[str, Any] | None:
    try:
        attributes = json.loads(root or b"")["attributes"]
        return attributes if "cdrate_format" in attributes else None
    except (ValueError, KeyError, TypeError):
        return None


def choose_chunks(layout: Layout) -> tuple[int, ...]:
    """Thousands of cells, seeds first. Cells that checkpoint get a chunk each, so one never rewrites another."""
    room = 1 if layout.progress else max(1, min(CHUNK_CELLS, CHUNK_BYTES // layout.cell_bytes))
    chunks = []
    for length in reversed(layout.shape):
        chunks.append(math.ceil(length / math.ceil(length / room)))
        room //= chunks[-1]
    return tuple(reversed(chunks))


def metadata_files(header: Header) -> dict[str, bytes]:
    """Each array's metadata, the chunks of the constants, and a root with all of it consolidated."""
    files: dict[str, Any] = {}
    layout, group = header.layout, zarr.create_group(files, attributes=header.attributes())

    def create(variable: Variable, dims: tuple[str, ...], shape: tuple[int, ...], chunks: tuple[int, ...]) -> Any:
        attributes: dict[str, Any] = {"long_name": variable.long_name}
        if variable.flags:
            attributes["flag_values"] = list(range(len(variable.flags)))
            attributes["flag_meanings"] = " ".join(variable.flags)
        return group.create_array(
            variable.name,
            shape=shape,
            chunks=chunks,
            dtype=str if variable.dtype == "str" else variable.dtype,
            fill_value=variable.fill,
            dimension_names=dims,
            attributes=attributes,
            compressors=[ZstdCodec(level=1), Crc32cCodec()],
            config={"write_empty_chunks": True},
        )

    for variable in layout.stored:
        inner = layout.inner_shape(variable)
        shape, chunks = header.shown(layout.shape) + inner, header.shown(header.chunks) + inner
        create(variable, layout.dims + variable.dims, shape, chunks)
    for variable, values in header.constants().values():
        create(variable, variable.dims, values.shape, values.shape)[...] = values
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")  # without it, xarray warns instead
        zarr.consolidate_metadata(files)
    return {key: buffer.to_bytes() for key, buffer in files.items()}
