"""Estimators ranked by their mean squared error against the MLE's, on the same datasets."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.experiments.parametric.losses import TO_TARGET
from cdrate.rates.bootstrap import FEWEST_SEEDS, MEDIAN, interval
from cdrate.rates.curve import Interval
from cdrate.rates.fit import Claim, Fit
from cdrate.rates.fitting import fits_of


def efficiency_table(dataset: xr.Dataset, claim: Claim) -> pd.DataFrame:
    """Pooled over the larger half of the sizes. Without an MLE, the first estimator is the yardstick.

    Under a wrong model each error is taken from the estimator's own target.
    """
    if "estimator" not in dataset.dims:
        return pd.DataFrame()
    of = TO_TARGET if TO_TARGET in dataset else "delta"
    together: dict[tuple[Any, ...], list[Fit]] = {}
    for fit in fits_of(dataset, claim, of, "rms"):
        others = tuple(label for name, label in fit.group.labels.items() if name != "estimator")
        together.setdefault(others, []).append(fit)
    rows = []
    for fits in together.values():
        reference = next(filter(_is_the_mle, fits), fits[0])
        ranked = [_row(fit, reference) for fit in fits]
        rows += sorted(ranked, key=lambda row: -np.nan_to_num(row["efficiency"], nan=-1))
    return pd.DataFrame(rows)


def _is_the_mle(fit: Fit) -> bool:
    layout = fit.group.source.about.layout
    definition = layout.axis("estimator").meaning(fit.group.labels["estimator"]) if layout else None
    return definition == {"kind": "mle"}


def _row(fit: Fit, reference: Fit) -> dict[str, Any]:
    x = fit.curve.x
    larger = np.flatnonzero(reference.curve.runs)
    larger = larger[len(larger) // 2 :]
    points = np.intersect1d(np.intersect1d(fit.curve.usable, reference.curve.usable), larger)
    efficiency = Interval(math.nan, math.nan, math.nan)
    if len(points):
        ratios = np.exp(2 * (reference.curve.logs - fit.curve.logs)[:, points].mean(axis=1))
        enough = min(each.curve.runs[points].min() for each in (fit, reference)) >= FEWEST_SEEDS
        efficiency = Interval(
            ratios[0], *(interval(ratios[1:]) if enough else (math.nan, math.nan))
        )
    own, its = (
        each.group.theory.get("sandwich", {}).get("trace") or math.nan for each in (fit, reference)
    )
    last = points[-1:] if len(points) else larger[-1:]
    seconds = (
        MEDIAN.of(fit.group.values("seconds")[last]) if fit.group.has("seconds") else np.empty(0)
    )
    return {
        **fit.group.labels,
        "against": reference.group.labels["estimator"],
        **efficiency.columns("efficiency"),
        "predicted": its / own,
        "n_mse": np.mean(x[points] * fit.curve.points[points] ** 2) if len(points) else math.nan,
        "trace": own,
        "target_error": fit.group.theory.get("target_error", math.nan),
        "seconds": next(iter(seconds), math.nan),
        "converged": not fit.convergence.unconverged.any(),
    }
