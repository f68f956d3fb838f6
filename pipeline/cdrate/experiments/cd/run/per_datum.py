"""Gradients from walking every datum. The NumPy walker is the plain twin of all compiled paths."""

from dataclasses import dataclass

import numpy as np

from cdrate.experiments.cd.run.settings import BATCHED_METHODS, RunSettings
from cdrate.experiments.cd.run.stepping import Gradient
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.lanes import LaneWalker
from cdrate.families.pairwise import PairwiseModel
from cdrate.foundation.arrays import Floats, Ints, Rng, States
from cdrate.kernels.sites import SiteKernel


@dataclass(frozen=True)
class NumpyWalker:
    model: Model
    kernel: SiteKernel
    rng: Rng

    def arrange(self, states: States) -> States:
        return states.copy()

    def walk(self, theta: Floats, states: States, m: int) -> Floats:
        """Move every datum m times in place, and return the change in the sum of phi."""
        change = np.zeros(self.model.dimension)
        rows = max(1, 2**21 // self.model.site_count)
        for at in range(0, len(states), rows):
            block = states[at : at + rows]
            change -= self.model.total_statistics(block)
            for _ in range(m):
                self.kernel.transition(self.model, theta, block, self.rng)
            change += self.model.total_statistics(block)
        return change


Walker = NumpyWalker | LaneWalker


def walker_for(model: Model, kernel: SiteKernel, rng: Rng) -> Walker:
    return LaneWalker(model, kernel, rng) if isinstance(model, PairwiseModel) else NumpyWalker(model, kernel, rng)


def walking_gradient(settings: RunSettings, dataset: Dataset, walker: Walker) -> Gradient:
    """Equation (5): the data's mean of phi, less its mean after m transitions."""

    def batched(theta: Floats, rows: Ints) -> Floats:
        return -walker.walk(theta, walker.arrange(dataset.states[rows]), settings.m) / len(rows)

    if settings.method in BATCHED_METHODS:
        return batched
    data = walker.arrange(dataset.expanded())
    chains, change = data.copy(order="K"), np.zeros(settings.model.dimension)

    def full(theta: Floats, rows: Ints) -> Floats:
        if settings.method != "persistent":
            chains[...], change[:] = data, 0
        change[:] += walker.walk(theta, chains, settings.m)
        return -change / len(data)

    return full
