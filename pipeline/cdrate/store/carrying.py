"""Carrying cells over into a new store, by label: from its older self, or from the parts of a study."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cdrate.foundation.arrays import Array, Ints, Mask
from cdrate.store.attributes import Header, Selection
from cdrate.store.blocks import BlockCodec, File
from cdrate.store.cells import CellStore, inner_positions, settled_status
from cdrate.store.code import EARLIER_CODE
from cdrate.store.compatibility import origins, relaid
from cdrate.store.grid import Block, Places
from cdrate.store.layout import DONE, FAILED, FAULT, STATUS, Variable
from cdrate.store.revising import selected

NOWHERE = -1


@dataclass(frozen=True, eq=False)
class CellSource:
    store: CellStore
    faults: Array | None = None  # takes the place of the stored variable
    damaged: Collection[Block] = ()
    earlier_code: Array | None = None  # so does this

    def merit(self) -> Ints:
        """For each cell, how much it is worth keeping; zero where there is nothing to keep.

        A sound result beats a flagged one, then comes the longer run, and a failure comes last.
        """
        store = self.store
        done = store.whole(DONE, self.damaged)
        succeeded = done & (store.whole(STATUS, self.damaged) != FAILED)
        merit = done.astype(np.int64) + succeeded
        if store.layout.progress:
            progress = store.whole(store.layout.variable(store.layout.progress), self.damaged)
            merit += 3 * progress.astype(np.int64)
        if self.faults is not None:
            merit[(merit > 0) & (self.faults > 0)] = 1
        return merit

    def take(self, variable: Variable, places: Places) -> Array | None:
        if variable.name == FAULT and self.faults is not None:
            return self.faults[places]
        if variable.name == EARLIER_CODE.name and self.earlier_code is not None:
            return self.earlier_code[places]
        if not self.store.layout.has_variable(variable.name):
            return None
        return self.store.take(self.store.layout.variable(variable.name), places)


def longest_text(source: CellSource) -> int:
    """The width that holds all of a store's text. In format 1 it has any length."""
    store = source.store
    longest = store.header.text_width
    if not longest:
        for block in store.blocks_but(source.damaged):
            for variable in store.layout.stored:
                if variable.dtype == "str":
                    longest = max(longest, *map(len, store.read(variable, block).flat))
    return longest


class Carrier:
    def __init__(self, header: Header, sources: Sequence[CellSource], discarded: Selection) -> None:
        self.codec = BlockCodec(header)
        self.layout = header.layout
        self.sources = sources
        self.origins = [origins(self.layout, source.store.layout) for source in sources]
        whole = tuple(each for each in self.layout.stored if each.memory_dtype.kind in "biu")
        is_reused = bool(header.earlier_chunk_cells) and not self.layout.progress
        self.whole_numbers = whole if is_reused else (STATUS, DONE)
        self.chosen = self._choose()
        self.chosen[selected(self.layout, discarded)] = NOWHERE

    def _choose(self) -> Array:
        """For each cell, the first source that has the best of it."""
        chosen = np.full(self.layout.shape, NOWHERE, dtype=np.int32)
        best = np.zeros(self.layout.shape, dtype=np.int64)
        for number, source in enumerate(self.sources):
            merit = relaid(source.merit(), source.store.layout, self.layout)
            chosen[merit > best] = number
            np.maximum(best, merit, out=best)
        return chosen

    def files(self, block: Block, requested: Mask) -> Iterator[File]:
        """A block that gets no cell has only its flags; and its whole numbers, if an old reader may look there."""
        region = self.codec.grid.region(block)
        held = self.chosen[region] != NOWHERE
        revision = int(held.any())
        done = self._gather(DONE, block)
        for variable in self.layout.stored if held.any() else self.whole_numbers:
            values = self._gather(variable, block)
            if variable == STATUS:
                values = settled_status(values, done, requested[region])
            yield self.codec.file(variable, block, values, revision, held)

    def _gather(self, variable: Variable, block: Block) -> Array:
        region = self.codec.grid.region(block)
        chosen = self.chosen[region]
        values = self.layout.blank(variable, chosen.shape)
        for number in np.unique(chosen[chosen != NOWHERE]):
            source = self.sources[number]
            old = source.store.layout
            within = np.nonzero(chosen == number)
            by_axis = zip(self.origins[number].items(), region, within, strict=True)
            places = {name: origin[span][at] for (name, origin), span, at in by_axis}
            taken = source.take(variable, tuple(places[axis.name] for axis in old.axes))
            if taken is not None:
                widened = values[within]
                widened[(slice(None), *inner_positions(self.layout, old, variable))] = taken
                values[within] = widened
        return values
