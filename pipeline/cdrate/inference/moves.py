"""The one-site moves from a dataset, whose gains are affine in theta."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.fvbm_couplings import Couplings
from cdrate.foundation.arrays import Floats
from cdrate.inference.choices import Choices

MOST_UNITS_WITH_A_DESIGN = 12


class Moves(Protocol):
    @property
    def weights(self) -> Floats:
        """The share of the data that can make each move."""

    def gains(self, theta: Floats) -> Floats: ...

    def changes(self, step: Floats) -> Floats:
        """Of the gains, under a step in theta."""

    def pull_back(self, by_move: Floats) -> Floats:
        """The transpose of `changes`."""

    def solve(self, curvatures: Floats, gradient: Floats) -> Floats | None:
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

    def solve(self, curvatures: Floats, gradient: Floats) -> Floats | None:
        try:
            return cho_solve(cho_factor((self.design.T * curvatures) @ self.design), gradient)
        except (np.linalg.LinAlgError, ValueError):
            return None


class UnitFlips:
    """Of a machine with a coupling for each pair of units, whose design would not fit in memory."""

    def __init__(self, couplings: Couplings, dataset: Dataset) -> None:
        occurs = dataset.counts > 0
        self.couplings = couplings
        self.units = dataset.states[occurs].astype(float)
        self.directions = 1 - 2 * self.units
        self.weights = np.repeat(dataset.frequencies[occurs, None], couplings.p, axis=1)

    def gains(self, theta: Floats) -> Floats:
        matrix = theta[self.couplings.positions]
        biases = matrix.diagonal()
        return self.directions * (self.units @ (matrix - np.diag(biases)) + biases)

    changes = gains

    def pull_back(self, by_move: Floats) -> Floats:
        signed = by_move * self.directions
        by_unit = signed.T @ self.units
        np.fill_diagonal(by_unit, signed.sum(axis=0))
        return self.couplings.fold(by_unit)

    def solve(self, curvatures: Floats, gradient: Floats) -> Floats | None:
        def times_hessian(step: Floats) -> Floats:
            return self.pull_back(curvatures * self.changes(step))

        hessian = LinearOperator((len(gradient),) * 2, times_hessian, dtype=float)
        step, failed = cg(hessian, gradient, rtol=1e-5, maxiter=2000)
        return None if failed else step


def moves_of(model: Model, dataset: Dataset) -> Moves | None:
    """None if they do not fit in memory."""
    if model.couplings is not None and model.site_count > MOST_UNITS_WITH_A_DESIGN:
        return UnitFlips(model.couplings, dataset)
    choices = model.site_choices(dataset)
    return None if choices is None else DistinctMoves.of(choices)
