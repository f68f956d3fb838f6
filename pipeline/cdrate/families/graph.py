"""Which sites interact."""

import math
from dataclasses import dataclass

import numpy as np

from cdrate.foundation.arrays import Ints


@dataclass(frozen=True, eq=False)
class Graph:
    """Neighbour lists of one width. Padding points at the site itself, and at edge number len(edges)."""

    edges: Ints
    neighbours: Ints
    edge_of: Ints
    complete: bool

    @classmethod
    def of(cls, site_count: int, edges: Ints) -> "Graph":
        """Build the neighbour lists. In a complete graph slot k of every site is site k, which spares lookups."""
        complete = len(edges) == site_count * (site_count - 1) // 2
        degree = site_count if complete else int(np.bincount(edges.ravel()).max(initial=1))
        width = 4 * math.ceil(degree / 4)  # the compiled sweep takes four neighbours at a time
        neighbours = np.repeat(np.arange(site_count, dtype=np.uint32)[:, None], width, axis=1)
        edge_of = np.full((site_count, width), len(edges))
        filled = np.zeros(site_count, dtype=int)
        for edge, pair in enumerate(edges.tolist()):
            for site, other in (pair, pair[::-1]):
                slot = other if complete else filled[site]
                neighbours[site, slot] = other
                edge_of[site, slot] = edge
                filled[site] += 1
        return cls(edges.astype(np.uint32), neighbours, edge_of, complete)
