"""Creating, growing and replacing a store so that a kill at any moment loses nothing.

The new store is built in a hidden work folder beside the old one, and a marker then declares it complete.
From that moment it is the store: whoever finds the marker finishes moving it in.
"""

import json

import numpy as np

from cdrate.foundation.arrays import Array, Ints
from cdrate.foundation.errors import InputError
from cdrate.store.cells import CellStore, inner_positions, requested_mask, settled_status
from cdrate.store.compatibility import origins
from cdrate.store.format import ROOT, Block, Header, metadata_files, our_attributes
from cdrate.store.layout import DONE, PENDING, STATUS, Layout, Variable
from cdrate.store.location import Folder

MARKER = "complete.json"


def work_folder(folder: Folder) -> Folder:
    return folder.sibling(f".{folder.name}.work")


def is_swapping(folder: Folder) -> bool:
    return work_folder(folder).read(MARKER) is not None


def check_ours(folder: Folder) -> None:
    """Refuse any path that holds something other than one of our stores."""
    try:
        if our_attributes(folder.read(ROOT)) or is_swapping(folder) or not folder.entries():
            return
    except NotADirectoryError:
        pass
    if not our_attributes(folder.read(ROOT)):  # unless a swap has just ended
        raise InputError(
            f"{folder} exists and is not a cdrate store, so it is left alone; choose another path with --store"
        )


def build(folder: Folder, header: Header, requested: Layout, old: CellStore | None) -> CellStore:
    """Replace the store by one with this header, carrying over the cells of `old`."""
    work = work_folder(folder)
    staged, files = work.child("next"), metadata_files(header)
    try:
        for key, content in files.items():
            staged.write(key, content)
        new = CellStore(staged, files[ROOT])
        wanted = requested_mask(new.layout, requested)
        sources = origins(new.layout, old.layout) if old else []
        for block in header.blocks():
            flags = _carry_over(new, block, old, sources) if old else {}
            asked = wanted[header.region(block)]
            done = flags.get(DONE, np.zeros_like(asked))
            new.write_flags(block, settled_status(flags.get(STATUS, PENDING), done, asked), done)
    except OSError:
        staged.clear()  # on a full disk, give the room back
        raise
    members = sorted({key.partition("/")[0] for key in files} - {ROOT})
    previous = json.loads(folder.read(ROOT) or "{}").get("consolidated_metadata") or {}
    stale = [name for name in previous.get("metadata", {}) if name not in members and name.isidentifier()]
    work.write(MARKER, json.dumps({"members": members, "stale": stale}).encode())
    finish_swap(folder)
    return CellStore(folder, files[ROOT])


def _carry_over(new: CellStore, block: Block, old: CellStore, sources: list[Ints]) -> dict[Variable, Array]:
    """Copy the old cells that fall in a block, by label. Returns their flags, for the caller to write."""
    within = [source[span] for source, span in zip(sources, new.header.region(block), strict=True)]
    taken, placed = [at[at >= 0] for at in within], np.ix_(*(np.flatnonzero(at >= 0) for at in within))
    signs_of_life = [DONE, *([old.layout.variable(old.layout.progress)] if old.layout.progress else [])]
    if not all(map(len, taken)) or not any(old.gather(sign, taken).any() for sign in signs_of_life):
        return {}
    flags = {}
    for variable in new.layout.stored:
        values, widened = (new.layout.blank(variable, tuple(map(len, at))) for at in (within, taken))
        widened[(..., *inner_positions(new.layout, old.layout, variable))] = old.gather(variable, taken)
        values[placed] = widened
        if variable in (DONE, STATUS):
            flags[variable] = values
        else:
            new.write(variable, block, values)
    return flags


def finish_swap(folder: Folder) -> None:
    """Roll a complete build forward, or discard an incomplete one. Users' own files in the store stay."""
    work = work_folder(folder)
    staged = work.child("next")
    if marker := work.read(MARKER):
        if staged.read(ROOT) is not None:
            plan = json.loads(marker)
            folder.delete(ROOT)  # a store without a root cannot be misread
            for name in plan["stale"]:
                folder.child(name).clear()
            for name in (*plan["members"], ROOT):
                folder.adopt(staged, name)
        work.delete(MARKER)
    staged.clear()
