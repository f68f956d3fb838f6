"""Conditional logit: the likelihood is one choice among all states, the pseudo-likelihood one a site."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from cdrate.families import NONEXISTENT, Estimate, StateTable
from cdrate.families.table import standard_units
from cdrate.foundation.arrays import LOWEST_ENERGY, Floats, Mask
from cdrate.inference.maximiser import Expansion, StepLimits, maximise
from cdrate.inference.penalty import NO_PENALTY, Penalty

# A reach is the largest change that a step makes in any log-probability.
LIMITS = StepLimits(most_steps=80, final_reach=1e-7, longest_reach=20)
QUICK_STEPS = 20  # too few for steps under separation, which never shrink, to vanish in rounding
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
        """Return the same choices with phi in standard units, where theta is theta * units."""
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
        """Return the gradient of the mean log-probability of the choices made."""
        law = softmax(self.phi @ theta + self.log_carrier, axis=1)
        excess = self.counts - law * self.counts.sum(axis=1, keepdims=True)
        return np.tensordot(excess, self.phi, 2) / self.counts.sum()


class _LogChance(Expansion):
    """The mean log-probability of the choices made."""

    def __init__(self, choices: Choices, theta: Floats) -> None:
        self.phi, log_carrier, counts = choices
        self.observed = counts / counts.sum()
        energy = (self.phi.reshape(-1, len(theta)) @ theta).reshape(counts.shape) + log_carrier
        energy = np.maximum(energy - energy.max(axis=1, keepdims=True), LOWEST_ENERGY)
        weight = np.exp(energy)
        total = weight.sum(axis=1, keepdims=True)
        self.value = float(np.vdot(self.observed, energy - np.log(total)))
        self.law = weight / total

    @cached_property
    def centred(self) -> Floats:
        return (self.phi - self.law[:, None, :] @ self.phi).reshape(-1, self.phi.shape[2])

    @cached_property
    def expected(self) -> Floats:
        return (self.law * self.observed.sum(axis=1, keepdims=True)).ravel()

    def gradient(self) -> Floats:
        return (self.observed.ravel() - self.expected) @ self.centred

    def solve(self, gradient: Floats, ridge: Floats) -> Floats | None:
        information = self.centred.T @ (self.centred * self.expected[:, None])
        try:
            return np.linalg.solve(information + np.diag(ridge), gradient)
        except np.linalg.LinAlgError:
            return None

    def information(self, chosen: Mask) -> Floats:
        centred = self.centred[:, chosen]
        return centred.T @ (centred * self.expected[:, None])

    def reach(self, step: Floats) -> float:
        return float(np.abs(self.centred @ step).max())


def fit_choices(
    choices: Choices, start: Floats, penalty: Penalty = NO_PENALTY, many_groups: bool = False
) -> Estimate:
    """Maximise the choices' mean log-probability, unless a linear programme shows it has no maximum.

    With `many_groups` that programme is the costly part, and a search that converges quickly spares it.
    """
    standard, units = choices.standard()

    def search(origin: Floats, limits: StepLimits = LIMITS) -> Estimate:
        found = maximise(
            partial(_LogChance, standard), origin * units, limits, penalty.in_units(units)
        )
        return found if found.theta is None else Estimate(found.theta / units)

    if many_groups:
        found = search(start, LIMITS._replace(most_steps=QUICK_STEPS))
        if found.theta is not None:
            return found
    free = penalty.spares(len(start))
    unpenalised = standard._replace(phi=standard.phi[..., free]) if penalty else standard
    if free.any() and _separation(unpenalised):
        return NONEXISTENT
    found = search(start)
    return search(np.zeros(len(start))) if found.theta is None and np.any(start) else found


def is_separated(choices: Choices) -> bool | None:
    """Return whether some direction never makes an observed option less likely: then no maximum is unique.

    For the likelihood this says that the data's mean of phi is not interior to the convex hull of
    phi. None if the linear programme fails.
    """
    return _separation(choices.standard()[0])


def _separation(choices: Choices) -> bool | None:
    """Test for separation by a linear programme (Albert & Anderson, 1984), on choices in standard units."""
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
