"""How often two binary sites hold each two levels. An empty cell sends their coupling to infinity."""

import numpy as np

from cdrate.foundation.arrays import Floats, Ints, States


def combinations(states: States, weights: Floats) -> dict[tuple[int, int], Floats]:
    """Return, for each two levels, the weight (unit, unit) of the rows in which two units hold them."""
    x = states.astype(float)
    both = (x.T * weights) @ x
    first_only = both.diagonal()[:, None] - both
    neither = weights.sum() - both - first_only - first_only.T
    return {(0, 0): neither, (0, 1): first_only.T, (1, 0): first_only, (1, 1): both}


def unseen_combination(states: States, edges: Ints) -> tuple[int, int, int, int] | None:
    """Return the ends of an edge, and then a level of each that no datum holds together."""
    for levels, seen in combinations(states, np.ones(len(states))).items():
        empty = edges[seen[*edges.T] == 0]
        if len(empty):
            return int(empty[0, 0]), int(empty[0, 1]), *levels
    return None
