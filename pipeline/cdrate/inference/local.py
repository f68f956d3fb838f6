"""Estimates with hidden units. No objective is concave there, so each is the root that a start leads to."""

from collections.abc import Callable

import numpy as np

from cdrate.families import Dataset, Estimate, FamilyModel, StateTable
from cdrate.foundation.arrays import Floats
from cdrate.inference.equation import Equation
from cdrate.inference.roots import find_root


def local_root(equation: Equation, start: Floats, n: int) -> Estimate:
    """Follow the mean of psi from the start. A flow that leaves for infinity has no estimate."""
    return find_root(equation.means, start, np.ones(len(start)), max(n, 1)).estimate


class FlipEquation(Equation):
    """psi of a loss that is summed over the sites, of the gain in minus the free energy when one flips.

    `slope` is the loss's derivative.
    """

    def __init__(
        self, table: StateTable, points: Dataset, slope: Callable[[Floats], Floats]
    ) -> None:
        self.table = table
        self.weights = points.frequencies
        self.slope = slope
        self.flipped = np.arange(len(table))[:, None] ^ table.strides  # (state, site)

    def _slopes(self, theta: Floats) -> Floats:
        energy = self.table.energy(theta)
        return self.slope(energy[self.flipped] - energy[:, None])

    def psi(self, theta: Floats) -> Floats:
        features = self.table.features(theta)
        sites = zip(self._slopes(theta).T, self.flipped.T, strict=True)
        return np.sum(
            [slopes[:, None] * (features - features[others]) for slopes, others in sites], axis=0
        )

    def means(self, thetas: Floats) -> Floats:
        means = np.empty(thetas.shape)
        for at, theta in enumerate(thetas):
            flows = self.weights[:, None] * self._slopes(theta)
            net = flows.sum(axis=1) - np.bincount(self.flipped.ravel(), flows.ravel())
            means[at] = net @ self.table.features(theta)
        return means


def relabelled(model: FamilyModel, estimate: Estimate, truth: Floats) -> Estimate:
    """Return the estimate with any hidden units labelled as the truth's are."""
    if estimate.theta is None:
        return estimate
    return estimate._replace(theta=model.relabelled(estimate.theta, truth))
