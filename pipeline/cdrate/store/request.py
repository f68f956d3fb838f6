"""What a study asks of a store, and how much of that is left to do."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array, Mask
from cdrate.store.attributes import Json, Selection
from cdrate.store.cells import CellStore, positions_in
from cdrate.store.comparing import Unrepeatable
from cdrate.store.compatibility import relaid
from cdrate.store.corrections import Correction, faults_in
from cdrate.store.damage import find_damage
from cdrate.store.grid import Block
from cdrate.store.layout import DONE, FAILED, OK, STATUS, Layout
from cdrate.store.shards import Shard


@dataclass(frozen=True)
class Request:
    layout: Layout
    study: Json
    goal: int = 0  # the progress at which a continuable cell is finished
    corrections: tuple[Correction, ...] = ()
    retry_failed: bool = False
    recompute_flagged: bool = False
    shard: Shard | None = None
    accepts_code: bool = False  # the store takes the study's code for its own, and keeps its cells
    redo: Selection = field(default_factory=dict)  # cells to discard first
    unrepeatable: frozenset[Unrepeatable] = frozenset()
    fault: str = ""  # a correction's name: it has turned out to touch every stored result

    def cells(self) -> Mask:
        """Those that it names, in its own layout."""
        if self.shard is None:
            return np.ones(self.layout.shape, dtype=bool)
        return self.shard.cells(self.layout)

    def cells_in(self, whole: Layout) -> Mask:
        mask = np.zeros(whole.shape, dtype=bool)
        mask[np.ix_(*positions_in(whole, self.layout))] = self.cells()
        return mask


class Standing(NamedTuple):
    """One entry for each cell of the store."""

    unfinished: Mask  # the request would have it computed, if it names the cell
    flagged: Mask  # it is to be computed afresh, as a fault touched it
    status: Array
    done: Mask


def standing(store: CellStore, request: Request, damaged: Collection[Block] = ()) -> Standing:
    done = store.whole(DONE, damaged)
    status = store.whole(STATUS, damaged)
    unfinished = ~done
    if request.retry_failed:
        unfinished |= status == FAILED
    if store.layout.progress:
        progress = store.whole(store.layout.variable(store.layout.progress), damaged)
        unfinished |= (status == OK) & (progress < request.goal)
    faults = faults_in(store, request.corrections) if request.recompute_flagged else None
    flagged = np.zeros_like(done) if faults is None else faults > 0
    return Standing(unfinished | flagged, flagged, status, done)


def cells_to_do(
    store: CellStore, merged: Layout, request: Request, damaged: Collection[Block] | None = None
) -> Mask:
    """In the study's own layout, for a store that has yet to be repaired and grown into `merged`."""
    if damaged is None:
        damaged = find_damage(store).blocks
    finished = relaid(~standing(store, request, damaged).unfinished, store.layout, merged)
    return request.cells() & ~finished[np.ix_(*positions_in(merged, request.layout))]
