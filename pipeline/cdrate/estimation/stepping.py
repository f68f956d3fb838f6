"""A run of CD, for drifts that can only be simulated.

Every step is multiplied by an inverse of the drift's Jacobian. That leaves the root where it is, and
makes the steps free of the statistics' units.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cdrate.estimation import moments
from cdrate.estimation.machine_moments import PseudoLikelihoodDrift
from cdrate.estimation.moments import Scales
from cdrate.estimation.problem import Problem
from cdrate.estimation.solving import Solution
from cdrate.families import Dataset
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.progress import tracked
from cdrate.inference.unit_regressions import UnitRegressions

LONGEST_STRIDE = 2.0  # the most that one step may change a site's log-odds
SLOWEST_SIMULATED_RATE = 0.01  # as a share of the information
FEWEST_CHAINS = 256
FEWEST_LARGE_CHAINS = 8
FIRST_ETA = 0.6
ETA_OFFSET = 25
POWER_ITERATIONS = 6
PROBED_ROWS = 512
STEP_TOLERANCE = 0.05
FEWEST_STEPS_TO_RETUNE = 100


class Preconditioner(NamedTuple):
    precondition: Callable[[Floats], Floats]
    stride: Callable[[Floats], float]
    fastest: float  # the largest rate of the preconditioned drift


@dataclass
class PreconditionedRun:
    """theta_t = theta_(t-1) + eta_t P (g - pull theta), with g of equation (5) and P near J^-1."""

    problem: Problem
    dataset: Dataset
    theta: Floats
    rng: Rng
    taken: int = 0

    def __post_init__(self) -> None:
        self.chains = self._new_chains()
        self.preconditioner = self._preconditioner()

    @property
    def step_seconds(self) -> float:
        """Roughly, for the walk and for the preconditioner."""
        sites = self.problem.model.site_count
        solving = 0.0 if self.problem.model.couplings is None else 1e-3 + 1e-8 * sites**3
        return self.problem.seconds(len(self.chains)) + solving + 1e-4

    def advance(self, steps: int) -> Solution:
        """Take more steps, and return the mean over these alone."""
        problem = self.problem
        if self.taken >= FEWEST_STEPS_TO_RETUNE:
            self.preconditioner = self._preconditioner()
        origin = self.theta
        first_eta = FIRST_ETA / self.preconditioner.fastest
        shift, drift, moves, squares = np.zeros((4, len(origin)))
        for _ in tracked(range(steps), "steps of CD", problem.progress):
            if len(self.chains) < self.dataset.n:
                self.chains = self._new_chains()
            gradient = moments.simulated_drift(problem, self.chains, self.theta, self.rng)
            gradient -= problem.pull * self.theta
            move = self.preconditioner.precondition(gradient)
            shift += self.theta - origin
            drift += gradient
            moves += problem.report @ move
            squares += (problem.report @ move) ** 2
            eta = first_eta / math.sqrt(1 + self.taken / ETA_OFFSET)
            excess = eta * self.preconditioner.stride(move) / LONGEST_STRIDE
            self.theta = self.theta + eta * move / max(1.0, excess)
            self.taken += 1
        spread = np.abs(squares - moves**2 / steps) / (steps - 1) if steps > 1 else squares
        schedule = f"{first_eta:.2g}/(1 + t/{ETA_OFFSET})^0.5, preconditioned"
        noise = np.sqrt(spread / steps)
        return Solution(origin + shift / steps, self.taken, schedule, drift / steps, noise)

    def _new_chains(self) -> States:
        fewest = max(FEWEST_CHAINS, self.dataset.n) / self.problem.reached()
        if self.problem.model.couplings is None:  # one large network has few parameters to disturb
            fewest /= max(1, self.problem.model.site_count / FEWEST_CHAINS)
            fewest = max(fewest, FEWEST_LARGE_CHAINS)
        chains = self.problem.chains_from(self.dataset, fewest, self.rng)
        walker = self.problem.walker(self.rng)
        return walker.arrange(chains) if chains.strides[0] else chains

    def _preconditioner(self) -> Preconditioner:
        problem = self.problem
        if problem.model.couplings is not None:
            return self._machine_preconditioner()
        scales = Scales.at(problem, self.dataset, self.theta, self.rng)
        jacobian, _ = moments.simulated_jacobian(
            problem, self.dataset, self.theta, scales, self.rng, effort=0.25
        )
        slowest = SLOWEST_SIMULATED_RATE * problem.reached()
        matrix = scales.preconditioner(jacobian + np.diag(problem.pull), slowest)
        return Preconditioner(lambda gradient: matrix @ gradient, scales.stride, 1.0)

    def _machine_preconditioner(self) -> Preconditioner:
        """Take the pseudo-likelihood's Hessian for J, and size the steps by power iteration."""
        problem = self.problem
        theta = self.theta
        stand_in = PseudoLikelihoodDrift(problem, self.dataset, theta)
        probed = self.rng.choice(self.dataset.states, PROBED_ROWS)
        probes = UnitRegressions(probed, np.ones(PROBED_ROWS))

        def precondition(gradient: Floats) -> Floats:
            return stand_in.solve(gradient, STEP_TOLERANCE)

        def stride(step: Floats) -> float:
            return max(np.abs(step).max(), np.abs(probes.log_odds(step)).max())

        push = moments.simulated_drift(problem, self.chains, theta, self.rng) - problem.pull * theta
        fastest = 1.0
        for _ in range(POWER_ITERATIONS):
            direction = precondition(push)
            if not stride(direction) > 0:
                break
            size = 2 * moments.SIMULATED_WIDTH / stride(direction)
            slope = moments.simulated_slope(problem, self.chains, theta, size * direction, self.rng)
            image = slope / size + problem.pull * direction
            fastest = max(fastest, (direction @ image) / (direction @ push))
            push = image
        return Preconditioner(precondition, stride, fastest)
