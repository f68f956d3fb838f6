"""Finding chunks that are missing or corrupt, and withdrawing their cells so that they are computed again."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cdrate.store.adapter import checksum_holds
from cdrate.store.attributes import ROOT
from cdrate.store.cells import CellStore
from cdrate.store.format import Block, metadata_files
from cdrate.store.layout import DONE, PENDING, STATUS
from cdrate.store.location import PARTIAL


@dataclass
class Damage:
    blocks: dict[Block, list[str]] = field(default_factory=dict)  # the bad chunks of each
    metadata: dict[str, bytes] = field(default_factory=dict)  # what these files should hold

    @property
    def keys(self) -> list[str]:
        return [*self.metadata, *(key for keys in self.blocks.values() for key in keys)]

    def summary(self) -> str:
        more = f" and {len(self.keys) - 3} more" if len(self.keys) > 3 else ""
        return f"damaged or missing: {', '.join(self.keys[:3])}{more}"


def find_damage(store: CellStore) -> Damage:
    """Reads every chunk once, and decodes only the flags."""
    layout, header, grid, damage = store.layout, store.header, store.grid, Damage()
    for key, content in metadata_files(header).items():
        stored = store.folder.read(key)
        if stored is None or (not key.endswith(ROOT) and not checksum_holds(stored)):
            damage.metadata[key] = content
    for block in grid.blocks():
        # Flags first: a driver at work writes them last, so they never promise more than is there.
        in_use = not store.is_sound(DONE, block) or bool(store.read(DONE, block).any())
        if layout.progress and not in_use:
            progress = layout.variable(layout.progress)
            in_use = store.is_sound(progress, block) and bool(store.read(progress, block).any())
        for variable in layout.stored:
            key = grid.chunk_key(variable, block)
            chunk = store.folder.read(key)
            expected = in_use or variable in (DONE, STATUS)
            if expected if chunk is None else not checksum_holds(chunk):
                damage.blocks.setdefault(block, []).append(key)
    return damage


def repair(store: CellStore, damage: Damage) -> None:
    for key, content in damage.metadata.items():
        store.folder.write(key, content)
    for block, keys in damage.blocks.items():
        withdraw(store, block, keys)
    for key in store.folder.keys():  # noqa: SIM118
        if key.endswith(PARTIAL):
            store.folder.delete(key)


def withdraw(store: CellStore, block: Block, bad_keys: Iterable[str] = ()) -> None:
    """Make a block's cells pending again."""
    layout = store.layout
    doomed = [DONE, STATUS]
    if layout.progress:  # a continued cell builds on all its variables; its progress goes first
        doomed += reversed(layout.variables)
    for key in (*(store.grid.chunk_key(variable, block) for variable in doomed), *bad_keys):
        store.folder.delete(key)
    cells = store.grid.shape(block)
    store.write_flags(block, layout.blank(STATUS, cells) + PENDING, layout.blank(DONE, cells))
