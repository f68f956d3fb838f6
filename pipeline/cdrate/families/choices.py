"""Conditional logit. The likelihood is one choice among all states; the pseudo-likelihood is one for each site."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from cdrate.families.estimates import NONEXISTENT, UNDETERMINED, Estimate
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats

MAX_NEWTON_STEPS = 80


class Choices(NamedTuple):
    phi: Floats  # (group, option, param)
    log_carrier: Floats  # (group, option); -inf where an option is impossible
    counts: Floats  # (group, option)

    @classmethod
    def among_states(cls, table: StateTable, counts: Floats) -> "Choices":
        return cls(table.phi[None], table.log_carrier[None], counts[None])


def maximise(choices: Choices, start: Floats) -> Estimate:
    """Newton's method, after a linear programme has shown that a finite maximum exists."""
    if is_separated(choices):
        return NONEXISTENT
    phi, log_carrier, counts = choices
    flat = phi.reshape(-1, phi.shape[2])
    observed = counts / counts.sum()
    group_weight, theta = observed.sum(axis=1, keepdims=True), np.array(start, dtype=float)

    def evaluate(point: Floats) -> tuple[float, Floats]:
        energy = (flat @ point).reshape(counts.shape) + log_carrier
        energy = np.maximum(energy - energy.max(axis=1, keepdims=True), -1e300)
        weight = np.exp(energy)
        total = weight.sum(axis=1, keepdims=True)
        return float(np.vdot(observed, energy - np.log(total))), weight / total

    value, law = evaluate(theta)
    for _ in range(MAX_NEWTON_STEPS):
        centred = (phi - law[:, None, :] @ phi).reshape(flat.shape)
        expected = (law * group_weight).ravel()
        gradient = (observed.ravel() - expected) @ centred
        hessian = centred.T @ (centred * expected[:, None])
        try:
            step = np.linalg.solve(hessian, gradient)
        except np.linalg.LinAlgError:
            break
        reach = float(np.abs(centred @ step).max())  # the largest change in any log-probability
        if reach < 1e-7:
            return Estimate(theta + step)
        step *= min(1.0, 20 / reach)
        for _ in range(40):
            trial, law = evaluate(theta + step)
            if trial >= value - 1e-13 * max(1.0, abs(value)):
                break
            step /= 2
        theta, value = theta + step, trial
    return maximise(choices, 0 * start) if np.any(start) else UNDETERMINED


def is_separated(choices: Choices) -> bool:
    """Whether some direction u never makes an observed option less likely, so that no unique maximum exists.

    For the likelihood this says that the data's mean of phi is not interior to the convex hull of phi.
    """
    phi, log_carrier, counts = choices
    seen = counts > 0
    unseen = ~seen & np.isfinite(log_carrier)
    if len(phi) == 1 and not unseen.any():
        return False
    relative = phi - phi[np.arange(len(phi)), seen.argmax(axis=1)][:, None, :]
    # Options seen in one group must tie along u. Usually that alone leaves no direction.
    ties = relative[seen]
    values, vectors = np.linalg.eigh(ties.T @ ties)
    free = vectors[:, values <= 1e-12 * values[-1]]
    if free.shape[1] == 0:
        return False
    gains = relative[unseen] @ free
    gains[np.abs(gains) < 1e-9 * np.abs(relative).max()] = 0
    gains = np.unique(gains.round(11), axis=0)
    if len(gains) == 0 or np.linalg.matrix_rank(gains) < free.shape[1]:
        return True
    from scipy.optimize import linprog

    gains /= np.abs(gains).max()
    best = linprog(
        gains.sum(axis=0), A_ub=sparse.csr_array(gains), b_ub=np.zeros(len(gains)), bounds=(-1, 1)
    )
    return bool(best.status == 0 and best.fun < -1e-6)
