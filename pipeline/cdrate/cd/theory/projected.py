"""Where a projected run ends when the drift has no root inside Theta."""

import functools
import math

import numpy as np
import scipy

from cdrate.cd.run.boundary import Boundary, project
from cdrate.foundation.arrays import Floats
from cdrate.inference.equation import Drift
from cdrate.inference.roots import follow_flow

WIDENING = math.log(4)
MOST_WIDENINGS = 30
NO_ESCAPE = 10**18  # as a sample size: a penalised flow cannot escape


class _NoRootError(Exception):
    pass


def projected_limit(drift: Drift, boundary: Boundary, near: Floats, units: Floats) -> Floats | None:
    """The point of the edge at which the drift points straight out: h(theta) = pull W theta.

    Each pull has a stable root of h - pull W theta, and the search is for the pull that puts it on the
    edge. `units` are the standard ones. None if the search fails.
    """
    weights = boundary.weights
    theta = near.copy() if np.isfinite(near).all() else np.zeros(len(near))
    project(weights, boundary.radius, theta)

    @functools.cache
    def root(log_pull: float) -> Floats:
        pulls = math.exp(log_pull) * weights / units**2
        found = follow_flow(
            lambda points: drift(points / units) / units - pulls * points,
            theta * units,
            scale=1.0,
            n=NO_ESCAPE,
        ).estimate
        if found.theta is None:
            raise _NoRootError
        theta[:] = found.theta / units  # the next search starts here
        return theta.copy()

    def excess(log_pull: float) -> float:
        return math.sqrt(weights @ root(log_pull) ** 2) / boundary.radius - 1

    guess = float(np.linalg.norm(drift(theta[None])[0])) / boundary.radius
    if not guess > 0:
        return None
    log_pull = math.log(guess)
    try:
        change = WIDENING if excess(log_pull) > 0 else -WIDENING
        for _ in range(MOST_WIDENINGS):
            if excess(log_pull) * excess(log_pull + change) <= 0:
                best = scipy.optimize.brentq(excess, log_pull, log_pull + change, xtol=1e-11)
                return root(best) if abs(excess(best)) < 1e-7 else None
            log_pull += change
    except _NoRootError:
        return None
    return None
