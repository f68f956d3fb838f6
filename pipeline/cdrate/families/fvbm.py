"""The fully visible Boltzmann machine (Jiang, Wu & Wong, section 8)."""

from functools import cached_property
from typing import Annotated

import numpy as np
from scipy import sparse

from cdrate.families.contract import INDEPENDENT
from cdrate.families.fvbm_couplings import Couplings
from cdrate.families.graph import Graph
from cdrate.families.pairwise import PairwiseModel
from cdrate.families.updates.units import UnitUpdates
from cdrate.foundation.arrays import Floats, Ints, States, row_blocks
from cdrate.inputs.settings import Tables, whole

MAX_UNITS = 512


class Fvbm(PairwiseModel):
    """phi = x_j x_k for j <= k in row order, x in {0, 1}^p."""

    family = "fvbm"
    independence = INDEPENDENT
    p: Annotated[int, whole(1, MAX_UNITS)]

    @cached_property
    def pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(self.p)

    @property
    def site_values(self) -> list[tuple[float, ...]]:
        return [(0, 1)] * self.p

    @property
    def param_names(self) -> list[str]:
        return [
            f"x{j + 1}" if j == k else f"x{j + 1}x{k + 1}" for j, k in zip(*self.pairs, strict=True)
        ]

    @property
    def statistic_bound(self) -> float:
        return 1.0

    @cached_property
    def norm_weights(self) -> Floats:
        """The Frobenius norm of W, where an interaction theta_jk = 2 W_jk stands in W twice."""
        return np.where(np.equal(*self.pairs), 1.0, 0.5)

    def statistics(self, states: States) -> Floats:
        first, second = self.pairs
        return (states[:, first] * states[:, second]).astype(float)

    def total_statistics(self, states: States) -> Floats:
        products = np.zeros((self.p, self.p))
        for rows in row_blocks(len(states), self.p):
            block = states[rows].astype(float)
            products += block.T @ block
        return products[self.pairs]

    @cached_property
    def compiled_visits(self) -> UnitUpdates:
        return UnitUpdates(self.p)

    @cached_property
    def couplings(self) -> Couplings:
        return Couplings(self.p)

    @cached_property
    def graph(self) -> Graph:
        return Graph.of(self.p, np.column_stack(np.triu_indices(self.p, 1)))

    @cached_property
    def moment_map(self) -> sparse.csr_array:
        singles_first = np.argsort(np.not_equal(*self.pairs), kind="stable")
        return sparse.csr_array(
            (np.ones(self.dimension), (singles_first, np.arange(self.dimension)))
        )

    @classmethod
    def sizes_for(cls, columns: int) -> Tables:
        return {"p": columns}

    def names_for(self, columns: list[str]) -> list[str]:
        pairs = zip(*self.pairs, strict=True)
        return [columns[j] if j == k else f"{columns[j]}:{columns[k]}" for j, k in pairs]
