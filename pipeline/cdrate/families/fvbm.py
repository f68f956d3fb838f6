"""The fully visible Boltzmann machine (Jiang, Wu & Wong, section 8)."""

from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from scipy import sparse

from cdrate.families.fvbm_couplings import Couplings
from cdrate.families.graph import Graph
from cdrate.families.pairwise import PairwiseModel
from cdrate.families.updates.units import UnitUpdates
from cdrate.foundation.arrays import Floats, States, row_blocks
from cdrate.inputs.settings import whole

MAX_UNITS = 512


class Fvbm(PairwiseModel):
    """phi = x_j x_k for j <= k in row order, x in {0, 1}^p."""

    family = "fvbm"
    statistic_bound: ClassVar[float] = 1.0
    p: Annotated[int, whole(1, MAX_UNITS)]

    @property
    def site_values(self) -> list[tuple[float, ...]]:
        return [(0, 1)] * self.p

    @property
    def param_names(self) -> list[str]:
        return self.names_for([f"x{unit + 1}" for unit in range(self.p)], between="")

    @cached_property
    def norm_weights(self) -> Floats:
        """The Frobenius norm of W, where an interaction theta_jk = 2 W_jk stands in W twice."""
        return np.where(self.couplings.is_coupling, 0.5, 1.0)

    def statistics(self, states: States) -> Floats:
        first, second = self.couplings.pairs
        return (states[:, first] * states[:, second]).astype(float)

    def total_features(self, theta: Floats, states: States) -> Floats:
        products = np.zeros((self.p, self.p))
        for rows in row_blocks(len(states), self.p):
            block = states[rows].astype(float)
            products += block.T @ block
        return products[self.couplings.pairs]

    def faster_visits(self) -> UnitUpdates:
        return UnitUpdates(self.p)

    @cached_property
    def couplings(self) -> Couplings:
        return Couplings(self.p)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.p, np.column_stack(np.triu_indices(self.p, 1)))

    @cached_property
    def moment_map(self) -> sparse.csr_array:
        singles_first = np.argsort(self.couplings.is_coupling, kind="stable")
        return sparse.csr_array(
            (np.ones(self.dimension), (singles_first, np.arange(self.dimension)))
        )

    def names_for(self, columns: list[str], between: str = ":") -> list[str]:
        pairs = zip(*self.couplings.pairs, strict=True)
        return [columns[j] if j == k else columns[j] + between + columns[k] for j, k in pairs]
