"""Following a drift to its stable root."""

import numpy as np

from cdrate.families.estimates import NONEXISTENT, UNDETERMINED, Estimate
from cdrate.foundation.arrays import Floats
from cdrate.inference.drift import Drift, drift_jacobian

MAX_FLOW_STEPS = 200
MAX_DOUBLINGS = 60
ESCAPE_STRIDES = 10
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
GOOD_SLOWING = 0.3  # of the drift in one step, for which the last Jacobian still serves


def follow_flow(drift: Drift, start: Floats, scale: float, n: int) -> Estimate:
    """Integrate dtheta/dtau = h(theta) by implicit Euler with growing steps, which ends as Newton's method.

    The statistics must be of one size, `scale`. The flow counts as escaping when it keeps taking full
    strides outward while the drift falls far below 1/n, the least that one datum could set against it.
    """
    theta = np.array(start, dtype=float)
    identity = np.eye(len(start))
    stride = 1 / np.sqrt(scale)
    escape_speed = min(ESCAPE_SPEED, ESCAPE_SPEED_A_DATUM / n) * scale
    damping = length = speed = np.inf
    strides_outward = 0
    jacobian = identity
    with np.errstate(all="ignore"):
        for _ in range(MAX_FLOW_STEPS):
            earlier_speed = speed
            velocity = drift(theta[None])[0]
            speed = float(np.linalg.norm(velocity))
            # A Jacobian costs 2d drifts: keep the last one for as long as it serves.
            if length > LONG_STEP * stride or speed > GOOD_SLOWING * earlier_speed:
                jacobian = drift_jacobian(drift, theta, DIFFERENCE_WIDTH / scale)
            if not (np.isfinite(jacobian).all() and np.isfinite(speed)):
                break
            if strides_outward >= ESCAPE_STRIDES and speed < escape_speed:
                return NONEXISTENT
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
                return Estimate(theta + step) if stable else UNDETERMINED
            outward = length > SHORT_STEP * stride and step @ (theta - start) >= 0
            strides_outward = strides_outward + 1 if outward else 0
            theta += step
    return UNDETERMINED


def root_from(drift: Drift, start: Floats, units: Floats, n: int) -> Estimate:
    """The same, for statistics whose sizes are `units`."""
    found = follow_flow(lambda points: drift(points / units) / units, start * units, 1.0, n)
    return found if found.theta is None else Estimate(found.theta / units)
