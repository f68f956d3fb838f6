"""Measures of a step in theta that do not depend on the statistics' units."""

from dataclasses import dataclass

import numpy as np

from cdrate.estimation.problem import Problem
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Rng
from cdrate.inference.site_terms import conditionals

PROBED_CONDITIONALS = 2**17
PROBED_ROWS = 256
PROBES_A_ROW = 8  # and for each parameter
FLATTEST = 1e-12  # of a correlation matrix's eigenvalues


@dataclass(frozen=True, eq=False)
class Scales:
    units: Floats  # the most that a change of one site does to each statistic
    axes: Floats  # columns of unit information, and none between them

    @classmethod
    def at(cls, problem: Problem, dataset: Dataset, theta: Floats, rng: Rng) -> "Scales":
        model = problem.model
        affordable = max(PROBED_CONDITIONALS // model.site_count, 1)
        probes = min(affordable, PROBED_ROWS + PROBES_A_ROW * len(theta), PROBES_A_ROW * dataset.n)
        states = rng.choice(dataset.states, probes, p=dataset.frequencies)
        units = np.zeros(len(theta))
        information = np.zeros((len(theta),) * 2)
        for part in conditionals(model, theta, states) if model.finite else ():
            units = np.maximum(units, np.ptp(part.centred, axis=1).max(axis=0))
            weighted = (part.centred * np.sqrt(part.law)[..., None]).reshape(-1, len(theta))
            information += weighted.T @ weighted / len(states)
        missed = units == 0  # by every probe, as a rare statistic or a continuous one is
        if missed.any():
            phi = problem.statistics(dataset.states)
            spread = dataset.frequencies @ (phi - dataset.frequencies @ phi) ** 2
            units = np.where(missed, np.ptp(phi, axis=0), units)
            information += np.diag(missed * spread)
        fisher = model.exact.fisher(theta)
        information = (information if fisher is None else fisher) + np.diag(problem.penalty)
        size = np.sqrt(information.diagonal())
        size[size == 0] = 1  # the statistic never varies, so nothing tells its units
        spreads, directions = np.linalg.eigh(information / np.outer(size, size))
        axes = directions / size[:, None] / np.sqrt(np.maximum(spreads, FLATTEST))
        return cls(np.where(units > 0, units, size), axes)

    def stride(self, step: Floats) -> float:
        """The most that one parameter's part of the step changes a site's log-odds."""
        return float(np.abs(step * self.units).max())

    def rates(self, jacobian: Floats) -> Floats:
        """The real parts of J's eigenvalues, as shares of the information."""
        return np.linalg.eigvals(self.axes.T @ jacobian @ self.axes).real

    def preconditioner(self, jacobian: Floats, slowest: float) -> Floats:
        """J^-1, damped where the drift is unstable or flat, so that steps still follow the drift."""
        least = self.rates(jacobian).min()
        damping = 0.0 if least > slowest else slowest + 2 * abs(least)
        whitened = self.axes.T @ jacobian @ self.axes + damping * np.eye(len(jacobian))
        return self.axes @ np.linalg.inv(whitened) @ self.axes.T
