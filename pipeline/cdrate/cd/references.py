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


class ReferenceCache:
    """What this process has found, by law and seed. It is emptied when full, and not sent to workers."""

    def __init__(self) -> None:
        # A large dataset is None, as it is cheaper to draw again than to hold.
        self.entries: dict[Hashable, tuple[Dataset | None, References]] = {}
        self.size = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return ReferenceCache, ()

    def datasets(
        self,
        law: Hashable,
        seeds: Sequence[int],
        draw: Callable[[Sequence[int]], list[Dataset]],
        solve: Callable[[list[Dataset]], list[References]],
        shares_states: bool,
    ) -> tuple[list[Dataset], list[References]]:
        """Return the seeds' datasets and references. Only what is not kept is drawn or solved."""
        kept = {seed: entry for seed in seeds if (entry := self.entries.get((law, seed)))}
        datasets = {seed: dataset for seed, (dataset, _) in kept.items() if dataset}
        undrawn = [seed for seed in seeds if seed not in datasets]
        datasets.update(zip(undrawn, draw(undrawn), strict=True))
        references = {seed: found for seed, (_, found) in kept.items()}
        if new := [seed for seed in seeds if seed not in kept]:
            references.update(zip(new, solve([datasets[seed] for seed in new]), strict=True))
        for seed in new:
            self._keep((law, seed), datasets[seed], references[seed], shares_states)
        return [datasets[seed] for seed in seeds], [references[seed] for seed in seeds]

    def _keep(
        self, key: Hashable, dataset: Dataset, found: References, shares_states: bool
    ) -> None:
        if self.size > MOST_KEPT_BYTES:
            self.entries, self.size = {}, 0
        data_size = dataset.counts.nbytes + (0 if shares_states else dataset.states.nbytes)
        is_small = data_size <= LARGEST_KEPT_DATASET
        self.entries[key] = (dataset if is_small else None, found)
        self.size += ENTRY_BYTES + (data_size if is_small else 0)
        self.size += sum(each.theta.nbytes for each in found if each.theta is not None)
