"""Gradients from walking every datum."""

import numpy as np

from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.stepping import Gradient
from cdrate.families.abilities import Walker
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Ints


def walking_gradient(settings: RunSettings, dataset: Dataset, walker: Walker) -> Gradient:
    """Equation (5): the data's mean of phi, less its mean after m transitions."""

    def batched(theta: Floats, rows: Ints) -> Floats:
        return -walker.walk(theta, walker.arrange(dataset.states[rows]), settings.m) / len(rows)

    if settings.method.reads_batches:
        return batched
    data = walker.arrange(dataset.expanded())
    chains = data.copy(order="K")
    change = np.zeros(settings.model.dimension)

    def full(theta: Floats, rows: Ints) -> Floats:
        if not settings.method.keeps_chains:
            chains[...] = data
            change[:] = 0
        change[:] += walker.walk(theta, chains, settings.m)
        return -change / len(data)

    return full
