"""The conditional law of each site: as choices to be fitted, and as terms of an estimating equation."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from cdrate.families import Dataset, FamilyModel, StateTable
from cdrate.foundation.arrays import Floats, Ints, States, row_blocks
from cdrate.inference.choices import Choices
from cdrate.inference.equation import Equation, Sandwich

SITES_A_FLOAT = 16  # a block of states may be this much larger than a block of numbers
MANY_SITES_A_ROW = 256
MAX_DESIGN_ENTRIES = 2**25


class Conditionals(NamedTuple):
    """The laws of some sites of some rows, each given the rest of its row."""

    rows: Ints
    sites: Ints
    energies: Floats  # (conditional, level): unnormalised log-probabilities
    law: Floats
    centred: Floats  # (conditional, level, parameter): phi less its conditional mean


def _calls(states: States, width: int, by_site: bool) -> Iterator[tuple[States, Ints, Ints]]:
    """Yield states with their rows and sites: a site of many rows, or else many sites of one row."""
    count, sites = states.shape
    if by_site:
        for block in row_blocks(count, width):
            rows = np.arange(count)[block]
            for site in range(sites):
                yield states[block], rows, np.full(len(rows), site)
        return
    for row, state in enumerate(states):
        for block in row_blocks(sites, sites // SITES_A_FLOAT + 1):
            at = np.arange(sites)[block]
            yield np.broadcast_to(state, (len(at), sites)), np.full(len(at), row), at


def conditionals(model: FamilyModel, theta: Floats, states: States) -> Iterator[Conditionals]:
    """Yield the conditional law of every site of every row, in as few calls as the table's shape allows."""
    assert model.finite is not None
    by_site = len(states) >= model.site_count
    for some_states, rows, at in _calls(states, model.site_count + model.dimension, by_site):
        phi, log_carrier = model.finite.alternatives(some_states, at)
        phi = phi - phi[:, :1]
        energies = phi @ theta + log_carrier
        law = softmax(energies, axis=1)
        yield Conditionals(rows, at, energies, law, phi - law[:, None, :] @ phi)


# From some conditionals, the level that each holds and its weight, to each one's psi and their total J.
SiteTerms = Callable[[Conditionals, Ints, Floats], tuple[Floats, Floats]]


def pseudo_likelihood_terms(
    part: Conditionals, own: Ints, weights: Floats
) -> tuple[Floats, Floats]:
    """Return the score of each conditional, phi less its conditional mean, and their information."""
    return part.centred[np.arange(len(own)), own], weighted_squares(
        part.centred, part.law * weights[:, None]
    )


def weighted_squares(vectors: Floats, weights: Floats) -> Floats:
    """Return the sum of weight * v v' over the vectors v along the last axis."""
    flat = vectors.reshape(-1, vectors.shape[-1])
    return (flat.T * weights.ravel()) @ flat


class SiteEquation(Equation):
    def __init__(self, model: FamilyModel, points: Dataset, terms: SiteTerms) -> None:
        self.model = model
        self.points = points.occupied()
        self.weights = self.points.frequencies
        self.terms = terms

    def _sums(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return psi and J, which one pass over the sites gives together."""
        states = self.points.states
        psi = np.zeros((len(states), len(theta)))
        jacobian = np.zeros((len(theta),) * 2)
        for part in conditionals(self.model, theta, states):
            rows, slope = self.terms(part, states[part.rows, part.sites], self.weights[part.rows])
            np.add.at(psi, part.rows, rows)
            jacobian += slope
        return psi, jacobian

    def psi(self, theta: Floats) -> Floats:
        return self._sums(theta)[0]

    def jacobian(self, theta: Floats) -> Floats:
        return self._sums(theta)[1]

    def sandwich(self, theta: Floats) -> Sandwich:
        psi, jacobian = self._sums(theta)
        return Sandwich(jacobian, self.points.covariance(psi))


def site_choices(model: FamilyModel, dataset: Dataset) -> Choices | None:
    """Return one group for each distinct conditional that the data meet; None if they do not fit in memory."""
    if (
        model.tables.enumerable
        and model.tables.states.phi.size * model.site_count <= MAX_DESIGN_ENTRIES // 8
    ):
        return _from_the_table(model.tables.states, dataset)
    assert model.finite is not None
    options = int(model.finite.levels.max())
    width = model.dimension + 1  # phi, and log c
    groups: dict[bytes, Floats] = {}
    seen = dataset.occupied()
    by_site = len(seen.states) * MANY_SITES_A_ROW >= model.site_count
    for states, rows, sites in _calls(seen.states, max(options * width, model.site_count), by_site):
        phi, log_carrier = model.finite.alternatives(states, sites)
        # Adding zero turns -0.0 into 0.0, so that equal conditionals have equal bytes.
        described = np.dstack([phi - phi[:, :1], log_carrier]).reshape(len(states), -1) + 0.0
        as_bytes = described.view(f"V{described[0].nbytes}").ravel()
        keys, group = np.unique(as_bytes, return_inverse=True)
        levels = states[np.arange(len(states)), sites]
        counts = np.bincount(group * options + levels, seen.counts[rows], len(keys) * options)
        for key, row in zip(keys.tolist(), counts.reshape(-1, options), strict=True):
            groups[key] = groups.get(key, 0) + row
        if len(groups) * options * width > MAX_DESIGN_ENTRIES:
            return None
    design = np.frombuffer(b"".join(groups)).reshape(-1, options, width)
    phi = np.ascontiguousarray(design[..., :-1])
    return Choices(phi, design[..., -1], np.array(list(groups.values())))


def _from_the_table(table: StateTable, dataset: Dataset) -> Choices:
    fibres, exists = _fibres(table)
    counts = dataset.counts[fibres] * exists
    used = counts.any(axis=1)
    log_carrier = np.where(exists[used], table.log_carrier[fibres[used]], -np.inf)
    return Choices(table.phi[fibres[used]], log_carrier, counts[used])


@functools.lru_cache(maxsize=4)
def _fibres(table: StateTable) -> tuple[Ints, Ints]:
    """Return the sets of states that differ at one site, as (fibre, level), and which of those levels exist."""
    levels = np.arange(table.levels.max())
    fibres = []
    exists = []
    for site, (count, stride) in enumerate(zip(table.levels, table.strides, strict=True)):
        bases = np.flatnonzero(table.states[:, site] == 0)
        fibres.append(bases[:, None] + stride * np.where(levels < count, levels, 0))
        exists.append(np.broadcast_to(levels < count, fibres[-1].shape))
    return np.concatenate(fibres), np.concatenate(exists)
