"""Choosing a few of a store's cells, spread over every label of every setting."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from cdrate.engine.batching import row_costs
from cdrate.engine.experiment import Experiment
from cdrate.foundation.arrays import Mask
from cdrate.foundation.streams import stream

MOST_A_LABEL = 32
MOST_ROWS_TRIED = 2000


class ChosenCells(NamedTuple):
    """Each list has its cheapest cells first."""

    covering: list[int]  # between them they have every label
    further: list[int]


def choose_cells(experiment: Experiment, candidates: Mask, each: int) -> ChosenCells:
    """Choose cells until each label has about `each` of them, and never more than MOST_A_LABEL."""
    layout = experiment.layout
    seeds = layout.shape[-1]
    by_row = candidates.reshape(-1, seeds)
    rng = stream("spot check", int(by_row.sum()))  # so that a store that grows is checked anew
    costs = row_costs(experiment, candidates)
    rows = rng.permutation(np.flatnonzero(by_row.any(axis=1)))
    places = np.unravel_index(rows * seeds, layout.shape)[:-1]
    places = tuple(at for at in places if len(np.unique(at)) > 1) or (np.zeros_like(rows),)
    counts = Counter[tuple[int, int]]()
    unused: dict[int, list[int]] = {}

    def take(at: int, wanted: int) -> list[int]:
        """Return a cell of a row, if one of its labels needs more."""
        row = int(rows[at])
        labels = [(axis, int(place[at])) for axis, place in enumerate(places)]
        have = [counts[label] for label in labels]
        if min(have) >= wanted or max(have) >= MOST_A_LABEL:
            return []
        if row not in unused:
            unused[row] = rng.permutation(np.flatnonzero(by_row[row]))[:MOST_A_LABEL].tolist()
        if not unused[row]:
            return []
        counts.update(labels)
        return [row * seeds + unused[row].pop()]

    def cheapest_first(cells: list[int]) -> list[int]:
        return sorted(cells, key=lambda cell: costs[cell // seeds])

    by_cost = np.argsort(costs[rows], kind="stable")
    covering = []
    for place in sorted(places, key=np.max):  # the shortest axes first, before any label is full
        for at in rng.permutation(by_cost[np.unique(place[by_cost], return_index=True)[1]]):
            covering += take(at, 1)
    further = []
    for _ in range(each):
        tried = range(min(len(rows), MOST_ROWS_TRIED))
        further += cheapest_first([cell for at in tried for cell in take(at, each)])
    return ChosenCells(cheapest_first(covering), further)
