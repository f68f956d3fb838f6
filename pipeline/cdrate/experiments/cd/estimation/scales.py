"""Measures of a step in theta that do not depend on the statistics' units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import softmax

from cdrate.experiments.cd.estimation.problem import Problem
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Ints, Rng, States, row_blocks

PROBED_CONDITIONALS = 2**17
PROBED_ROWS = 256
FLATTEST = 1e-12  # of a correlation matrix's eigenvalues


class Conditionals(NamedTuple):
    """The laws of some sites of some rows, each given the rest of its row."""

    rows: Ints
    sites: Ints
    law: Floats  # (conditional, level)
    centred: Floats  # (conditional, level, parameter): phi less its conditional mean


def conditionals(model: Model, theta: Floats, states: States) -> Iterator[Conditionals]:
    """Of every site of every row, in as few calls as the table's shape allows."""
    count, sites = states.shape
    if count >= sites:
        width = sites + model.dimension
        blocks = [np.arange(count)[block] for block in row_blocks(count, width)]
        parts = (
            (states[rows], rows, np.full(len(rows), at)) for rows in blocks for at in range(sites)
        )
    else:
        blocks = [np.arange(sites)[block] for block in row_blocks(sites, sites // 16 + 1)]
        parts = (
            (np.broadcast_to(state, (len(at), sites)), np.full(len(at), row), at)
            for row, state in enumerate(states)
            for at in blocks
        )
    for some_states, rows, at in parts:
        phi, log_carrier = cast(Any, model).alternatives(some_states, at)
        phi = phi - phi[:, :1]
        law = softmax(phi @ theta + log_carrier, axis=1)
        yield Conditionals(rows, at, law, phi - law[:, None, :] @ phi)


def inverse(matrix: Floats) -> Floats:
    """Taken with a unit diagonal. All NaN where the matrix is singular."""
    size = np.sqrt(np.abs(matrix.diagonal()))
    if not (size > 0).all():
        return np.full_like(matrix, np.nan)
    try:
        return np.linalg.inv(matrix / np.outer(size, size)) / np.outer(size, size)
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


@dataclass(frozen=True, eq=False)
class Scales:
    units: Floats  # the most that a change of one site does to each statistic
    axes: Floats  # columns of unit information, and none between them

    @classmethod
    def at(cls, problem: Problem, dataset: Dataset, theta: Floats, rng: Rng) -> "Scales":
        model = problem.model
        probes = int(
            np.clip(PROBED_CONDITIONALS // model.site_count, 1, PROBED_ROWS + 8 * len(theta))
        )
        states = rng.choice(dataset.states, min(probes, 8 * dataset.n), p=dataset.frequencies)
        units = np.zeros(len(theta))
        information = np.zeros((len(theta),) * 2)
        for part in conditionals(model, theta, states) if model.finite else ():
            units = np.maximum(units, np.ptp(part.centred, axis=1).max(axis=0))
            weighted = (part.centred * np.sqrt(part.law)[..., None]).reshape(-1, len(theta))
            information += weighted.T @ weighted / len(states)
        fisher = problem.table.fisher(theta) if model.enumerable else model.fisher(theta)
        if fisher is not None:
            information = fisher
        elif model.finite is None:
            information = np.atleast_2d(np.cov(model.statistics(states), rowvar=False))
        information = information + np.diag(problem.penalty)
        size = np.sqrt(information.diagonal())
        size[size == 0] = 1  # no probe moved that statistic, so nothing tells its units
        spreads, directions = np.linalg.eigh(information / np.outer(size, size))
        axes = directions / size[:, None] / np.sqrt(np.maximum(spreads, FLATTEST))
        return cls(np.where(units > 0, units, 4 * size), axes)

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
