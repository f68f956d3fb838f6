"""Classes of states that neither phi nor a random scan can tell apart.

Start from the classes of equal phi and carrier. Split them until all states of a class have the same
signature: for each site the multiset of classes that its values reach, and then the multiset of those
over the sites. Random-scan Gibbs and Metropolis then move between classes by one law from every member,
at every theta. Multisets are compared by sums of 64-bit hashes.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from cdrate.families.abilities import FiniteSites
from cdrate.families.dataset import Dataset
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Array, Floats, Ints, States, row_blocks
from cdrate.foundation.streams import stream

MOST_CLASSES = 2**14
PROBES = 2048
# Half of the repeats that as many uniform draws from MOST_CLASSES would show.
FEWEST_REPEATS = PROBES**2 // (4 * MOST_CLASSES)
MIXERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))
OFFSET = np.uint64(0x9E3779B97F4A7C15)


def partition(model: FiniteSites, table: StateTable | None) -> Ints | None:
    """Return each state's class, numbered by their first states. None if there are more than MOST_CLASSES."""
    if table is not None:
        marks = row_marks(np.column_stack([table.phi, table.log_carrier]))
    elif _repeats_its_statistics(model):
        marks = _marks_of_all_states(model)
    else:
        return None
    count = 0
    while count < _distinct(marks):
        count = _distinct(marks)
        if count > MOST_CLASSES:
            return None
        marks = _signatures(marks, model.levels)
    return numbered(marks)[0].astype(np.uint16)


def states_at(levels: Ints, numbers: Ints) -> States:
    """Return the states at these places in counting order."""
    states = np.empty((len(numbers), len(levels)), dtype=np.uint8)
    rest = numbers.astype(np.uint32)
    for site, count in reversed(list(enumerate(levels.tolist()))):
        higher = rest // count
        states[:, site] = rest - higher * count
        rest = higher
    return states


def numbered(marks: Array) -> tuple[Ints, Ints]:
    """Return a number for each mark, in order of first appearance; and where each number first appears."""
    _, firsts, which = np.unique(marks, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return np.argsort(order)[which], firsts[order]


def row_marks(rows: Floats) -> Array:
    """Return a hash of each row's values."""
    marks = np.zeros(len(rows), dtype=np.uint64)
    for column in rows.T:
        marks = _hashed(marks ^ (column + 0.0).view(np.uint64))  # adding zero turns -0.0 into 0.0
    return marks


def _hashed(words: Array) -> Array:
    words = words + OFFSET
    for mixer in MIXERS:
        words ^= words >> np.uint64(31)
        words *= mixer
    words ^= words >> np.uint64(31)
    return words


def _distinct(marks: Array) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(marks))))


def _marks_of(model: FiniteSites, states: States) -> Array:
    return row_marks(np.column_stack([model.statistics(states), model.log_carrier(states)]))


def _repeats_its_statistics(model: FiniteSites) -> bool:
    """Return whether phi repeats on random states. If not, no visit to every state is worth making."""
    probes = stream("lumping").integers(model.levels, size=(PROBES, model.site_count))
    return PROBES - _distinct(_marks_of(model, probes.astype(np.uint8))) >= FEWEST_REPEATS


def _marks_of_all_states(model: FiniteSites) -> Array:
    numbers = np.arange(math.prod(model.levels.tolist()))
    blocks = row_blocks(len(numbers), model.site_count**2 + model.dimension)
    return np.concatenate(
        [_marks_of(model, states_at(model.levels, numbers[rows])) for rows in blocks]
    )


def _signatures(marks: Array, levels: Ints) -> Array:
    """Return a hash of each state's class and of the classes that its one-site moves reach."""
    signatures = _hashed(marks)
    before = 1
    for count in levels.tolist():
        # The middle axis runs over the states that differ at this site alone.
        shape = (before, count, -1)
        by_level = marks.reshape(shape)
        reached = _hashed(sum(by_level[:, level] for level in range(count)))  # type: ignore[arg-type]
        for level in range(count):
            signatures.reshape(shape)[:, level] += reached
        before *= count
    return signatures


@dataclass(frozen=True, eq=False)
class ClassTable(StateTable):
    """A row shows its class's first state. Its carrier is the whole class's, so its law is theirs."""

    class_of: Ints  # for each state, in counting order
    sizes: Ints
    member_log_carrier: Floats

    @classmethod
    def of(cls, model: FiniteSites, class_of: Ints) -> Self:
        _, firsts, sizes = np.unique(class_of, return_index=True, return_counts=True)
        states = states_at(model.levels, firsts)
        log_carrier = model.log_carrier(states)
        return cls(
            levels=model.levels,
            states=states,
            phi=np.ascontiguousarray(model.statistics(states), dtype=float),
            log_carrier=log_carrier + np.log(sizes),
            class_of=class_of,
            sizes=sizes,
            member_log_carrier=log_carrier,
        )

    def rows_at(self, numbers: Ints) -> Ints:
        return self.class_of[numbers].astype(np.int64)

    def state_energy(self, theta: Floats) -> Floats:
        return self.phi @ theta + self.member_log_carrier

    def gather(self, dataset: Dataset) -> Dataset:
        """Add up a dataset's counts by class. Each datum is replaced by its class's first state."""
        if dataset.states is self.states:
            return dataset
        occupied = dataset.counts.nonzero()[0]
        counts = dataset.counts[occupied]
        totals = np.bincount(self.index(dataset.states[occupied]), counts, len(self))
        return Dataset(self.states, totals.astype(counts.dtype), dataset.source, dataset.mixing_z)
