"""theta_limit: where a run would end after infinitely many steps on its dataset."""

from collections.abc import Sequence

import numpy as np

from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.projected import projected_limit
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import NO_FORMULA, NONEXISTENT, TOO_LARGE, UNDETERMINED, Estimate
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats
from cdrate.inference.choices import Choices, is_separated
from cdrate.inference.drift import (
    TableDrift,
    exact_table,
    factors_of,
    finds_the_mple,
    linear_form,
    units_of,
)
from cdrate.inference.equation import Drift
from cdrate.inference.many_roots import plain_roots
from cdrate.inference.roots import find_root
from cdrate.inference.site_choices import site_choices
from cdrate.kernels.chain import classes_under

SWEEPS_TO_REACH = 4  # more transitions a site than this reach no further states


def run_limits(
    settings: RunSettings,
    datasets: Sequence[Dataset],
    ends: Floats,
    mles: Sequence[Estimate],
    mples: Sequence[Estimate],
) -> list[Estimate]:
    """As `run_limit`, for several seeds. The plain cases are solved together."""
    scan = settings.kernel.scan
    table = classes_under(settings.model, scan)
    needs_no_search = (
        settings.method.tends_to_mle
        or settings.method.is_one_pass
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
        else _with_its_caveat(settings, dataset, end, Estimate(root))
        for dataset, end, mle, mple, root in zip(datasets, ends, mles, mples, roots, strict=True)
    ]


def run_limit(
    settings: RunSettings, dataset: Dataset, end: Floats, mle: Estimate, mple: Estimate
) -> Estimate:
    """Each method's own limit, with its caveat where the run need not reach it."""
    if settings.method.is_one_pass:
        return Estimate(None, "method_has_none")
    return _with_its_caveat(settings, dataset, end, stable_root(settings, dataset, end, mle, mple))


def _with_its_caveat(
    settings: RunSettings, dataset: Dataset, end: Floats, limit: Estimate
) -> Estimate:
    outside = limit.theta is not None and not settings.boundary.contains(limit.theta)
    no_root = limit.reason in (NONEXISTENT.reason, UNDETERMINED.reason)
    if settings.boundary.projects and (outside or no_root):
        return _on_the_boundary(settings, dataset, end)
    if outside:
        return Estimate(limit.theta, "outside_boundary")
    if limit.theta is not None and not settings.schedule.robbins_monro:
        return Estimate(limit.theta, "reference_only")
    return limit


def stable_root(
    settings: RunSettings, dataset: Dataset, end: Floats, mle: Estimate, mple: Estimate
) -> Estimate:
    """Of the drift, whatever the boundary."""
    model = settings.model
    kernel = settings.kernel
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


def _on_continuous_sites(
    settings: RunSettings, dataset: Dataset, end: Floats, mle: Estimate
) -> Estimate:
    """A drift that fades here may only mean that proposals are refused, so it never gives +inf."""
    model = settings.model
    drift = settings.method.drift(model, settings.kernel, settings.m, dataset)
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
    """Without an MLE, the data lie on a face of the hull, with outward normal u. Then u . h >= 0.

    A root is impossible if m transitions can leave the face, and they can if they reach data that
    do have an MLE.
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
    drift = _dataset_drift(settings, dataset)
    if drift is None:
        return TOO_LARGE
    theta = projected_limit(drift, settings.boundary, end, units_of(settings.model))
    return UNDETERMINED if theta is None else Estimate(theta, "on_boundary")


def _dataset_drift(settings: RunSettings, dataset: Dataset) -> Drift | None:
    """Up to a positive factor."""
    model = settings.model
    drift = settings.method.drift(model, settings.kernel, settings.m, dataset)
    if drift is not None:
        return drift.means
    choices = (
        site_choices(model, dataset)
        if model.finite and finds_the_mple(settings.drift_kernel, settings.m)
        else None
    )
    if choices is None:
        return None
    return lambda thetas: np.array([choices.gradient(theta) for theta in thetas])
