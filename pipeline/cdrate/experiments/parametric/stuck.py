"""A sign that runs are stuck, for those that have no exact limit to compare with."""

import math

import numpy as np

from cdrate.experiments.parametric.losses import TO_TARGET, TRUTH, estimates_in, scatter, truths_in
from cdrate.experiments.parametric.mixing import group_doubt
from cdrate.foundation.arrays import Mask
from cdrate.rates.bootstrap import FEWEST_SEEDS
from cdrate.rates.groups import Group

STUCK_BIAS = 0.5  # of the scatter over seeds, which a consistent estimator's bias is far below
BIAS_ERRORS = 4  # standard errors of the centre, allowed for


def shows_a_bias(group: Group, estimate: str) -> Mask:
    """Return, for each n, whether it is the largest and its estimates share a bias that theory rules out.

    Runs whose steps have died out, or that cycle, have an average that does not move.
    """
    biased = np.zeros(len(group.x), dtype=bool)
    has_own_target = group.theory.get("target_error", group.has(TO_TARGET)) != 0
    may_be_biased = has_own_target or "obstacle" in group.theory or group_doubt(group)
    if may_be_biased or group.source.along != "n" or not (group.has(TRUTH) and group.has(estimate)):
        return biased
    errors = estimates_in(group, estimate) - truths_in(group)
    runs = np.isfinite(errors[..., 0]).sum(axis=1)
    if runs.max() >= FEWEST_SEEDS:
        last = np.flatnonzero(runs >= FEWEST_SEEDS)[-1]
        centres, spreads = scatter(errors[[last]])
        allowed = STUCK_BIAS + BIAS_ERRORS * math.sqrt(math.pi / runs[last])
        biased[last] = np.linalg.norm(centres[0]) > allowed * spreads[0]
    return biased
