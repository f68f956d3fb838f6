"""The efficiency of one estimate against another, measured and predicted, and its figure."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cdrate.foundation.arrays import Ints
from cdrate.rates.bootstrap import FEWEST_SEEDS, interval
from cdrate.rates.curve import Interval
from cdrate.rates.fit import Fit
from cdrate.reporting.look import is_number
from cdrate.reporting.view import Series, Sheet

if TYPE_CHECKING:
    from cdrate.reporting.panel import Panel


class Efficiency(NamedTuple):
    labels: dict[str, Any]
    measured: Interval
    predicted: float
    converged: bool | None


def larger_sizes(reference: Fit) -> Ints:
    points = np.flatnonzero(reference.curve.runs)
    return points[len(points) // 2 :]


def compared_sizes(fit: Fit, reference: Fit) -> Ints:
    """Return the larger half of the sizes, without those at which either fit has no value."""
    points = np.intersect1d(
        np.intersect1d(fit.curve.usable, reference.curve.usable), larger_sizes(reference)
    )
    return points[:0] if "unidentified" in fit.group.theory else points


def measured_efficiency(fit: Fit, reference: Fit) -> Interval:
    """Return the reference's mean squared error over the fit's, paired by seed. Both are fits of an RMS."""
    points = compared_sizes(fit, reference)
    if not len(points):
        return Interval(math.nan, math.nan, math.nan)
    ratios = np.exp(2 * (reference.curve.logs - fit.curve.logs)[:, points].mean(axis=1))
    has_enough = min(each.curve.runs[points].min() for each in (fit, reference)) >= FEWEST_SEEDS
    return Interval(ratios[0], *(interval(ratios[1:]) if has_enough else (math.nan, math.nan)))


def efficiency_sheets(
    found: Sequence[Efficiency], against: str, quantity: str = "efficiency"
) -> list[Sheet]:
    """Return a figure for each numeric setting that varies. The one with the most values is "efficiency"."""
    values = {
        dim: {each.labels[dim] for each in found} for dim in (found[0].labels if found else ())
    }
    axes = [
        dim for dim, labels in values.items() if len(labels) > 1 and all(map(is_number, labels))
    ]
    caption = (
        f"The mean squared error of {against} over each estimate's, at the larger half of the sizes, "
        "with paired 95% intervals."
    )
    sheets = []
    for at, axis in enumerate(sorted(axes, key=lambda dim: -len(values[dim]))):
        curves: dict[tuple[Any, ...], list[Efficiency]] = {}
        for each in sorted(found, key=lambda each: each.labels[axis]):
            curves.setdefault(
                tuple(item for item in each.labels.items() if item[0] != axis), []
            ).append(each)
        series = [Series(dict(labels), points) for labels, points in curves.items()]
        name = f"efficiency-{axis}" if at else "efficiency"
        sheets.append(
            Sheet(
                name,
                f"Efficiency against {axis}",
                caption,
                series,
                partial(_draw, axis, against, quantity),
            )
        )
    return sheets


def _draw(axis: str, against: str, quantity: str, panel: "Panel") -> None:
    from cdrate.reporting.style import setting_axis

    for points, pen in panel:
        x = np.array([each.labels[axis] for each in points])
        measured = np.array([each.measured for each in points])
        pen.line(x, [each.predicted for each in points])
        is_stuck = np.array([each.converged is False for each in points])
        if is_stuck.any():
            panel.hollow(pen)
            pen.points(x[is_stuck], *measured[is_stuck].T)
            pen.is_hollow = False
        pen.points(x[~is_stuck], *measured[~is_stuck].T)
        if any(math.isfinite(each.predicted) for each in points):
            panel.key("predicted by theory")
    panel.key("measured", ls="", marker="o")
    panel.ax.update_datalim([(x[0], 0), (x[0], 1)])
    panel.later.append(partial(setting_axis, panel.ax, np.array(panel.look.labels_of(axis))))
    name = panel.look.label("estimator", against, alone=True)
    panel.ax.set(xlabel=panel.look.text(axis), ylabel=f"{quantity} against {name}")
