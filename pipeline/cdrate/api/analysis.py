"""From results to tables: the rate, and the questions beyond it."""

import contextlib
from collections.abc import Mapping
from typing import Annotated, Any

import pandas as pd
import xarray as xr

from cdrate.api.cautions import checked
from cdrate.experiments.cd.results.claim import ESTIMATES
from cdrate.experiments.cd.results.inference import exceedance_table, split_table
from cdrate.experiments.cd.results.slack import slack_table
from cdrate.experiments.estimators.claim import ESTIMATE_OF
from cdrate.experiments.parametric.bias import bias_table
from cdrate.experiments.parametric.losses import TRUTH
from cdrate.experiments.registry import kind_of
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import Positive, Section, real, under
from cdrate.inputs.settings.values import choose
from cdrate.rates.fit import Fit
from cdrate.rates.fitting import Data, fits_of, stated_options, target_of
from cdrate.rates.frames import NoReferenceError, comparison_table, curve_table, rate_table
from cdrate.rates.groups import Group, as_dataset, as_named, groups_of
from cdrate.rates.options import Bound, FitOptions, LossArgument, Names, Window
from cdrate.rates.performance import PerformanceOptions, performance_table
from cdrate.rates.sample_size import SampleSize, size_table
from cdrate.rates.statistics import StatisticArgument


def fitted(data: Data, of: Names = None, **options: Any) -> list[Fit]:
    """Fit under the claim of the kind of experiment that the data come from."""
    given = FitOptions.of_arguments(of=of, **options)
    dataset = as_dataset(data)
    claim = kind_of(dataset).claim_about(dataset)
    return fits_of(data if isinstance(data, xr.DataArray) else checked(dataset), claim, given)


def groups_along_n(dataset: xr.Dataset, of: str) -> list[Group]:
    return groups_of(checked(as_dataset(dataset)), of, "n")


def fit_rate(
    data: Data,
    of: Names = None,
    *,
    statistic: StatisticArgument = None,
    along: Names = None,
    bound: Bound = None,
    level: float | None = None,
    loss: LossArgument = None,
    towards: str | Mapping[str, str] | None = None,
    log_power: float | Mapping[str, float] | None = None,
    form: str | None = None,
    best_over: Names = None,
    window: Window = None,
    against: str | None = None,
) -> pd.DataFrame:
    """Estimate the slope in the limit of a statistic's log against log n, for each variable and group.

    An option that is not given comes from the study's [fit] table, or else from its kind. For CD that is
    the median along n, against -1/3.

    Args:
        data: A store's Dataset, one from `from_table`, or any DataArray with the dimensions `along` and `seed`.
        of: The variable, or several. For CD, by default `delta` and `delta_limit`.
        statistic: "median", "mean", "rms", "mse", "bias" (the absolute value of the mean), "sd", "var", a
            quantile such as 0.9, or a function from one point's values to a number.
        along: The numeric dimension that the error falls along. Several give one joint fit, and then
            `bound`, `towards` and `log_power` may be mappings by dimension.
        bound: The slope that the verdict compares with: a number, a fraction such as "-4/5", or "none".
            A mapping such as {"d=1": "-1/2"} gives one for each group. Only a study has a default.
        level: The confidence level of the intervals. By default 0.95.
        loss: "euclidean", "sup", "squared", "kl", "tv", "none" or `function(estimate, truth)`, applied to
            the estimate behind `of`. A default bound follows it: -2/3 for "squared" and "kl".
        towards: "infinity" or "zero": where the axis runs. By default it is zero if no value exceeds 1.
        log_power: The power c of a factor (log n)^c, which is divided out before the fit.
        form: "power", or "exponential" for a statistic whose log is linear in n itself.
        best_over: A dimension, or several, over which the least statistic is taken at each size.
        window: "auto" for the slope in the limit. "all", or the first and the last size, for a plain line.
        against: A variable or a coordinate, such as a measured cost. Each point stands at its mean of that.

    Returns:
        A row for each variable, group and axis: its labels, `slope` with its `_low` and `_high` ends, the
        `verdict` and a `note`; then the `constant`, the `overall_slope` of one line, counts of runs and checks.
        With `best_over`, `best_slope` is the rate of the best setting itself.
    """
    return rate_table(fitted(**locals()))  # every argument, under its own name


def rate_curve(
    data: Data,
    of: Names = None,
    *,
    statistic: StatisticArgument = None,
    along: Names = None,
    loss: LossArgument = None,
    **options: Any,
) -> pd.DataFrame:
    """List the points behind each fit.

    Args:
        data: As in `fit_rate`.
        of: As in `fit_rate`.
        statistic: As in `fit_rate`.
        along: As in `fit_rate`.
        loss: As in `fit_rate`.
        **options: Any other option of `fit_rate`.

    Returns:
        A row for each variable, group and n: the statistic's `value` with its `se` and interval, the `predicted`
        value, the `local_slope` to the next n, and the `slope_from_here` on. `left_out` says why a point is not
        on the line, and with `best_over`, `best` is the best setting and `tied` lists those as good.
    """
    return curve_table(fitted(data, of, statistic=statistic, along=along, loss=loss, **options))


def target_for(data: Data, of: Names, given: float | None) -> float:
    """Return the given target, or else that of [fit], which is a value of its own variable."""
    target = target_of(FitOptions.of_arguments(of=of, target=given), stated_options(data))
    if target is None:
        raise InputError("target: give the value that the statistic must reach")
    return target


def sample_size(
    data: Data, of: Names = None, target: float | None = None, **options: Any
) -> pd.DataFrame:
    """Find the size at which a falling error, or a rising share of successes, reaches a target.

    Args:
        data: As in `fit_rate`.
        of: The variable, or several. By default that of [fit].
        target: The value that the statistic must reach. By default that of [fit].
        **options: Any other option of `fit_rate`. A variable that is only ever 0 or 1 gets the mean by default.

    Returns:
        A row for each variable and group: `size`, with its interval from `size_low` to `size_high`.
        What lies outside the grid is NaN, and the `note` says so.
    """
    target = target_for(data, of, target)
    return size_table([SampleSize(fit, target) for fit in fitted(data, of, **options)])


def performance(
    data: xr.Dataset,
    estimate: str,
    truth: float | str,
    *,
    se: str | None = None,
    df: float | str | None = None,
    lower: str | None = None,
    upper: str | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """Measure an estimator as Morris, White & Crowther (2019) do for a simulation study.

    Args:
        data: A Dataset with the dimension `seed`.
        estimate: The variable that holds each run's estimate.
        truth: The true value, or the variable or setting that holds it.
        se: The variable that holds each run's standard error, if there is one.
        df: The degrees of freedom, or the variable that holds them, for Student's intervals from `se`.
        lower: The variable that holds the lower end of each run's own interval.
        upper: That of the upper end.
        level: The confidence level of the intervals from `se`.

    Returns:
        A row for each group: `bias`, `empirical_se` and `mse`; with `se`, also `model_se` and its
        `relative_error` in per cent; and with any interval, the shares `coverage`, `debiased_coverage` and
        `power`. Each has its Monte Carlo standard error, as in `bias_mcse`. `used` counts the runs with an
        estimate, finite or not, `lost` the others, and `intervals` those with an interval too.
    """
    intervals = {"se": se, "df": df, "lower": lower, "upper": upper, "level": level}
    options = PerformanceOptions.of_arguments(estimate=estimate, truth=truth, **intervals)
    return performance_table(checked(as_dataset(data)), options)


def bias(dataset: xr.Dataset, of: str = "delta") -> pd.DataFrame:
    """Measure the signed bias of each parameter.

    Args:
        dataset: The Dataset of a CD study or of an estimators study.
        of: The error whose estimate is meant. For `delta` that is the final `theta_bar`.

    Returns:
        A row for each group, n and parameter: the mean of the estimate less the truth as `bias`, its
        Monte Carlo `se`, its 95% interval from `low` to `high`, and `z`. It is taken over the `runs`
        that have an estimate, and `missing` counts the others.
    """
    with under("of"):
        estimate = choose(of, ESTIMATE_OF if "theta_hat" in as_dataset(dataset) else ESTIMATES)
    groups = groups_along_n(dataset, of)
    if estimate not in dataset or TRUTH not in dataset:
        raise InputError(f"the bias needs {estimate} and {TRUTH}; pass a store's whole Dataset")
    return bias_table(groups, {of: estimate})


class ExceedanceArguments(Section):
    gamma: Annotated[float, real(least=0, below=0.5)] | None
    K: Positive | None


def exceedance(
    dataset: xr.Dataset, of: str = "delta", *, gamma: float | None = None, K: float | None = None
) -> pd.DataFrame:
    """Estimate P(delta_n >= K n^(-(1 - 2 gamma)/3)): statement (8) of Jiang, Wu & Wong.

    Args:
        dataset: The Dataset of a CD study.
        of: The error to test.
        gamma: The theorem's gamma. By default it is the study's.
        K: The proof's K_m is far too large ever to be exceeded, so the default is the value that half of a
            group's runs exceed at its smallest n.

    Returns:
        A row for each group and n: the `probability` with its exact 95% interval, `low` to `high`, and
        `probability_K_m` where K_m exists.
    """
    given = ExceedanceArguments.of_arguments(gamma=gamma, K=K)
    return exceedance_table(groups_along_n(dataset, of), of, given.gamma, given.K)


def compare_rates(
    dataset: Data,
    of: Names = None,
    *,
    across: str = "m",
    statistic: StatisticArgument = None,
    loss: LossArgument = None,
    reference: object = None,
    **options: Any,
) -> pd.DataFrame:
    """Compare the fit at each value of a setting with that at one reference value, paired by seed.

    Args:
        dataset: As `data` in `fit_rate`.
        of: As in `fit_rate`.
        across: The dimension to compare across.
        statistic: As in `fit_rate`.
        loss: As in `fit_rate`.
        reference: The value that the others are compared with. By default that of [fit], or the first.
        **options: Any other option of `fit_rate`.

    Returns:
        A row for each variable and group but the reference, with intervals: the `slope_difference`, and the
        `constant_ratio`, which is the ratio of the statistics in the limit.
    """
    across = as_named(across, as_dataset(dataset))
    fits = fitted(dataset, of, statistic=statistic, loss=loss, **options)
    if any(across not in fit.group.labels for fit in fits):
        raise InputError(f"there is no dimension {across!r} to compare across in these fits")
    if fits and dataset[across].size < 2:
        raise InputError(f"{across} has only one value; add another to the study")
    if reference is None:
        with contextlib.suppress(NoReferenceError):  # that of [fit] may be another dimension's
            return comparison_table(fits, across, stated_options(dataset).reference)
    return comparison_table(fits, across, reference)


def split_error(dataset: xr.Dataset) -> pd.DataFrame:
    """Split theta_bar - theta* into three terms, whose lengths need not add up.

    Args:
        dataset: The Dataset of a CD study.

    Returns:
        A row for each group and n, with the median lengths of `sampling` (MLE less truth), `cd_against_mle`
        (limit less MLE) and `optimisation` (average less limit), beside `delta` and its `predicted_floor`.
    """
    return split_table(groups_along_n(dataset, "delta"))


def proof_slack(dataset: xr.Dataset) -> pd.DataFrame:
    """Measure how much room each inequality in the proof of Jiang, Wu & Wong has on real runs.

    Args:
        dataset: The Dataset of a CD study with `diagnose = true` under [theory].

    Returns:
        A row for each group, n and step of the proof. `observed`, `bound` and `slack` are medians over runs, each
        run at its tightest checkpoint; `holds` is the share of runs that meet the bound.
    """
    if "gradient_bias" not in dataset:
        raise InputError(
            "this store has no proof diagnostics; run a study with diagnose = true under [theory]"
        )
    return slack_table(groups_along_n(dataset, "delta"))
