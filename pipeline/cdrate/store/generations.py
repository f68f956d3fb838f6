"""The header of a store's next generation, such that no reader of an earlier one can misread it.

A Dataset that xarray opened keeps the metadata of that moment, and looks chunks up by position. So
whenever a chunk's name may come to mean other cells, chunks get one more checksum than before: an
old reader then fails to decompress them, and raises.
"""

import math
from dataclasses import replace

import numpy as np

from cdrate.store.attributes import FORMAT_VERSION, Header, generation_of
from cdrate.store.grid import choose_chunks
from cdrate.store.layout import Layout

TEXT_WIDTH = 200


def first_generation(wanted: Header, replaced: Header | None, longest_text: int = 0) -> Header:
    """For a store that keeps no cell of the one that it replaces."""
    checksums = replaced.checksums + 1 if replaced else 1
    return _settled(wanted, checksums, max(TEXT_WIDTH, longest_text))


def next_generation(wanted: Header, old: Header, longest_text: int) -> Header:
    chunks = choose_chunks(wanted.layout)
    # A chunk of more cells than any before is safe too: it does not fit an old reader's shape.
    is_safe = chunks == old.chunks or math.prod(chunks) > math.prod(old.chunks)
    text_width = max(TEXT_WIDTH, old.text_width, longest_text)
    if is_safe and text_width == old.text_width and _only_appends(old.layout, wanted.layout):
        return _settled(wanted, old.checksums, text_width)
    return _settled(wanted, old.checksums + 1, text_width)


def _settled(wanted: Header, checksums: int, text_width: int) -> Header:
    chunks = choose_chunks(wanted.layout)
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
