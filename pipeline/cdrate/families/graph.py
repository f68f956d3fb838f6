"""Which sites interact."""

import math

import numpy as np

from cdrate.foundation.arrays import Ints


class Graph:
    """Neighbour lists of one width. Padding points at the site itself, and at edge number len(edges)."""

    def __init__(self, site_count: int, edges: Ints) -> None:
        """Build the neighbour lists. In a complete graph slot k of every site is site k, which spares lookups."""
        self.edges: Ints = edges.astype(np.uint32)
        self.complete = len(edges) == site_count * (site_count - 1) // 2
        degree = site_count if self.complete else int(np.bincount(edges.ravel()).max(initial=1))
        width = 4 * math.ceil(degree / 4)  # the compiled sweep takes four neighbours at a time
        sites = np.arange(site_count, dtype=np.uint32)
        self.neighbours: Ints = np.repeat(sites[:, None], width, axis=1)
        self.edge_of: Ints = np.full((site_count, width), len(edges))
        filled = np.zeros(site_count, dtype=int)
        for edge, pair in enumerate(edges.tolist()):
            for site, other in (pair, pair[::-1]):
                slot = other if self.complete else filled[site]
                self.neighbours[site, slot] = other
                self.edge_of[site, slot] = edge
                filled[site] += 1
