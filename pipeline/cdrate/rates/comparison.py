"""The effect of a setting on the slope and the constant, paired by seed."""

import numpy as np
import pandas as pd

from cdrate.rates.fit import Fit
from cdrate.rates.frames import fit_labels
from cdrate.rates.verdict import NOT_CONVERGED


def comparison_table(fits: list[Fit], across: str) -> pd.DataFrame:
    """Each value of the setting against its first."""
    rows = []
    references: dict[tuple[object, ...], Fit] = {}
    for fit in fits:
        others = tuple(label for name, label in fit.group.labels.items() if name != across)
        first = references.setdefault((fit.of, *others), fit)
        points = np.intersect1d(fit.curve.usable, first.curve.usable)
        if first is fit or not len(points):
            continue
        with np.errstate(all="ignore"):
            slope_difference = fit.curve.line(points)[0] - first.curve.line(points)[0]
            constant_ratio = np.exp((fit.curve.logs - first.curve.logs)[:, points].mean(axis=1))
        rows.append(
            {
                **fit_labels(fit),
                "against": first.group.labels[across],
                **fit.curve.summary(slope_difference).columns("slope_difference"),
                **fit.curve.summary(constant_ratio).columns("constant_ratio"),
                "predicted_ratio": fit.predicted_constant / first.predicted_constant,
                "converged": NOT_CONVERGED not in (fit.verdict, first.verdict),
            }
        )
    return pd.DataFrame(rows)
