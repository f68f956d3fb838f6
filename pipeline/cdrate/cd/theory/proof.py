"""The steps of the proof of Theorem 2.1, evaluated on a real trajectory."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.summary import Block, ladder
from cdrate.cd.theory.constants import Constants, ball_points
from cdrate.families import Dataset, Estimate, StateTable
from cdrate.foundation.arrays import Floats
from cdrate.inference.drift import apply_kernel

MAX_TABLE_ENTRIES = 2**14
SUPREMUM_POINTS = 256
RUNNING_SHARES = ("martingale_y", "martingale_z", "ball_time")
SERIES = (
    "gradient_bias",
    "gradient_bias_bound",
    "drift",
    "drift_bound",
    "expected_y",
    "expected_z",
    *RUNNING_SHARES,
)


@dataclass(frozen=True, eq=False)
class Proof:
    """What all seeds of one setting share."""

    settings: RunSettings
    table: StateTable
    truth: Floats
    radius: float
    constants: Constants
    gamma: float
    beta: float

    def transitions(self, theta: Floats, functions: Floats) -> Floats:
        return apply_kernel(self.table, self.settings.kernel, self.settings.m, theta, functions)

    @cached_property
    def expected_phi(self) -> Floats:
        """K^m phi (point, state, param) at the points of Theta that stand in for the supremum in (13)."""
        points = ball_points(self.settings.model, self.radius, SUPREMUM_POINTS)
        return np.array([self.transitions(theta, self.table.phi) for theta in points])


class Observer:
    """Watches the blocks of one run go by. h is the distance to the MLE, without which the series stay NaN."""

    def __init__(self, proof: Proof, dataset: Dataset, mle: Estimate) -> None:
        self.proof = proof
        self.dataset = dataset
        self.mle = mle
        constants = proof.constants
        self.a = constants.a(proof.settings.m)
        self.b = constants.b(dataset.n, proof.settings.m, proof.gamma)
        self.noise = 4 * constants.d * constants.C**2
        # Without a_m > 0 there is no ball, and Lemma 5.2 says nothing.
        self.ball = proof.beta * self.b / self.a if self.a > 0 else math.nan
        self.pull = self.b**2 / self.a if self.a > 0 else math.nan
        self.checkpoints = ladder(proof.settings.steps)
        self.sums = np.zeros(1 + len(RUNNING_SHARES))
        self.series = {name: np.full(len(self.checkpoints), np.nan) for name in SERIES}

    def constraints(self) -> dict[str, float]:
        """Return the left sides of (12) and (13) over their right side."""
        proof = self.proof
        scale = self.dataset.n ** (0.5 - proof.gamma)
        excess = self.dataset.frequencies - proof.table.probabilities(proof.truth)
        deviation = float(np.linalg.norm(excess @ proof.expected_phi, axis=1).max())
        mle_error = self.mle.error(proof.truth)
        return {"mle_deviation": scale * mle_error, "kernel_deviation": scale * deviation}

    def _increments(self, change: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Return Y of (16) and Z of (17), from the change in h^2."""
        beta = self.proof.beta
        common = change - self.noise * eta**2
        return common + 2 * eta * beta * (beta - 1) * self.pull, common - eta * self.pull / 2

    def observe(self, block: Block) -> None:
        """Add a block's steps to the sums of (18), (19) and (20), and evaluate the bounds at its checkpoints."""
        if self.mle.theta is None or not np.isfinite(block.iterates).all():
            return
        path = np.vstack([block.before, block.iterates])
        squares = ((path - self.mle.theta) ** 2).sum(axis=1)
        settled = block.frozen | (squares[:-1] <= self.ball**2)
        y, z = self._increments(np.diff(squares), block.etas)
        terms = np.column_stack([block.etas, y * ~settled, z * settled, block.etas * settled])
        sums = self.sums + np.cumsum(terms, axis=0)
        self.sums = sums[-1]
        for at in range(*np.searchsorted(self.checkpoints, (block.t[0], block.t[-1] + 1))):
            step = self.checkpoints[at] - block.t[0]
            values = self._one_step(
                path[step], block.etas[step], bool(block.frozen[step]), bool(settled[step])
            )
            if self.a > 0:  # (18), (19) and (20) at a finite t
                shares = sums[step, 1:] / sums[step, 0]
                values |= dict(zip(RUNNING_SHARES, shares, strict=True))
            for name, value in values.items():
                self.series[name][at] = value

    def _one_step(self, theta: Floats, eta: float, frozen: bool, settled: bool) -> dict[str, float]:
        """Return both sides of (14) and (15), and the conditional means in (22) and (23). All are exact."""
        proof = self.proof
        table = proof.table
        weights = self.dataset.frequencies
        moved = proof.transitions(theta, np.column_stack([table.phi, (table.phi**2).sum(axis=1)]))
        means = moved[:, :-1]
        gradient = weights @ (table.phi - means)
        spread = weights @ (moved[:, -1] - (means**2).sum(axis=1)) / self.dataset.n
        gap = theta - self.mle.theta
        h = float(np.linalg.norm(gap))
        change = promised = 0.0
        if not frozen:
            change = 2 * eta * gradient @ gap + eta**2 * (gradient @ gradient + spread)
            promised = 2 * eta * (self.a * h - self.b) * h
        y, z = self._increments(np.array(change), np.array(eta))
        bias = table.probabilities(theta) @ table.phi - weights @ means
        return {
            "gradient_bias": float(np.linalg.norm(bias)),
            "gradient_bias_bound": self.b + proof.constants.mixing_term(proof.settings.m) * h,
            "drift": change,
            "drift_bound": self.noise * eta**2 - promised,
            **({"expected_z": float(z)} if settled else {"expected_y": float(y)}),
        }
