"""theta_limit: where a run would end after infinitely many steps on its dataset."""

import numpy as np

from cdrate.experiments.cd.run.settings import MLE_METHODS, RunSettings
from cdrate.experiments.cd.theory.drift import Drift, drift_jacobian, factors_of, table_drift
from cdrate.families.choices import Choices, is_separated
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import NO_FORMULA, NONEXISTENT, TOO_LARGE, UNDETERMINED, Estimate
from cdrate.foundation.arrays import Floats
from cdrate.kernels.gibbs import RANDOM_SCAN

MAX_FLOW_STEPS = 200
ESCAPE_STEPS = 10


def run_limit(
    settings: RunSettings, dataset: Dataset, end: Floats, mle: Estimate, mple: Estimate
) -> Estimate:
    """Each method's own limit, with its caveat where the run need not reach it."""
    if settings.method == "online":
        return Estimate(None, "method_has_none")
    limit = _root(settings, dataset, end, mle, mple)
    if limit.theta is not None and not settings.boundary.contains(limit.theta):
        return Estimate(limit.theta, "outside_boundary")
    if limit.theta is not None and not settings.schedule.robbins_monro:
        return Estimate(limit.theta, "reference_only")
    return limit


def _root(
    settings: RunSettings, dataset: Dataset, end: Floats, mle: Estimate, mple: Estimate
) -> Estimate:
    model = settings.model
    kernel = settings.kernel
    if settings.method in MLE_METHODS:
        return mle
    if model.linear is not None and kernel.contraction(model.linear) is not None:
        return mle
    if settings.m == 1 and kernel.scan == RANDOM_SCAN:
        return mple  # Hyvarinen (2006)
    if model.finite is None or kernel.factors is None:
        return NO_FORMULA
    if not model.enumerable:
        return TOO_LARGE
    drift = table_drift(model.table, settings.kernel, settings.m, dataset.frequencies)
    if mle.reason == "does_not_exist" and _leaves_its_face(model, settings, dataset):
        return NONEXISTENT
    found = UNDETERMINED
    # A run thrown far out sits where the drift is flat, so the estimators serve as later starts.
    for start in (end, mle.theta, mple.theta):
        if start is not None and np.isfinite(start).all():
            attempt = follow_flow(drift, start, model.statistic_bound, dataset.n)
            if attempt.theta is not None:
                return attempt
            found = attempt if attempt is NONEXISTENT else found
    return found


def _leaves_its_face(model: Model, settings: RunSettings, dataset: Dataset) -> bool:
    """Without an MLE, the data lie on a face of the hull, with outward normal u. Then u . h >= 0, and a root is
    impossible if m transitions can leave the face: which they can when they reach data that do have an MLE."""

    table, reached = model.table, (dataset.counts > 0).astype(float)
    factors = factors_of(table, settings.kernel, np.zeros(model.dimension))
    for _ in range(min(settings.m, 4 * model.site_count)):
        for factor in factors:
            reached = (reached @ factor > 0).astype(float)
    reached += dataset.counts > 0
    return not is_separated(Choices.among_states(table, reached))


def follow_flow(drift: Drift, start: Floats, scale: float, n: int) -> Estimate:
    """Integrate dtheta/dtau = h(theta) by implicit Euler with growing steps, which ends as Newton's method.

    `scale` is the size of phi. The flow counts as escaping when it keeps taking full strides outward while
    the drift falls far below 1/n, the least that one datum could set against it.
    """
    theta, identity = np.array(start, dtype=float), np.eye(len(start))
    stride, width, damping = 1 / np.sqrt(scale), 1e-5 / scale, np.inf
    strides_outward, length = 0, np.inf
    velocity, jacobian = theta, identity
    with np.errstate(all="ignore"):
        for _ in range(MAX_FLOW_STEPS):
            earlier = velocity
            velocity = drift(theta[None])[0]
            # A Jacobian costs 2d drifts: keep the last one for as long as it serves.
            if length > 0.2 * stride or np.linalg.norm(velocity) > 0.3 * np.linalg.norm(earlier):
                jacobian = drift_jacobian(drift, theta, width)
            if not np.isfinite(jacobian).all():
                break
            speed = float(np.linalg.norm(velocity))
            if strides_outward >= ESCAPE_STEPS and speed < min(1e-8, 1e-3 / n) * scale:
                return NONEXISTENT
            rates = np.linalg.eigvals(jacobian).real
            # Damping above any negative rate keeps the step on the flow, away from unstable roots.
            damping = max(min(damping / 8, speed / stride), -2 * rates.min(), 1e-300)
            for _ in range(60):
                step = np.linalg.lstsq(jacobian + damping * identity, velocity, rcond=1e-15)[0]
                if (length := float(np.linalg.norm(step))) <= stride:
                    break
                damping = max(2 * damping, speed / stride / 16)
            if length < 1e-10 * stride or speed < 1e-15 * scale:
                stable = rates.min() > 1e-10 * scale**2
                return Estimate(theta + step) if stable else UNDETERMINED
            outward = length > 0.05 * stride and step @ (theta - start) >= 0
            strides_outward = strides_outward + 1 if outward else 0
            theta += step
    return UNDETERMINED
