"""The equation that a fit solves: the data's mean of psi = phi - K^m phi equals the penalty's pull."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from cdrate.families import Dataset, FamilyModel
from cdrate.families.abilities import Walker
from cdrate.foundation.arrays import Floats, Rng, States, row_blocks
from cdrate.inference.drift import (
    ExactDrift,
    drift_on,
    finds_the_mple,
    has_exact_drift,
    linear_form,
)
from cdrate.kernels import MarkovKernel

MOST_VALUES = 2**25  # of sites, over all the chains that are held at once
READING_NANOSECONDS = 2  # a site: a fit packs, unpacks and reads its chains around each walk


@dataclass(frozen=True, eq=False)
class Problem:
    model: FamilyModel
    kernel: MarkovKernel
    m: int
    penalty: Floats  # the mean log-likelihood loses sum(penalty theta^2) / 2
    report: sparse.csr_array  # from theta to the parameters that the user reads
    progress: bool = False

    @property
    def penalised(self) -> bool:
        return bool(self.penalty.any())

    @property
    def has_exact_drift(self) -> bool:
        return has_exact_drift(self.model, self.kernel)

    def equation(self, dataset: Dataset) -> ExactDrift:
        """Return CD's equation on these rows, where `has_exact_drift`."""
        found = drift_on(self.model, self.kernel, self.m, dataset)
        assert found is not None
        return found

    @property
    def is_linear(self) -> bool:
        return linear_form(self.model, self.kernel) is not None

    @property
    def is_pseudo_likelihood(self) -> bool:
        """Random-scan CD-1 follows the pseudo-likelihood's gradient (Hyvarinen, 2006)."""
        return finds_the_mple(self.kernel, self.m) and self.model.finite is not None

    def reached(self, sites: int = 1) -> float:
        """Return the chance that m transitions visit at least one of this many given sites."""
        if self.kernel.scan is None or self.kernel.scan.sweep:
            return 1.0
        return 1 - max(1 - sites / self.model.site_count, 0) ** self.m

    @cached_property
    def pull(self) -> Floats:
        """The penalty in the drift. A kernel that visits few sites has a drift as much weaker."""
        return self.reached() * self.penalty

    def statistics(self, states: States) -> Floats:
        """Return phi of each row, in bounded memory."""
        blocks = row_blocks(len(states), self.model.site_count + self.model.dimension)
        return np.concatenate([self.model.statistics(states[rows]) for rows in blocks])

    def walker(self, rng: Rng) -> Walker:
        return self.kernel.walker(self.model, rng)

    def seconds(self, chains: int) -> float:
        """Return a rough cost of one walk. It sets how long runs are, so that timing never does."""
        scan = self.kernel.scan
        compiled = self.model.updates.compiled(scan)
        if compiled is not None and scan is not None:
            reading = READING_NANOSECONDS * chains * self.model.site_count
            return (compiled.nanoseconds(scan, self.m, chains) + reading) / 1e9
        visits = self.m * (self.model.site_count if scan is None or scan.sweep else 1)
        return (visits + 1) * (1e-4 + 4e-6 * chains)

    def chains_from(self, dataset: Dataset, fewest: float, rng: Rng) -> States:
        """Return whole copies of the data, or an even sample of them if they are too many to hold."""
        most = max(MOST_VALUES // self.model.site_count, 1)
        if dataset.n > most:
            marks = (np.arange(most) + rng.random()) * (dataset.n / most)
            return dataset.states[np.searchsorted(np.cumsum(dataset.counts), marks, "right")]
        copies = min(math.ceil(fewest / dataset.n), most // dataset.n)
        if len(dataset.states) == 1:  # as one view, which is packed only once
            return np.broadcast_to(dataset.states, (dataset.n * copies, self.model.site_count))
        return np.repeat(dataset.states, dataset.counts * copies, axis=0)
