"""The performance measures of a simulation study, as Morris, White & Crowther (2019) define them."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings.values import suggestion
from cdrate.rates.frames import beside
from cdrate.rates.groups import Group, groups_of

NO_AXIS = "__no_axis__"  # groups run along an axis, and here every setting makes a group


def performance_table(
    dataset: xr.Dataset, estimate: str, truth: float | str, se: str | None, level: float
) -> pd.DataFrame:
    for name in (estimate, truth, se):
        if isinstance(name, str) and name not in dataset.variables:
            options = suggestion(name, map(str, dataset.data_vars))
            raise InputError(f"there is no variable {name!r}; {options}")
        if isinstance(name, str) and not set(dataset[name].dims) <= set(dataset[estimate].dims):
            raise InputError(f"{name!r} has dimensions that {estimate!r} lacks; select from it")
        if isinstance(name, str) and dataset[name].dtype.kind not in "biuf":
            raise InputError(f"{name!r} does not hold numbers")
    groups = groups_of(dataset.expand_dims({NO_AXIS: [1]}), estimate, NO_AXIS)
    rows = [beside(group.labels, _row(group, estimate, truth, se, level)) for group in groups]
    return pd.DataFrame(rows)


def _row(
    group: Group, estimate: str, truth: float | str, se: str | None, level: float
) -> dict[str, Any]:
    estimates = group.values(estimate)
    errors = estimates - (group.raw(truth) if isinstance(truth, str) else truth)
    ses = group.values(se) if se else np.zeros(errors.shape)
    if (ses < 0).any():
        raise InputError(f"{se!r} has negative values, so it holds no standard errors")
    used = np.isfinite(errors + ses)
    # One run has no spread, and none has no mean.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        measures = _of_estimates(errors[used])
        if se:
            measures |= _of_intervals(estimates[used], errors[used], ses[used], level)
    row: dict[str, Any] = {}
    for name, (value, error) in measures.items():
        row |= {name: value, f"{name}_mcse": error}
    return row | {"used": int(used.sum()), "lost": int((group.done & ~used).sum())}


def _mean(values: Floats) -> tuple[float, float]:
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))


def _share(hits: Floats) -> tuple[float, float]:
    return hits.mean(), np.sqrt(hits.mean() * (1 - hits.mean()) / len(hits))


def _of_estimates(errors: Floats) -> dict[str, tuple[float, float]]:
    """Return each measure with its Monte Carlo standard error."""
    spread = errors.std(ddof=1)
    return {
        "bias": _mean(errors),
        "empirical_se": (spread, spread / np.sqrt(2 * (len(errors) - 1))),
        "mse": _mean(errors**2),
    }


def _of_intervals(
    estimates: Floats, errors: Floats, ses: Floats, level: float
) -> dict[str, tuple[float, float]]:
    """Return the same for the model's standard errors, and the normal intervals that they give."""
    variance, variance_error = _mean(ses**2)
    model_se = np.sqrt(variance)
    share_of_error = variance_error / (2 * variance)
    ratio = model_se / errors.std(ddof=1)
    ratio_error = ratio * np.sqrt(share_of_error**2 + np.divide(1, 2 * (len(errors) - 1)))
    reach = ndtri((1 + level) / 2) * ses
    return {
        "model_se": (model_se, model_se * share_of_error),
        "relative_error": (100 * (ratio - 1), 100 * ratio_error),
        "coverage": _share(np.abs(errors) <= reach),
        "debiased_coverage": _share(np.abs(errors - errors.mean()) <= reach),
        "power": _share(np.abs(estimates) >= reach),
    }
