"""Joining stores of one study, such as the parts that a job array wrote."""

from collections.abc import Callable, Sequence

import numpy as np

from cdrate.foundation.errors import DamagedStoreError, InputError, warn
from cdrate.store import staging
from cdrate.store.attributes import Environment, Header, Json
from cdrate.store.carrying import CellSource, longest_text, relaid
from cdrate.store.cells import CellStore
from cdrate.store.code import has_own_code, with_code_of
from cdrate.store.comparing import disagreements
from cdrate.store.compatibility import differences, listed, merge, with_variable
from cdrate.store.corrections import Correction, fault_variable, faults_in
from cdrate.store.damage import find_damage
from cdrate.store.generations import first_generation, next_generation
from cdrate.store.layout import DONE, NOT_REQUESTED, STATUS, Layout
from cdrate.store.revising import StudyInStore
from cdrate.store.writer import StoreWriter

EDITED = (
    "After an edit, run every part again with --keep or a redo, and merge them into a new store"
)
MOST_COMPARED = 1000  # cells that two stores both hold
# From the predictions so far, a part's, and its layout, to those that the whole holds.
TheoryMerger = Callable[[Json, Json, Layout], Json]


def merge_into(
    writer: StoreWriter,
    parts: Sequence[CellStore],
    corrections: Sequence[Correction],
    merged_theory: TheoryMerger,
) -> None:
    """A store that is there already keeps its cells, and gains those of the parts."""
    old = writer.existing()
    stores = [old, *parts] if old else list(parts)
    layout = joint_layout(stores)
    if old:
        writer.mend(old)
    sources = [_source(store, corrections) for store in stores]
    if has_own_code(layout):
        for source in sources[1:]:
            _warn_of_conflicts(sources[0], source, layout)
    if any(source.faults is not None for source in sources):
        layout = with_variable(layout, fault_variable(corrections))
    wanted = _joint_header(stores, layout, corrections, merged_theory)
    width = max(map(longest_text, sources))
    header = first_generation(wanted, None, width)
    if old:
        header = next_generation(wanted, old.header, width)
    requested = np.zeros(layout.shape, dtype=bool)
    for source in sources:
        requested |= relaid(_named(source), source.store.layout, layout)
    writer.replace_with(staging.StagingPlan(header, requested, sources, old))
    store = writer.store
    if not (requested & ~store.whole(DONE)).any():
        writer.finish()


def joint_layout(stores: Sequence[CellStore]) -> Layout:
    layout = stores[0].layout
    for store in stores[1:]:
        changes = differences(layout, store.layout)
        if changes:
            is_an_edit = not differences(with_code_of(store.layout, layout), store.layout)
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
        layout = merge(layout, store.layout, "the merged store")
    return layout


def _source(store: CellStore, corrections: Sequence[Correction]) -> CellSource:
    damage = find_damage(store)
    is_checked = {each.name for each in corrections} <= set(store.header.corrections)
    if damage.keys and not is_checked:
        raise DamagedStoreError(
            f"{store.folder}: {damage.summary()}; run its study again before merging it"
        )
    if damage.blocks:
        warn(f"{store.folder}: {damage.summary()}; the cells in those chunks are left out")
    return CellSource(store, faults_in(store, corrections, damage.blocks), damage.blocks)


def _warn_of_conflicts(first: CellSource, other: CellSource, layout: Layout) -> None:
    """Users' code can give other results under the same hash, as after a change to a file that it reads."""
    one, two = (StudyInStore(source.store, layout) for source in (first, other))
    has_results = one.in_study(first.merit() > 1) & two.in_study(other.merit() > 1)
    shared = np.flatnonzero(has_results)
    cells = shared[:: len(shared) // MOST_COMPARED + 1]
    different = disagreements(layout, one.results(cells), two.results(cells))
    conflicts = cells[np.any(list(different.values()), axis=0)]
    if len(conflicts):
        warn(
            f"{first.store.folder} and {other.store.folder} hold different results for some cells, such as "
            f"{layout.describe(int(conflicts[0]))}, and those of the first are taken; if the second "
            "was computed again, merge it without the first"
        )


def _named(source: CellSource) -> np.ndarray:
    """A shard answers for its study's whole grid, so that one which is missing shows as pending."""
    store = source.store
    if store.header.shard:
        return np.ones(store.layout.shape, dtype=bool)
    return store.whole(STATUS, source.damaged) != NOT_REQUESTED


def _joint_header(
    stores: Sequence[CellStore],
    layout: Layout,
    corrections: Sequence[Correction],
    merged_theory: TheoryMerger,
) -> Header:
    theory: Json = {}
    versions: list[Environment] = []
    added: list[str] = []
    checked = [correction.name for correction in corrections]
    for store in stores:
        header = store.header
        theory = merged_theory(theory, header.theory, store.layout)
        versions += [version for version in header.versions if version not in versions]
        added += header.added
        added += [
            each.name for each in layout.variables if not store.layout.has_variable(each.name)
        ]
    return Header(
        layout,
        stores[-1].header.study,
        versions,
        theory,
        corrections=tuple(checked),
        added=tuple(dict.fromkeys(added)),
    )
