"""The constants of Theorem 2.1. Extremes over Theta come from a numerical search, so they are not proofs."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import logsumexp

from cdrate.families import FamilyModel, Scan, StateTable
from cdrate.foundation.arrays import Floats
from cdrate.foundation.streams import stream
from cdrate.inference.drift import factors_of
from cdrate.kernels import MarkovKernel
from cdrate.kernels.moves import move_table

DENSE_STATES = 64
MAX_DERIVATIVE_ENTRIES = 2**16
HUGE = 1e300  # stands for an infinite or undefined value in a search
# A search's points, restarts and evaluations, for tables of up to so many entries of phi times sites.
EFFORTS = {2**11: (96, 3, 150), 2**17: (48, 1, 60), math.inf: (12, 1, 12)}


@dataclass(frozen=True)
class Constants:
    d: int
    C: float  # (A1)
    curvature: float  # lambda of (10)
    L: float  # the Lipschitz constant of (9)
    zeta: float  # (A4)
    alpha: float  # (A5)
    diameter: float  # of Theta; zero for the local values at theta*

    def mixing_term(self, m: int) -> float:
        return math.sqrt(self.d) * self.C * self.L * self.alpha**m

    def a(self, m: int) -> float:
        """Return a_m of Lemma 5.1."""
        return self.curvature - self.mixing_term(m)

    def b(self, n: int, m: int, gamma: float) -> float:
        """Return b_nm of Lemma 5.1."""
        return (1 + self.mixing_term(m)) * n ** (gamma - 0.5)

    def K(self, m: int) -> float:
        """Return K_m from the proof of Lemma 7.1; infinite where the theorem does not cover m."""
        return self._ball(m) + self.diameter / 4

    def K_direct(self, m: int) -> float:
        """Return the K of delta_n <= K n^(gamma - 1/2), which docs/theory.md derives from (15)."""
        return self._ball(m) + 1

    def _ball(self, m: int) -> float:
        """Return b_nm / a_m, without its power of n."""
        return (1 + self.mixing_term(m)) / self.a(m) if self.a(m) > 0 else math.inf

    @property
    def least_m(self) -> int | None:
        if self.a(1) > 0:
            return 1
        if self.alpha >= 1 or self.curvature <= 0 or not math.isfinite(self.L):
            return None
        return math.floor(math.log(self.curvature / self.mixing_term(0)) / math.log(self.alpha)) + 1


def theorem_constants(
    model: FamilyModel, kernel: MarkovKernel, truth: Floats, radius: float | None
) -> Constants:
    """Return the constants of Theorem 2.1: their extremes over Theta, or with no radius their values at theta*."""
    table = model.tables.states

    def largest(function: Callable[[Floats], float]) -> float:
        return function(truth) if radius is None else search_ball(function, model, radius, truth)

    alpha = largest(functools.partial(operator_norm, table, kernel))
    if len(table) ** 2 * model.dimension <= MAX_DERIVATIVE_ENTRIES:
        zeta = largest(functools.partial(kernel_slope, table, kernel))
    else:
        zeta = math.nan if kernel.scan is None else kernel_slope_bound(table, kernel.scan)
    return Constants(
        d=model.dimension,
        C=model.statistic_bound,
        curvature=max(-largest(lambda theta: -np.linalg.eigvalsh(table.fisher(theta))[0]), 0.0),
        L=largest(functools.partial(divergence_slope, table, truth)),
        zeta=zeta,
        alpha=1.0 if alpha > 1 - 1e-12 else alpha,
        diameter=0.0 if radius is None else 2 * radius / math.sqrt(model.norm_weights.min()),
    )


def ball_points(model: FamilyModel, radius: float, count: int) -> Floats:
    """Return a fixed spread over Theta: its centre, then three in four on its surface."""
    rng = stream("points of Theta")
    points = rng.normal(size=(count, model.dimension))
    lengths = np.where(np.arange(count) % 4, 1.0, np.linspace(0, 1, count))
    points *= (lengths / np.linalg.norm(points, axis=1))[:, None]
    return radius * points / np.sqrt(model.norm_weights)


def search_ball(
    function: Callable[[Floats], float], model: FamilyModel, radius: float, truth: Floats
) -> float:
    """Maximise a function over Theta, from a spread of points and by Nelder-Mead. Large models get fewer tries."""
    size = model.tables.states.phi.size * model.site_count
    count, restarts, polish = next(EFFORTS[most] for most in EFFORTS if size <= most)
    scale = radius / np.sqrt(model.norm_weights)

    def objective(point: Floats) -> float:
        with np.errstate(all="ignore"):
            value = function(scale * point / max(1.0, float(np.linalg.norm(point))))
        return -HUGE if math.isnan(value) else -min(value, HUGE)

    points = np.vstack([ball_points(model, radius, count), truth]) / scale
    values = np.array([objective(point) for point in points])
    best = values.min()
    for start in points[np.argsort(values)[:restarts]]:
        simplex = np.vstack([start, 1.1 * start + 0.25 * np.eye(len(start))])
        options = {"maxfev": polish, "initial_simplex": simplex, "fatol": 1e-12}
        polished = scipy.optimize.minimize(objective, start, method="Nelder-Mead", options=options)
        best = min(best, polished.fun)
    return math.inf if best <= -HUGE else -float(best)


def divergence_slope(table: StateTable, truth: Floats, theta: Floats) -> float:
    """Return the length of the gradient of function (9). At theta* that function has a cone's point."""
    mirror = 2 * truth - theta
    exponent = (
        logsumexp(table.energy(theta))
        + logsumexp(table.energy(mirror))
        - 2 * logsumexp(table.energy(truth))
    )
    if exponent < 1e-9:
        return math.sqrt(np.linalg.eigvalsh(table.fisher(truth))[-1])
    gradient = (table.probabilities(theta) - table.probabilities(mirror)) @ table.phi
    return float(
        np.exp(exponent / 2) * np.linalg.norm(gradient) / (2 * math.sqrt(-math.expm1(-exponent)))
    )


def _dense(table: StateTable, kernel: MarkovKernel, theta: Floats) -> Floats:
    factors = [
        part if isinstance(part, np.ndarray) else part.toarray()
        for part in factors_of(table, kernel, theta)
    ]
    return functools.reduce(np.matmul, factors)


def operator_norm(table: StateTable, kernel: MarkovKernel, theta: Floats) -> float:
    """Return alpha(theta): K's norm on mean-zero functions in L2(p). A singular value, as a sweep is not reversible."""
    root = np.sqrt(table.probabilities(theta))
    inverse = np.divide(1, root, out=np.zeros_like(root), where=root > 1e-140)
    if len(table) <= DENSE_STATES:
        similar = root[:, None] * _dense(table, kernel, theta) * inverse
        return float(np.linalg.norm(similar - np.outer(root, root), 2))
    factors = factors_of(table, kernel, theta)
    transposed = [factor.T for factor in factors]

    def squared(vector: Floats) -> Floats:
        function = inverse * (vector - root * (root @ vector))
        for factor in reversed(factors):
            function = factor @ function
        measure = root**2 * function
        for factor in transposed:
            measure = factor @ measure
        return inverse * measure - root * measure.sum()

    operator = LinearOperator((len(table),) * 2, squared, dtype=float)
    start = stream("power iteration").normal(size=len(table))
    if np.linalg.norm(squared(start)) < 1e-12:  # independent sites: one sweep is an exact draw
        return 0.0
    return math.sqrt(max(eigsh(operator, k=1, v0=start, tol=1e-9, return_eigenvectors=False)[0], 0))


def kernel_slope(table: StateTable, kernel: MarkovKernel, theta: Floats) -> float:
    """Return the local zeta: the largest sum_y |u . grad k(x, y)| over states x and unit directions u."""
    base = _dense(table, kernel, theta)
    widths = 1e-6 / table.standard.units
    changes = [_dense(table, kernel, theta + shift) - base for shift in np.diag(widths)]
    slopes = np.stack(changes, axis=2) / widths
    directions = slopes / (np.linalg.norm(slopes, axis=2, keepdims=True) + 1e-300)
    # From each entry's own gradient, alternate between the best signs and the best direction.
    for _ in range(6):
        sums = np.sign(directions @ slopes.transpose(0, 2, 1)) @ slopes
        lengths = np.linalg.norm(sums, axis=2, keepdims=True)
        directions = sums / (lengths + 1e-300)
    return float(lengths.max())


def kernel_slope_bound(table: StateTable, scan: Scan) -> float:
    """Return a zeta for every theta, from how far one site can move phi."""
    moves = move_table(scan, table)
    stages, states, slots = moves.targets.shape
    jumps = np.empty((stages, states, slots))
    for stage, slot in np.ndindex(stages, slots):
        jumps[stage, :, slot] = np.linalg.norm(
            table.phi[moves.targets[stage, :, slot]] - table.phi, axis=1
        )
    # A binary site's jump is its diameter; otherwise twice the longest jump bounds it.
    longest = jumps.reshape(stages, states, -1, moves.site_width).max(axis=3)
    diameters = longest if moves.site_width == 1 else 2 * longest
    return float(diameters.mean(axis=2).max(axis=1).sum() * (2 if scan.metropolis else 0.5))
