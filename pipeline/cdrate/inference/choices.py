"""Conditional logit: the likelihood is one choice among all states, the pseudo-likelihood one a site."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from cdrate.families.estimates import NONEXISTENT, UNDETERMINED, Estimate
from cdrate.families.table import StateTable
from cdrate.families.units import standard_units
from cdrate.foundation.arrays import LOWEST_ENERGY, Floats

MAX_NEWTON_STEPS = 80
QUICK_STEPS = 20  # too few for steps under separation, which never shrink, to vanish in rounding
MAX_HALVINGS = 40
# Of the largest change that a step makes in any log-probability.
FINAL_REACH = 1e-7
LONGEST_REACH = 20
VALUE_ROUNDING = 1e-13
# For separation, each relative to the largest of its kind.
NULL_EIGENVALUE = 1e-12
NULL_GAIN = 1e-9
LEAST_SEPARATION = 1e-6


class Choices(NamedTuple):
    phi: Floats  # (group, option, param)
    log_carrier: Floats  # (group, option); -inf where an option is impossible
    counts: Floats  # (group, option)

    @classmethod
    def among_states(cls, table: StateTable, counts: Floats) -> "Choices":
        return cls(table.phi[None], table.log_carrier[None], counts[None])

    def standard(self) -> tuple["Choices", Floats]:
        """The same choices with phi in standard units, where theta is theta * units."""
        possible = np.isfinite(self.log_carrier)
        if standard_units(self.phi[possible]) is None:
            return self, np.ones(self.phi.shape[2])
        first = self.phi[np.arange(len(self.phi)), possible.argmax(axis=1)]
        relative = (self.phi - first[:, None, :]) * possible[:, :, None]
        units = standard_units(relative[possible])
        if units is None:
            units = np.ones(self.phi.shape[2])
        return self._replace(phi=relative / units), units

    def gradient(self, theta: Floats) -> Floats:
        """Of the mean log-probability of the choices made."""
        law = softmax(self.phi @ theta + self.log_carrier, axis=1)
        excess = self.counts - law * self.counts.sum(axis=1, keepdims=True)
        return np.tensordot(excess, self.phi, 2) / self.counts.sum()


def maximise(choices: Choices, start: Floats) -> Estimate:
    """Newton's method, unless a linear programme shows that no finite maximum exists."""
    standard, units = choices.standard()
    if _separation(standard):
        return NONEXISTENT
    theta = _newton(standard, start * units)
    if theta is None and np.any(start):
        theta = _newton(standard, np.zeros(len(start)))
    return UNDETERMINED if theta is None else Estimate(theta / units)


def maximise_many(choices: Choices, start: Floats) -> Estimate:
    """For so many groups that the linear programme is the costly part. Quick convergence spares it."""
    standard, units = choices.standard()
    theta = _newton(standard, start * units, QUICK_STEPS)
    return maximise(choices, start) if theta is None else Estimate(theta / units)


def _newton(choices: Choices, theta: Floats, steps: int = MAX_NEWTON_STEPS) -> Floats | None:
    """None if it gives up."""
    phi, log_carrier, counts = choices
    flat = phi.reshape(-1, phi.shape[2])
    observed = counts / counts.sum()
    group_weight = observed.sum(axis=1, keepdims=True)

    def evaluate(point: Floats) -> tuple[float, Floats]:
        energy = (flat @ point).reshape(counts.shape) + log_carrier
        energy = np.maximum(energy - energy.max(axis=1, keepdims=True), LOWEST_ENERGY)
        weight = np.exp(energy)
        total = weight.sum(axis=1, keepdims=True)
        return float(np.vdot(observed, energy - np.log(total))), weight / total

    value, law = evaluate(theta)
    for _ in range(steps):
        centred = (phi - law[:, None, :] @ phi).reshape(flat.shape)
        expected = (law * group_weight).ravel()
        gradient = (observed.ravel() - expected) @ centred
        hessian = centred.T @ (centred * expected[:, None])
        try:
            step = np.linalg.solve(hessian, gradient)
        except np.linalg.LinAlgError:
            return None
        reach = float(np.abs(centred @ step).max())
        if not np.isfinite(reach):
            return None
        if reach < FINAL_REACH:
            return theta + step
        step *= min(1.0, LONGEST_REACH / reach)
        for _ in range(MAX_HALVINGS):
            trial, law = evaluate(theta + step)
            if trial >= value - VALUE_ROUNDING * max(1.0, abs(value)):
                break
            step /= 2
        theta = theta + step
        value = trial
    return None


def is_separated(choices: Choices) -> bool | None:
    """Whether some direction never makes an observed option less likely: then no maximum is unique.

    For the likelihood this says that the data's mean of phi is not interior to the convex hull of
    phi. None if the linear programme fails.
    """
    return _separation(choices.standard()[0])


def _separation(choices: Choices) -> bool | None:
    phi, log_carrier, counts = choices
    seen = counts > 0
    unseen = ~seen & np.isfinite(log_carrier)
    if len(phi) == 1 and not unseen.any():
        return False
    relative = phi - phi[np.arange(len(phi)), seen.argmax(axis=1)][:, None, :]
    # Options seen in one group must tie along the direction. Usually that alone leaves none.
    ties = relative[seen]
    values, vectors = np.linalg.eigh(ties.T @ ties)
    free = vectors[:, values <= NULL_EIGENVALUE * values[-1]]
    if free.shape[1] == 0:
        return False
    gains = relative[unseen] @ free
    gains[np.abs(gains) < NULL_GAIN * np.abs(relative[seen | unseen]).max()] = 0
    gains = np.unique(gains.round(11), axis=0)
    if len(gains) == 0 or np.linalg.matrix_rank(gains) < free.shape[1]:
        return True
    from scipy.optimize import linprog

    gains /= np.abs(gains).max()
    best = linprog(
        gains.sum(axis=0), A_ub=sparse.csr_array(gains), b_ub=np.zeros(len(gains)), bounds=(-1, 1)
    )
    return bool(best.fun < -LEAST_SEPARATION) if best.success else None
