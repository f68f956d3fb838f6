"""The plots that only a CD study has."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cdrate.experiments.cd.results.claim import CD_CLAIM
from cdrate.experiments.cd.results.inference import exceedance_table
from cdrate.experiments.cd.results.slack import least_ball_time
from cdrate.foundation.arrays import Floats, Ints, Mask
from cdrate.rates.bootstrap import MEDIAN, Statistic
from cdrate.rates.groups import Group, label_text
from cdrate.reporting.rate_plots import split_labels
from cdrate.reporting.style import (
    GUIDE,
    LegendEntry,
    enough_ticks,
    legend_below,
    log_axes,
    plain,
    say_empty,
    series_style,
    size_text,
)

TRAJECTORY_SEEDS = 256
MOST_TRAJECTORIES = 9
MOST_PROOF_SIZES = 3
ITERATE_WIDTH = 0.9
AVERAGE_WIDTH = 2.4
PROOF_TITLES = {
    "gradient_bias": "Gradient bias and bound (14)",
    "ball_time": "Weighted time in the ball and bound (20)",
}


def trajectory_series(group: Group) -> dict[str, Floats]:
    """Those with anything to draw, each (n, seed, t). Older cells have only the average's."""
    names = [name for name in ("iterate_distance", "distance") if group.has(name)]
    series = {name: group.values(name, slice(TRAJECTORY_SEEDS)) for name in names}
    return {name: values for name, values in series.items() if _drawable(values).any()}


def _drawable(values: Floats) -> Mask:
    return np.count_nonzero(np.isfinite(values) & (values > 0), axis=(1, 2)) > 0


def _spread(points: Ints, most: int) -> Ints:
    return points[np.unique(np.linspace(0, len(points) - 1, most).round().astype(int))]


def draw_trajectories(group: Group, ax: Axes) -> Axes:
    """The iterate from t = 1 with its quartiles, and over it the average from the burn-in on."""
    ax.set_title(plain(label_text(group.labels)))
    series = trajectory_series(group)
    if not series:
        return say_empty(ax)
    t = group.source.dataset["t"].values
    has_any = np.any([_drawable(values) for values in series.values()], axis=0)
    shown = _spread(np.flatnonzero(has_any), MOST_TRAJECTORIES)
    entries: list[LegendEntry] = []
    for order, at in enumerate(shown):
        colour = colormaps["viridis"](0.88 * order / max(len(shown) - 1, 1))
        marker = series_style(order)["marker"]
        for rank, (name, values) in enumerate(series.items()):
            low, middle, high = (
                Statistic.parse(level).of(values[at].T) for level in (0.25, 0.5, 0.75)
            )
            known = np.isfinite(middle) & (middle > 0)
            if rank == 0:
                ax.fill_between(t[known], low[known], high[known], color=colour, alpha=0.15, lw=0)
            if name == "iterate_distance":
                ax.plot(t[known], middle[known], color=colour, lw=ITERATE_WIDTH)
            elif known.any():
                ends = [0, int(known.sum()) - 1]
                style = {"marker": marker, "markevery": ends, "ms": 4}
                ax.plot(t[known], middle[known], color=colour, lw=AVERAGE_WIDTH, **style)
        entries.append(
            (Line2D([], [], color=colour, marker=marker, ms=4), f"n = {size_text(group.x[at])}")
        )
    log_axes(ax)
    if "iterate_distance" in series:
        entries.append((Line2D([], [], color=GUIDE, lw=ITERATE_WIDTH), "iterate"))
    entries.append((Line2D([], [], color=GUIDE, lw=AVERAGE_WIDTH), "average"))
    ax.set(xlabel="step t", ylabel=r"distance from $\theta^*$")
    legend_below(ax, entries, columns=3)
    return ax


def draw_exceedance(
    groups: list[Group], of: str, ax: Axes, gamma: float | None = None, K: float | None = None
) -> Axes:
    shared, names = split_labels(groups)
    ax.set_title(plain(CD_CLAIM.caption(of)) + (f"\n{plain(shared)}" if shared else ""))
    entries = []
    exponent = math.nan
    for at, (group, name) in enumerate(zip(groups, names, strict=True)):
        table = exceedance_table([group], of, gamma, K)
        if table.empty:
            continue
        style = series_style(at)
        exponent = (1 - 2 * table["gamma"][0]) / 3
        ax.fill_between(
            table["n"], table["low"], table["high"], color=style["color"], alpha=0.15, lw=0
        )
        line = ax.plot(table["n"], table["probability"], **style)[0]
        label = f"K = {table['K'][0]:.3g}"
        entries.append((line, plain(f"{name}: {label}" if name else label)))
    if not entries:
        return say_empty(ax)
    ax.set(xscale="log", ylim=(-0.03, 1.03), xlabel=CD_CLAIM.caption("n"))
    enough_ticks(ax.xaxis)
    ax.set_ylabel(rf"$P(\delta_n \geq K\,n^{{-{exponent:.3g}}})$")
    legend_below(ax, entries)
    return ax


def has_proof_series(group: Group, observed: str) -> bool:
    return bool(np.isfinite(group.values(observed, slice(TRAJECTORY_SEEDS))).any())


def draw_proof(group: Group, observed: str, ax: Axes) -> Axes:
    """One side of an inequality against t, solid, with its bound dashed: medians, for up to three n."""
    ax.set_title(f"{PROOF_TITLES[observed]}\n{plain(label_text(group.labels))}")
    t = group.source.dataset["t"].values
    values = group.values(observed, slice(TRAJECTORY_SEEDS))
    known = np.flatnonzero(np.isfinite(values).any(axis=(1, 2)))
    entries: list[LegendEntry] = []
    for order, at in enumerate(_spread(known, MOST_PROOF_SIZES)):
        style = series_style(order)
        line = ax.plot(t, MEDIAN.of(values[at].T), markevery=12, **style)[0]
        entries.append((line, f"n = {size_text(group.x[at])}"))
        if observed == "gradient_bias":
            bounds = group.values("gradient_bias_bound", slice(TRAJECTORY_SEEDS))
            ax.plot(t, MEDIAN.of(bounds[at].T), color=style["color"], ls="--")
    if observed == "ball_time":
        ax.axhline(least_ball_time(group.source.about.theory["beta"]), color=GUIDE, ls="--")
    ax.set(xscale="log", yscale="log" if observed == "gradient_bias" else "linear", xlabel="step t")
    enough_ticks(ax.xaxis)
    ax.set_ylabel(observed.replace("_", " "))
    legend_below(ax, [*entries, (Line2D([], [], color=GUIDE, ls="--"), "bound")], columns=2)
    return ax
