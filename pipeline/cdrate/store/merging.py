"""Joining stores of one study, such as the parts that a job array wrote."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from cdrate.foundation.errors import DamagedStoreError, InputError, warn
from cdrate.store import staging
from cdrate.store.agreement import refuse_disagreement
from cdrate.store.attributes import Environment, Header, Json
from cdrate.store.cells import CellStore
from cdrate.store.code import has_own_code, with_code_of
from cdrate.store.compatibility import differences, listed, merge, with_variable
from cdrate.store.damage import find_damage
from cdrate.store.generations import next_generation
from cdrate.store.layout import DONE, FAULT, NOT_REQUESTED, STATUS, Layout
from cdrate.store.migrations import corrections_of, fault_names, fault_variable, faults_in
from cdrate.store.request import cells_of
from cdrate.store.revising import StudyInStore, selected
from cdrate.store.writer import StoreWriter

EDITED = (
    "After an edit, run every part again with --keep or a redo, and merge them into a new store"
)
PAIRED = "paired"  # among a layout's fixed values: one entry for each setting
# From the predictions so far, a part's, and its layout, to those that the whole holds.
TheoryMerger = Callable[[Json, Json, Layout], Json]


def merge_into(
    writer: StoreWriter, parts: Sequence[CellStore], merged_theory: TheoryMerger
) -> None:
    """A store that is there already keeps its cells, and gains those of the parts."""
    old = writer.existing()
    stores = [old, *parts] if old else list(parts)
    layout = joint_layout(stores)
    if old:
        writer.mend(old)
    sources = [_source(store, layout) for store in stores]
    if has_own_code(layout):
        refuse_disagreement(sources, layout)
    if any(FAULT in source.revised for source in sources):
        layout = with_variable(layout, fault_variable(layout))
        sources = [replace(source, wanted=layout) for source in sources]
    wanted = _joint_header(sources, layout, merged_theory)
    header = next_generation(wanted, old.header if old else None, keeps_cells=True)
    requested = np.zeros(layout.shape, dtype=bool)
    for source in sources:
        requested |= source.in_study(_named(source))
    writer.replace_with(staging.StagingPlan(header, requested, sources, old))
    if not (requested & ~writer.store.whole(DONE)).any():
        writer.finish()


def joint_layout(stores: Sequence[CellStore]) -> Layout:
    layout, *others = _with_every_setting(stores)
    for store, part in zip(stores[1:], others, strict=True):
        changes = differences(layout, part)
        if changes:
            is_an_edit = not differences(with_code_of(part, layout), part)
            fix = EDITED if is_an_edit else "Merge only stores of one study"
            raise InputError(
                f"{store.folder} holds results of other settings than {stores[0].folder}: "
                f"{listed(changes)}. {fix}"
            )
        if layout.stream_code != store.layout.stream_code:
            raise InputError(
                f"only one of {stores[0].folder} and {store.folder} has kept cells of earlier code, "
                "whose random streams it goes on using; compute the same labels again in both"
            )
        layout = merge(layout, part, "the merged store")
    return layout


def _with_every_setting(stores: Sequence[CellStore]) -> list[Layout]:
    """Return their layouts with the settings in one order. One that a part lacks is at its default there."""
    layouts = [store.layout for store in stores]
    widest_first = sorted(layouts, key=lambda layout: -len(layout.axes))
    every = {axis.name: axis for layout in widest_first for axis in layout.axes}
    every["seed"] = every.pop("seed")  # last
    defaults = _defaults(stores)
    paired = {
        name: each for layout in layouts for name, each in layout.fixed.get(PAIRED, {}).items()
    }
    completed = []
    for layout in layouts:
        lacking = {
            name: replace(every[name], labels=[default], shown=False, definitions={})
            for name, default in defaults.items()
            if name in every
        }
        own = lacking | {axis.name: axis for axis in layout.axes}
        axes = [
            replace(own[name], default=defaults.get(name, own[name].default))
            for name in every
            if name in own
        ]
        fixed = layout.fixed | (
            {PAIRED: paired | layout.fixed[PAIRED]} if PAIRED in layout.fixed else {}
        )
        completed.append(replace(layout, axes=tuple(axes), fixed=fixed))
    return completed


def _defaults(stores: Sequence[CellStore]) -> Json:
    return {name: value for store in stores for name, value in store.header.defaults.items()}


def _source(store: CellStore, layout: Layout) -> StudyInStore:
    damage = find_damage(store)
    is_checked = set(fault_names(store.layout)) <= set(store.header.corrections)
    if damage.keys and not is_checked:
        raise DamagedStoreError(
            f"{store.folder}: {damage.summary()}; run its study again before merging it"
        )
    if damage.blocks:
        warn(f"{store.folder}: {damage.summary()}; the cells in those chunks are left out")
    faults = faults_in(store, damage.blocks)
    return StudyInStore(store, layout, damage.blocks, {} if faults is None else {FAULT: faults})


def _named(source: StudyInStore) -> np.ndarray:
    """A shard answers for its study's whole grid, so that one which is missing shows as pending."""
    store = source.store
    if store.header.shard:
        grid = {axis.name: list(axis.labels) for axis in store.header.shard_grid}
        cells = cells_of(store.header.study, store.layout)
        return cells & selected(store.layout, grid) if grid else cells
    return store.whole(STATUS, source.damaged) != NOT_REQUESTED


def _joint_header(
    sources: Sequence[StudyInStore], layout: Layout, merged_theory: TheoryMerger
) -> Header:
    stores = [source.store for source in sources]
    theory: Json = {}
    versions: list[Environment] = []
    for store in stores:
        theory = merged_theory(theory, store.header.theory, layout)
        versions += [version for version in store.header.versions if version not in versions]
    return Header(
        layout,
        stores[-1].header.study,
        versions,
        theory,
        corrections=corrections_of(layout),
        defaults=_defaults(stores),
        unrepeatable=frozenset().union(*(store.header.unrepeatable for store in stores)),
        added=tuple(dict.fromkeys(name for source in sources for name in source.added)),
    )
