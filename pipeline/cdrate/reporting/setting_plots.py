"""The plot of one number of each group, such as its efficiency, against a numeric setting."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from cdrate.rates.groups import grouped_across
from cdrate.reporting.look import Look, is_number
from cdrate.reporting.panel import Panel
from cdrate.reporting.style import set_scales, setting_axis
from cdrate.reporting.view import Measured, Series, Sheet


def setting_sheets(
    name: str,
    title: str,
    caption: str,
    found: Sequence[Measured],
    axis_label: Callable[[Look], str],
    *,
    is_log: bool,
) -> list[Sheet]:
    """Return a figure for each numeric setting that varies, from the one with the most values down.

    Values that are not on a log scale are ratios, to be compared with 1.
    """
    if not any(math.isfinite(each.value.value) for each in found):
        return []
    values = {dim: {each.labels[dim] for each in found} for dim in found[0].labels}
    varying = [dim for dim, labels in values.items() if len(labels) > 1]
    axes = [dim for dim in varying if all(map(is_number, values[dim]))]
    sheets = []
    for axis in sorted(axes, key=lambda dim: -len(values[dim])):
        ordered = sorted(found, key=lambda each: each.labels[axis])
        curves = grouped_across(ordered, axis, lambda each: each.labels)
        series = [Series(dict(labels), points) for labels, points in curves.items()]
        draw = partial(_draw, axis, axis_label, is_log)
        sheets.append(Sheet(f"{name}-{axis}", f"{title} against {axis}", caption, series, draw))
    return sheets


def _draw(axis: str, axis_label: Callable[[Look], str], is_log: bool, panel: Panel) -> None:
    """Lines are theory's, if it predicts any value in this panel. Otherwise they join the points."""
    has_theory = any(math.isfinite(each.predicted) for points in panel.items for each in points)
    for points, pen in panel:
        x = np.array([each.labels[axis] for each in points])
        measured = np.array([each.value for each in points])
        pen.line(x, [each.predicted for each in points] if has_theory else measured[:, 0])
        is_stuck = np.array([each.converged is False for each in points])
        if is_stuck.any():
            panel.hollow(pen)
            pen.points(x[is_stuck], *measured[is_stuck].T)
            pen.is_hollow = False
        pen.points(x[~is_stuck], *measured[~is_stuck].T)
    if has_theory:
        panel.key("predicted by theory")
        panel.key("measured", ls="", marker="o")
    if is_log:
        set_scales(panel.ax, yscale="log")
    else:
        panel.reference(1)
        panel.ax.update_datalim([(x[0], 0.9), (x[0], 1)])
    setting_axis(panel.ax, np.array(panel.look.labels_of(axis)))
    panel.ax.set(xlabel=panel.look.text(axis), ylabel=axis_label(panel.look))
