"""What a study asks of a store, and how much of that is left to do."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array, Mask
from cdrate.store.attributes import Json
from cdrate.store.cells import CellStore
from cdrate.store.compatibility import origins
from cdrate.store.corrections import Correction, faults_in
from cdrate.store.damage import find_damage
from cdrate.store.format import Block
from cdrate.store.layout import DONE, FAILED, OK, STATUS, Layout


@dataclass(frozen=True)
class Request:
    layout: Layout
    study: Json
    goal: int = 0  # the progress at which a continuable cell is finished
    corrections: tuple[Correction, ...] = ()
    retry_failed: bool = False
    recompute_flagged: bool = False


class Standing(NamedTuple):
    """One entry for each cell of the store."""

    unfinished: Mask  # the request would have it computed, if it names the cell
    flagged: Mask  # it is to be computed afresh, as a fault touched it
    status: Array
    done: Mask


def standing(store: CellStore, request: Request, damaged: Collection[Block] = ()) -> Standing:
    status = store.whole(STATUS, damaged)
    done = store.whole(DONE, damaged)
    unfinished = ~done
    if request.retry_failed:
        unfinished |= status == FAILED
    if store.layout.progress:
        progress = store.whole(store.layout.variable(store.layout.progress), damaged)
        unfinished |= (status == OK) & (progress < request.goal)
    faults = faults_in(store, request.corrections) if request.recompute_flagged else None
    flagged = np.zeros_like(done) if faults is None else faults > 0
    return Standing(unfinished | flagged, flagged, status, done)


def cells_to_do(store: CellStore, merged: Layout, request: Request) -> Mask:
    """In the study's own layout, for a store that has yet to be repaired and grown into `merged`."""
    unfinished = standing(store, request, find_damage(store).blocks).unfinished
    in_store = origins(merged, store.layout)
    sources = [
        in_store[axis.name][merged.axis(axis.name).positions(axis)] for axis in request.layout.axes
    ]
    sizes = [
        len(store.layout.axis(name)) if store.layout.has_axis(name) else 1 for name in in_store
    ]
    todo = unfinished.reshape(sizes)[np.ix_(*sources)]
    for source in np.ix_(*sources):
        todo |= source < 0  # a label that the store lacks
    return todo
