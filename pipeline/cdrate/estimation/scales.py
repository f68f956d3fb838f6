"""Measures of a step in theta that do not depend on the statistics' units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import softmax

from cdrate.estimation.problem import Problem
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Ints, Rng, States, row_blocks

PROBED_CONDITIONALS = 2**17
PROBED_ROWS = 256
PROBES_A_ROW = 8  # and for each parameter
SITES_A_FLOAT = 16  # a block of states may be this much larger than a block of numbers
FLATTEST = 1e-12  # of a correlation matrix's eigenvalues


class Conditionals(NamedTuple):
    """The laws of some sites of some rows, each given the rest of its row."""

    rows: Ints
    sites: Ints
    law: Floats  # (conditional, level)
    centred: Floats  # (conditional, level, parameter): phi less its conditional mean


def _calls(states: States, dimension: int) -> Iterator[tuple[States, Ints, Ints]]:
    """States, with their rows and sites: a site of many rows, or else many sites of one row."""
    count, sites = states.shape
    if count >= sites:
        for block in row_blocks(count, sites + dimension):
            rows = np.arange(count)[block]
            for site in range(sites):
                yield states[block], rows, np.full(len(rows), site)
        return
    for row, state in enumerate(states):
        for block in row_blocks(sites, sites // SITES_A_FLOAT + 1):
            at = np.arange(sites)[block]
            yield np.broadcast_to(state, (len(at), sites)), np.full(len(at), row), at


def conditionals(model: Model, theta: Floats, states: States) -> Iterator[Conditionals]:
    """Of every site of every row, in as few calls as the table's shape allows."""
    for some_states, rows, at in _calls(states, model.dimension):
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
        fisher = problem.table.fisher(theta) if model.enumerable else model.fisher(theta)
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
