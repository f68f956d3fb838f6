"""Estimating equations that are a sum over sites of a function of each site's conditional law."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Ints, States, row_blocks
from cdrate.inference.equation import Equation
from cdrate.inference.sandwich import Sandwich

SITES_A_FLOAT = 16  # a block of states may be this much larger than a block of numbers


class Conditionals(NamedTuple):
    """The laws of some sites of some rows, each given the rest of its row."""

    rows: Ints
    sites: Ints
    energies: Floats  # (conditional, level): unnormalised log-probabilities
    law: Floats
    centred: Floats  # (conditional, level, parameter): phi less its conditional mean


def _calls(states: States, dimension: int) -> Iterator[tuple[States, Ints, Ints]]:
    """States, with their rows and sites: a site of many rows, or else many sites of one row."""
    count, sites = states.shape
    if count >= sites:
        for block in row_blocks(count, sites + dimension):
            rows = np.arange(count)[block]
            for site in range(sites):
                yield states[block], rows, np.full(len(rows), site)
        return
    for row, state in enumerate(states):
        for block in row_blocks(sites, sites // SITES_A_FLOAT + 1):
            at = np.arange(sites)[block]
            yield np.broadcast_to(state, (len(at), sites)), np.full(len(at), row), at


def conditionals(model: Model, theta: Floats, states: States) -> Iterator[Conditionals]:
    """Of every site of every row, in as few calls as the table's shape allows."""
    assert model.finite is not None
    for some_states, rows, at in _calls(states, model.dimension):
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
    def __init__(self, model: Model, points: Dataset, terms: SiteTerms) -> None:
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
