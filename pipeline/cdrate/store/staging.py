"""Creating, growing and replacing a store so that a kill at any moment loses nothing.

The new store is built in a hidden work folder beside the old one, and a marker then declares it
complete. From that moment it is the store: whoever finds the marker finishes moving it in.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdrate.foundation.arrays import Ints, Mask
from cdrate.foundation.errors import InputError
from cdrate.store import additions
from cdrate.store.attributes import ROOT, Header, Selection
from cdrate.store.blocks import BlockCodec
from cdrate.store.cells import CellStore, settled_status
from cdrate.store.format import arrays_metadata, constants, json_bytes, metadata_key
from cdrate.store.generations import retired_chunks
from cdrate.store.layout import DONE, STATUS
from cdrate.store.location import File, Folder
from cdrate.store.revising import StudyInStore, selected
from cdrate.store.root import SECOND_COPY, Additions, SavedCopyError, group_metadata

MARKER = "complete.json"
STAGED = "next"
NOWHERE = -1


def work_folder(folder: Folder) -> Folder:
    return folder.sibling(f".{folder.name}.work")


def is_swapping(folder: Folder) -> bool:
    return work_folder(folder).read(MARKER) is not None


def check_ours(folder: Folder) -> None:
    """Refuse any path that holds something other than one of our stores."""
    try:
        if _has_header(folder) or is_swapping(folder) or not folder.entries():
            return
    except NotADirectoryError:
        pass
    if not _has_header(folder):  # unless a swap has just ended
        raise InputError(
            f"{folder} exists and is not a cdrate store, so it is left alone; "
            "choose another path with --store"
        )


def _has_header(folder: Folder) -> bool:
    try:
        return CellStore.at(folder) is not None
    except SavedCopyError:
        raise
    except InputError:  # ours, but unreadable: --overwrite may still replace it
        return True


@dataclass(frozen=True, eq=False)
class StagingPlan:
    """What is to replace a store."""

    header: Header
    requested: Mask  # the cells that are pending unless they are carried over
    sources: Sequence[StudyInStore] = ()  # as the header's layout sees them
    old: CellStore | None = None  # the store as it stands
    discarded: Selection = field(default_factory=dict)  # cells that are not carried over
    # The labels, in their order, with which a user's addition has overwritten some coordinates.
    overwritten: dict[str, list[Any]] = field(default_factory=dict)


def build(folder: Folder, plan: StagingPlan, check_lock: Callable[[], None]) -> CellStore:
    work = work_folder(folder)
    staged = work.child(STAGED)
    before = _members(folder, plan.old)
    try:
        staged.make()
        kept = _additions(plan, staged)
        group = group_metadata(plan.header, kept)
        staged.write_all(_metadata_files(plan.header, group["consolidated_metadata"]["metadata"]))
        staged.write_all(_cell_files(plan))
        if plan.old:
            replaced = before - (kept.members.keys() - set(staged.entries()))
            staged.write_all(list(retired_chunks(folder, staged, sorted(replaced))))
        staged.write(ROOT, json_bytes(group))
    except OSError:
        check_lock()
        staged.clear()  # on a full disk, give the room back
        raise
    members = [name for name in staged.entries() if name != ROOT]
    stale = sorted(before - {*members, *kept.members})
    check_lock()
    work.write(MARKER, json.dumps({"members": members, "stale": stale}).encode())
    finish_swap(folder, check_lock)
    return CellStore(folder, plan.header)


def _members(folder: Folder, old: CellStore | None) -> set[str]:
    if old is None:  # nothing, or a store that cannot be read
        return {name for name in folder.entries() if folder.read(metadata_key(name)) is not None}
    own = {name for name in Additions.of(folder, old.header).members if "/" not in name}
    return own | set(arrays_metadata(old.header))


def _additions(plan: StagingPlan, staged: Folder) -> Additions:
    if plan.old is None:
        return Additions()
    if any(source.store is plan.old for source in plan.sources):
        return additions.carry(plan.old, plan.header, staged, plan.overwritten)
    return additions.discard(plan.old, plan.header)


def _metadata_files(header: Header, members: dict[str, dict]) -> Iterator[File]:
    for name in arrays_metadata(header):
        yield metadata_key(name), json_bytes(members[name])
    for constant in constants(header):
        yield constant.key, constant.content(header)
    yield SECOND_COPY, json_bytes(header.attributes())


def _best_sources(plan: StagingPlan) -> Ints:
    """Return, for each cell, the first source that has the best of it."""
    layout = plan.header.layout
    chosen = np.full(layout.shape, NOWHERE, dtype=np.int32)
    best = np.zeros(layout.shape, dtype=np.int64)
    for number, source in enumerate(plan.sources):
        merit = source.merit()
        chosen[merit > best] = number
        np.maximum(best, merit, out=best)
    chosen[selected(layout, plan.discarded)] = NOWHERE
    return chosen


def _cell_files(plan: StagingPlan) -> Iterator[File]:
    """A block that gets no cell has only its flags; and its whole numbers, if an old reader may look there."""
    codec = BlockCodec(plan.header)
    layout = codec.layout
    variables = layout.stored[::-1]  # `done` comes before the status that it settles
    whole_numbers = [each for each in variables if each.memory_dtype.kind in "biu"]
    of_empty_blocks = whole_numbers if plan.old else (DONE, STATUS)
    best_sources = _best_sources(plan)
    for block in codec.grid.blocks():
        region = codec.grid.region(block)
        chosen = best_sources[region]
        held = chosen != NOWHERE
        for variable in variables if held.any() else of_empty_blocks:
            values = layout.blank(variable, chosen.shape)
            for number in np.unique(chosen[held]):
                within = np.nonzero(chosen == number)
                places = tuple(span.start + at for span, at in zip(region, within, strict=True))
                if plan.sources[number].holds(variable.name):
                    values[within] = plan.sources[number].take(variable.name, places)
            if variable == DONE:
                done = values
            elif variable == STATUS:
                values = settled_status(values, done, plan.requested[region])
            yield codec.file(variable, block, values, int(held.any()), held)


def finish_swap(folder: Folder, check_lock: Callable[[], None]) -> None:
    """Roll a complete build forward, or discard an incomplete one. Users' own files stay."""
    work = work_folder(folder)
    staged = work.child(STAGED)
    marker = work.read(MARKER)
    if marker:
        if staged.read(ROOT) is not None:
            moves = json.loads(marker)
            folder.make()
            folder.delete(ROOT)  # a store without a root cannot be misread
            for name in moves["stale"]:
                folder.child(name).clear()
            for name in (*moves["members"], ROOT):
                check_lock()
                folder.adopt(staged, name)
        work.delete(MARKER)
    staged.clear()
