"""The plots that only a CD study has."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from cdrate.experiments.cd.results.inference import exceedance_table
from cdrate.experiments.cd.results.slack import least_ball_time
from cdrate.foundation.arrays import Floats, Mask
from cdrate.rates.groups import Group
from cdrate.rates.statistics import MEDIAN, parse_statistic
from cdrate.reporting.look import VARIABLE
from cdrate.reporting.panel import Panel
from cdrate.reporting.rate_plots import joined
from cdrate.reporting.style import GUIDE, linear_if_narrow, set_scales
from cdrate.reporting.view import Series, Sheet

TRAJECTORY_SEEDS = 256
MOST_TRAJECTORIES = 9
MOST_PROOF_SIZES = 3
ITERATE_WIDTH = 0.7
AVERAGE_WIDTH = 1.8
PROOF_LABELS = {
    "gradient_bias": "gradient bias, and bound (14)",
    "ball_time": "time in the ball, and bound (20)",
}


def trajectory_series(group: Group) -> dict[str, Floats]:
    """Those with anything to draw, each (n, seed, t). Older cells have only the average's."""
    names = [name for name in ("iterate_distance", "distance") if group.has(name)]
    series = {name: group.values(name, slice(TRAJECTORY_SEEDS)) for name in names}
    return {name: values for name, values in series.items() if _drawable(values).any()}


def _drawable(values: Floats) -> Mask:
    return np.count_nonzero(np.isfinite(values) & (values > 0), axis=(1, 2)) > 0


def trajectory_sheet(groups: Sequence[Group]) -> Sheet:
    caption = (
        "The iterate from t = 1, and the average from the burn-in on, as in Figure 2 of Jiang, Wu & "
        f"Wong (2016). Lines are medians, and bands quartiles, over up to {TRAJECTORY_SEEDS} seeds."
    )
    series = [Series(group.labels, group) for group in groups]
    return Sheet(
        "trajectories", "Error against t", caption, series, _draw_trajectories, has_hue=False
    )


def _draw_trajectories(panel: Panel) -> None:
    """Draw the iterate from t = 1 with its quartiles, and over it the average from the burn-in on."""
    ax, (group,) = panel.ax, panel.items
    series = trajectory_series(group)
    if not series:
        panel.say_empty()
        return
    t = group.source.dataset["t"].values
    has_any = np.any([_drawable(values) for values in series.values()], axis=0)
    for at, style in panel.by_size("n", group.x, has_any, MOST_TRAJECTORIES):
        colour = style["color"]
        for rank, (name, values) in enumerate(series.items()):
            low, middle, high = (
                parse_statistic(level).of(values[at].T) for level in (0.25, 0.5, 0.75)
            )
            known = np.isfinite(middle) & (middle > 0)
            if rank == 0:
                ax.fill_between(t[known], low[known], high[known], color=colour, alpha=0.15, lw=0)
            if name == "iterate_distance":
                ax.plot(t[known], middle[known], color=colour, lw=ITERATE_WIDTH)
            elif known.any():
                ax.plot(t[known], middle[known], lw=AVERAGE_WIDTH, markevery=[0, -1], **style)
    set_scales(ax, xscale="log", yscale="log")
    panel.later.append(partial(linear_if_narrow, ax))
    if "iterate_distance" in series:
        panel.key("iterate", lw=ITERATE_WIDTH)
    panel.key("average", lw=AVERAGE_WIDTH)
    ax.set(xlabel=panel.look.text("t"), ylabel=r"distance from $\theta^*$")


def exceedance_sheet(
    errors: Sequence[tuple[Group, str]], gamma: float | None = None, K: float | None = None
) -> Sheet:
    """Each error is a group and a variable."""
    caption = "The theorem says that this probability tends to zero. Bands are exact 95% intervals."
    series = [Series(group.labels | {VARIABLE: of}, (group, of)) for group, of in errors]
    draw = partial(_draw_exceedance, gamma, K)
    return Sheet("exceedance", "Exceedance", caption, series, draw, notes="K")


def _draw_exceedance(gamma: float | None, K: float | None, panel: Panel) -> None:
    exponent = math.nan
    for (group, of), pen in panel:
        table = exceedance_table([group], of, gamma, K)
        if table.empty:
            continue
        exponent = (1 - 2 * table["gamma"][0]) / 3
        pen.band(table["n"], table["low"], table["high"])
        pen.points(table["n"], table["probability"], ls=pen.dashes)
        pen.short_note = f"{table['K'][0]:.3g}"
        pen.note = f"$K$ = {pen.short_note}"
    if math.isnan(exponent):
        panel.say_empty()
        return
    errors = ", ".join(dict.fromkeys(panel.look.symbol(of) for _, of in panel.items))
    label = joined("$P($", errors, rf"$\,\geq K\,n^{{-{exponent:.3g}}})$")
    panel.ax.set(ylim=(-0.03, 1.03), xlabel=panel.look.text("n"), ylabel=label)
    set_scales(panel.ax, xscale="log")


def proof_sheet(groups: Sequence[Group]) -> Sheet:
    series = [
        Series(group.labels | {VARIABLE: name}, (group, name), y_scale=name)
        for group in groups
        for name in PROOF_LABELS
        if group.has(name) and np.isfinite(group.values(name, slice(TRAJECTORY_SEEDS))).any()
    ]
    caption = "Medians over runs. The numbers of the bounds are those of Jiang, Wu & Wong (2016)."
    return Sheet("proof", "The proof, observed", caption, series, _draw_proof, has_hue=False)


def _draw_proof(panel: Panel) -> None:
    """Draw one side of an inequality against t, with its bound dashed, for up to three n."""
    ax, ((group, observed),) = panel.ax, panel.items
    t = group.source.dataset["t"].values
    values = group.values(observed, slice(TRAJECTORY_SEEDS))
    has_values = np.isfinite(values).any(axis=(1, 2))
    for at, style in panel.by_size("n", group.x, has_values, MOST_PROOF_SIZES):
        ax.plot(t, MEDIAN.of(values[at].T), markevery=12, **style)
        if observed == "gradient_bias":
            bounds = group.values("gradient_bias_bound", slice(TRAJECTORY_SEEDS))
            ax.plot(t, MEDIAN.of(bounds[at].T), color=style["color"], ls="--")
    if observed == "ball_time":
        ax.axhline(least_ball_time(group.source.about.theory["beta"]), color=GUIDE, ls="--")
    else:
        set_scales(ax, yscale="log")
    ax.set(xlabel=panel.look.text("t"), ylabel=PROOF_LABELS[observed])
    set_scales(ax, xscale="log")
    panel.key("bound", ls="--")
