"""An optimizer, a kernel and a method, each written as a user of cdrate would write it."""

import itertools

import numpy as np
from scipy.special import expit

import cdrate


def nesterov(theta, gradient, eta, memory):
    """Nesterov's momentum, in the form of Sutskever et al. (2013)."""
    memory["velocity"] = 0.9 * memory.get("velocity", 0) + gradient
    return theta + eta * (gradient + 0.9 * memory["velocity"])


SITES = np.arange(16).reshape(4, 4)
EDGES = [
    (site, other)
    for axis in (0, 1)
    for site, other in zip(SITES.flat, np.roll(SITES, 1, axis).flat, strict=True)
]


@cdrate.Kernel
def swendsen_wang(theta, states, rng):
    """Swendsen & Wang (1987) on the 4 x 4 torus: bond satisfied edges, and redraw each cluster as a whole."""
    field, coupling = theta
    spins = states.T.astype(np.int8)
    clusters = np.tile(SITES.reshape(-1, 1).astype(np.int8), len(states))
    for one, other in EDGES:
        is_satisfied = coupling * spins[one] * spins[other] > 0
        is_bond = is_satisfied & (rng.random(len(states)) > np.exp(-2 * abs(coupling)))
        clusters += ((clusters == clusters[other]) & is_bond) * (clusters[one] - clusters[other])
    numbers = clusters + 16 * np.arange(len(states))
    totals = np.bincount(numbers.ravel(), spins.ravel(), spins.size)
    flips = rng.random(spins.size) < expit(-2 * field * totals)
    return np.where(flips[numbers], -spins, spins).T


STATES = np.array(list(itertools.product([-1, 1], repeat=3)))
# For each state and site, the states with that site down and up.
DOWN, UP = np.arange(8)[:, None] & ~np.array([4, 2, 1]), np.arange(8)[:, None] | np.array([4, 2, 1])


def coupled_chains(theta, sample, model, m, rng, memory):
    """Unbiased CD on three spins. A second chain follows one transition behind the first, until they meet.

    The differences between the two add up to all that a chain of any length would still do. Pairs of
    chains are counted, so a step's cost does not grow with n.
    """
    phi = model.statistics(STATES)
    energy = phi @ theta
    chance_up = expit(energy[UP] - energy[DOWN])

    def move(first, second, counts):
        """Make one Gibbs transition of each pair, at one site and from one uniform number."""
        one, other = chance_up[first], chance_up[second]
        both = np.minimum(one, other)
        chances = np.hstack([both, one - both, other - both, 1 - np.maximum(one, other)]) / 3
        ends = np.hstack(
            [8 * a[first] + b[second] for a, b in ((UP, UP), (UP, DOWN), (DOWN, UP), (DOWN, DOWN))]
        )
        return (
            np.bincount(ends.ravel(), rng.multinomial(counts, chances).ravel(), 64)
            .reshape(8, 8)
            .astype(int)
        )

    starts = (sample.states > 0) @ [4, 2, 1]
    pairs = np.zeros((8, 8), dtype=int)
    for start, count in zip(starts, sample.counts, strict=True):
        pairs[:, start] = move([start], [start], [count]).diagonal()
    total, updates = pairs.sum(axis=1) @ phi, sample.n
    np.fill_diagonal(pairs, 0)  # chains that have met stay together, and add nothing
    while pairs.any():
        updates += 2 * pairs.sum()
        pairs = move(*pairs.nonzero(), pairs[pairs.nonzero()])
        np.fill_diagonal(pairs, 0)
        total += (pairs.sum(axis=1) - pairs.sum(axis=0)) @ phi
    memory["site_updates"] = memory.get("site_updates", 0) + updates
    return (sample.counts @ phi[starts] - total) / sample.n
