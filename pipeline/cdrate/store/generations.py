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
from cdrate.foundation.streams import digest
from cdrate.store.attributes import FORMAT_VERSION, Header, json_text
from cdrate.store.format import json_in, metadata_key
from cdrate.store.grid import choose_chunks
from cdrate.store.layout import Layout
from cdrate.store.location import File, Folder

TEXT_WIDTH = 200
RETIRED = b"This store has changed its shape since it was opened. Open it again."


def next_generation(wanted: Header, old: Header | None, keeps_cells: bool) -> Header:
    """Settle the chunks of a store that replaces `old`, and that may keep all of its cells."""
    layout = wanted.layout
    chunks = choose_chunks(layout)
    checksums = 1
    if old:
        appends = keeps_cells and old.text_width == TEXT_WIDTH and _only_appends(old.layout, layout)
        is_same = appends and chunks == old.chunks
        used = {*old.earlier_chunk_cells, math.prod(old.chunks)}
        # Some decoders pass over a surplus checksum. A cell that checkpoints needs a chunk to itself.
        while math.prod(chunks) in used and not (is_same or layout.progress):
            chunks = (*chunks[:-1], chunks[-1] + 1)
        # A chunk of more cells than any before does not fit an old reader's shape.
        is_larger = appends and math.prod(chunks) > math.prod(old.chunks)
        checksums = old.checksums if is_same or is_larger else old.checksums + 1
        # With one more dimension, slashes would make each old key a folder, which reads as zeros.
        separator = old.separator if len(layout.dims) == len(old.layout.dims) else "."
        wanted = replace(wanted, separator=separator, earlier_chunk_cells=tuple(sorted(used)))
    return replace(
        wanted,
        format=FORMAT_VERSION,
        chunks=chunks,
        checksums=checksums,
        text_width=TEXT_WIDTH,
        # It changes whenever a chunk's name could come to mean other cells.
        generation=digest(json_text(layout), chunks, checksums),
    )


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
                yield f"{name}/{key}", RETIRED


def _only_appends(old: Layout, new: Layout) -> bool:
    axes = (*old.axes, *old.inner)
    return old.dims == new.dims and all(
        np.array_equal(new.axis(axis.name).positions(axis), np.arange(len(axis))) for axis in axes
    )
