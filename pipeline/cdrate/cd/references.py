"""A dataset with its MLE and pseudo-likelihood estimate, found once for all the cells that share it."""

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


class References(NamedTuple):
    dataset: Dataset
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
        return list(map(References, datasets, mles))
    starts = np.array([truth if mle.theta is None else mle.theta for mle in mles])
    mples = [
        maximum_pseudo_likelihood(model, dataset, start) if root is None else Estimate(root)
        for dataset, start, root in zip(
            datasets, starts, _roots(model, 1, datasets, starts), strict=True
        )
    ]
    return list(map(References, datasets, mles, mples))


def _roots(
    model: FamilyModel, m: int, datasets: Sequence[Dataset], starts: Floats
) -> list[Floats | None]:
    if model.tables.classes is None:
        return [None] * len(datasets)
    return plain_roots(model.tables.classes, RANDOM_SCAN, m, datasets, starts)


class ReferenceCache:
    """What this process has found, by law and seed. It is emptied when full, and not sent to workers."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, References] = {}
        self.size = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return ReferenceCache, ()

    def get(
        self, law: Hashable, seeds: Sequence[int], find: Callable[[list[int]], list[References]]
    ) -> list[References]:
        """Return each seed's entry. `find` is given the seeds that have none yet."""
        entries = self.entries
        if new := [seed for seed in seeds if (law, seed) not in entries]:
            for seed, found in zip(new, find(new), strict=True):
                entries[law, seed] = found
                dataset, mle, mple = found
                arrays = (dataset.states, dataset.counts, mle.theta, mple.theta)
                self.size += ENTRY_BYTES + sum(each.nbytes for each in arrays if each is not None)
        if self.size > MOST_KEPT_BYTES:
            self.entries, self.size = {}, 0
        return [entries[law, seed] for seed in seeds]
