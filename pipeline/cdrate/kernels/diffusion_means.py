"""Exact means after m steps of a diffusion: in closed form, or by quadrature on one site."""

import math
from collections.abc import Callable

import numpy as np

from cdrate.families import Dataset
from cdrate.families.continuous import ContinuousModel
from cdrate.families.quadrature import (
    fifth_degree_rule,
    interval_rule,
    on_nodes,
    with_the_same_two_moments,
)
from cdrate.foundation.arrays import Floats, States
from cdrate.kernels.contract import Expectations, Proposal

# The quadrature's interval on the whole line, in standard deviations about the mean.
REACH = 8
WIDEST_SPACING = 0.6  # of its nodes, as a share of a proposal's spread
MOST_FOLDS = 4  # reflections of one proposal that are counted


def gaussian_chain(
    model: ContinuousModel, step: float, points: Dataset, m: int, of_phi_alone: bool
) -> Expectations:
    """Return the means after m unadjusted steps under an affine score, which take each point to a Gaussian."""
    if of_phi_alone:
        points = with_the_same_two_moments(points)
    sites = model.site_count
    rule = fifth_degree_rule(sites)

    def after(theta: Floats, function: Callable[[States], Floats]) -> Floats:
        score = model.affine_score(theta)
        assert score is not None
        if not np.isfinite(theta).all():
            return function(points.states) * np.nan
        rates, axes = np.linalg.eigh(score[0])
        kept = (1 - step * rates) ** np.arange(m)[:, None]
        means = points.states @ axes * (1 - step * rates) ** m
        means += step * (score[1] @ axes) * kept.sum(axis=0)
        spreads = np.sqrt(2 * step * (kept**2).sum(axis=0))
        return rule.mean(
            np.array([function((means + spreads * node) @ axes.T) for node in rule.states])
        )

    return Expectations(points, after)


def by_quadrature(
    model: ContinuousModel, proposal: Proposal, points: Dataset, m: int
) -> Expectations | None:
    """Return the kernel as a matrix over the nodes. None past one site, or for steps too short for them."""
    low, high = model.bounds
    if model.site_count > 1 or model.density is None:
        return None
    if math.isinf(high - low):
        high = REACH * math.sqrt(points.mean(points.states**2)[0])
        low = -high
    rule = interval_rule(low, high)
    if rule.counts.max() > WIDEST_SPACING * math.sqrt(2 * proposal.step):
        return None
    inside = Dataset(np.clip(points.states, low, high), points.counts)

    def after(theta: Floats, function: Callable[[States], Floats]) -> Floats:
        matrix = _matrix(model, proposal, rule, theta)
        values = function(rule.states)
        for _ in range(m):
            values = matrix @ values
        return values

    return Expectations(on_nodes(inside, rule.states), after)


def _matrix(model: ContinuousModel, proposal: Proposal, rule: Dataset, theta: Floats) -> Floats:
    """Return one transition as a matrix over the nodes, with rejections or reflections at the bounds."""
    x = rule.states[:, 0]
    means = rule.states
    if proposal.follows_gradient:
        assert model.gradient_in_x is not None
        means = means + proposal.step * model.gradient_in_x(theta, rule.states)

    def log_proposal(ends: Floats) -> Floats:
        return (
            -((ends - means) ** 2 / proposal.step + 2 * math.log(4 * math.pi * proposal.step)) / 4
        )

    if proposal.adjusted:
        flows = model.energy(theta, rule.states)[:, None] + log_proposal(x)
        moves = np.exp(log_proposal(x) + np.minimum(flows.T - flows, 0)) * rule.counts
        return moves + np.diag(1 - moves.sum(axis=1))
    low, high = model.bounds
    reach = np.abs(means - rule.states).max() + 6 * math.sqrt(2 * proposal.step)
    folds = (
        min(math.floor(reach / (2 * (high - low)) + 0.5), MOST_FOLDS) if np.isfinite(reach) else 0
    )
    shifts = 2 * (high - low) * np.arange(-folds, folds + 1)
    images = [*(x + shift for shift in shifts), *(2 * low - x + shift for shift in shifts)]
    images.append(2 * low - x + shifts[-1] + 2 * (high - low))
    moves = sum(np.exp(log_proposal(image)) for image in images) * rule.counts
    return moves / moves.sum(axis=1, keepdims=True)
