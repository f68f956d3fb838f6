"""From results to plots. Each function draws on the Axes given, or on new ones, and returns them."""

import math
from typing import Any

import xarray as xr
from matplotlib.axes import Axes

from cdrate.api.analysis import fitted, groups_along_n
from cdrate.experiments.cd.results.plots import draw_exceedance, draw_trajectories
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import under
from cdrate.inputs.settings.values import as_real
from cdrate.rates.fit import Fit
from cdrate.rates.fitting import Data, stated_options
from cdrate.rates.options import Bound, LossArgument, Names, as_exponent
from cdrate.reporting.form_plots import draw_collapse, draw_limit_law, draw_sizes
from cdrate.reporting.rate_plots import draw_rate
from cdrate.reporting.style import given_or_new


def _fits(data: Data, of: str | None, **options: Any) -> list[Fit]:
    """Fit the first variable, with one fit for each group."""
    fits = fitted(data, of, **options)
    if not fits:
        raise InputError("there is no run to plot: the selection is empty")
    return [fit for fit in fits if (fit.of, fit.along) == (fits[0].of, fits[0].along)]


def _exponent(given: float | str | None) -> float | None:
    with under("exponent"):
        return None if given is None else as_exponent(given)


def plot_rate(
    data: Data,
    of: str | None = None,
    *,
    ax: Axes | None = None,
    statistic: str | float | None = None,
    along: Names = None,
    bound: Bound = None,
    loss: LossArgument = None,
    **options: Any,
) -> Axes:
    """Plot the statistic against n on log scales, with intervals, fitted and predicted lines, and guides.

    A joint fit is drawn against its fitted product of powers, on which the points collapse if it holds.

    Args:
        data: As in `fit_rate`.
        of: The variable. For CD, by default `delta`.
        ax: Where to draw. By default a new figure.
        statistic: As in `fit_rate`.
        along: As in `fit_rate`.
        bound: As in `fit_rate`.
        loss: As in `fit_rate`.
        **options: Any other option of `fit_rate`.

    Returns:
        The Axes.
    """
    fits = _fits(data, of, statistic=statistic, along=along, bound=bound, loss=loss, **options)
    return (draw_collapse if fits[0].curve.is_joint else draw_rate)(fits, given_or_new(ax))


def plot_compensated(
    data: Data,
    of: str | None = None,
    *,
    ax: Axes | None = None,
    statistic: str | float | None = None,
    loss: LossArgument = None,
    exponent: float | str | None = None,
    **options: Any,
) -> Axes:
    """Plot n^exponent times the statistic, which is level when the rate is n^(-exponent).

    Args:
        data: As in `fit_rate`.
        of: The variable. For CD, by default `delta`.
        ax: Where to draw. By default a new figure.
        statistic: As in `fit_rate`.
        loss: As in `fit_rate`.
        exponent: A number or a fraction as text. By default minus the bound that you or [fit] give. With no
            such bound it is 1/2, or 1 for a squared loss.
        **options: Any other option of `fit_rate`.

    Returns:
        The Axes.
    """
    power = _exponent(exponent)
    fits = _fits(data, of, statistic=statistic, loss=loss, **options)
    first = fits[0]
    if first.curve.is_joint or not first.scale.is_power:
        raise InputError(
            'a compensated plot shows a power of one axis; give `along` just one, with form="power"'
        )
    has_own_bound = options.get("bound") is not None or stated_options(data).bound is not None
    if power is None and has_own_bound and not math.isnan(first.bound):
        power = -first.bound
    if power is None and math.isnan(first.order):
        raise InputError(
            "loss: it does not vanish like a power at the truth, so no power of n levels it"
        )
    usual = first.scale.direction * first.order / 2
    return draw_rate(fits, given_or_new(ax), power=usual if power is None else power)


def plot_limit_law(
    data: Data,
    of: str | None = None,
    *,
    exponent: float | str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the distribution function of n^exponent times the error at each n, beside theory's if there is one.

    Args:
        data: As in `fit_rate`, with four groups at most.
        of: The variable. For CD, by default `delta`.
        exponent: A number or a fraction as text. By default it is theory's, or else minus a bound that the
            slope matches, or else minus the slope.
        ax: Where to draw. By default a new figure.
        **options: Any option of `fit_rate`.

    Returns:
        The Axes.
    """
    return draw_limit_law(_fits(data, of, **options), _exponent(exponent), given_or_new(ax))


def plot_sample_size(
    data: Data, of: str | None, target: float, *, ax: Axes | None = None, **options: Any
) -> Axes:
    """Plot the statistic against n, and mark where it reaches a target, as `sample_size` finds it.

    Args:
        data: As in `fit_rate`.
        of: The variable.
        target: As in `sample_size`.
        ax: Where to draw. By default a new figure.
        **options: Any option of `fit_rate`.

    Returns:
        The Axes.
    """
    with under("target"):
        target = as_real(target)
    return draw_sizes(_fits(data, of, target=target, **options), target, given_or_new(ax))


def plot_trajectories(dataset: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Plot the errors of the iterate and of its running average against the step t, for each n.

    Args:
        dataset: One group of a CD study, selected with `dataset.sel`.
        ax: Where to draw. By default a new figure.

    Returns:
        The Axes.
    """
    groups = groups_along_n(dataset, "delta")
    if len(groups) != 1:
        raise InputError(
            f"there are {len(groups)} groups; select one, as in ds.isel(schedule=0, m=0)"
        )
    return draw_trajectories(groups[0], given_or_new(ax))


def plot_exceedance(
    dataset: xr.Dataset,
    of: str = "delta",
    *,
    ax: Axes | None = None,
    gamma: float | None = None,
    K: float | None = None,
) -> Axes:
    """Plot the probabilities of `exceedance` against n.

    Args:
        dataset: Of a CD study.
        of: As in `exceedance`.
        ax: Where to draw. By default a new figure.
        gamma: As in `exceedance`.
        K: As in `exceedance`.

    Returns:
        The Axes.
    """
    return draw_exceedance(groups_along_n(dataset, of), of, given_or_new(ax), gamma, K)
