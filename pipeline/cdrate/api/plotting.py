"""From results to a whole figure, or to one plot on the user's own Axes."""

import math
from collections.abc import Mapping
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cdrate.api.analysis import fitted, groups_along_n, target_for
from cdrate.api.outputs import results_in, view_of
from cdrate.experiments.cd.results.plots import exceedance_sheet, trajectory_sheet
from cdrate.experiments.registry import kind_of
from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import PathLike
from cdrate.inputs.settings import under
from cdrate.inputs.settings.section import from_source
from cdrate.inputs.settings.values import choose
from cdrate.rates.fit import Fit
from cdrate.rates.fitting import Data, in_their_case, stated_options
from cdrate.rates.groups import Group
from cdrate.rates.options import Bound, LossArgument, Names, as_exponent
from cdrate.rates.sample_size import SampleSize
from cdrate.rates.statistics import StatisticArgument
from cdrate.reporting.arrangement import labels_by_dimension
from cdrate.reporting.figure_options import FigureOptions
from cdrate.reporting.figures import check_panels, draw, draw_on, pages
from cdrate.reporting.form_plots import collapse_sheet, limit_law_sheet, size_sheets
from cdrate.reporting.look import VARIABLE, Look
from cdrate.reporting.rate_plots import compensated_sheet, rate_sheet
from cdrate.reporting.view import Sheet

Labels = Mapping[Any, str] | None
OF_A_PLOT = ("hue", "labels", "guides")  # the options of `figure` that one panel takes


def _fits(data: Data, of: str | None, **options: Any) -> list[Fit]:
    """Fit the first variable, with one fit for each group."""
    fits = fitted(data, of, **{key: options[key] for key in options if key not in OF_A_PLOT})
    if not fits:
        raise InputError("there is no run to plot: the selection is empty")
    return [fit for fit in fits if (fit.of, fit.along) == (fits[0].of, fits[0].along)]


def _exponent(given: float | str | None) -> float | None:
    with under("exponent"):
        return None if given is None else as_exponent(given)


def _plot(ax: Axes | None, sheet: Sheet, group: Group, **options: Any) -> Axes:
    dataset = group.source.dataset
    given = FigureOptions.parse({key: options.get(key) for key in OF_A_PLOT})
    look = Look(dataset, kind_of(dataset).claim_about(dataset).symbols, given)
    _check_against(sheet, look, given)
    return draw_on(ax, sheet, look)


def _check_against(sheet: Sheet, look: Look, given: FigureOptions) -> None:
    """Refuse arguments that this figure cannot follow. A study's own options apply where they can."""
    with from_source(f"the figure {sheet.name}"), under(""):
        in_their_case(given, look.dataset).check_places(
            [dim for dim in labels_by_dimension(sheet.series) if dim != VARIABLE]
        )
    look.warn_of_unknown_names()


def figure(
    data: PathLike | Data,
    name: str | None = None,
    *,
    row: str | None = None,
    col: str | None = None,
    hue: str | None = None,
    labels: Labels = None,
    width: str | float | None = None,
    guides: bool | None = None,
    references: Mapping[str, float] | None = None,
    **options: Any,
) -> Figure:
    r"""Draw any figure that `cdrate plot` writes, with a panel for each combination of settings.

    An option that is left out comes from the study's [figures] table, or else is chosen for you.

    Args:
        data: A store, its Dataset, a selection of it, or a Dataset from `from_table`.
        name: Such as "rate", "compensated", "efficiency" or "summary". By default the main figure. A name
            that these results lack raises an error that lists theirs.
        row: The dimension whose labels get a row of panels each, or "variable".
        col: The dimension whose labels get a column each, or "variable".
        hue: The dimension whose labels get a colour and a marker each, or "variable".
        labels: The text to show for a variable, a dimension or a value, as in
            `{"cd4": "CD-4", "m=1": "one step", "error": r"$\Vert\hat\beta - \beta\Vert$"}`. Here alone, text
            between two dollar signs is mathematics.
        width: "column" (3.25 inches), "full" (6.75 inches), or a number of inches. Type is 7 and 8
            points at any width.
        guides: False leaves out the bound's line and the reference lines.
        references: The height of a reference line for each variable named, in the figure "summary".
        **options: As in `table`.

    Returns:
        A Matplotlib figure. Its `savefig` keeps that width, and embeds the fonts.
    """
    given = FigureOptions.of_arguments(
        row=row, col=col, hue=hue, labels=labels, width=width, guides=guides, references=references
    )
    view = view_of(results_in(data), **options)
    every = view.sheets()
    sheets = {sheet.name: sheet for sheet in every if sheet.series}
    if name not in sheets and any(sheet.name == name for sheet in every):
        raise InputError(f"no group of these results has anything to show in the figure {name}")
    if not sheets:
        raise InputError("there is no run to plot: no cell has a value yet")
    with from_source("figure"), under("name"):
        sheet = choose(next(iter(sheets)) if name is None else name, sheets)
    look = view.look(given)
    _check_against(sheet, look, given)
    (whole,) = pages(sheet, look, rows_a_page=len(sheet.series))
    check_panels(sheet, [whole])
    return draw(sheet, look, whole)


def plot_rate(
    data: Data,
    of: str | None = None,
    *,
    ax: Axes | None = None,
    statistic: StatisticArgument = None,
    along: Names = None,
    bound: Bound = None,
    loss: LossArgument = None,
    **options: Any,
) -> Axes:
    """Plot the statistic against n on log scales, with intervals, fitted and predicted lines, and the bound.

    A joint fit is drawn against its fitted product of powers, on which the points collapse if it holds.

    Args:
        data: As in `fit_rate`.
        of: The variable. For CD, by default `delta`.
        ax: Where to draw. By default a new figure.
        statistic: As in `fit_rate`.
        along: As in `fit_rate`.
        bound: As in `fit_rate`.
        loss: As in `fit_rate`.
        **options: Any other option of `fit_rate`; and `hue`, `labels` and `guides`, as in `figure`.

    Returns:
        The Axes.
    """
    fits = _fits(data, of, statistic=statistic, along=along, bound=bound, loss=loss, **options)
    sheet = collapse_sheet(fits) if fits[0].curve.is_joint else rate_sheet(fits)
    return _plot(ax, sheet, fits[0].group, **options)


def plot_compensated(
    data: Data,
    of: str | None = None,
    *,
    ax: Axes | None = None,
    statistic: StatisticArgument = None,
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
        **options: Any other option of `fit_rate`; and `hue`, `labels` and `guides`, as in `figure`.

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
    sheet = compensated_sheet(fits, usual if power is None else power)
    return _plot(ax, sheet, first.group, **options)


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
        **options: Any option of `fit_rate`; and `hue` and `labels`, as in `figure`.

    Returns:
        The Axes.
    """
    fits = _fits(data, of, **options)
    return _plot(ax, limit_law_sheet(fits, _exponent(exponent)), fits[0].group, **options)


def plot_sample_size(
    data: Data,
    of: str | None = None,
    target: float | None = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Plot the statistic against n, and mark where it reaches a target, as `sample_size` finds it.

    Args:
        data: As in `fit_rate`.
        of: The variable.
        target: As in `sample_size`.
        ax: Where to draw. By default a new figure.
        **options: Any option of `fit_rate`; and `hue` and `labels`, as in `figure`.

    Returns:
        The Axes.
    """
    target = target_for(data, of, target)
    fits = _fits(data, of, **options)
    sheet = size_sheets([SampleSize(fit, target) for fit in fits])[0]
    return _plot(ax, sheet, fits[0].group, **options)


def plot_trajectories(
    dataset: xr.Dataset, *, ax: Axes | None = None, labels: Labels = None
) -> Axes:
    """Plot the errors of the iterate and of its running average against the step t, for each n.

    Args:
        dataset: One group of a CD study, selected with `dataset.sel`.
        ax: Where to draw. By default a new figure.
        labels: As in `figure`.

    Returns:
        The Axes.
    """
    groups = groups_along_n(dataset, "delta")
    if len(groups) != 1:
        raise InputError(
            f"there are {len(groups)} groups; select one, as in ds.isel(schedule=0, m=0)"
        )
    return _plot(ax, trajectory_sheet(groups), groups[0], labels=labels)


def plot_exceedance(
    dataset: xr.Dataset,
    of: str = "delta",
    *,
    ax: Axes | None = None,
    gamma: float | None = None,
    K: float | None = None,
    hue: str | None = None,
    labels: Labels = None,
) -> Axes:
    """Plot the probabilities of `exceedance` against n.

    Args:
        dataset: The Dataset of a CD study.
        of: As in `exceedance`.
        ax: Where to draw. By default a new figure.
        gamma: As in `exceedance`.
        K: As in `exceedance`.
        hue: As in `figure`.
        labels: As in `figure`.

    Returns:
        The Axes.
    """
    groups = groups_along_n(dataset, of)
    sheet = exceedance_sheet([(group, of) for group in groups], gamma, K)
    return _plot(ax, sheet, groups[0], hue=hue, labels=labels)
