"""Score matching, as one linear solve."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np

from cdrate.families import NONEXISTENT, UNDETERMINED, Dataset, Estimate, FamilyModel
from cdrate.families.score_matching import ScoreTerms
from cdrate.foundation.arrays import Floats, row_blocks
from cdrate.foundation.errors import InputError
from cdrate.inference.equation import Equation
from cdrate.inference.estimators.penalised import PenalisedEstimator
from cdrate.inference.lasso import quadratic_maximum

SINGULAR = 1e-13


class ScoreMatching(PenalisedEstimator):
    kind = "score-matching"
    is_consistent = True

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        if model.continuous is None or model.continuous.gradient_in_x is None:
            raise InputError(
                'score matching needs continuous sites with a gradient; use "ratio-matching"'
            )
        return self

    def fit(self, model: FamilyModel, dataset: Dataset) -> Estimate:
        slope, shift = _mean_terms(model, dataset)
        penalty = self.penalty(model, dataset.n)
        if penalty and np.isfinite(slope).all():
            return quadratic_maximum(slope, -shift, penalty)
        return _solve(slope, shift)

    def equation(self, model: FamilyModel, points: Dataset) -> Equation:
        return _ScoreEquation(model, points)


class _ScoreEquation(Equation):
    def __init__(self, model: FamilyModel, points: Dataset) -> None:
        self.model = model
        self.points = points
        self.weights = points.frequencies

    def psi(self, theta: Floats) -> Floats:
        parts = _terms(self.model, self.points)
        return -np.concatenate([part.slopes @ theta + part.shifts for _, part in parts])

    def jacobian(self, theta: Floats) -> Floats:
        return _mean_terms(self.model, self.points)[0]


def _terms(model: FamilyModel, points: Dataset) -> Iterator[tuple[slice, ScoreTerms]]:
    spreads = np.sqrt(points.mean(points.states**2) - points.mean(points.states) ** 2 + 1e-300)
    spreads = np.where(spreads > 1e-100, spreads, 1.0)
    width = model.dimension * max(model.dimension, model.site_count)
    for rows in row_blocks(len(points.states), width):
        yield rows, ScoreTerms.of(model, points.states[rows], spreads)


def _mean_terms(model: FamilyModel, points: Dataset) -> tuple[Floats, Floats]:
    frequencies = points.frequencies
    slope = np.zeros((model.dimension,) * 2)
    shift = np.zeros(model.dimension)
    for rows, terms in _terms(model, points):
        slope += np.tensordot(frequencies[rows], terms.slopes, 1)
        shift += frequencies[rows] @ terms.shifts
    return slope, shift


def _solve(slope: Floats, shift: Floats) -> Estimate:
    """Solve slope theta + shift = 0. Unless the slope is positive definite, there is no one minimum."""
    sizes = np.sqrt(slope.diagonal())
    if not np.isfinite([*sizes, *shift]).all():
        return UNDETERMINED
    standard = slope / np.outer(sizes, sizes) if sizes.all() else 0 * slope
    if np.linalg.eigvalsh(standard)[0] < SINGULAR:
        return NONEXISTENT
    return Estimate(-np.linalg.solve(standard, shift / sizes) / sizes)
