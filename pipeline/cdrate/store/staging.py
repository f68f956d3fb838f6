"""Creating, growing and replacing a store so that a kill at any moment loses nothing.

The new store is built in a hidden work folder beside the old one, and a marker then declares it complete.
From that moment it is the store: whoever finds the marker finishes moving it in.
"""

import json
from collections.abc import Mapping

import numpy as np

from cdrate.foundation.arrays import Array, Ints
from cdrate.foundation.errors import InputError
from cdrate.store.attributes import ROOT, Header, our_attributes
from cdrate.store.cells import CellStore, inner_positions, requested_mask, settled_status
from cdrate.store.compatibility import origins
from cdrate.store.format import Block, metadata_files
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


def build(
    folder: Folder,
    header: Header,
    requested: Layout,
    old: CellStore | None,
    revised: Mapping[str, Array] = {},
) -> CellStore:
    """Replace the store by one with this header, carrying over the cells of `old`.

    `revised` holds one-value-a-cell variables, in the old layout, that take the place of the stored ones.
    """
    work = work_folder(folder)
    staged, files = work.child("next"), metadata_files(header)
    try:
        for key, content in files.items():
            staged.write(key, content)
        new = CellStore(staged, files[ROOT])
        wanted = requested_mask(new.layout, requested)
        sources = origins(header.layout, old.layout) if old else {}
        for block in new.grid.blocks():
            flags = _carry_over(new, block, old, sources, revised) if old else {}
            asked = wanted[new.grid.region(block)]
            done = flags.get(DONE, np.zeros_like(asked))
            new.write_flags(block, settled_status(flags.get(STATUS, PENDING), done, asked), done)
    except OSError:
        staged.clear()  # on a full disk, give the room back
        raise
    members = sorted({key.partition("/")[0] for key in files} - {ROOT})
    previous = json.loads(folder.read(ROOT) or "{}").get("consolidated_metadata") or {}
    stale = [
        name for name in previous.get("metadata", {}) if name not in members and name.isidentifier()
    ]
    work.write(MARKER, json.dumps({"members": members, "stale": stale}).encode())
    finish_swap(folder)
    return CellStore(folder, files[ROOT])


def _carry_over(
    new: CellStore,
    block: Block,
    old: CellStore,
    sources: dict[str, Ints],
    revised: Mapping[str, Array],
) -> dict[Variable, Array]:
    """Copy the old cells that fall in a block, by label. Returns their flags, for the caller to write."""
    spans = zip(sources.items(), new.grid.region(block), strict=True)
    within = {name: source[span] for (name, source), span in spans}
    taken = {name: at[at >= 0] for name, at in within.items()}
    placed = np.ix_(*(np.flatnonzero(at >= 0) for at in within.values()))
    signs_of_life = [
        DONE,
        *([old.layout.variable(old.layout.progress)] if old.layout.progress else []),
    ]
    if not all(map(len, taken.values())) or not any(
        old.gather(sign, taken).any() for sign in signs_of_life
    ):
        return {}
    flags = {}
    for variable in new.layout.stored:
        values = new.layout.blank(variable, new.grid.shape(block))
        if variable.name in revised:
            known = np.ix_(*(taken[axis.name] for axis in old.layout.axes))
            values[placed] = revised[variable.name][known].reshape(
                [len(at) for at in taken.values()]
            )
        elif old.layout.has_variable(variable.name):
            widened = values[placed]
            widened[(..., *inner_positions(new.layout, old.layout, variable))] = old.gather(
                variable, taken
            )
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
