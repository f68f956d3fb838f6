"""The store's format: the Zarr metadata and the coordinates that a header implies."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array
from cdrate.store.attributes import ROOT, Header, Json
from cdrate.store.chunks import ZSTD_LEVEL, Chunk, Encoding, Envelope
from cdrate.store.layout import Layout, Variable

# Second names for dimensions that `Dataset.sel` would take for its own keyword.
ALIASES = {"method": "algorithm"}
# The metadata that decoding rests on.
STRUCTURE = ("shape", "data_type", "chunk_grid", "chunk_key_encoding", "codecs")


class Constant(NamedTuple):
    """A coordinate or a spelled-out definition. It is one chunk."""

    variable: Variable  # its `dims` lists all its dimensions
    values: Array

    @property
    def key(self) -> str:
        return "/".join([self.variable.name, "c", *"0" * self.values.ndim])

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.values.shape, self.variable.dtype, self.variable.fill)

    def content(self, header: Header) -> bytes:
        return header.envelope.sealed(Chunk(self.encoding.compress(self.values), None))


def constants(header: Header) -> Iterator[Constant]:
    layout = header.layout
    for axis in (*layout.axes, *layout.inner):
        if axis.shown and axis.indexed:
            labels = axis.array()
            dtype = str(labels.dtype) if axis.numeric else "str"
            yield Constant(Variable(axis.name, axis.long_name, (axis.name,), dtype), labels)
    for name, variable in layout.spelled_out.items():
        axis = layout.axis(name)
        values = np.array([axis.definitions[label] for label in axis.labels])
        if axis.shown:
            yield Constant(replace(variable, dims=(name, *variable.dims)), values)
        else:
            yield Constant(variable, values[0])
    yield from _further_labels(header)


def _further_labels(header: Header) -> Iterator[Constant]:
    """Yield the coordinates that are no dimension's own: aliases, and labels of positions within a cell."""
    layout = header.layout
    if header.format > 1:
        yield from aliases(layout)
    for axis in layout.inner:
        if axis.coordinate not in ("", axis.name):
            labels = np.array(axis.labels)
            dtype = labels.dtype.str if labels.dtype.kind == "U" else labels.dtype.name
            yield Constant(Variable(axis.coordinate, axis.long_name, (axis.name,), dtype), labels)


def aliases(layout: Layout) -> Iterator[Constant]:
    """Their text has a fixed width, as xarray can align other text only where it is an index."""
    for name, alias in ALIASES.items():
        if name in layout.dims and not (layout.has_axis(alias) or layout.has_variable(alias)):
            axis = layout.axis(name)
            labels = np.array(axis.labels)
            yield Constant(Variable(alias, axis.long_name, (name,), labels.dtype.str), labels)


def encoding_of(header: Header, variable: Variable) -> Encoding:
    """For a variable of the cells. Its shape has every axis of the layout, shown or not."""
    shape = header.chunks + header.layout.inner_shape(variable)
    is_fixed_text = variable.dtype == "str" and header.text_width
    dtype = f"<U{header.text_width}" if is_fixed_text else variable.dtype
    return Encoding(shape, dtype, variable.fill)


def array_attributes(variable: Variable) -> Json:
    """Flags follow the CF convention."""
    attributes: Json = {"long_name": variable.long_name}
    if variable.flags:
        attributes["flag_values"] = list(range(len(variable.flags)))
        attributes["flag_meanings"] = " ".join(variable.flags)
    return attributes


def arrays_metadata(header: Header) -> dict[str, Json]:
    """Each array's zarr.json, by the array's name."""
    layout = header.layout
    grid = header.grid
    further = list(_further_labels(header))
    arrays = {}
    for variable in layout.stored:
        inner = layout.inner_shape(variable)
        encoding = replace(encoding_of(header, variable), shape=grid.shown(grid.chunks) + inner)
        with_cells = replace(variable, dims=layout.dims + variable.dims)
        metadata = _array(with_cells, grid.shown(layout.shape) + inner, encoding, header.envelope)
        metadata["chunk_key_encoding"]["configuration"]["separator"] = header.separator
        names = [each.variable.name for each in further if each.variable.dims[0] in with_cells.dims]
        if names:
            metadata["attributes"]["coordinates"] = " ".join(names)
        arrays[variable.name] = metadata
    for constant in constants(header):
        arrays[constant.variable.name] = _array(
            constant.variable, constant.values.shape, constant.encoding, header.envelope
        )
    return arrays


def compressors(envelope: Envelope) -> list[Json]:
    zstd = {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": False}}
    gzip = [{"name": "gzip", "configuration": {"level": 0}}] if envelope.has_gzip else []
    return [zstd, *gzip, *({"name": "crc32c"} for _ in range(envelope.checksums))]


def _array(
    variable: Variable, shape: tuple[int, ...], encoding: Encoding, envelope: Envelope
) -> Json:
    dtype = np.dtype(encoding.dtype)
    data_type: str | Json = dtype.name
    serialiser: Json = {"name": "bytes", "configuration": {"endian": "little"}}
    fill = "" if encoding.is_text else dtype.type(encoding.fill).item()
    if encoding.dtype == "str":
        data_type = "string"
        serialiser = {"name": "vlen-utf8", "configuration": {}}
    elif encoding.is_text:
        length = {"length_bytes": dtype.itemsize}
        data_type = {"name": "fixed_length_utf32", "configuration": length}
    elif dtype.itemsize == 1:
        serialiser = {"name": "bytes"}
    return {
        "shape": list(shape),
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(encoding.shape)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": "NaN" if isinstance(fill, float) and math.isnan(fill) else fill,
        "codecs": [serialiser, *compressors(envelope)],
        "attributes": array_attributes(variable),
        "dimension_names": list(variable.dims),
        "zarr_format": 3,
        "node_type": "array",
        "storage_transformers": [],
    }


def same_structure(stored: Json | None, expected: Json) -> bool:
    return stored is not None and all(stored.get(key) == expected[key] for key in STRUCTURE)


def metadata_key(name: str) -> str:
    return f"{name}/{ROOT}"


def json_bytes(content: Json) -> bytes:
    return json.dumps(content, indent=2).encode()


def json_in(data: bytes | None) -> Json | None:
    """None unless it holds a JSON object."""
    try:
        content = json.loads(data or b"")
    except ValueError:
        return None
    return content if isinstance(content, dict) else None
