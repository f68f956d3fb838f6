"""The exact Jacobian of CD's drift under Gibbs sweeps of binary sites, by one pass back through the chain.

Finite differences need two passes for each parameter.
"""

import functools

import numpy as np
from scipy.special import expit

from cdrate.families import ClassTable, StateTable
from cdrate.foundation.arrays import Floats, Mask
from cdrate.inference.drift import TableDrift

MOST_SWEEPS = 64  # the pass holds the law before each visit to a site


def has_gibbs_jacobian(drift: TableDrift) -> bool:
    table = drift.table
    scan = drift.kernel.scan if drift.kernel else None
    is_sweep = scan is not None and scan.sweep and not scan.metropolis
    is_whole = not isinstance(table, ClassTable) and np.isfinite(table.log_carrier).all()
    return bool(is_sweep and is_whole and (table.levels == 2).all() and drift.m <= MOST_SWEEPS)


def gibbs_jacobian(drift: TableDrift, theta: Floats) -> tuple[Floats, Floats]:
    """Return J = d(w' K^m phi)/dtheta, and psi at the states that have weight.

    A visit to a site replaces f by f0 + p (f1 - f0), where p is the chance of a 1 given the other sites. So
    it adds to J the mean, under the law before the visit, of (f1 - f0) p (1 - p) (phi1 - phi0)'.
    """
    table = drift.table
    sites = range(len(table.levels))
    visits = drift.m * list(sites)
    # Each site has an axis. A function that does not depend on a site has one entry there.
    energy = _by_site(table, table.phi @ theta + table.log_carrier)
    chances = [expit(np.diff(energy, axis=site)) for site in sites]
    law = _by_site(table, drift.weights)
    others = []  # the law of the other sites at each visit
    for site in visits:
        others.append(law.sum(site, keepdims=True))
        law = others[-1] * np.concatenate([1 - chances[site], chances[site]], site)
    centred = table.phi - drift.weights @ table.phi
    after = _by_site(table, centred)
    jacobian = np.zeros((len(theta),) * 2)
    for site, law in zip(reversed(visits), reversed(others), strict=True):
        low, high = np.split(after, 2, site) if after.shape[site] == 2 else (after, after)
        rise = high - low
        chance = chances[site]
        changing, change = _change(table, site)
        unused = tuple(at for at in sites if rise.shape[at] < chance.shape[at])
        weighted = (change * (law * chance * (1 - chance))).sum(unused).reshape(-1, changing.sum())
        jacobian[:, changing] += rise.reshape(-1, len(theta)).T @ weighted
        after = chance * rise
        after += low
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
