"""Finding chunks that are missing, corrupt or stale, and withdrawing their cells."""

import contextlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from cdrate.foundation.arrays import Mask
from cdrate.foundation.folders import PARTIAL
from cdrate.foundation.wording import some_of
from cdrate.store.attributes import ROOT
from cdrate.store.cells import CellStore, revision_of
from cdrate.store.chunks import Chunk, Envelope
from cdrate.store.format import (
    Constant,
    arrays_metadata,
    constants,
    json_bytes,
    json_in,
    metadata_key,
    same_structure,
)
from cdrate.store.grid import Block
from cdrate.store.layout import DONE, PENDING, STATUS
from cdrate.store.root import Additions, group_metadata

MOST_KEYS_SHOWN = 3


@dataclass
class Damage:
    blocks: dict[Block, list[str]] = field(default_factory=dict)  # the bad chunks of each
    metadata: dict[str, bytes] = field(default_factory=dict)  # what these files should hold
    # Coordinates, with their labels now.
    overwritten: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def keys(self) -> list[str]:
        return [*self.metadata, *(key for keys in self.blocks.values() for key in keys)]

    def summary(self) -> str:
        return f"damaged, stale or missing: {some_of(self.keys, MOST_KEYS_SHOWN)}"


def find_damage(store: CellStore) -> Damage:
    """Reads every chunk once, and decodes only the flags and the coordinates."""
    header = store.header
    damage = Damage()
    if json_in(store.folder.read(ROOT)) is None:
        group = group_metadata(header, Additions.of(store.folder, header))
        damage.metadata[ROOT] = json_bytes(group)
    for name, expected in arrays_metadata(header).items():
        if not same_structure(json_in(store.folder.read(metadata_key(name))), expected):
            damage.metadata[metadata_key(name)] = json_bytes(expected)
    is_relabelled = False
    for constant in constants(header):
        data = store.folder.read(constant.key)
        if not holds(constant, data, header.envelope):
            damage.metadata[constant.key] = constant.content(header)
            if chunk := header.envelope.unsealed(data):
                is_relabelled = True
                with contextlib.suppress(ValueError, RuntimeError):
                    labels = constant.encoding.expand(chunk.frame).tolist()
                    damage.overwritten[constant.variable.name] = labels
    for block in store.grid.blocks():
        keys = bad_chunks(store, block, needs_stamps=is_relabelled and store.codec.is_stamped)
        if keys:
            damage.blocks[block] = keys
    return damage


def holds(constant: Constant, data: bytes | None, envelope: Envelope) -> bool:
    """xarray writes by position, so a user's addition in another order overwrites the labels."""
    chunk = envelope.unsealed(data)
    if chunk is None:
        # Zarr leaves out a chunk that holds only its fill value, such as the one seed 0.
        return data is None and bool(np.all(constant.values == constant.variable.fill))
    try:
        return np.array_equal(constant.encoding.expand(chunk.frame), constant.values)
    except (ValueError, RuntimeError):
        return False


class Promise(NamedTuple):
    """What a block's `done` says of its other chunks, which were written before it."""

    done: Mask
    revision: int
    in_use: bool  # it has a committed cell, or a checkpoint
    # Zarr itself has rewritten the block for a user, and leaves out chunks that hold only fill.
    is_rewritten: bool

    @classmethod
    def of(cls, store: CellStore, block: Block, chunk: Chunk | None) -> Self:
        done = store.codec.values(DONE, block, chunk)
        is_rewritten = store.codec.is_stamped and chunk is not None and chunk.stamp is None
        return cls(done, revision_of(chunk), bool(done.any()), is_rewritten)

    def broken_by(self, chunk: Chunk | None) -> bool:
        """A copy taken during a run can pair a newer `done` with older values."""
        if not self.in_use:
            return False
        if chunk is None:
            return not self.is_rewritten
        if chunk.stamp is None:
            return False
        lacks_cells = np.any(self.done & ~chunk.stamp.held(self.done.shape))
        return chunk.stamp.revision < self.revision or bool(lacks_cells)


def bad_chunks(store: CellStore, block: Block, needs_stamps: bool = False) -> list[str]:
    """They are read in the reverse of the order of writing, so a driver at work is never ahead."""
    layout = store.layout
    bad = []
    for variable in reversed(layout.stored):
        key = store.grid.chunk_key(variable, block)
        data = store.folder.read(key)
        chunk = store.codec.opened(key, data)
        if variable == DONE:  # the first
            promise = Promise.of(store, block, chunk)
        must_open = data is not None or (variable in (DONE, STATUS) and not promise.is_rewritten)
        is_foreign = needs_stamps and chunk is not None and chunk.stamp is None
        if (chunk is None and must_open) or is_foreign or promise.broken_by(chunk):
            bad.append(key)
        elif chunk and layout.progress and variable in layout.variables:
            # A checkpoint vouches for what was written before it, as `done` does.
            is_progress = variable.name == layout.progress
            has_begun = is_progress and bool(store.codec.values(variable, block, chunk).any())
            in_use = promise.in_use or has_begun
            promise = promise._replace(revision=revision_of(chunk), in_use=in_use)
    return bad


def repair(store: CellStore, damage: Damage) -> None:
    for block in damage.blocks:  # first, as wrong labels may be the only sign of wrong values
        withdraw(store, block)
    for key, content in damage.metadata.items():
        store.folder.write(key, content)
    arrays = arrays_metadata(store.header)
    keys = [f"{name}/{key}" for name in arrays for key in store.folder.child(name).keys()]  # noqa: SIM118
    for key in (*keys, *store.folder.entries()):
        if key.endswith(PARTIAL):
            store.folder.delete(key)


def withdraw(store: CellStore, block: Block) -> None:
    """Make a block's cells pending again, and forget their checkpoints."""
    layout = store.layout
    for variable in reversed(layout.stored):
        store.folder.delete(store.grid.chunk_key(variable, block))
    cells = store.grid.shape(block)
    store.write_flags(block, layout.blank(STATUS, cells) + PENDING, layout.blank(DONE, cells))
