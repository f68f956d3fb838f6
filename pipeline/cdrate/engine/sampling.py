"""Choosing the cells that a check computes."""

import numpy as np

from cdrate.engine.batching import row_costs
from cdrate.engine.experiment import Experiment
from cdrate.foundation.arrays import Ints, Mask
from cdrate.foundation.streams import stream
from cdrate.store.layout import Axis


def covering_cells(
    experiment: Experiment, candidates: Mask, wanted: Mask, names_only: bool = False
) -> list[int]:
    """Choose a few cheap candidates that between them have every label of the wanted cells.

    For a number that no candidate has, the nearest one counts. With `names_only`, numbers do not.
    """
    layout = experiment.layout
    by_row = candidates.reshape(-1, layout.shape[-1])
    rng = stream("spot check", int(by_row.sum()))  # so that a store that grows is checked anew
    rows = rng.permutation(np.flatnonzero(by_row.any(axis=1)))
    if not len(rows) or not wanted.any():
        return []
    costs = row_costs(experiment, candidates)[rows]
    places = np.unravel_index(rows * layout.shape[-1], layout.shape)[:-1]
    uncovered = []
    for at, axis in enumerate(layout.axes[:-1]):
        counts = not names_only or isinstance(axis.labels[0], str | bool)
        uncovered.append(
            _nearest(axis, _labels_in(wanted, at) & counts, _labels_in(candidates, at))
        )
    chosen = []
    for at in np.argsort(layout.shape[:-1])[::-1].tolist():
        while uncovered[at].any():
            options = np.flatnonzero(places[at] == uncovered[at].argmax())
            gains = sum(each[place[options]] for each, place in zip(uncovered, places, strict=True))
            best = options[np.argmin(costs[options] / gains)]
            for each, place in zip(uncovered, places, strict=True):
                each[place[best]] = False
            chosen.append(best)
    cheapest_first = sorted(chosen or [costs.argmin()], key=lambda at: costs[at])
    return [
        int(row * by_row.shape[1] + rng.choice(np.flatnonzero(by_row[row])))
        for row in rows[cheapest_first]
    ]


def _labels_in(cells: Mask, axis: int) -> Mask:
    return np.asarray(cells.any(axis=tuple(at for at in range(cells.ndim) if at != axis)))


def _nearest(axis: Axis, wanted: Mask, available: Mask) -> Mask:
    """Return the available labels that stand for the wanted ones."""
    found = wanted & available
    if axis.numeric:
        values = axis.array().astype(float)
        values = np.log(values) if values.min() > 0 else values
        options = np.flatnonzero(available)
        for value in values[wanted & ~available]:
            found[options[np.abs(values[options] - value).argmin()]] = True
    return found


def random_cells(experiment: Experiment, candidates: Mask, count: int) -> Ints:
    """Draw some candidates. Cheap ones tend to come first, so that a short check sees many."""
    cells = np.flatnonzero(candidates)
    rng = stream("spot check", len(cells))
    cells = rng.choice(cells, min(count, len(cells)), replace=False)
    costs = row_costs(experiment, candidates)[cells // candidates.shape[-1]]
    return cells[np.argsort(costs * rng.exponential(size=len(cells)))]
