"""The plots that only a CD study has."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter

from cdrate.experiments.cd.results.claim import CD_CLAIM
from cdrate.experiments.cd.results.inference import exceedance_table
from cdrate.rates.bootstrap import Statistic
from cdrate.rates.groups import Group, label_text
from cdrate.reporting.rate_plots import log_axes, split_labels
from cdrate.reporting.style import GUIDE, legend_below, plain, say_empty, series_style

TRAJECTORY_SEEDS = 256
MOST_TRAJECTORIES = 9


def draw_trajectories(group: Group, ax: Axes) -> Axes:
    distance, t = (
        group.values("distance", slice(TRAJECTORY_SEEDS)),
        group.source.dataset["t"].values,
    )
    ax.set_title(plain(label_text(group.labels)))
    shown = np.flatnonzero((np.isfinite(distance) & (distance > 0)).any(axis=(1, 2)))
    if not len(shown):
        return say_empty(ax)
    shown = shown[np.unique(np.linspace(0, len(shown) - 1, MOST_TRAJECTORIES).round().astype(int))]
    entries = []
    for order, at in enumerate(shown):
        low, middle, high = (
            Statistic.parse(level).of(distance[at].T) for level in (0.25, 0.5, 0.75)
        )
        colour, known = (
            colormaps["viridis"](0.88 * order / max(len(shown) - 1, 1)),
            np.isfinite(middle),
        )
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


def draw_exceedance(
    groups: list[Group], of: str, ax: Axes, gamma: float | None = None, K: float | None = None
) -> Axes:
    shared, names = split_labels(groups)
    ax.set_title(plain(CD_CLAIM.caption(of)) + (f"\n{plain(shared)}" if shared else ""))
    entries, exponent = [], math.nan
    for at, (group, name) in enumerate(zip(groups, names, strict=True)):
        if len(table := exceedance_table([group], of, gamma, K)):
            style, exponent = series_style(at), (1 - 2 * table["gamma"][0]) / 3
            ax.fill_between(
                table["n"], table["low"], table["high"], color=style["color"], alpha=0.15, lw=0
            )
            line = ax.plot(table["n"], table["probability"], **style)[0]
            entries.append((line, plain(f"{name}: " * bool(name) + f"K = {table['K'][0]:.3g}")))
    if not entries:
        return say_empty(ax)
    ax.set(xscale="log", ylim=(-0.03, 1.03), xlabel=CD_CLAIM.caption("n"))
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
    beta = group.source.about.theory["beta"]
    for order, at in enumerate(
        shown[np.unique(np.linspace(0, len(shown) - 1, 3).round().astype(int))]
    ):
        style = series_style(order)
        entries.append(
            (
                ax.plot(t, median.of(values[at].T), markevery=12, **style)[0],
                f"n = {size_text(group.x[at])}",
            )
        )
        if observed == "gradient_bias":
            bounds = group.values("gradient_bias_bound", slice(TRAJECTORY_SEEDS))
            ax.plot(t, median.of(bounds[at].T), color=style["color"], ls="--")
    if observed == "ball_time":
        ax.axhline(4 * beta * (beta - 1) / (4 * beta * (beta - 1) + 1), color=GUIDE, ls="--")
    ax.set(xscale="log", yscale="log" if observed == "gradient_bias" else "linear", xlabel="step t")
    ax.set_ylabel(observed.replace("_", " "))
    legend_below(ax, [*entries, (Line2D([], [], color=GUIDE, ls="--"), "bound")], columns=2)
    return ax
