"""Spins on any graph, with a field for each and a coupling for each edge."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, model_validator
from scipy import sparse

from cdrate.families.graph import Graph
from cdrate.families.pairwise import PairwiseModel
from cdrate.foundation.arrays import Floats, Mask, States
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import SettingError, Tables, show, under, whole
from cdrate.inputs.settings.values import as_list, as_whole, choose, is_list

MOST_SPINS = 1024
MOST_EDGES = 2**17
Edges = tuple[tuple[int, int], ...]


def _is_a_graph(given: object) -> bool:
    return hasattr(given, "is_directed")


def _as_edges(given: Any) -> Edges | None:
    """Read pairs of spins, or a networkx graph. Nodes that are not 0, 1, ... count in the graph's order."""
    if given is None:
        return None
    if _is_a_graph(given):
        if given.is_directed():
            raise InputError("the graph is directed; couplings have no direction")
        are_numbers = set(given) == set(range(len(given)))
        numbers = {node: node if are_numbers else at for at, node in enumerate(given)}
        given = [(numbers[one], numbers[other]) for one, other in given.edges()]
    edges: dict[frozenset[int], tuple[int, int]] = {}
    for pair in _pairs(given):
        one, other = (as_whole(end, 0, MOST_SPINS - 1) for end in pair)
        if one == other or frozenset(pair) in edges:
            problem = "joins a spin to itself" if one == other else "stands twice"
            raise InputError(f"the edge [{one}, {other}] {problem}; remove it")
        edges[frozenset(pair)] = (one, other)
    return tuple(edges.values())


def _pairs(given: Any) -> list[list[Any]]:
    pairs = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for pair in pairs:
        if not is_list(pair) or len(pair) != 2:
            raise InputError(
                f"{show(pair)} is not an edge; write pairs of spins, as in [[0, 1], [1, 2]]"
            )
    return [as_list(pair) for pair in pairs]


class Spins(PairwiseModel):
    """phi = (each s_i, then s_i s_j for each edge), s = +-1. By default all pairs are edges, in row order."""

    family = "spins"
    statistic_bound: ClassVar[float] = 1.0
    p: Annotated[int, whole(1, MOST_SPINS)]
    edges: Annotated[Edges | None, BeforeValidator(_as_edges)] = None

    @model_validator(mode="before")
    @classmethod
    def _counted(cls, keys: Any) -> Any:
        return {"p": len(keys["edges"])} | keys if _is_a_graph(keys.get("edges")) else keys

    @model_validator(mode="after")
    def _has_its_ends(self) -> Self:
        if self.edges is None and math.comb(self.p, 2) > MOST_EDGES:
            raise SettingError("p", "all pairs of so many spins are past the limit; give edges")
        if self.edges and (last := max(map(max, self.edges))) >= self.p:
            raise SettingError(
                "edges", f"there is no spin {last}; {self.p} spins count from 0 to {self.p - 1}"
            )
        return self

    @cached_property
    def graph(self) -> Graph:
        edges = np.column_stack(np.triu_indices(self.p, 1)) if self.edges is None else self.edges
        return Graph(self.p, np.array(edges, dtype=np.int64).reshape(-1, 2))

    @property
    def spin_graph(self) -> Graph:
        return self.graph

    @property
    def site_values(self) -> list[tuple[float, ...]]:
        return [(-1, 1)] * self.p

    @property
    def param_names(self) -> list[str]:
        return self.names_for([f"s{site}" for site in range(self.p)], between="")

    def names_for(self, columns: list[str], between: str = ":") -> list[str]:
        edges = self.graph.edges.tolist()
        return [*columns, *(columns[one] + between + columns[other] for one, other in edges)]

    @property
    def penalised(self) -> Mask:
        return np.arange(self.dimension) >= self.p

    def statistics(self, states: States) -> Floats:
        first, second = self.graph.edges.T
        return 2.0 * np.hstack([states, states[:, first] == states[:, second]]) - 1

    @cached_property
    def moment_map(self) -> sparse.csr_array:
        """From s = 2x - 1, so s_i s_j = 4 x_i x_j - 2 x_i - 2 x_j + 1."""
        own = np.arange(self.dimension)
        rows = np.concatenate([own, np.repeat(own[self.p :], 2)])
        columns = np.concatenate([own, self.graph.edges.ravel()])
        values = np.concatenate(
            [np.where(self.penalised, 4.0, 2.0), np.full(self.graph.edges.size, -2.0)]
        )
        return sparse.csr_array((values, (rows, columns)))

    @classmethod
    def keys_for(cls, entries: Tables, columns: list[str]) -> Tables:
        """Edges may name the columns that they join."""
        keys = super().keys_for(entries, columns)
        given = entries.get("edges")
        with under("edges"):
            pairs = [] if given is None else _pairs(given.edges() if _is_a_graph(given) else given)
            ends = [end for pair in pairs for end in pair]
            if not any(isinstance(end, str) for end in ends):
                return keys | ({"edges": pairs} if given is not None else {})
            places = {name: at for at, name in enumerate(columns)}
            return keys | {"edges": [[choose(str(end), places) for end in pair] for pair in pairs]}
