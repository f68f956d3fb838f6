"""The faults of earlier releases that touched CD cells. Add new ones at the end."""

import xarray as xr

from cdrate.cd.methods import ExactGradient
from cdrate.cd.theory.records import GroupTheory
from cdrate.inference.reasons import REASONS
from cdrate.inputs.code.usercode import is_own_code
from cdrate.store.attributes import Description
from cdrate.store.corrections import Correction, where_setting
from cdrate.store.layout import Layout

CODES = {reason: code for code, reason in enumerate(REASONS)}
OF_THE_LIMIT = ("delta_limit", "theta_limit", "limit_status")
OF_THE_SOLVERS = (
    *OF_THE_LIMIT,
    *("delta_mle", "theta_mle", "mle_status"),
    *("delta_mple", "theta_mple", "mple_status"),
)
ORDINARY_RATIO = 256  # between the sizes of two statistics


def _has_status(dataset: xr.Dataset, name: str, *reasons: str) -> xr.DataArray:
    if name not in dataset:
        return xr.DataArray(False)
    return dataset[name].isin([CODES[reason] for reason in reasons])


def _exact_with_own_kernel(dataset: xr.Dataset, layout: Layout) -> xr.DataArray:
    exact = where_setting(dataset, layout, "method", lambda method: method == ExactGradient.name)
    return exact & where_setting(dataset, layout, "kernel", is_own_code)


def _projected_without_a_root(dataset: xr.Dataset, layout: Layout) -> xr.DataArray:
    projected = where_setting(dataset, layout, "boundary", lambda rule: rule == "project")
    if not projected.any():
        return projected
    return projected & _has_status(dataset, "limit_status", "outside_boundary", "does_not_exist")


def _missing_in_odd_units(dataset: xr.Dataset, layout: Layout) -> xr.DataArray:
    """A store has no table of a user's family, but its theory shows the statistics' sizes."""
    groups = Description.of(dataset.attrs).theory.get("groups", [])
    if not is_own_code(layout.fixed["model"]) or not any(map(_has_odd_units, groups)):
        return xr.DataArray(False)
    limit, mle, mple = (
        _has_status(dataset, f"{name}_status", "does_not_exist", "undetermined")
        for name in ("limit", "mle", "mple")
    )
    return limit | mle | mple


def _has_odd_units(group: GroupTheory) -> bool:
    largest = group["constants"]["C"] if "constants" in group else 1
    variances = (
        [each for each in group["sandwich"]["variances"] if each] if "sandwich" in group else []
    )
    is_uneven = bool(variances) and max(variances) > ORDINARY_RATIO**2 * min(variances)
    return is_uneven or not 1 / ORDINARY_RATIO <= largest <= ORDINARY_RATIO


CORRECTIONS = (
    Correction(
        "exact_ran_cd",
        'method = "exact" with a kernel of your own ran CD instead',
        _exact_with_own_kernel,
    ),
    Correction(
        "limit_ignored_projection",
        "the limit of a projected run ignored the projection",
        _projected_without_a_root,
        OF_THE_LIMIT,
    ),
    Correction(
        "solver_misled_by_units",
        "statistics of very different sizes could make an estimate seem not to exist",
        _missing_in_odd_units,
        OF_THE_SOLVERS,
    ),
)
