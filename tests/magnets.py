"""A mean-field magnet with half its spins relabelled: two modes of unequal weight, and a known law."""

import numpy as np
from scipy.special import comb, softmax


class Magnet:
    def __init__(self, units, coupling, field):
        self.signs = np.resize([1, -1], units)
        weights = coupling / units * (np.outer(self.signs, self.signs) - np.eye(units))
        biases = 2 * field * self.signs - 2 * weights.sum(axis=1)
        self.theta = (4 * weights + np.diag(biases))[np.triu_indices(units)]
        self.totals = np.arange(-units, units + 1, 2)
        energies = coupling / units * self.totals**2 / 2 + field * self.totals
        self.law = softmax(energies + np.log(comb(units, np.arange(units + 1))))

    def totals_of(self, states):
        return (2 * states.astype(int) - 1) @ self.signs
