"""The stable root of an estimating equation, found by following its drift."""

from typing import NamedTuple

import numpy as np

from cdrate.families import NONEXISTENT, UNDETERMINED, Estimate
from cdrate.foundation.arrays import Floats
from cdrate.inference.equation import Drift, drift_jacobian
from cdrate.inference.penalty import NO_PENALTY, Penalty

INFINITE_DATA = 10**18  # as a sample size
MAX_FLOW_STEPS = 200
MAX_DOUBLINGS = 60
ESCAPE_STRIDES = 10
MOST_ORIENTATIONS = 2
# Relative to the size of phi.
DIFFERENCE_WIDTH = 1e-5
ESCAPE_SPEED = 1e-8
ESCAPE_SPEED_A_DATUM = 1e-3
RESTING_SPEED = 1e-15
LEAST_STABLE_RATE = 1e-10
# Relative to a full stride.
FINAL_STEP = 1e-10
SHORT_STEP = 0.05
LONG_STEP = 0.2
FULL_STEP = 0.5
GOOD_SLOWING = 0.3  # of the drift in one step, for which the last Jacobian still serves


class RootSearch(NamedTuple):
    """How a search ended."""

    estimate: Estimate
    theta: Floats  # its last point, whether or not that is a root
    steps: int
    jacobian: Floats  # the last one, which can start a search on similar data
    is_cut_short: bool = False  # it ran out of steps
    is_in_full_stride: bool = False  # and its last step was long, so there may be no root at all


def follow_flow(
    drift: Drift,
    start: Floats,
    scale: float,
    n: int,
    jacobian: Floats | None = None,
    most_steps: int = MAX_FLOW_STEPS,
) -> RootSearch:
    """Integrate dtheta/dtau = h(theta) by implicit Euler with growing steps, which ends as Newton's method.

    The statistics must be of one size, `scale`. The flow counts as escaping when it keeps taking full
    strides outward while the drift falls far below 1/n, the least that one datum could set against it.
    A `jacobian` from near the root makes the steps Newton's from the first.
    """
    theta = np.array(start, dtype=float)
    identity = np.eye(len(start))
    stride = 1 / np.sqrt(scale)
    escape_speed = min(ESCAPE_SPEED, ESCAPE_SPEED_A_DATUM / n) * scale
    damping = length = speed = np.inf
    strides_outward = 0
    if jacobian is None:
        jacobian = identity
    else:
        damping = length = 0.0
    with np.errstate(all="ignore"):
        for taken in range(1, most_steps + 1):
            earlier_speed = speed
            velocity = drift(theta[None])[0]
            speed = float(np.linalg.norm(velocity))
            # A Jacobian costs 2d drifts: keep the last one for as long as it serves.
            if length > LONG_STEP * stride or speed > GOOD_SLOWING * earlier_speed:
                jacobian = drift_jacobian(drift, theta, DIFFERENCE_WIDTH / scale)
            if not (np.isfinite(jacobian).all() and np.isfinite(speed)):
                return RootSearch(UNDETERMINED, theta, taken, jacobian)
            if strides_outward >= ESCAPE_STRIDES and speed < escape_speed:
                return RootSearch(NONEXISTENT, theta, taken, jacobian)
            slowest = np.linalg.eigvals(jacobian).real.min()
            # Damping above any negative rate keeps the step on the flow, away from unstable roots.
            damping = max(min(damping / 8, speed / stride), -2 * slowest, 1e-300)
            for _ in range(MAX_DOUBLINGS):
                step = np.linalg.lstsq(jacobian + damping * identity, velocity, rcond=1e-15)[0]
                length = float(np.linalg.norm(step))
                if length <= stride:
                    break
                damping = max(2 * damping, speed / stride / 16)
            if length < FINAL_STEP * stride or speed < RESTING_SPEED * scale:
                stable = slowest > LEAST_STABLE_RATE * scale**2
                found = Estimate(theta + step) if stable else UNDETERMINED
                return RootSearch(found, theta + step, taken, jacobian)
            outward = length > SHORT_STEP * stride and step @ (theta - start) >= 0
            strides_outward = strides_outward + 1 if outward else 0
            theta += step
    return RootSearch(UNDETERMINED, theta, most_steps, jacobian, True, length > FULL_STEP * stride)


def find_root(
    drift: Drift,
    start: Floats,
    units: Floats,
    n: int,
    *,
    scale: float = 1.0,
    penalty: Penalty = NO_PENALTY,
    jacobian: Floats | None = None,
    most_steps: int = MAX_FLOW_STEPS,
) -> RootSearch:
    """Follow a drift, less the penalty's gradient, to its stable root.

    The search runs on theta * units, where the statistics are of the size `scale`.
    """
    squares = np.outer(units, units)

    def standard(points: Floats) -> Floats:
        return (drift(points / units) - penalty.gradient(points / units)) / units

    known = None if jacobian is None else jacobian / squares
    search = follow_flow(standard, start * units, scale, n, known, most_steps)
    theta = search.theta / units
    found = search.estimate if search.estimate.theta is None else Estimate(theta)
    return search._replace(estimate=found, theta=theta, jacobian=search.jacobian * squares)


def nearby_root(drift: Drift, start: Floats, units: Floats, n: int) -> Estimate:
    """Find a root of a drift whose entries may have any sign, scale and order.

    Multiplied by the inverse of J at the start, it points towards a nearby root as a score does.
    """
    search = RootSearch(UNDETERMINED, start, 0, np.empty(0))
    for _ in range(MOST_ORIENTATIONS):
        try:
            with np.errstate(all="ignore"):
                inverse = np.linalg.inv(
                    drift_jacobian(drift, search.theta, DIFFERENCE_WIDTH / units)
                )
        except np.linalg.LinAlgError:
            break
        oriented = inverse.T * units**2
        search = find_root(lambda thetas: drift(thetas) @ oriented, search.theta, units, n)  # noqa: B023
        if search.estimate is not UNDETERMINED:
            break
    return search.estimate
