"""From results to tables: the rate, and the questions beyond it."""

from typing import Annotated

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
from cdrate.rates.fit import Fit, LossArgument
from cdrate.rates.fitting import Data, Names, fits_of
from cdrate.rates.frames import comparison_table, curve_table, rate_table
from cdrate.rates.groups import Group, as_dataset, groups_of
from cdrate.store.attributes import Description


def fitted(
    data: Data,
    of: Names = None,
    statistic: str | float | None = None,
    along: str | None = None,
    bound: float | None = None,
    level: float = 0.95,
    loss: LossArgument = None,
) -> list[Fit]:
    """Under the claim of the kind of experiment that the data come from."""
    dataset = as_dataset(data)
    claim = kind_of(dataset).claim(Description.of(dataset.attrs))
    data = checked(data) if isinstance(data, xr.DataArray) else checked(dataset)
    return fits_of(data, claim, of, statistic, along, bound, level, loss)


def groups_along_n(dataset: xr.Dataset, of: str) -> list[Group]:
    return groups_of(checked(dataset), of, "n")


def fit_rate(
    data: Data,
    of: Names = None,
    *,
    statistic: str | float | None = None,
    along: str | None = None,
    bound: float | None = None,
    level: float = 0.95,
    loss: LossArgument = None,
) -> pd.DataFrame:
    """Regress the log of a statistic over seeds on log n, for each variable and group.

    The defaults are the study's own claim. For CD, and for an array from elsewhere, that is the median along n
    against -1/3; for SPD's rate, the mean of `squared_gradient` along M against -1.

    Args:
        data: A store's Dataset, or any DataArray with the dimensions `along` and `seed`.
        of: The variable, or several. For CD, by default `delta` and `delta_limit`.
        statistic: "median", "mean", "rms", or a quantile such as 0.9.
        along: The dimension that the error falls along.
        bound: The slope that the verdict compares with. Along another axis than the claim's there
            is none, unless you give it.
        level: Of the intervals.
        loss: "euclidean", "sup", "squared", "kl", "tv" or `function(estimate, truth)`, applied to the
            estimate behind `of`. The bound follows it: -2/3 for "squared" and "kl".

    Returns:
        A row for each variable and group: its labels, `slope` and `constant` with their `_low` and `_high` ends,
        the `verdict`, counts of runs, checks on the line, and a `note`.
    """
    return rate_table(fitted(data, of, statistic, along, bound, level, loss))


def rate_curve(
    data: Data,
    of: Names = None,
    *,
    statistic: str | float | None = None,
    along: str | None = None,
    loss: LossArgument = None,
) -> pd.DataFrame:
    """List the points behind each fit.

    Args:
        data: As in `fit_rate`.
        of: As in `fit_rate`.
        statistic: As in `fit_rate`.
        along: As in `fit_rate`.
        loss: As in `fit_rate`.

    Returns:
        A row for each variable, group and n: the statistic's `value` with its `se` and interval, the `predicted`
        value, the `local_slope` to the next n, and the `slope_from_here` on.
    """
    return curve_table(fitted(data, of, statistic, along, loss=loss))


def bias(dataset: xr.Dataset, of: str = "delta") -> pd.DataFrame:
    """Measure the signed bias of each parameter.

    Args:
        dataset: Of a CD study, or of rival estimators.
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
    return bias_table(groups, of, estimate)


class ExceedanceArguments(Section):
    gamma: Annotated[float, real(least=0, below=0.5)] | None
    K: Positive | None


def exceedance(
    dataset: xr.Dataset, of: str = "delta", *, gamma: float | None = None, K: float | None = None
) -> pd.DataFrame:
    """Estimate P(delta_n >= K n^(-(1 - 2 gamma)/3)): statement (8) of Jiang, Wu & Wong.

    Args:
        dataset: Of a CD study.
        of: The error to test.
        gamma: By default the study's.
        K: The proof's K_m is far too large ever to be exceeded, so the default is the value that half of a
            group's runs exceed at its smallest n.

    Returns:
        A row for each group and n: the `probability` with its exact 95% interval, `low` to `high`, and
        `probability_K_m` where K_m exists.
    """
    given = ExceedanceArguments.of_arguments(gamma=gamma, K=K)
    return exceedance_table(groups_along_n(dataset, of), of, given.gamma, given.K)


def compare_rates(
    dataset: xr.Dataset,
    of: Names = None,
    *,
    across: str = "m",
    statistic: str | float | None = None,
    loss: LossArgument = None,
) -> pd.DataFrame:
    """Compare each value of a setting with its first. The same resamples of seeds serve both, so they are paired.

    Args:
        dataset: A store's Dataset.
        of: As in `fit_rate`.
        across: The dimension to compare across.
        statistic: As in `fit_rate`.
        loss: As in `fit_rate`.

    Returns:
        A row for each variable and group but the first, with intervals: the `slope_difference`, and the
        `constant_ratio`, which is the geometric mean over n of the ratio of the statistics.
    """
    if across not in dataset.dims or across in ("n", "seed"):
        raise InputError(f"there is no dimension {across!r} to compare across")
    if dataset.sizes[across] < 2:
        raise InputError(f"{across} has only one value; add another to the study")
    return comparison_table(fitted(dataset, of, statistic, loss=loss), across)


def split_error(dataset: xr.Dataset) -> pd.DataFrame:
    """Split theta_bar - theta* into three terms, whose lengths need not add up.

    Args:
        dataset: Of a CD study.

    Returns:
        A row for each group and n, with the median lengths of `sampling` (MLE less truth), `cd_against_mle`
        (limit less MLE) and `optimisation` (average less limit), beside `delta` and its `predicted_floor`.
    """
    return split_table(groups_along_n(dataset, "delta"))


def proof_slack(dataset: xr.Dataset) -> pd.DataFrame:
    """Measure how much room each inequality in the proof of Jiang, Wu & Wong has on real runs.

    Args:
        dataset: Of a CD study with `diagnose = true` under [theory].

    Returns:
        A row for each group, n and step of the proof. `observed`, `bound` and `slack` are medians over runs, each
        run at its tightest checkpoint; `holds` is the share of runs that meet the bound.
    """
    if "gradient_bias" not in dataset:
        raise InputError(
            "this store has no proof diagnostics; run a study with diagnose = true under [theory]"
        )
    return slack_table(groups_along_n(dataset, "delta"))
