"""The one-site moves from a dataset, whose gains are affine in theta."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats
from cdrate.inference.choices import Choices
from cdrate.inference.site_choices import site_choices
from cdrate.inference.unit_regressions import UnitRegressions, needs_unit_regressions


class SiteMoves(Protocol):
    @property
    def weights(self) -> Floats:
        """The share of the data that can make each move."""

    def gains(self, theta: Floats) -> Floats: ...

    def changes(self, step: Floats) -> Floats:
        """Of the gains, under a step in theta."""

    def pull_back(self, by_move: Floats) -> Floats:
        """The transpose of `changes`."""

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        """With the Hessian that these curvatures give. None if that is not positive definite."""


@dataclass(frozen=True, eq=False)
class DistinctMoves:
    """One row for each distinct move, so their number is free of n on a small model."""

    design: Floats  # (move, param)
    offsets: Floats
    weights: Floats

    @classmethod
    def of(cls, choices: Choices) -> "DistinctMoves":
        phi, log_carrier, counts = choices
        is_other = ~np.eye(counts.shape[1], dtype=bool)
        possible = (counts > 0)[:, :, None] & np.isfinite(log_carrier)[:, None, :] & is_other
        group, source, target = np.nonzero(possible)
        return cls(
            design=phi[group, target] - phi[group, source],
            offsets=log_carrier[group, target] - log_carrier[group, source],
            weights=counts[group, source] / counts.sum(),
        )

    def gains(self, theta: Floats) -> Floats:
        return self.design @ theta + self.offsets

    def changes(self, step: Floats) -> Floats:
        return self.design @ step

    def pull_back(self, by_move: Floats) -> Floats:
        return by_move @ self.design

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        try:
            return cho_solve(
                cho_factor((self.design.T * curvatures) @ self.design + np.diag(ridge)), gradient
            )
        except (np.linalg.LinAlgError, ValueError):
            return None


class UnitFlips:
    """Of a machine with a coupling for each pair of units, whose design would not fit in memory."""

    def __init__(self, regressions: UnitRegressions) -> None:
        self.regressions = regressions
        self.directions = 1 - 2 * regressions.x
        self.weights = np.repeat(regressions.weights, regressions.p, axis=1)

    def gains(self, theta: Floats) -> Floats:
        return self.directions * self.regressions.log_odds(theta)

    changes = gains

    def pull_back(self, by_move: Floats) -> Floats:
        return self.regressions.pull_back(by_move * self.directions)

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        def times_hessian(step: Floats) -> Floats:
            return self.pull_back(curvatures * self.changes(step)) + ridge * step

        hessian = LinearOperator((len(gradient),) * 2, times_hessian, dtype=float)
        step, failed = cg(hessian, gradient, rtol=1e-5, maxiter=2000)
        return None if failed else step


def moves_of(model: Model, dataset: Dataset) -> SiteMoves | None:
    """None if they do not fit in memory."""
    if needs_unit_regressions(model):
        return UnitFlips(UnitRegressions.of(dataset))
    choices = site_choices(model, dataset)
    return None if choices is None else DistinctMoves.of(choices)
