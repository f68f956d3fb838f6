"""A scan as a chain between classes of states, in the form that vector lanes read.

A transition is a sequence of stages: one for a random scan, one for each site in a sweep. A move's
chance is its `share` times the chance of an option in a choice. For Gibbs, a choice is among a site's
values. For Metropolis, it is between a state and the one proposed. Contests that differ only by a
constant energy are kept once.
"""

import functools
from typing import NamedTuple

import numpy as np

from cdrate.families import ClassTable, FamilyModel, Scan
from cdrate.families.lumping import numbered, row_marks
from cdrate.foundation.arrays import Floats, Ints, row_blocks

ABSENT = -1  # in place of a level that a site lacks, or of an impossible state


class Moves(NamedTuple):
    """Sorted by stage, and then by the class that they leave."""

    starts: Ints  # where those of each (stage, class) begin, and lastly their number
    sources: Ints
    targets: Ints
    # The order of drawing. Within a stage the classes take turns, so that their draws can overlap.
    turns: Ints

    @classmethod
    def of(cls, rows: Ints, targets: Ints, stages: int, classes: int) -> "Moves":
        """Build the moves from `rows`, which holds each one's stage * classes + source in ascending order."""
        starts = np.searchsorted(rows, np.arange(stages * classes + 1))
        ranks = np.arange(len(rows)) - starts[rows]
        turns = np.lexsort((ranks, rows // classes))
        return cls(*(each.astype(np.uint32) for each in (starts, rows % classes, targets, turns)))


class Chain(NamedTuple):
    phi: Floats  # (class, param)
    log_carrier: Floats  # of one member
    sizes: Floats
    choices: Ints  # (choice, option): a class, or ABSENT
    metropolis: bool
    moves: Moves
    options: Ints  # of each move, as a flat index into `choices`
    shares: Floats


def classes_under(model: FamilyModel, scan: Scan | None) -> ClassTable | None:
    """Return the classes between which the scan moves by one law. For a sweep each state is its own."""
    if scan is None:
        return None
    return model.tables.single_states if scan.sweep else model.tables.classes


@functools.lru_cache(maxsize=16)
def chain_of(scan: Scan, table: ClassTable) -> Chain:
    """Return a scan as a Markov chain between the table's classes."""
    classes = len(table)
    sites = len(table.levels)
    reached = _reached(table)
    own = np.arange(classes)[:, None, None]
    is_possible = np.isfinite(table.member_log_carrier)[:, None, None]
    source, site, level = np.nonzero((reached != ABSENT) & (reached != own) & is_possible)
    target = reached[source, site, level]
    share = np.full(len(source), 1.0 if scan.sweep else 1 / sites)
    if scan.metropolis:
        share /= table.levels[site] - 1
        choices, choice = _distinct_choices(table, np.column_stack([source, target]))
        place = (target > source).astype(int)
    else:
        choices, choice_at = _distinct_choices(table, reached.reshape(classes * sites, -1))
        choice = choice_at[source * sites + site]
        place = _first_places(reached)[source, site, level]
    option = choice * choices.shape[1] + place

    # Moves that lead to the same class by the same option become one.
    row = site * classes + source if scan.sweep else source
    _, firsts, which = np.unique(
        (row * classes + target) * choices.size + option, return_index=True, return_inverse=True
    )
    return Chain(
        phi=np.ascontiguousarray(table.phi),
        log_carrier=table.member_log_carrier.astype(float),
        sizes=table.sizes.astype(float),
        choices=choices.astype(np.int32),
        metropolis=scan.metropolis,
        moves=Moves.of(row[firsts], target[firsts], sites if scan.sweep else 1, classes),
        options=option[firsts].astype(np.uint32),
        shares=np.bincount(which, share).astype(float),
    )


def _reached(table: ClassTable) -> Ints:
    """Return (class, site, level): the class reached from a class's first state with that site at that level."""
    levels = np.arange(table.levels.max())
    exists = levels < table.levels[:, None]
    change = np.where(exists, levels - table.states[:, :, None], 0)
    numbers = (table.states @ table.strides)[:, None, None] + change * table.strides[:, None]
    reached = table.rows_at(numbers)
    return np.where(exists & np.isfinite(table.member_log_carrier[reached]), reached, ABSENT)


def _first_places(reached: Ints) -> Ints:
    """Return where each class first stands among its site's, once those are sorted."""
    classes, sites, width = reached.shape
    choice = np.arange(classes * sites).reshape(classes, sites, 1)
    keys = choice * (classes + 1) + reached
    return np.searchsorted(np.sort(keys, axis=None), keys) - choice * width


def _distinct_choices(table: ClassTable, choices: Ints) -> tuple[Ints, Ints]:
    """Return the distinct choices, each with its options sorted, and which stands for each of those given."""
    choices = np.sort(choices, axis=1)
    terms = np.column_stack([table.phi, np.nan_to_num(table.member_log_carrier, neginf=0)])
    marks = np.zeros(len(choices), dtype=np.uint64)
    for rows in row_blocks(len(choices), choices.shape[1] * terms.shape[1]):
        block = choices[rows]
        gains = terms[block] - terms[block[:, -1:]]
        gains[block == ABSENT] = np.inf
        marks[rows] = row_marks(gains.reshape(len(block), -1))
    which, firsts = numbered(marks)
    return choices[firsts], which
