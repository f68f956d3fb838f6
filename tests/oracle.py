"""CD's mathematics by brute force, with dense matrices. It shares no solver with the package."""

import itertools

import numpy as np
from scipy.optimize import root
from scipy.special import softmax


class Oracle:
    """It works in units of its own: each statistic centred, and of variance one over the states."""

    def __init__(self, levels, phi, log_carrier, kernel, m, method):
        self.units = phi.std(axis=0)
        self.phi = (phi - phi.mean(axis=0)) / self.units
        self.log_carrier = log_carrier
        self.kernel = kernel
        self.m = m
        self.uses_chains = method not in ("persistent", "exact")
        states = np.array(list(itertools.product(*map(range, levels))))
        differs = states[:, None] != states[None]
        self.alike_but_at = [
            ~np.delete(differs, site, axis=2).any(axis=2) for site in range(len(levels))
        ]

    def transition(self, energy):
        visits = []
        for alike in self.alike_but_at:
            if self.kernel == "metropolis":
                others = alike & ~np.eye(len(energy), dtype=bool)
                accept = np.exp(np.minimum(energy[None] - energy[:, None], 0))
                moves = others * accept / others.sum(axis=1, keepdims=True)
                visits.append(moves + np.diag(1 - moves.sum(axis=1)))
            else:
                visits.append(softmax(np.where(alike, energy, -np.inf), axis=1))
        if self.kernel == "gibbs-sweep":
            return np.linalg.multi_dot([np.eye(len(energy)), *visits])
        return np.mean(visits, axis=0)

    def law(self, theta):
        return softmax(self.phi @ (theta * self.units) + self.log_carrier)

    def drift(self, scaled, weights):
        energy = self.phi @ scaled + self.log_carrier
        ends = softmax(energy)
        if self.uses_chains:
            ends = weights @ np.linalg.matrix_power(self.transition(energy), self.m)
        return (weights - ends) @ self.phi

    def stable_root(self, weights, starts):
        """In the user's units. None if no start leads to one that is clearly finite."""
        for start in starts:
            found = root(self.drift, start * self.units, args=(weights,), tol=1e-13)
            shifts = 1e-5 * np.eye(len(start))
            slopes = [
                self.drift(found.x - e, weights) - self.drift(found.x + e, weights) for e in shifts
            ]
            slowest = np.linalg.eigvals(np.array(slopes) / 2e-5).real.min()
            if np.abs(found.fun).max() < 1e-12 and slowest > 1e-6:
                return found.x / self.units
        return None

    def remembered(self, truth, etas):
        """The share of a displacement like the MLE's error that these steps leave."""
        law, at = self.law(truth), truth * self.units
        shifts = 1e-5 * np.eye(len(truth))
        slopes = (
            np.transpose([self.drift(at - e, law) - self.drift(at + e, law) for e in shifts]) / 2e-5
        )
        centred = self.phi - law @ self.phi
        start = left = np.linalg.cholesky(np.linalg.inv((centred.T * law) @ centred))
        with np.errstate(all="ignore"):
            for eta in etas:
                left = left - eta * self.units[:, None] ** 2 * (slopes @ left)
            share = np.linalg.norm(left.T / self.units) / np.linalg.norm(start.T / self.units)
        return np.nan_to_num(share, nan=np.inf)

    def projected_limit(self, weights, norm_weights, radius, starts):
        """The point of the edge where the drift points straight out."""

        def conditions(point):
            scaled, pull = point[:-1], point[-1]
            theta = scaled / self.units
            normal = norm_weights * theta / self.units
            across = self.drift(scaled, weights) - pull * normal / np.linalg.norm(normal)
            return [*across, norm_weights @ theta**2 / radius**2 - 1]

        for start in starts:
            on_edge = start * radius / np.sqrt(norm_weights @ start**2) * self.units
            found = root(
                conditions, [*on_edge, np.linalg.norm(self.drift(on_edge, weights))], tol=1e-13
            )
            if np.abs(found.fun).max() < 1e-9 and found.x[-1] > 0:
                return found.x[:-1] / self.units
        return None
