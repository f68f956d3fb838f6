"""The header of a store's next generation, such that no reader of an earlier one can misread it.

A Dataset that xarray opened keeps the metadata of that moment, and looks chunks up by position. So
whenever a chunk's name may come to mean other cells, chunks get one more checksum than before, and a
size that they have never had. An old reader then fails to decode them, and raises.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from cdrate.foundation.folders import PARTIAL
from cdrate.store.attributes import FORMAT_VERSION, Header, generation_of
from cdrate.store.blocks import File
from cdrate.store.format import json_in, metadata_key
from cdrate.store.grid import choose_chunks
from cdrate.store.layout import Layout
from cdrate.store.location import Folder

TEXT_WIDTH = 200
RETIRED = b"This store has changed its shape since it was opened. Open it again."


def first_generation(wanted: Header, replaced: Header | None, longest_text: int = 0) -> Header:
    """For a store whose chunks' names do not mean the cells that they did."""
    chunks = choose_chunks(wanted.layout)
    text_width = max(TEXT_WIDTH, longest_text)
    if replaced is None:
        return _settled(wanted, chunks, 1, text_width)
    used = (*replaced.earlier_chunk_cells, math.prod(replaced.chunks))
    # Some decoders pass over a surplus checksum. A cell that checkpoints needs a chunk to itself.
    while math.prod(chunks) in used and not wanted.layout.progress:
        chunks = (*chunks[:-1], chunks[-1] + 1)
    # With one more dimension, slashes would make each old key a folder, which reads as zeros.
    is_reshaped = len(wanted.layout.dims) != len(replaced.layout.dims)
    wanted = replace(
        wanted,
        separator="." if is_reshaped else replaced.separator,
        earlier_chunk_cells=tuple(sorted(set(used))),
    )
    return _settled(wanted, chunks, replaced.checksums + 1, text_width)


def next_generation(wanted: Header, old: Header, longest_text: int) -> Header:
    text_width = max(TEXT_WIDTH, old.text_width, longest_text)
    header = first_generation(wanted, old, text_width)
    if text_width != old.text_width or not _only_appends(old.layout, wanted.layout):
        return header
    if choose_chunks(wanted.layout) == old.chunks:
        return _settled(header, old.chunks, old.checksums, text_width)
    # A chunk of more cells than any before does not fit an old reader's shape.
    is_larger = math.prod(header.chunks) > math.prod(old.chunks)
    return _settled(header, header.chunks, old.checksums, text_width) if is_larger else header


def retired_chunks(old: Folder, staged: Folder, names: Iterable[str]) -> Iterator[File]:
    """Yield files that no decoder accepts, for the old keys of these arrays that would read as zeros."""
    for name in names:
        data_type = (json_in(old.read(metadata_key(name))) or {}).get("data_type")
        if not str(data_type).startswith(("bool", "int", "uint")):
            continue  # a missing chunk reads as NaN, or as no text
        current = staged.child(name).keys()
        taken = {str(place) for key in current for place in (key, *PurePosixPath(key).parents)}
        for key in old.child(name).keys():  # noqa: SIM118
            if key[:2] in ("c/", "c.") and key not in taken and not key.endswith(PARTIAL):
                yield File(f"{name}/{key}", RETIRED)


def _settled(wanted: Header, chunks: tuple[int, ...], checksums: int, text_width: int) -> Header:
    return replace(
        wanted,
        format=FORMAT_VERSION,
        chunks=chunks,
        checksums=checksums,
        text_width=text_width,
        generation=generation_of(wanted.layout, chunks, checksums),
    )


def _only_appends(old: Layout, new: Layout) -> bool:
    axes = (*old.axes, *old.inner)
    return old.dims == new.dims and all(
        np.array_equal(new.axis(axis.name).positions(axis), np.arange(len(axis))) for axis in axes
    )
