"""The exact Jacobian of CD's drift under Gibbs updates of binary sites, by one pass back through the chain.

Finite differences need two passes for each parameter.
"""

import functools

import numpy as np
from scipy.special import expit

from cdrate.families import ClassTable, StateTable
from cdrate.foundation.arrays import Floats, Mask
from cdrate.inference.drift import TableDrift

MOST_TRANSITIONS = 64  # the pass holds the law before each visit to a site


def has_gibbs_jacobian(drift: TableDrift) -> bool:
    scan = drift.kernel.scan if drift.kernel else None
    table = drift.table
    is_whole = not isinstance(table, ClassTable) and np.isfinite(table.log_carrier).all()
    is_gibbs = scan is not None and not scan.metropolis and drift.m <= MOST_TRANSITIONS
    return bool(is_gibbs and is_whole and (table.levels == 2).all())


def gibbs_jacobian(drift: TableDrift, theta: Floats) -> tuple[Floats, Floats]:
    """Return J = d(w' K^m phi)/dtheta, and psi at the states that have weight.

    A visit to a site replaces f by f0 + p (f1 - f0), where p is the chance of a 1 given the other sites. So
    it adds to J the mean, under the law before the visit, of (f1 - f0) p (1 - p) (phi1 - phi0)'.
    """
    table = drift.table
    assert drift.kernel is not None and drift.kernel.scan is not None
    sites = range(len(table.levels))
    stages = drift.m * ([[site] for site in sites] if drift.kernel.scan.sweep else [list(sites)])
    # Each site has an axis. A function that does not depend on a site has one entry there.
    energy = _by_site(table, table.phi @ theta + table.log_carrier)
    chances = [expit(np.diff(energy, axis=site)) for site in sites]
    laws = [_by_site(table, drift.weights)]
    for stage in stages[:-1]:
        visited = (
            laws[-1].sum(site, keepdims=True)
            * np.concatenate([1 - chances[site], chances[site]], site)
            for site in stage
        )
        laws.append(sum(visited, np.zeros(())) / len(stage))
    centred = table.phi - drift.weights @ table.phi
    after = _by_site(table, centred)
    jacobian = np.zeros((len(theta),) * 2)
    for stage, law in zip(reversed(stages), reversed(laws), strict=True):
        means = []
        for site in stage:
            low, high = np.split(after, 2, site) if after.shape[site] == 2 else (after, after)
            rise = high - low
            chance = chances[site]
            changing, change = _change(table, site)
            weighted = change * (law.sum(site, keepdims=True) * chance * (1 - chance) / len(stage))
            weighted = weighted.sum(tuple(at for at in sites if rise.shape[at] < chance.shape[at]))
            jacobian[:, changing] += rise.reshape(-1, len(theta)).T @ weighted.reshape(
                -1, changing.sum()
            )
            means.append(chance * rise)
            means[-1] += low
        after = means[0] if len(stage) == 1 else sum(means, np.zeros(())) / len(stage)
    seen = np.flatnonzero(drift.weights)
    everywhere = np.broadcast_to(after, (*table.levels, len(theta)))
    return jacobian, centred[seen] - everywhere[np.unravel_index(seen, table.levels.tolist())]


def _by_site(table: StateTable, values: Floats) -> Floats:
    """Return a view of values by state, with an axis for each site and one for their columns."""
    return values.reshape(*table.levels, -1)


@functools.lru_cache(maxsize=16)
def _change(table: StateTable, site: int) -> tuple[Mask, Floats]:
    """Return which statistics depend on a site, and what turning it on adds to those."""
    low, high = np.split(_by_site(table, table.phi), 2, site)
    changing = np.asarray((high != low).reshape(-1, low.shape[-1]).any(axis=0))
    return changing, np.diff(_by_site(table, table.phi.compress(changing, axis=1)), axis=site)
