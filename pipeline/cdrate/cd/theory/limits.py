"""theta_limit: where a run would end after infinitely many steps on its dataset."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import scipy

from cdrate.cd.run.boundary import Boundary, project
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.targets import drift_of
from cdrate.families import (
    NO_FORMULA,
    NONEXISTENT,
    TOO_LARGE,
    UNDETERMINED,
    Dataset,
    Estimate,
    StateTable,
)
from cdrate.families.estimates import NOT_COMPUTED, OTHER_BASIN
from cdrate.foundation.arrays import Floats
from cdrate.inference.choices import Choices, is_separated
from cdrate.inference.conditionals import site_choices
from cdrate.inference.drift import (
    TableDrift,
    exact_table,
    factors_of,
    finds_the_mple,
    linear_form,
    units_of,
)
from cdrate.inference.equation import Drift
from cdrate.inference.likelihood import maximum_likelihood, maximum_pseudo_likelihood
from cdrate.inference.local import local_root, relabelled
from cdrate.inference.many_roots import plain_roots
from cdrate.inference.roots import INFINITE_DATA, find_root, follow_flow
from cdrate.kernels.chain import classes_under

SWEEPS_TO_REACH = 4  # more transitions a site than this reach no further states
SAME_ROOT = 1e-4  # the distance within which two searches have found one root
WIDENING = math.log(4)
MOST_WIDENINGS = 30


def run_limits(
    settings: RunSettings,
    datasets: Sequence[Dataset],
    ends: Floats,
    mles: Sequence[Estimate],
    mples: Sequence[Estimate],
) -> list[Estimate]:
    """Return `run_limit` for several seeds, solving the plain cases together."""
    scan = settings.kernel.scan
    table = classes_under(settings.model, scan)
    needs_no_search = (
        settings.method.tends_to_mle
        or settings.method.is_one_pass
        or not settings.method.has_known_drift
        or finds_the_mple(settings.drift_kernel, settings.m)
    )
    roots: list[Floats | None] = [None] * len(datasets)
    if scan is not None and table is not None and not needs_no_search:
        has_mle = np.array([mle.theta is not None for mle in mles])
        starts = np.where(has_mle[:, None], ends, np.nan)
        roots = plain_roots(table, scan, settings.m, datasets, starts)
    return [
        run_limit(settings, dataset, end, mle, mple)
        if root is None
        else with_its_caveat(settings, dataset, end, Estimate(root))
        for dataset, end, mle, mple, root in zip(datasets, ends, mles, mples, roots, strict=True)
    ]


def run_limit(
    settings: RunSettings, dataset: Dataset, end: Floats, mle: Estimate, mple: Estimate
) -> Estimate:
    """Return each method's own limit, with its caveat where the run need not reach it."""
    if settings.method.is_one_pass:
        return Estimate(None, "method_has_none")
    return with_its_caveat(settings, dataset, end, stable_root(settings, dataset, end, mle, mple))


def limit_of(
    settings: RunSettings, dataset: Dataset, truth: Floats, end: Floats | None = None
) -> Estimate:
    """Find CD's limit on a dataset from the pseudo-likelihood estimate, which is CD-1's and costs little.

    Only with hidden units do the truth and the end of a run matter: they say which root is meant.
    """
    model = settings.model
    if not settings.method.has_known_drift:
        return NO_FORMULA
    nowhere = np.full(model.dimension, np.nan)
    if model.latent:
        mle = maximum_likelihood(model, dataset, truth)
        return stable_root(settings, dataset, nowhere if end is None else end, mle, NOT_COMPUTED)
    mple = maximum_pseudo_likelihood(model, dataset, model.default_start)
    if finds_the_mple(settings.drift_kernel, settings.m):
        return mple
    mle = NOT_COMPUTED
    if mple.theta is None or model.continuous or settings.method.tends_to_mle:
        mle = maximum_likelihood(model, dataset, model.default_start)
    return stable_root(settings, dataset, nowhere, mle, mple)


def with_its_caveat(
    settings: RunSettings, dataset: Dataset, end: Floats, limit: Estimate
) -> Estimate:
    """Return where a run ends, given its drift's root: the boundary or the schedule may keep it away."""
    outside = limit.theta is not None and not settings.boundary.contains(limit.theta)
    no_root = limit.reason in (NONEXISTENT.reason, UNDETERMINED.reason)
    if settings.boundary.projects and (outside or no_root):
        return _on_the_boundary(settings, dataset, end)
    if limit.reason == OTHER_BASIN:
        return limit
    if outside:
        return Estimate(limit.theta, "outside_boundary")
    if limit.theta is not None and not settings.optimizer.reaches_the_root(settings.schedule):
        return Estimate(limit.theta, "reference_only")
    return limit


def stable_root(
    settings: RunSettings, dataset: Dataset, end: Floats, mle: Estimate, mple: Estimate
) -> Estimate:
    """Find the stable root of a dataset's drift, whatever the boundary."""
    model = settings.model
    kernel = settings.kernel
    if not settings.method.has_known_drift:
        return NO_FORMULA
    if model.latent:
        return _with_hidden_units(settings, dataset, end, mle)
    if settings.method.tends_to_mle:
        return NO_FORMULA if settings.method.is_biased_by(kernel) else mle
    if linear_form(model, kernel) is not None:
        return mle
    if finds_the_mple(settings.drift_kernel, settings.m):
        return mple
    if model.continuous:
        return _on_continuous_sites(settings, dataset, end, mle)
    if kernel.factors is None:
        return NO_FORMULA
    table = exact_table(model, kernel)
    if table is None:
        return TOO_LARGE
    dataset = table.gather(dataset)
    if mle.reason == NONEXISTENT.reason and _leaves_its_face(settings, table, dataset):
        return NONEXISTENT
    standard, units = table.standard
    scale = float(np.abs(standard.possible_phi).max())
    drift = TableDrift(table, kernel, settings.m, dataset.frequencies).means
    found = UNDETERMINED
    # A run thrown far out sits where the drift is flat, so the estimators serve as later starts.
    # The last start is the most trustworthy, and it alone decides that the flow escapes.
    starts = [
        each
        for each in (end, mle.theta, mple.theta)
        if each is not None and np.isfinite(each).all()
    ]
    for start in starts:
        found = find_root(drift, start, units, dataset.n, scale=scale).estimate
        if found.theta is not None:
            return found
    if mle.theta is None and mple.theta is None:
        found = find_root(drift, np.zeros(model.dimension), units, dataset.n, scale=scale).estimate
    return found


def _with_hidden_units(
    settings: RunSettings, dataset: Dataset, end: Floats, mle: Estimate
) -> Estimate:
    """Follow the drift from where the run ended, and compare with the root next to the truth's local MLE."""
    model = settings.model
    drift = drift_of(settings.method, model, settings.kernel, settings.m, dataset)
    if drift is None:
        return NO_FORMULA if model.tables.enumerable else TOO_LARGE
    usual = mle
    if mle.theta is not None and not settings.method.tends_to_mle:
        usual = local_root(drift, mle.theta, dataset.n)
    if not np.isfinite(end).all():
        return usual
    found = local_root(drift, end, dataset.n)
    if usual.theta is None or found.reason == UNDETERMINED.reason:
        return found
    is_the_same = relabelled(model, found, usual.theta).error(usual.theta) < SAME_ROOT
    return found if is_the_same else found._replace(reason=OTHER_BASIN)


def _on_continuous_sites(
    settings: RunSettings, dataset: Dataset, end: Floats, mle: Estimate
) -> Estimate:
    """Find the root by quadrature. A fading drift may only mean refused proposals, so this never gives +inf."""
    model = settings.model
    drift = drift_of(settings.method, model, settings.kernel, settings.m, dataset)
    if drift is None:
        return NO_FORMULA
    units = np.sqrt(dataset.covariance(model.statistics(dataset.states)).diagonal())
    for start in (end, mle.theta):
        if start is not None and np.isfinite(start).all() and units.all():
            found = find_root(drift.means, start, units, dataset.n).estimate
            if found.theta is not None:
                return found
    return UNDETERMINED


def _leaves_its_face(settings: RunSettings, table: StateTable, dataset: Dataset) -> bool:
    """Return whether m transitions leave the face of the hull on which data without an MLE lie.

    With u the face's outward normal, u . h > 0 then, so there is no root. They leave it if they reach data that do
    have an MLE.
    """
    model = settings.model
    reached = (dataset.counts > 0).astype(float)
    factors = factors_of(table, settings.kernel, np.zeros(model.dimension))
    for _ in range(min(settings.m, SWEEPS_TO_REACH * model.site_count)):
        for factor in factors:
            reached = (reached @ factor > 0).astype(float)
    reached += dataset.counts > 0
    return is_separated(Choices.among_states(table, reached)) is False


def _on_the_boundary(settings: RunSettings, dataset: Dataset, end: Floats) -> Estimate:
    """The search needs the dataset's drift only up to a positive factor."""
    model = settings.model
    is_cd_1 = model.finite and finds_the_mple(settings.drift_kernel, settings.m)
    drift: Drift
    if exact := drift_of(settings.method, model, settings.kernel, settings.m, dataset):
        drift = exact.means
    elif is_cd_1 and (choices := site_choices(model, dataset)) is not None:
        drift = functools.partial(np.apply_along_axis, choices.gradient, 1)
    else:
        return TOO_LARGE
    theta = projected_limit(drift, settings.boundary, end, units_of(model))
    return UNDETERMINED if theta is None else Estimate(theta, "on_boundary")


class _NoRootError(Exception):
    pass


def projected_limit(drift: Drift, boundary: Boundary, near: Floats, units: Floats) -> Floats | None:
    """Return the point of the edge at which the drift points straight out: h(theta) = pull W theta.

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
            n=INFINITE_DATA,  # a penalised flow cannot escape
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
