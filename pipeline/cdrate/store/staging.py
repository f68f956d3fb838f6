"""Creating, growing and replacing a store so that a kill at any moment loses nothing.

The new store is built in a hidden work folder beside the old one, and a marker then declares it
complete. From that moment it is the store: whoever finds the marker finishes moving it in.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import InputError
from cdrate.store import additions
from cdrate.store.attributes import ROOT, Header, Selection
from cdrate.store.blocks import File
from cdrate.store.carrying import Carrier, CellSource
from cdrate.store.cells import CellStore
from cdrate.store.format import arrays_metadata, constants, json_bytes, metadata_key
from cdrate.store.generations import retired_chunks
from cdrate.store.location import Folder
from cdrate.store.root import SECOND_COPY, Additions, SavedCopyError, group_metadata

MARKER = "complete.json"
STAGED = "next"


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
    sources: Sequence[CellSource] = ()
    old: CellStore | None = None  # the store as it stands
    discarded: Selection = field(default_factory=dict)  # cells that are not carried over
    # The labels, in their order, with which a user's addition has overwritten some coordinates.
    overwritten: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def keeps_old(self) -> bool:
        return any(source.store is self.old for source in self.sources)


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
    if plan.keeps_old:
        return additions.carry(plan.old, plan.header, staged, plan.overwritten)
    return additions.discard(plan.old, plan.header)


def _metadata_files(header: Header, members: dict[str, dict]) -> Iterator[File]:
    for name in arrays_metadata(header):
        yield File(metadata_key(name), json_bytes(members[name]))
    for constant in constants(header):
        yield File(constant.key, constant.content(header))
    yield File(SECOND_COPY, json_bytes(header.attributes()))


def _cell_files(plan: StagingPlan) -> Iterator[File]:
    carrier = Carrier(plan.header, plan.sources, plan.discarded)
    for block in plan.header.grid.blocks():
        yield from carrier.files(block, plan.requested)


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
