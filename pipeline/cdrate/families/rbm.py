"""The restricted Boltzmann machine, as the law of its visible units. It is no exponential family."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, cast

import numpy as np
from scipy.special import expit

from cdrate.boltzmann.backends.contract import Coins
from cdrate.families.abilities import HiddenUnits, Walker
from cdrate.families.discrete import DiscreteModel
from cdrate.families.divergences import Divergences, FiniteDivergences
from cdrate.families.state_tables import all_states
from cdrate.families.table import StandardTable, StateTable
from cdrate.foundation.arrays import Floats, Ints, Rng, States, row_blocks
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.inputs.settings import whole

START_SPREAD = 0.1  # of the weights
MOST_UNITS_FLIPPED = 8  # up to this many hidden units, every set of flips is tried


class Rbm(HiddenUnits, DiscreteModel):
    """p(v) is proportional to exp(b . v) times the product over j of 1 + exp(c_j + v . W_j).

    theta is b, c, and then W in row order, visible by hidden.
    """

    family = "rbm"
    layouts = ()
    usual_kernel: ClassVar[str] = "gibbs-block"
    statistic_bound: ClassVar[float] = 1.0
    visible: Annotated[int, whole(1, 512)]
    hidden: Annotated[int, whole(1, 256)]

    @property
    def site_values(self) -> list[tuple[float, ...]]:
        return [(0, 1)] * self.visible

    @property
    def param_names(self) -> list[str]:
        visible = [f"v{unit + 1}" for unit in range(self.visible)]
        hidden = [f"h{unit + 1}" for unit in range(self.hidden)]
        return [*visible, *hidden, *map("".join, itertools.product(visible, hidden))]

    @property
    def default_start(self) -> Floats:
        """Small random weights, the same for every run: hidden units that start alike would stay alike."""
        weights = stream("rbm start").normal(0, START_SPREAD, self.visible * self.hidden).round(6)
        return np.r_[np.zeros(self.visible + self.hidden), weights]

    def tabulate(self, states: States) -> "VisibleTable":
        no_phi = np.empty((len(states), 0))
        return VisibleTable(self.levels, states, no_phi, self.log_carrier(states), self)

    @property
    def divergences(self) -> Divergences | None:
        return cast(VisibleTable, self.tables.states) if self.tables.enumerable else None

    def layers(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """Also for many thetas, along the last axis."""
        biases = self.visible + self.hidden
        weights = theta[..., biases:].reshape(*theta.shape[:-1], self.visible, self.hidden)
        return theta[..., : self.visible], theta[..., self.visible : biases], weights

    def statistics(self, states: States) -> Floats:
        raise InputError("with hidden units the statistics depend on theta, so give that too")

    def energy(self, theta: Floats, states: States) -> Floats:
        """Return minus the free energy."""
        visible, hidden, weights = self.layers(theta)
        return states @ visible + np.logaddexp(0, states @ weights + hidden).sum(axis=1)

    def features(self, theta: Floats, states: States) -> Floats:
        """Return (v, P(h | v), v P(h | v)')."""
        _, hidden, weights = self.layers(theta)
        chances = expit(states @ weights + hidden)
        return np.hstack(
            [states, chances, (states[:, :, None] * chances[:, None]).reshape(len(states), -1)]
        )

    def total_features(self, theta: Floats, states: States) -> Floats:
        _, hidden, weights = self.layers(theta)
        total = np.zeros(self.dimension)
        for rows in row_blocks(len(states), self.visible + self.hidden):
            block = states[rows].astype(float)
            chances = expit(block @ weights + hidden)
            total += np.concatenate(
                [block.sum(axis=0), chances.sum(axis=0), (block.T @ chances).ravel()]
            )
        return total

    def relabelled(self, thetas: Floats, truth: Floats) -> Floats:
        """Permuting hidden units keeps the law. So does a flip: c_j -> -c_j, W_j -> -W_j, b -> b + W_j."""
        last = np.atleast_2d(thetas)[-1]
        if not np.abs(last).max() < 1e100:
            return thetas
        flips, order = self._nearest_labels(last, truth)
        visible, hidden, weights = self.layers(thetas)
        signs = 1 - 2 * flips
        turned = (weights * signs)[..., order].reshape(*thetas.shape[:-1], -1)
        return np.concatenate(
            [visible + weights @ flips, (hidden * signs)[..., order], turned], axis=-1
        )

    def _nearest_labels(self, theta: Floats, truth: Floats) -> tuple[Ints, Ints]:
        """Return which units to flip, and which then stands in each place.

        Given the flips it is an assignment problem. With many units the flips are assigned too, without
        regard to b, which finds the nearest labels of any estimate that is near the truth.
        """
        from scipy.optimize import linear_sum_assignment

        visible, hidden, weights = self.layers(theta)
        true_visible, true_hidden, true_weights = self.layers(truth)
        overlaps = true_weights.T @ weights + np.outer(true_hidden, hidden)  # (place, unit)
        if self.hidden > MOST_UNITS_FLIPPED:
            order = linear_sum_assignment(np.abs(overlaps), maximize=True)[1]
            return (overlaps[np.argsort(order), np.arange(self.hidden)] < 0).astype(int), order
        candidates = []
        for flips in all_states(np.full(self.hidden, 2)).astype(int):
            signed = overlaps * (1 - 2 * flips)
            places, order = linear_sum_assignment(signed, maximize=True)
            distance = (
                np.sum((visible + weights @ flips - true_visible) ** 2)
                - 2 * signed[places, order].sum()
            )
            candidates.append((distance, flips, order))
        return min(candidates, key=lambda each: each[0])[1:]

    def block_walker(self, rng: Rng) -> Walker:
        from cdrate.boltzmann.backends.cpu import CPU

        return _BlockWalker(self, CPU.coins(rng))


@dataclass(frozen=True, eq=False)
class _BlockWalker:
    """Block Gibbs sampling by the training library."""

    model: Rbm
    coins: Coins

    def arrange(self, states: States) -> States:
        return states.copy()

    def walk(self, theta: Floats, states: States, m: int) -> Floats:
        from cdrate.boltzmann.machines.network import Network

        model = self.model
        visible, hidden, weights = model.layers(theta)
        vector = np.concatenate([weights.ravel(), visible, hidden], dtype=np.float32)
        network = Network((model.visible, model.hidden), vector)
        before = model.total_features(theta, states)
        for rows in row_blocks(len(states), model.visible + model.hidden):
            chains = network.mean_field(states[rows], 0)
            chains[1] = self.coins.toss(chains[1])
            network.gibbs(chains, m, self.coins)
            states[rows] = chains[0]
        return model.total_features(theta, states) - before


@dataclass(frozen=True, eq=False)
class VisibleTable(StateTable, FiniteDivergences):
    """Every visible state. It has no phi, as its features depend on theta."""

    model: Rbm

    def energy(self, theta: Floats) -> Floats:
        return self.model.energy(theta, self.states)

    def features(self, theta: Floats) -> Floats:
        return self.model.features(theta, self.states)

    @cached_property
    def standard(self) -> StandardTable:
        return StandardTable(self, np.ones(self.model.dimension))
