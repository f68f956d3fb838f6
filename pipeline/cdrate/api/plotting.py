"""From results to plots. Each function draws on the Axes given, or on new ones, and returns them."""

import math

import xarray as xr
from matplotlib.axes import Axes

from cdrate.api.analysis import fitted, groups_along_n
from cdrate.experiments.cd.results.plots import draw_exceedance, draw_trajectories
from cdrate.foundation.errors import InputError
from cdrate.rates.fit import Fit, LossArgument
from cdrate.rates.fitting import Data
from cdrate.reporting.rate_plots import draw_rate
from cdrate.reporting.style import given_or_new


def _first_variable(fits: list[Fit]) -> list[Fit]:
    return [fit for fit in fits if fit.of == fits[0].of]


def plot_rate(
    data: Data,
    of: str | None = None,
    *,
    ax: Axes | None = None,
    statistic: str | float | None = None,
    along: str | None = None,
    bound: float | None = None,
    loss: LossArgument = None,
) -> Axes:
    """Plot the statistic against n on log scales, with intervals, fitted and predicted lines, and guides.

    Args:
        data: As in `fit_rate`.
        of: The variable. For CD, by default `delta`.
        ax: Where to draw. By default a new figure.
        statistic: As in `fit_rate`.
        along: As in `fit_rate`.
        bound: As in `fit_rate`.
        loss: As in `fit_rate`.

    Returns:
        The Axes.
    """
    fits = fitted(data, of, statistic, along, bound, loss=loss)
    return draw_rate(_first_variable(fits), given_or_new(ax))


def plot_compensated(
    data: Data,
    of: str | None = None,
    *,
    ax: Axes | None = None,
    statistic: str | float = "median",
    loss: LossArgument = None,
) -> Axes:
    """Plot sqrt(n) times the statistic, which is level when the rate is n^(-1/2).

    Args:
        data: As in `fit_rate`.
        of: The variable. For CD, by default `delta`.
        ax: Where to draw. By default a new figure.
        statistic: As in `fit_rate`.
        loss: As in `fit_rate`. A squared one is multiplied by n.

    Returns:
        The Axes.
    """
    fits = _first_variable(fitted(data, of, statistic, "n", loss=loss))
    order = fits[0].loss.order if fits and fits[0].loss else 1
    if math.isnan(order):
        raise InputError(
            "loss: it does not vanish like a power at the truth, so no power of n levels it"
        )
    return draw_rate(fits, given_or_new(ax), power=order / 2)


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
