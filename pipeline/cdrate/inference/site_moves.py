"""The moves of one site that a dataset allows, and the minimum of a loss of their gains in log p."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from cdrate.families import NONEXISTENT, TOO_LARGE, Dataset, Estimate, FamilyModel
from cdrate.families.graph import Graph
from cdrate.foundation.arrays import Floats, Mask
from cdrate.inference.choices import Choices
from cdrate.inference.conditionals import site_choices
from cdrate.inference.maximiser import Expansion, StepLimits, maximise
from cdrate.inference.penalty import Penalty
from cdrate.inference.unit_regressions import (
    MOST_UNITS_WITH_A_DESIGN,
    UnitRegressions,
    lacks_a_maximum,
    needs_unit_regressions,
)

# A reach is the largest change in any gain. Short steps stay in the basin where the search starts.
LIMITS = StepLimits(most_steps=300, final_reach=1e-7, longest_reach=2.0)
# A convex loss has one basin. Its steps never shrink where it has no minimum, and each reads all the data.
CONVEX_LIMITS = StepLimits(most_steps=40, final_reach=1e-4, longest_reach=10.0)
LARGEST_GAIN = 600.0  # keeps exp finite
MOST_FACTORED = 2048  # parameters of spins


class SiteMoves(ABC):
    weights: Floats  # the share of the data that can make each move
    sites_averaged = 1  # the weights make a mean over so many sites, where a loss is their sum
    most_factored: float  # parameters, past which a Newton step takes conjugate gradients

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

    def solve(self, curvatures: Floats, gradient: Floats, ridge: Floats) -> Floats | None:
        """Solve with that Hessian plus the ridge, or return None if it is not positive definite."""
        if len(gradient) <= self.most_factored:
            matrix = self.information(curvatures, np.ones(len(gradient), dtype=bool))
            try:
                return cho_solve(cho_factor(matrix + np.diag(ridge)), gradient)
            except (np.linalg.LinAlgError, ValueError):
                return None

        def times_hessian(step: Floats) -> Floats:
            return self.pull_back(curvatures * self.changes(step)) + ridge * step

        hessian = LinearOperator((len(gradient),) * 2, times_hessian, dtype=float)
        step, failed = cg(hessian, gradient, rtol=1e-5, maxiter=2000)
        return None if failed else step


class DistinctMoves(SiteMoves):
    """One row for each distinct move, so their number is free of n on a small model."""

    most_factored = math.inf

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


class UnitFlips(SiteMoves):
    """Of a machine with a coupling for each pair of units, whose design would not fit in memory."""

    most_factored = 0

    def __init__(self, regressions: UnitRegressions) -> None:
        self.regressions = regressions
        self.directions = 1 - 2 * regressions.x
        self.weights = np.repeat(regressions.weights, regressions.p, axis=1)

    def changes(self, step: Floats) -> Floats:
        return self.directions * self.regressions.log_odds(step)

    def pull_back(self, by_move: Floats) -> Floats:
        return self.regressions.pull_back(by_move * self.directions)

    def information(self, curvatures: Floats, chosen: Mask) -> Floats:
        return self.regressions.information(curvatures, chosen)


class SpinFlips(SiteMoves):
    """Of spins on a graph, as (site, datum). A flip gains -2 s_i (h_i + sum_j J_ij s_j)."""

    def __init__(self, graph: Graph, dataset: Dataset) -> None:
        seen = dataset.occupied()
        self.graph = graph
        self.most_factored = MOST_FACTORED
        self.spins = np.ascontiguousarray(2.0 * seen.states.T - 1)
        self.weights = np.ascontiguousarray(np.broadcast_to(seen.frequencies, self.spins.shape))

    def changes(self, step: Floats) -> Floats:
        sites = len(self.spins)
        first, second = self.graph.edges.T
        matrix = np.zeros((sites, sites))
        matrix[first, second] = matrix[second, first] = -2 * step[sites:]
        gains = matrix @ self.spins
        gains -= 2 * step[:sites, None]
        gains *= self.spins
        return gains

    def pull_back(self, by_move: Floats) -> Floats:
        signed = by_move * self.spins
        products = signed @ self.spins.T
        first, second = self.graph.edges.T
        return -2 * np.concatenate(
            [signed.sum(axis=1), products[first, second] + products[second, first]]
        )

    def information(self, curvatures: Floats, chosen: Mask) -> Floats:
        """Each site adds a block for its own field and couplings."""
        sites = len(self.spins)
        places = np.cumsum(chosen) - 1
        total = np.zeros((chosen.sum(),) * 2)
        spins = self.spins.astype(curvatures.dtype, copy=False)
        is_chosen = np.append(chosen, False)  # padding points past the last edge
        for site, (others, edges) in enumerate(
            zip(self.graph.neighbours, self.graph.edge_of, strict=True)
        ):
            own = np.append(site, sites + edges)
            kept = is_chosen[own]
            regressors = spins[np.append(site, others)[kept]]
            regressors[: int(kept[0])] = 1
            at = places[own[kept]]
            total[np.ix_(at, at)] += 4 * ((regressors * curvatures[site]) @ regressors.T)
        return total


def has_many_spins(model: FamilyModel) -> bool:
    """Return whether the model is of spins on a graph, too many for a design matrix."""
    return model.spin_graph is not None and model.site_count > MOST_UNITS_WITH_A_DESIGN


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
    moves: SiteMoves
    if has_many_spins(model):
        assert model.spin_graph is not None
        if lacks_a_maximum(dataset.occupied().states, model.spin_graph.edges, penalty):
            return NONEXISTENT
        moves = SpinFlips(model.spin_graph, dataset)
    elif needs_unit_regressions(model):
        moves = UnitFlips(UnitRegressions.of(dataset))
    else:
        choices = site_choices(model, dataset)
        if choices is None:
            return TOO_LARGE
        moves = DistinctMoves(choices, model.site_count)
    return maximise(
        partial(_LessLoss, moves, loss), start, limits, penalty.times(1 / moves.sites_averaged)
    )


class _LessLoss(Expansion):
    """Minus the mean loss of the moves' gains."""

    def __init__(self, moves: SiteMoves, loss: GainFunction, theta: Floats) -> None:
        self.moves = moves
        self.slopes = loss(moves.gains(theta))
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
