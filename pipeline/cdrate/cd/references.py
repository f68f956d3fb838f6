"""A dataset with its MLE and pseudo-likelihood estimate, found once for all the cells that share it."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cdrate.families import Dataset, Estimate, FamilyModel
from cdrate.families.estimates import NOT_COMPUTED
from cdrate.foundation.arrays import Floats
from cdrate.inference.likelihood import maximum_likelihood, maximum_pseudo_likelihood
from cdrate.inference.many_roots import plain_roots
from cdrate.kernels import RANDOM_SCAN
from cdrate.kernels.lane_moves import MIXED

MOST_KEPT_BYTES = 2**25
ENTRY_BYTES = 1000  # of Python's own objects
LARGEST_KEPT_DATASET = 2**15  # bytes


class References(NamedTuple):
    mle: Estimate = NOT_COMPUTED
    mple: Estimate = NOT_COMPUTED


def references_of(
    model: FamilyModel, datasets: Sequence[Dataset], truth: Floats, with_mple: bool
) -> list[References]:
    """Find each dataset's MLE and pseudo-likelihood estimate, as roots of the drifts of CD-infinity and CD-1."""
    starts = np.tile(truth, (len(datasets), 1))
    mles = [
        maximum_likelihood(model, dataset, truth) if root is None else Estimate(root)
        for dataset, root in zip(datasets, _roots(model, MIXED, datasets, starts), strict=True)
    ]
    if not with_mple:
        return [References(mle) for mle in mles]
    starts = np.array([truth if mle.theta is None else mle.theta for mle in mles])
    mples = [
        maximum_pseudo_likelihood(model, dataset, start) if root is None else Estimate(root)
        for dataset, start, root in zip(
            datasets, starts, _roots(model, 1, datasets, starts), strict=True
        )
    ]
    return list(map(References, mles, mples))


def _roots(
    model: FamilyModel, m: int, datasets: Sequence[Dataset], starts: Floats
) -> list[Floats | None]:
    if model.tables.classes is None:
        return [None] * len(datasets)
    return plain_roots(model.tables.classes, RANDOM_SCAN, m, datasets, starts)


class CacheEntry(NamedTuple):
    references: References
    dataset: Dataset | None  # None where it is cheaper to draw again than to hold
    size: int


class ReferenceCache:
    """What this process has found, by key. The oldest entries make room, and none is sent to workers."""

    def __init__(self) -> None:
        self.entries: dict[Any, CacheEntry] = {}
        self.size = 0
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return ReferenceCache, ()

    def datasets(
        self,
        law: Hashable,
        seeds: Sequence[int],
        draw: Callable[[Sequence[int]], list[Dataset]],
        model: FamilyModel,
        truth: Floats,
        with_mple: bool,
        is_lumped: bool,
    ) -> tuple[list[Dataset], list[References]]:
        """Return the seeds' datasets and references. Only what is not kept is drawn or solved."""
        found = {seed: self.entries.get((law, is_lumped, seed)) for seed in seeds}
        kept = {seed: entry for seed, entry in found.items() if entry}
        datasets = {seed: entry.dataset for seed, entry in kept.items() if entry.dataset}
        undrawn = [seed for seed in seeds if seed not in datasets]
        datasets.update(zip(undrawn, draw(undrawn), strict=True))
        references = {seed: entry.references for seed, entry in kept.items()}
        if new := [seed for seed in seeds if seed not in kept]:
            solved = references_of(model, [datasets[seed] for seed in new], truth, with_mple)
            references.update(zip(new, solved, strict=True))
        owns_states = not (model.tables.enumerable or is_lumped)
        for seed in new:
            self._put((law, is_lumped, seed), references[seed], datasets[seed], owns_states)
        return [datasets[seed] for seed in seeds], [references[seed] for seed in seeds]

    def _put(self, key: Any, references: References, dataset: Dataset, owns_states: bool) -> None:
        size = ENTRY_BYTES + sum(each.theta.nbytes for each in references if each.theta is not None)
        data_size = dataset.counts.nbytes + (dataset.states.nbytes if owns_states else 0)
        is_small = data_size <= LARGEST_KEPT_DATASET
        if is_small:
            size += data_size
        with self.lock:
            if key not in self.entries:
                self.entries[key] = CacheEntry(references, dataset if is_small else None, size)
                self.size += size
            while self.size > MOST_KEPT_BYTES:
                self.size -= self.entries.pop(next(iter(self.entries))).size
