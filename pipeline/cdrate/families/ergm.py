"""Exponential random graph models on undirected graphs."""

import math
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from cdrate.families.abilities import Updates
from cdrate.families.discrete import BinaryModel
from cdrate.families.updates.graphs import GraphUpdates
from cdrate.foundation.arrays import Floats, Ints, States
from cdrate.inputs.settings import Tables, one_of, whole
from cdrate.inputs.settings.values import Listed, distinct

TERMS = ("edges", "two-stars", "triangles")
Terms = Annotated[tuple[Annotated[str, one_of(*TERMS)], ...], Listed, AfterValidator(distinct)]


class Ergm(BinaryModel):
    """phi = the counts named in `terms`. A site is a pair of nodes j < k, in row order."""

    family = "ergm"
    always_stated = ("terms",)
    layouts = ("rows", "adjacency", "edges")
    nodes: Annotated[int, whole(3, 256)]
    terms: Terms = ("edges", "triangles")

    @property
    def site_values(self) -> list[tuple[float, ...]]:
        return [(0, 1)] * math.comb(self.nodes, 2)

    @property
    def param_names(self) -> list[str]:
        return list(self.terms)

    @property
    def statistic_bound(self) -> float:
        return float(self.statistics(np.ones((1, self.site_count), dtype=np.uint8)).max())

    @classmethod
    def sizes_for(cls, columns: int) -> Tables:
        return {"nodes": max(3, math.isqrt(2 * columns) + 1)}

    @cached_property
    def _graphs(self) -> GraphUpdates:
        return GraphUpdates(self.nodes, [TERMS.index(term) for term in self.terms])

    @property
    def updates(self) -> Updates:
        graphs = self._graphs
        return Updates(graphs, graphs, graphs.tilted_sweep, graphs.bounding_sweep)

    def statistics(self, states: States) -> Floats:
        return self._graphs.statistics(states)

    def alternatives(self, states: States, sites: Ints) -> tuple[Floats, Floats]:
        change = self._graphs.change(states, sites)
        return np.stack([np.zeros_like(change), change], axis=1), np.zeros((len(states), 2))

    def log_odds(self, theta: Floats, states: States, sites: Ints) -> Floats:
        return self._graphs.change(states, sites) @ theta
