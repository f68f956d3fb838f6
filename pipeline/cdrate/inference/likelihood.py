"""The maximum likelihood and maximum pseudo-likelihood estimates, for every family that has them."""

import math
from functools import partial

import numpy as np
from scipy.special import expit, softmax

from cdrate.families import (
    NO_FORMULA,
    NONEXISTENT,
    TOO_LARGE,
    UNDETERMINED,
    Dataset,
    Estimate,
    FamilyModel,
)
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.inference.choices import Choices, fit_choices
from cdrate.inference.conditionals import site_choices
from cdrate.inference.drift import TableDrift
from cdrate.inference.lasso import quadratic_maximum
from cdrate.inference.local import FlipEquation, local_root
from cdrate.inference.maximiser import Expansion, StepLimits, maximise
from cdrate.inference.penalty import NO_PENALTY, Penalty
from cdrate.inference.site_moves import CONVEX_LIMITS, has_many_spins, least_loss, logistic_loss
from cdrate.inference.unit_regressions import UnitRegressions, needs_unit_regressions

DIGITS = 11  # of the closest point, so that every machine stores the same one
NODE_LIMITS = StepLimits(most_steps=100, final_reach=1e-11)


def has_mle(model: FamilyModel) -> bool:
    """Return whether `maximum_likelihood` can be computed for this family."""
    if model.continuous:
        return model.continuous.known_mle is not None
    return model.tables.enumerable or model.tables.classes is not None


def maximum_likelihood(
    model: FamilyModel, dataset: Dataset, start: Floats, penalty: Penalty = NO_PENALTY
) -> Estimate:
    """Maximise the mean log-likelihood less the penalty. The start only speeds the search.

    With hidden units it is the local maximum that the start leads to.
    """
    sites = model.continuous
    if sites is None:
        table = model.tables.smallest
        if table is None:
            return TOO_LARGE
        if model.latent:
            return local_root(TableDrift(table, None, 1, dataset.frequencies), start, dataset.n)
        return fit_choices(
            Choices.among_states(table, table.gather(dataset).counts), start, penalty
        )
    if sites.known_mle is None or (penalty and sites.linear is None):
        return NO_FORMULA
    found = sites.known_mle(dataset) or _on_nodes(model, dataset)
    if not penalty or sites.linear is None or found.theta is None:
        return found
    fisher = sites.linear.fisher
    return quadratic_maximum(fisher, fisher @ found.theta, penalty)


def maximum_pseudo_likelihood(
    model: FamilyModel, dataset: Dataset, start: Floats, penalty: Penalty = NO_PENALTY
) -> Estimate:
    """Maximise the mean of sum_i log p(x_i | the other sites) (Besag, 1975), less the penalty."""
    if model.continuous:
        is_known = model.continuous.mple_is_mle and not penalty
        return maximum_likelihood(model, dataset, start) if is_known else NO_FORMULA
    if model.latent:
        if not model.tables.enumerable:
            return TOO_LARGE
        return local_root(FlipEquation(model.tables.states, dataset, expit), start, dataset.n)
    if has_many_spins(model):
        return least_loss(model, dataset, logistic_loss, start, penalty, CONVEX_LIMITS)
    if needs_unit_regressions(model):
        return UnitRegressions.of(dataset).fit(start, penalty)
    choices = site_choices(model, dataset)
    if choices is None:
        return TOO_LARGE
    # The choices hold each datum once for each site.
    return fit_choices(choices, start, penalty.times(1 / model.site_count))


def closest_point(model: FamilyModel, law: Dataset, start: Floats) -> Floats:
    """Return the theta nearest a law in Kullback-Leibler divergence: the MLE on infinitely many data."""
    found = maximum_likelihood(model, law, start)
    if found.reason == NONEXISTENT.reason:
        raise InputError(
            "the model has no closest point to this law, which lies on its edge; "
            "give more states some weight"
        )
    if found.theta is None:
        raise InputError("the model's closest point to this law cannot be computed; use another")
    rounding = 10.0 ** (np.ceil(np.log10(np.abs(found.theta).max() + 1e-3)) - DIGITS - 2)
    kept = np.where(np.abs(found.theta) > rounding, found.theta, 0.0)
    return np.array([float(f"{value:.{DIGITS}g}") for value in kept])


class _NodeLikelihood(Expansion):
    """The log-likelihood by quadrature, for statistics that have mean zero in the data.

    A step is divided by one plus the Newton decrement, which takes the place of the line search.
    """

    value = 0.0

    def __init__(self, phi: Floats, log_weights: Floats, theta: Floats) -> None:
        self.law = Dataset(phi, softmax(phi @ theta + log_weights))

    def gradient(self) -> Floats:
        return -self.law.mean(self.law.states)

    def solve(self, gradient: Floats, ridge: Floats) -> Floats:
        step = np.linalg.lstsq(self.law.covariance(self.law.states) + np.diag(ridge), gradient)[0]
        return step / (1 + math.sqrt(max(float(step @ gradient), 0.0)))

    def reach(self, step: Floats) -> float:
        return float(np.abs(self.gradient()).max())


def _on_nodes(model: FamilyModel, dataset: Dataset) -> Estimate:
    """Find the MLE by quadrature. The statistics are whitened, as powers of x are nearly collinear."""
    zeros = np.zeros(model.dimension)
    nodes = model.continuous.nodes if model.continuous else None
    flat = model.law(zeros)
    assert nodes is not None and flat is not None
    weighted = (nodes.phi - flat.mean(nodes.phi)) * np.sqrt(flat.counts)[:, None]
    whiten = np.linalg.inv(np.linalg.qr(weighted, "r"))
    phi = (nodes.phi - dataset.mean(model.statistics(dataset.states))) @ whiten
    found = maximise(partial(_NodeLikelihood, phi, nodes.log_carrier), zeros, NODE_LIMITS)
    if found.theta is None:
        return found
    try:
        model.check_parameter(whiten @ found.theta)
    except InputError:  # the law is too narrow for the quadrature
        return UNDETERMINED
    return Estimate(whiten @ found.theta)
