"""The moves of one site that a dataset allows, and the minimum of a loss of their gains in log p."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from cdrate.families import NONEXISTENT, TOO_LARGE, Dataset, Estimate, FamilyModel
from cdrate.foundation.arrays import Floats, Ints, Mask
from cdrate.inference.choices import Choices
from cdrate.inference.conditionals import site_choices
from cdrate.inference.fvbm_curvature import Curvature
from cdrate.inference.maximiser import Expansion, StepLimits, maximise
from cdrate.inference.pair_counts import unseen_combination
from cdrate.inference.penalty import Penalty

# A reach is the largest change in any gain. Short steps stay in the basin where the search starts.
LIMITS = StepLimits(most_steps=300, final_reach=1e-7, longest_reach=2.0)
# A convex loss has one basin. Its steps never shrink where it has no minimum, and each reads all the data.
CONVEX_LIMITS = StepLimits(most_steps=40, final_reach=1e-4, longest_reach=10.0)
UNIT_LIMITS = StepLimits(most_steps=25, final_reach=1e-6)  # of a wide machine's pseudo-likelihood
LARGEST_GAIN = 600.0  # keeps exp finite
MOST_UNITS_WITH_A_DESIGN = 12
MOST_FACTORED = 2048  # parameters of spins, past which a Newton step takes conjugate gradients
CURVATURE_TOLERANCE = 1e-4


class SiteMoves(ABC):
    weights: Floats  # the share of the data that can make each move
    sites_averaged = 1  # the weights make a mean over so many sites, where a loss is their sum

    @abstractmethod
    def changes(self, step: Floats) -> Floats:
        """Return the changes of the gains under a step in theta."""

    @abstractmethod
    def pull_back(self, by_move: Floats) -> Floats:
        """Apply the transpose of `changes`."""

    @abstractmethod
    def information(self, curvatures: Floats, chosen: Mask) -> Floats:
        """Return the Hessian that these curvatures give, among the chosen parameters."""

    def gains(self, theta: Floats) -> Floats:
        return self.changes(theta)

    def proves_no_minimum(self, gains: Floats) -> bool:
        return False

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        """Solve with that Hessian plus the ridge, or return None if it is not positive definite."""
        matrix = self.information(curvatures, np.ones(len(gradient), dtype=bool))
        try:
            return cho_solve(cho_factor(matrix + np.diag(ridge)), gradient)
        except (np.linalg.LinAlgError, ValueError):
            return None


class DistinctMoves(SiteMoves):
    """One row for each distinct move, so their number is free of n on a small model."""

    def __init__(self, choices: Choices, sites: int) -> None:
        phi, log_carrier, counts = choices
        is_other = ~np.eye(counts.shape[1], dtype=bool)
        possible = (counts > 0)[:, :, None] & np.isfinite(log_carrier)[:, None, :] & is_other
        group, source, target = np.nonzero(possible)
        self.design = phi[group, target] - phi[group, source]  # (move, param)
        self.offsets = log_carrier[group, target] - log_carrier[group, source]
        self.weights = counts[group, source] / counts.sum()
        self.sites_averaged = sites

    def gains(self, theta: Floats) -> Floats:
        return self.design @ theta + self.offsets

    def changes(self, step: Floats) -> Floats:
        return self.design @ step

    def pull_back(self, by_move: Floats) -> Floats:
        return by_move @ self.design

    def information(self, curvatures: Floats, chosen: Mask) -> Floats:
        design = self.design if chosen.all() else self.design[:, chosen]
        return (design.T * curvatures) @ design


class PairFlips(SiteMoves):
    """Of binary sites with biases and couplings, as (site, datum). It never forms the design.

    A flip that adds t to x_i gains t (b_i + sum_j J_ij x_j). `ends` has the two sites of each
    parameter, and a bias joins a site to itself.
    """

    def __init__(self, dataset: Dataset, ends: Ints, low: float, high: float) -> None:
        seen = dataset.occupied()
        self.first, self.second = ends.T
        self.span = high - low
        self.values = np.ascontiguousarray(low + self.span * seen.states.T)
        self.turns = low + high - 2 * self.values
        self.weights = np.ascontiguousarray(np.broadcast_to(seen.frequencies, self.values.shape))

    def changes(self, step: Floats) -> Floats:
        matrix = np.zeros((len(self.values),) * 2)
        matrix[self.first, self.second] = matrix[self.second, self.first] = step
        biases = matrix.diagonal().copy()
        np.fill_diagonal(matrix, 0)
        gains = matrix @ self.values
        gains += biases[:, None]
        gains *= self.turns
        return gains

    def pull_back(self, by_move: Floats) -> Floats:
        signed = by_move * self.turns
        products = signed @ self.values.T
        matrix = products + products.T
        np.fill_diagonal(matrix, signed.sum(axis=1))
        return matrix[self.first, self.second]

    def information(self, curvatures: Floats, chosen: Mask) -> Floats:
        """Each site adds a block for its own bias and couplings."""
        first, second = self.first[chosen], self.second[chosen]
        total = np.zeros((len(first),) * 2)
        values = self.values.astype(curvatures.dtype, copy=False)
        for site, own_curvatures in enumerate(curvatures):
            own = np.flatnonzero((first == site) | (second == site))
            others = first[own] + second[own] - site
            regressors = values[others]
            regressors[others == site] = 1
            total[np.ix_(own, own)] += self.span**2 * ((regressors * own_curvatures) @ regressors.T)
        return total

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        if len(gradient) <= MOST_FACTORED:
            return super().solve(curvatures, gradient, ridge)

        def times_hessian(step: Floats) -> Floats:
            return self.pull_back(curvatures * self.changes(step)) + ridge * step

        hessian = LinearOperator((len(gradient),) * 2, times_hessian, dtype=float)
        step, failed = cg(hessian, gradient, rtol=1e-5, maxiter=2000)
        return None if failed else step


class UnitFlips(PairFlips):
    """Of a machine with a coupling for each pair of 0/1 units."""

    def __init__(self, dataset: Dataset) -> None:
        ends = np.column_stack(np.triu_indices(dataset.states.shape[1]))
        super().__init__(dataset, ends, 0.0, 1.0)

    def proves_no_minimum(self, gains: Floats) -> bool:
        """Where theta predicts every datum, a larger multiple of it does better."""
        return bool((gains < 0).all())

    def information(self, curvatures: Floats, chosen: Mask) -> Floats:
        """Always in double precision, as units that are not centred are nearly collinear."""
        return super().information(curvatures.astype(float), chosen)

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        if (curvatures < 0).any():
            return super().solve(curvatures, gradient, ridge)
        with np.errstate(all="ignore"):  # where there is no minimum, curvatures vanish
            curvature = Curvature(self.values, curvatures, ridge.max())
            return curvature.solve(gradient, CURVATURE_TOLERANCE)


def has_many_spins(model: FamilyModel) -> bool:
    """Return whether the model is of spins on a graph, too many for a design matrix."""
    return model.spin_graph is not None and model.site_count > MOST_UNITS_WITH_A_DESIGN


def has_many_units(model: FamilyModel) -> bool:
    """Return the same for a machine with a coupling for each pair of units."""
    return model.couplings is not None and model.site_count > MOST_UNITS_WITH_A_DESIGN


class Slopes(NamedTuple):
    """A loss and its first two derivatives, at each gain."""

    value: Floats
    first: Floats
    second: Floats


GainFunction = Callable[[Floats], Slopes]


def logistic_loss(gains: Floats) -> Slopes:
    """Return log(1 + e^gain), which on binary sites is the pseudo-likelihood's loss."""
    # In place, as on a large sample each new array costs more than its arithmetic.
    odds = np.minimum(gains, LARGEST_GAIN)
    np.exp(odds, out=odds)
    total = odds + 1
    value = np.log(total)
    chance = np.divide(odds, total, out=odds)
    return Slopes(value, chance, np.divide(chance, total, out=total))


def least_loss(
    model: FamilyModel,
    dataset: Dataset,
    loss: GainFunction,
    start: Floats,
    penalty: Penalty,
    limits: StepLimits = LIMITS,
) -> Estimate:
    """Minimise the data's mean of the sum over sites of the loss, plus the penalty."""
    moves = _moves(model, dataset)
    if moves is None:
        return TOO_LARGE
    if isinstance(moves, PairFlips) and _lacks_a_minimum(moves, penalty):
        return NONEXISTENT
    return maximise(
        partial(_LessLoss, moves, loss), start, limits, penalty.times(1 / moves.sites_averaged)
    )


def _moves(model: FamilyModel, dataset: Dataset) -> SiteMoves | None:
    if has_many_units(model):
        return UnitFlips(dataset)
    if model.spin_graph is not None and has_many_spins(model):
        fields = np.repeat(np.arange(model.site_count)[:, None], 2, axis=1)
        return PairFlips(dataset, np.vstack([fields, model.spin_graph.edges]), -1.0, 1.0)
    choices = site_choices(model, dataset)
    return None if choices is None else DistinctMoves(choices, model.site_count)


def _lacks_a_minimum(flips: PairFlips, penalty: Penalty) -> bool:
    """Try two proofs: a constant site; and, with no penalty, two levels that an edge's ends never hold.

    The linear programme of `choices` is out of reach.
    """
    states = flips.values.T > 0
    if (states == states[0]).all(axis=0).any():
        return True
    edges = np.column_stack([flips.first, flips.second])[flips.first != flips.second]
    return not penalty and unseen_combination(states, edges) is not None


class _LessLoss(Expansion):
    """Minus the mean loss of the moves' gains."""

    def __init__(self, moves: SiteMoves, loss: GainFunction, theta: Floats) -> None:
        self.moves = moves
        gains = moves.gains(theta)
        self.slopes = loss(gains)
        self.proves_no_maximum = moves.proves_no_minimum(gains)
        self.value = -float(np.vdot(moves.weights, self.slopes.value))

    def gradient(self) -> Floats:
        return -self.moves.pull_back(self.moves.weights * self.slopes.first)

    def solve(self, gradient: Floats, ridge: Floats) -> Floats | None:
        moves = self.moves
        step = moves.solve(moves.weights * self.slopes.second, gradient, ridge)
        self.is_concave = step is not None and bool(step @ gradient >= 0)
        if self.is_concave:
            return step
        return moves.solve(moves.weights * np.abs(self.slopes.first), gradient, ridge)

    def information(self, chosen: Mask) -> Floats:
        """In single precision, which is quicker. It shapes only the steps towards a maximum that must exist."""
        curvatures = np.multiply(self.moves.weights, self.slopes.second, dtype=np.float32)
        return self.moves.information(curvatures, chosen)

    def reach(self, step: Floats) -> float:
        return float(np.abs(self.moves.changes(step)).max())
