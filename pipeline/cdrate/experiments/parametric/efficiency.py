"""The efficiency of one estimate against another, measured and predicted, and its figures."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Ints
from cdrate.rates.bootstrap import FEWEST_SEEDS, interval
from cdrate.rates.curve import Interval
from cdrate.rates.fit import Fit
from cdrate.reporting.look import Look
from cdrate.reporting.view import Measured, Sheet


class Efficiency(NamedTuple):
    ratio: Interval
    larger: Ints  # the larger half of the reference's sizes
    points: Ints  # those of them at which both fits have a value


def efficiency(fit: Fit, reference: Fit) -> Efficiency:
    """Return the reference's mean squared error over the fit's, paired by seed. Both are fits of an RMS."""
    sizes = np.flatnonzero(reference.curve.runs)
    larger = sizes[len(sizes) // 2 :]
    points = np.intersect1d(np.intersect1d(fit.curve.usable, reference.curve.usable), larger)
    if not len(points) or "unidentified" in fit.group.theory:
        return Efficiency(Interval(math.nan), larger, points[:0])
    with np.errstate(all="ignore"):  # with few seeds, a replicate may have no finite log
        ratios = np.exp(2 * (reference.curve.logs - fit.curve.logs)[:, points].mean(axis=1))
    has_enough = min(each.curve.runs[points].min() for each in (fit, reference)) >= FEWEST_SEEDS
    ends = interval(ratios[1:]) if has_enough else ()
    return Efficiency(Interval(ratios[0], *ends), larger, points)


def efficiency_sheets(
    found: Sequence[Measured], against: str, quantity: str = "efficiency"
) -> list[Sheet]:
    """Return a figure for each numeric setting that varies. The one with the most values is "efficiency"."""
    from cdrate.reporting.setting_plots import setting_sheets

    caption = (
        f"The mean squared error of {against} over each estimate's, at the larger half of the sizes, "
        "with paired 95% intervals."
    )

    def axis_label(look: Look) -> str:
        return f"{quantity} against {look.label('estimator', against, alone=True)}"

    sheets = setting_sheets("efficiency", "Efficiency", caption, found, axis_label, is_log=False)
    return [replace(first, name="efficiency") for first in sheets[:1]] + sheets[1:]
