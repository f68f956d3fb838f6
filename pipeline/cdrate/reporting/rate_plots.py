"""The plots of a rate study. Each public function draws on the Axes given, or on a new one, and returns it."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from cdrate.experiments.cd.results.inference import exceedance_table
from cdrate.foundation.errors import InputError
from cdrate.rates.bootstrap import Statistic, interval
from cdrate.rates.curve import FEWEST_SEEDS
from cdrate.rates.fit import BOUND, Data, Fit, fits_of, warn_about
from cdrate.rates.groups import Group, groups_of, label_text
from cdrate.reporting.style import GUIDE, given_or_new, legend_below, plain, say_empty, series_style

TRAJECTORY_SEEDS = 256
MOST_TRAJECTORIES = 9
MEANINGS = {
    "squared_gradient": "squared gradient at SPD's random iterate",
    "delta": "delta: the error at the run's horizon",
    "delta_limit": "delta_limit: the error after infinitely many steps",
}
AXIS_LABELS = {"n": "sample size n", "M": "outer steps M"}


def plot_rate(
    data: Data,
    of: str | None = None,
    *,
    ax: Axes | None = None,
    statistic: str | float | None = None,
    along: str | None = None,
    bound: float | None = None,
) -> Axes:
    """The statistic against n on log scales, with intervals, fitted and predicted lines, and guides."""
    return draw_rate(_first_variable(data, of, statistic, along, bound), given_or_new(ax))


def plot_compensated(
    data: Data, of: str | None = None, *, ax: Axes | None = None, statistic: str | float = "median"
) -> Axes:
    """sqrt(n) times the statistic, which is level when the rate is n^(-1/2)."""
    return draw_rate(_first_variable(data, of, statistic, "n", BOUND), given_or_new(ax), power=0.5)


def plot_trajectories(dataset: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The error of the running average against t, for each n. Select one group first, with `dataset.sel`."""
    warn_about(dataset)
    if len(groups := groups_of(dataset, "delta")) != 1:
        raise InputError(f"there are {len(groups)} groups; select one, as in ds.isel(schedule=0, m=0)")
    return draw_trajectories(groups[0], given_or_new(ax))


def plot_exceedance(
    dataset: xr.Dataset,
    of: str = "delta",
    *,
    ax: Axes | None = None,
    gamma: float | None = None,
    K: float | None = None,
) -> Axes:
    """The probabilities of `cdrate.exceedance` against n."""
    warn_about(dataset)
    return draw_exceedance(groups_of(dataset, of), of, given_or_new(ax), gamma, K)


def _first_variable(
    data: Data, of: str | None, statistic: str | float | None, along: str | None, bound: float | None
) -> list[Fit]:
    warn_about(data)
    fits = fits_of(data, of, statistic, along, bound)
    return [fit for fit in fits if fit.of == fits[0].of]


def split_labels(groups: list[Group]) -> tuple[str, list[str]]:
    """What all groups share, for a title, and what tells each apart, for a legend."""
    varying = [name for name in groups[0].labels if len({group.labels[name] for group in groups}) > 1]
    shared = {name: label for name, label in groups[0].labels.items() if name not in varying}
    return label_text(shared), [label_text({name: group.labels[name] for name in varying}) for group in groups]


def log_axes(ax: Axes, may_be_linear: bool = True) -> None:
    """Within a decade or so, a linear scale has better ticks."""
    ax.set(xscale="log", yscale="log")
    ax.xaxis.set_minor_formatter(NullFormatter())
    low, high = ax.get_ylim()
    if high < 12 * low and may_be_linear:
        ax.set_yscale("linear")
    elif high < 100 * low:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 4 * low else MaxNLocator(5))
        ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())


def draw_rate(fits: list[Fit], ax: Axes, power: float = 0.0) -> Axes:
    """Values are multiplied by x^power."""
    if not fits:
        return say_empty(ax)
    shared, names = split_labels([fit.group for fit in fits])
    first, along = fits[0], fits[0].group.source.along
    ax.set_title(plain(MEANINGS.get(first.of, first.of)) + (f"\n{plain(shared)}" if shared else ""))
    sizes = np.linspace(7, 3.5, max(len(fits), 3))  # points that coincide nest, and all stay visible
    entries = [
        _draw_fit(ax, fit, name, series_style(at) | {"ms": sizes[at]}, power)
        for at, (fit, name) in enumerate(zip(fits, names, strict=True))
    ]
    if not (drawn := [fit for fit in fits if len(fit.curve.usable)]):
        return say_empty(ax, plain(first.record["note"] or "no finite values", 45))
    x = np.unique(np.concatenate([fit.curve.x[fit.curve.usable] for fit in drawn])).astype(float)
    for constant in {round(fit.predicted_constant, 9) for fit in drawn if fit.predicted_constant > 0}:
        line = ax.plot(
            x,
            constant * x ** (power - 0.5),
            color="#999999",
            lw=5,
            alpha=0.4,
            zorder=1,
            marker="_" * (len(x) == 1),
        )
    if any(fit.predicted_constant > 0 for fit in drawn):
        entries.append((line[0], "predicted by the sandwich covariance"))
    if len(x) > 1 and not power:  # on a compensated plot they would flatten the differences of constants
        entries += _draw_guides(ax, drawn, x)
    log_axes(ax, may_be_linear=power > 0 or len(x) == 1)
    scale = r"$\sqrt{n}\,\times$ " if power else ""
    ax.set(
        xlabel=plain(AXIS_LABELS.get(along, along)),
        ylabel=f"{scale}{first.curve.statistic.name} of {plain(first.of)}",
    )
    legend_below(ax, entries)
    return ax


def _draw_fit(ax: Axes, fit: Fit, name: str, style: dict[str, Any], power: float) -> tuple[Any, str]:
    """Unconverged groups get hollow markers and a dashed line."""
    curve, record, stuck = fit.curve, fit.record, fit.verdict == "not-converged"
    x = curve.x[curve.usable].astype(float)
    y, face = curve.estimates[0, curve.usable] * x**power, "white" if stuck else style["color"]
    ax.plot(x, y, ls="", mfc=face, zorder=4, **style)
    for at, size in zip(curve.usable, x, strict=True):
        if curve.runs[at] >= FEWEST_SEEDS:
            ends = np.array(interval(curve.estimates[1:, at])) * size**power
            ax.plot([size, size], ends, color=style["color"], lw=1, marker="_", ms=6, zorder=3)
    dashes: Any = (0, (3, 2)) if stuck else "-"
    if fit.levels_off:
        x = np.geomspace(x[0], x[-1])
        model = record["floor_a"] * x ** -record["floor_b"] + record["floor_c"]
        slope = f"slope \u2212{record['floor_b']:.2f}, floor {record['floor_c']:.2g}"
    else:
        model = record["constant"] * x ** record["slope"]
        slope = "no slope" if math.isnan(record["slope"]) else f"slope {record['slope']:.2f}".replace("-", "\u2212")
    ax.plot(x, model * x**power, color=style["color"], ls=dashes, zorder=3)
    flag = f", {fit.verdict.replace('-', ' ')}" if fit.verdict.startswith("not-") else ""
    return Line2D([], [], ls=dashes, mfc=face, **style), plain(f"{name}: " * bool(name) + slope + flag)


def _draw_guides(ax: Axes, fits: list[Fit], x: np.ndarray) -> list[tuple[Any, str]]:
    """From one point, a little above the data at the left, so that they fan out clear of it."""
    first = fits[0]
    top = 1.8 * max(fit.curve.estimates[0, fit.curve.usable[0]] for fit in fits)
    guides = {"$n^{-1/3}$, the theorem's bound": (BOUND, "-."), "$n^{-1/2}$": (-0.5, ":")}
    if first.bound != BOUND:
        guides = {f"slope {first.bound:g}, the bound": (first.bound, "-.")}
    return [
        (
            ax.plot(x, top * (x / x[0]) ** slope, color=GUIDE, ls=dashes, lw=1, zorder=2)[0],
            f"guide: {label}",
        )
        for label, (slope, dashes) in guides.items()
    ]


def draw_trajectories(group: Group, ax: Axes) -> Axes:
    distance, t = group.values("distance", slice(TRAJECTORY_SEEDS)), group.source.dataset["t"].values
    ax.set_title(plain(label_text(group.labels)))
    shown = np.flatnonzero((np.isfinite(distance) & (distance > 0)).any(axis=(1, 2)))
    if not len(shown):
        return say_empty(ax)
    shown = shown[np.unique(np.linspace(0, len(shown) - 1, MOST_TRAJECTORIES).round().astype(int))]
    entries = []
    for order, at in enumerate(shown):
        low, middle, high = (Statistic.parse(level).of(distance[at].T) for level in (0.25, 0.5, 0.75))
        colour, known = colormaps["viridis"](0.88 * order / max(len(shown) - 1, 1)), np.isfinite(middle)
        marks = {
            "marker": series_style(order)["marker"],
            "markevery": max(1, int(known.sum()) // 6),
            "ms": 3.5,
        }
        line = ax.plot(t[known], middle[known], color=colour, **marks)[0]
        ax.fill_between(t[known], low[known], high[known], color=colour, alpha=0.15, lw=0)
        entries.append((line, f"n = {size_text(group.x[at])}"))
    log_axes(ax)
    if ax.get_xlim()[1] < 12 * ax.get_xlim()[0]:
        ax.set_xscale("linear")
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel="step t", ylabel=r"error $\|\bar\theta_t - \theta^*\|$")
    legend_below(ax, entries, columns=3)
    return ax


def size_text(n: int) -> str:
    power = round(math.log10(n))
    return f"$10^{{{power}}}$" if power >= 2 and n == 10**power else f"{n:,}"


def draw_exceedance(groups: list[Group], of: str, ax: Axes, gamma: float | None = None, K: float | None = None) -> Axes:
    shared, names = split_labels(groups)
    ax.set_title(plain(MEANINGS.get(of, of)) + (f"\n{plain(shared)}" if shared else ""))
    entries, exponent = [], math.nan
    for at, (group, name) in enumerate(zip(groups, names, strict=True)):
        if len(table := exceedance_table([group], of, gamma, K)):
            style, exponent = series_style(at), (1 - 2 * table["gamma"][0]) / 3
            ax.fill_between(table["n"], table["low"], table["high"], color=style["color"], alpha=0.15, lw=0)
            line = ax.plot(table["n"], table["probability"], **style)[0]
            entries.append((line, plain(f"{name}: " * bool(name) + f"K = {table['K'][0]:.3g}")))
    if not entries:
        return say_empty(ax)
    ax.set(xscale="log", ylim=(-0.03, 1.03), xlabel=AXIS_LABELS["n"])
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_ylabel(rf"$P(\delta_n \geq K\,n^{{-{exponent:.3g}}})$")
    legend_below(ax, entries)
    return ax


def draw_proof(group: Group, observed: str, ax: Axes) -> Axes:
    """One side of an inequality against t, solid, with its bound dashed: medians, for up to three n."""
    titles = {
        "gradient_bias": "Gradient bias and bound (14)",
        "ball_time": "Weighted time in the ball and bound (20)",
    }
    ax.set_title(f"{titles[observed]}\n{plain(label_text(group.labels))}")
    t, median, entries = group.source.dataset["t"].values, Statistic.parse("median"), []
    values = group.values(observed, slice(TRAJECTORY_SEEDS))
    if not len(shown := np.flatnonzero(np.isfinite(values).any(axis=(1, 2)))):
        return say_empty(ax, "vacuous: a_m is not positive, or there is no MLE")
    beta = group.source.theory["beta"]
    for order, at in enumerate(shown[np.unique(np.linspace(0, len(shown) - 1, 3).round().astype(int))]):
        style = series_style(order)
        entries.append((ax.plot(t, median.of(values[at].T), markevery=12, **style)[0], f"n = {size_text(group.x[at])}"))
        if observed == "gradient_bias":
            bounds = group.values("gradient_bias_bound", slice(TRAJECTORY_SEEDS))
            ax.plot(t, median.of(bounds[at].T), color=style["color"], ls="--")
    if observed == "ball_time":
        ax.axhline(4 * beta * (beta - 1) / (4 * beta * (beta - 1) + 1), color=GUIDE, ls="--")
    ax.set(xscale="log", yscale="log" if observed == "gradient_bias" else "linear", xlabel="step t")
    ax.set_ylabel(observed.replace("_", " "))
    legend_below(ax, [*entries, (Line2D([], [], color=GUIDE, ls="--"), "bound")], columns=2)
    return ax
