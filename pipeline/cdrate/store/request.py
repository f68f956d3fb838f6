"""What a study asks of a store, and how much of that is left to do."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from cdrate.foundation.arrays import Mask
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings.rules import Rule
from cdrate.store.attributes import Json, Selection
from cdrate.store.cells import CellStore, positions_in
from cdrate.store.comparing import Unrepeatable
from cdrate.store.compatibility import changed_dims, merge
from cdrate.store.grid import Block
from cdrate.store.layout import DONE, FAILED, OK, STATUS, Layout
from cdrate.store.migrations import UPGRADE_STEP, faults_in, is_retired
from cdrate.store.revising import StudyInStore
from cdrate.store.shards import Shard


@dataclass(frozen=True)
class Request:
    layout: Layout
    study: Json
    goal: int = 0  # the progress at which a continuable cell is finished
    retry_failed: bool = False
    shard: Shard | None = None
    redo: Selection = field(default_factory=dict)  # cells to discard first
    unrepeatable: frozenset[Unrepeatable] = frozenset()
    has_misplaced_labels: bool = False  # a trial has shown that of every stored result

    def cells(self) -> Mask:
        """Those that it names, in its own layout."""
        cells = cells_of(self.study, self.layout)
        return cells & self.shard.cells(self.layout) if self.shard else cells

    def cells_in(self, whole: Layout) -> Mask:
        mask = np.zeros(whole.shape, dtype=bool)
        mask[np.ix_(*positions_in(whole, self.layout))] = self.cells()
        return mask


def cells_of(study: Json, layout: Layout) -> Mask:
    """Return the cells of a grid that its study asks for: all, unless its seeds follow n."""
    cells = np.ones(layout.shape, dtype=bool)
    seeds = study.get("grid", {}).get("seeds")
    if isinstance(seeds, dict):
        counts = [Rule.parse(seeds).whole_at(n) for n in layout.axis("n").labels]
        by_n = np.moveaxis(cells, layout.axes.index(layout.axis("n")), -2)
        by_n &= layout.axis("seed").array() < np.array(counts)[:, None]
    return cells


def unfinished_cells(store: CellStore, request: Request, damaged: Collection[Block] = ()) -> Mask:
    """Return the store's cells that the request would have computed, if it names them."""
    status = store.whole(STATUS, damaged)
    unfinished = ~store.whole(DONE, damaged)
    if request.retry_failed:
        unfinished |= status == FAILED
    if store.layout.progress:
        progress = store.whole(store.layout.variable(store.layout.progress), damaged)
        unfinished |= (status == OK) & (progress < request.goal)
    faults = None if is_retired(store.layout) else faults_in(store, damaged)
    return unfinished if faults is None else unfinished | (faults > 0)


def cells_to_do(store: CellStore, request: Request, damaged: Collection[Block] = ()) -> Mask:
    """In the study's own layout, for a store that has yet to be repaired and grown."""
    finished = ~unfinished_cells(store, request, damaged)
    return request.cells() & ~StudyInStore(store, request.layout).in_study(finished)


def is_finished(store: CellStore, merged: Layout, request: Request) -> bool:
    if store.layout.dims != merged.dims or changed_dims(store.layout, merged):
        return False
    return not cells_to_do(store, request).any()


def joined(store: CellStore, kept: Layout, request: Request) -> Layout:
    """Return the layout of a store that also holds the request. `kept` describes its present cells."""
    if not is_retired(kept):
        return merge(kept, request.layout, str(store.folder))
    merged = merge(kept, replace(request.layout, numerics=kept.numerics), str(store.folder))
    if request.redo or not is_finished(store, merged, request):
        raise InputError(
            f"{store.folder} was computed with numerics that are gone, so it can be read but "
            f"cannot take the study's missing cells; {UPGRADE_STEP}"
        )
    return merged
