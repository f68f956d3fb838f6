"""The performance measures of a simulation study, as Morris, White & Crowther (2019) define them."""

import warnings
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BeforeValidator, Field, model_validator
from scipy.special import stdtrit

from cdrate.foundation.arrays import Array, Floats
from cdrate.foundation.errors import InputError
from cdrate.inputs.data.labels import as_number
from cdrate.inputs.settings import SettingError, real
from cdrate.inputs.settings.section import Options
from cdrate.inputs.settings.values import Text, as_real
from cdrate.rates.fitting import in_their_case
from cdrate.rates.frames import beside
from cdrate.rates.groups import Group, check_variable, groups_of
from cdrate.rates.options import USUAL_LEVEL

NO_AXIS = "__no_axis__"  # groups run along an axis, and here every setting makes a group
PERFORMANCE = "cdrate_performance"  # the attribute in which a caller's options reach a view


class Mean(NamedTuple):
    """Over the last axis, without the NaNs."""

    runs: Array
    mean: Floats
    se: Floats
    low: Floats
    high: Floats
    sd: Floats

    @classmethod
    def of(cls, values: Floats) -> "Mean":
        """With Student's interval."""
        runs = (~np.isnan(values)).sum(axis=-1)
        with warnings.catch_warnings(action="ignore"):  # of empty rows, which give NaN
            mean = np.nanmean(values, axis=-1)
            sd = np.nanstd(values, axis=-1, ddof=1)
            se = sd / np.sqrt(runs)
        reach = stdtrit(runs - 1, (1 + USUAL_LEVEL) / 2) * se
        return cls(runs, mean, se, mean - reach, mean + reach, sd)


def _as_name_or_number(given: object) -> str | float:
    """A flag gives a number as text."""
    number = as_number(given) if isinstance(given, str) else as_real(given)
    return str(given) if number is None else float(number)


NameOrNumber = Annotated[Any, BeforeValidator(_as_name_or_number)]


class PerformanceOptions(Options):
    """`performance` explains them."""

    estimate: Text = Field(examples=['estimate = "b", the variable that holds it'])
    truth: NameOrNumber = Field(examples=["truth = 0, or the setting that holds it"])
    se: Text | None = None
    df: NameOrNumber = None
    lower: Text | None = None
    upper: Text | None = None
    level: Annotated[float, real(above=0, below=1)] = 0.95

    @model_validator(mode="after")
    def _give_one_interval(self) -> Self:
        if (self.lower is None) != (self.upper is None):
            raise SettingError(
                "lower" if self.upper else "upper", "missing; give both ends of the interval"
            )
        if self.df is not None and (self.se is None or self.lower):
            raise SettingError("df", "it gives an interval from `se`; give that, and no ends")
        return self


def performance_table(dataset: xr.Dataset, options: PerformanceOptions) -> pd.DataFrame:
    options = in_their_case(options, dataset)
    for name in (each for each in options.given.values() if isinstance(each, str)):
        if name not in dataset.coords:
            check_variable(name, dataset)
        if not set(dataset[name].dims) <= set(dataset[options.estimate].dims):
            raise InputError(
                f"{name!r} has dimensions that {options.estimate!r} lacks; select from it"
            )
        if dataset[name].dtype.kind not in "biuf":
            raise InputError(f"{name!r} does not hold numbers")
    groups = groups_of(dataset.expand_dims({NO_AXIS: [1]}), options.estimate, NO_AXIS)
    # One run has no spread, and none has no mean.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return pd.DataFrame([beside(group.labels, _row(group, options)) for group in groups])


def _row(group: Group, options: PerformanceOptions) -> dict[str, Any]:
    """Infinite values count. A run that lacks only its interval still counts for the other measures."""

    def of_runs(given: str | float) -> Floats:
        return group.values(given) if isinstance(given, str) else np.full(group.done.shape, given)

    estimates, truths = of_runs(options.estimate), of_runs(options.truth)
    used = ~np.isnan(estimates - truths)
    errors = (estimates - truths)[used]
    bias, mse = Mean.of(errors), Mean.of(errors**2)
    measures = {  # each with its Monte Carlo standard error
        "bias": (bias.mean, bias.se),
        "empirical_se": (bias.sd, bias.sd / np.sqrt(2 * (len(errors) - 1))),
        "mse": (mse.mean, mse.se),
    }
    counts = {"used": int(used.sum()), "lost": int((group.done & ~used).sum())}
    ends = [of_runs(end) for end in (options.lower, options.upper) if end]
    if options.se:
        ses, degrees = of_runs(options.se), of_runs(np.inf if options.df is None else options.df)
        if (ses < 0).any() or (degrees <= 0).any():
            raise InputError(
                f"{options.se!r} has negative values, or `df` has some that are not positive"
            )
        measures |= _of_standard_errors(ses[used & ~np.isnan(ses)], errors)
        reach = stdtrit(degrees, (1 + options.level) / 2) * ses
        ends = ends or [
            np.where(np.isinf(reach), side * reach, estimates + side * reach) for side in (-1, 1)
        ]
    if ends:
        known = used & ~np.isnan(ends).any(axis=0)
        low, high, truths = ends[0][known], ends[1][known], truths[known]
        if (low > high).any():
            raise InputError(
                f"{options.lower!r} is above {options.upper!r} in some runs; swap them"
            )
        centres = truths + bias.mean
        measures |= {
            "coverage": _share((low <= truths) & (truths <= high)),
            "debiased_coverage": _share((low <= centres) & (centres <= high)),
            "power": _share((low >= 0) | (high <= 0)),
        }
        counts["intervals"] = int(known.sum())
    row: dict[str, Any] = {}
    for name, (value, error) in measures.items():
        row |= {name: value, f"{name}_mcse": error}
    return row | counts


def _share(hits: Floats) -> tuple[Any, Any]:
    return hits.mean(), np.sqrt(hits.mean() * (1 - hits.mean()) / len(hits))


def _of_standard_errors(ses: Floats, errors: Floats) -> dict[str, tuple[Any, Any]]:
    variance = Mean.of(ses**2)
    model_se = np.sqrt(variance.mean)
    share_of_error = variance.se / (2 * variance.mean)
    ratio = model_se / errors.std(ddof=1)
    ratio_error = ratio * np.sqrt(share_of_error**2 + np.divide(1, 2 * (len(errors) - 1)))
    return {
        "model_se": (model_se, model_se * share_of_error),
        "relative_error": (100 * (ratio - 1), 100 * ratio_error),
    }
