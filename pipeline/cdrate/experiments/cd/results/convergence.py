"""Whether the runs behind `delta` had converged."""

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.rates.bootstrap import MEDIAN
from cdrate.rates.claim import Convergence
from cdrate.rates.groups import Group


def gap_to_limit(group: Group) -> Floats:
    """|theta_bar - theta_limit|; infinite where the run diverged or no finite limit exists."""
    with np.errstate(over="ignore"):
        gap = np.linalg.norm(group.values("theta_bar") - group.values("theta_limit"), axis=2)
    gap[np.isinf(group.values("delta")) | np.isinf(group.values("delta_limit"))] = np.inf
    return gap


def convergence(group: Group) -> Convergence:
    """Against the exact limit; without one, more weakly, by the runs' own movement."""
    unchecked = Convergence.unchecked(group)
    if (
        not all(map(group.has, ("theta_bar", "theta_limit", "delta_limit")))
        or group.setting("method") == "online"
    ):
        return unchecked
    with np.errstate(all="ignore"):
        if not np.isnan(limits := group.values("delta_limit")).all():
            ratios = MEDIAN.of(gap_to_limit(group)) / (scale := MEDIAN.of(limits))
            # Where most datasets have no limit there is nothing to compare with; if so at every n, none converged.
            return Convergence("limit", ratios if np.isfinite(scale).any() else scale)
        if not group.has("movement"):
            return unchecked
        # Stuck runs share their bias, so the yardstick is their scatter across seeds, not their error.
        averages = group.values("theta_bar")
        centres = np.array([MEDIAN.of(rows.T) for rows in averages])
        scatter = MEDIAN.of(np.linalg.norm(averages - centres[:, None], axis=2))
        movement = MEDIAN.of(group.values("movement"))
        scale = np.where(
            np.isfinite(averages[..., 0]).sum(axis=1) >= 5,
            scatter,
            MEDIAN.of(group.values("delta")),
        )
        return Convergence("movement", np.where(np.isinf(movement), np.inf, movement / scale))
