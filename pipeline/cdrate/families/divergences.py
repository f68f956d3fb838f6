"""How far the law at an estimate is from the true one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import erf, log_softmax, logsumexp

from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats, row_blocks
from cdrate.foundation.errors import InputError

SMALL_CHANGE = 1.0  # in any log-probability: below it, the first order cancels in the plain formula


class FiniteDivergences(ABC):
    """Sums over finitely many states, or classes of them."""

    @abstractmethod
    def energy(self, theta: Floats) -> Floats: ...

    def centred_changes(self, thetas: Floats, truth: Floats, law: Floats) -> Floats:
        """Return each theta's energies less the truth's, with mean zero under the law."""
        changes = np.array([self.energy(theta) for theta in thetas]) - self.energy(truth)
        return changes - (changes @ law)[:, None]

    def kullback_leibler(self, thetas: Floats, truth: Floats) -> Floats:
        """Return KL(true law || estimated law)."""
        return np.concatenate([divergence for _, _, divergence in self._changes(thetas, truth)])

    def total_variation(self, thetas: Floats, truth: Floats) -> Floats:
        # The mass that the classes lose, which cannot overflow as their gains can.
        losses = [
            -np.expm1(np.minimum(change - divergence[:, None], 0)) @ law
            for law, change, divergence in self._changes(thetas, truth)
        ]
        return np.concatenate(losses)

    def _changes(self, thetas: Floats, truth: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield, in blocks, the true law, each class's centred change of energy, and the divergence."""
        log_law = log_softmax(self.energy(truth))
        law = np.exp(log_law)
        for rows in row_blocks(len(thetas), len(law)):
            change = self.centred_changes(thetas[rows], truth, law)
            divergence = logsumexp(log_law + change, axis=1)
            small = np.abs(change).max(axis=1) < SMALL_CHANGE
            divergence[small] = np.log1p((np.expm1(change[small]) - change[small]) @ law)
            yield law, change, divergence


@dataclass(frozen=True, eq=False)
class Classes(FiniteDivergences):
    """The states with each value of phi, taken together. phi is sufficient, so they lose nothing."""

    phi: Floats
    log_carrier: Floats

    @classmethod
    def of(cls, table: StateTable) -> Self:
        log_carrier = table.log_carrier[np.isfinite(table.log_carrier)]
        phi, which = np.unique(table.possible_phi, axis=0, return_inverse=True)
        totals = np.full(len(phi), -np.inf)
        np.logaddexp.at(totals, which, log_carrier)
        return cls(phi, totals)

    def energy(self, theta: Floats) -> Floats:
        return self.phi @ theta + self.log_carrier

    def centred_changes(self, thetas: Floats, truth: Floats, law: Floats) -> Floats:
        return (thetas - truth) @ (self.phi - law @ self.phi).T


class GaussianShift(NamedTuple):
    fisher: Floats

    def kullback_leibler(self, thetas: Floats, truth: Floats) -> Floats:
        shifts = thetas - truth
        return np.sum((shifts @ self.fisher) * shifts, axis=1) / 2

    def total_variation(self, thetas: Floats, truth: Floats) -> Floats:
        return erf(np.sqrt(self.kullback_leibler(thetas, truth)) / 2)


class GaussianScale(NamedTuple):
    """Centred Gaussians, by the upper triangles of their precisions. An improper one is infinitely far."""

    sites: int

    def _excesses(self, thetas: Floats, truth: Floats) -> Floats:
        """Return the eigenvalues of the true covariance times each precision, less 1."""
        whiten = np.linalg.inv(np.linalg.cholesky(symmetric(truth, self.sites)))
        return np.linalg.eigvalsh(whiten @ symmetric(thetas - truth, self.sites) @ whiten.T)

    def kullback_leibler(self, thetas: Floats, truth: Floats) -> Floats:
        excesses = np.maximum(self._excesses(thetas, truth), -1)
        with np.errstate(divide="ignore"):
            return np.sum(excesses - np.log1p(excesses), axis=1) / 2

    def total_variation(self, thetas: Floats, truth: Floats) -> Floats:
        if self.sites > 1:
            raise InputError('total variation has no closed form past one site; use "kl"')
        excess = self._excesses(thetas, truth)[:, 0]
        with np.errstate(all="ignore"):
            crossing = np.sqrt(np.where(excess == 0, 1, np.log1p(excess) / excess) / 2)
            distance = np.abs(erf(crossing * np.sqrt(1 + excess)) - erf(crossing))
        return np.where(excess > -1, distance, np.inf)


# Each gives one divergence or distance for each row of `thetas`.
Divergences = FiniteDivergences | GaussianShift | GaussianScale


def symmetric(triangles: Floats, side: int) -> Floats:
    """Return symmetric matrices from their upper triangles in row order, along the last axis."""
    rows, columns = np.triu_indices(side)
    matrices = np.zeros((*triangles.shape[:-1], side, side))
    matrices[..., rows, columns] = matrices[..., columns, rows] = triangles
    return matrices
