"""The findings, tables and figures of a study of rival estimators."""

import math
import textwrap
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cdrate.experiments.parametric.bias import BIAS_CAPTION, bias_table
from cdrate.experiments.parametric.losses import TO_TARGET, TRUTH
from cdrate.rates.bootstrap import FEWEST_SEEDS, MEDIAN, interval
from cdrate.rates.curve import Interval
from cdrate.rates.fit import Claim, Fit
from cdrate.rates.fitting import fits_of
from cdrate.rates.groups import groups_of
from cdrate.reporting.findings import headline
from cdrate.reporting.rate_view import RateView
from cdrate.reporting.tables import Table, with_interval
from cdrate.reporting.view import Sheet, TableMakers
from cdrate.store.attributes import Json

MOST_RANKED = 7


class EstimatorsView(RateView):
    @cached_property
    def ranking(self) -> pd.DataFrame:
        return efficiency_table(self.dataset, self.claim)

    def headline(self) -> str:
        ranking = self.ranking
        if ranking.empty or ranking["estimator"].duplicated().any():
            return super().headline()
        rivals = ranking[(ranking["estimator"] != ranking["against"]) & ranking["converged"]]
        # Too few seeds for an interval are too few for a ranking.
        rivals = rivals.dropna(subset="efficiency_low")[:MOST_RANKED]
        if rivals.empty:
            return super().headline()
        ranked = zip(rivals["estimator"], with_interval(rivals, "efficiency", 2), strict=True)
        listed = ", ".join(f"{name} {value}" for name, value in ranked)
        about = "about their own targets, " if TO_TARGET in self.dataset else ""
        lead = (
            f"By efficiency against {ranking['against'][0]}, {about}the estimators rank: {listed}."
        )
        return f"{lead} {headline(self.agreed, most=2)}"

    def overview(self) -> Table:
        return (
            self._efficiency()
            if len(self.ranking) > 1 and self.loss is None
            else super().overview()
        )

    def table_makers(self) -> TableMakers:
        makers = super().table_makers()
        makers = {"rates": makers["rates"], "efficiency": self._efficiency} | makers
        return makers | {"bias": self._bias, "sandwich": self._sandwich}

    def _efficiency(self) -> Table:
        caption = (
            "The yardstick's mean squared error over each estimator's, on the same datasets, at the larger "
            "half of the sizes, with paired 95% intervals. n_mse tends to the trace. Seconds are for one "
            "fit at the largest n."
        )
        frame = self.ranking
        shown = None
        if len(frame):
            shown = frame.drop(columns=["efficiency_low", "efficiency_high", "against"])
            shown = shown.assign(efficiency=with_interval(frame, "efficiency"))
            idle = [] if frame["target_error"].any() else ["target_error"]
            idle += ["converged"] if frame["converged"].all() else []
            shown = shown.drop(columns=idle).dropna(axis="columns", how="all")
        return Table("efficiency", "Efficiency", caption, frame, shown)

    def _bias(self) -> Table:
        has_estimates = "theta_hat" in self.dataset and TRUTH in self.dataset
        groups = groups_of(self.dataset, "delta", "n") if has_estimates else []
        return Table("bias", "Signed bias", BIAS_CAPTION, bias_table(groups, "delta", "theta_hat"))

    def _sandwich(self) -> Table:
        groups = {id(fit.group.theory): fit.group for fit in self.fits if fit.group.theory}.values()
        dims = [name for name in self.fits[0].group.labels if name in self.dataset.dims]
        return sandwich_table([group.theory for group in groups], dims)

    def sheets(self) -> list[Sheet]:
        from cdrate.experiments.estimators.plots import draw_cost

        bundles = [bundle for bundle in self.bundles() if bundle[0].of == self.filled[0].of]
        panels = [partial(draw_cost, bundle) for bundle in bundles if "seconds" in self.dataset]
        caption = "One point for each n, the largest lowest. An upright line is a cost free of n."
        return [
            *super().sheets(),
            *self.compensated(),
            Sheet("cost", "Error against CPU time", caption, panels),
        ]

    def methods(self) -> str:
        study = self.about.study
        kinds = [
            f"{name} ({entry.get('kind', 'our own code')})"
            for name, entry in study["estimators"].items()
        ]
        source = "a law outside " if "data" in study else ""
        return (
            f"We drew datasets from {source}the {study['model']['family']} family, and fitted each with "
            f"{', '.join(kinds)}. delta is the estimate's distance from theta*. {super().methods()}"
        )


def sandwich_table(groups: list[Json], dims: list[str]) -> Table:
    rows = [
        {
            **{name: group["key"][name] for name in dims},
            **{name: group["sandwich"][name] for name in ("trace", "efficiency")},
            "sqrt(n) median": group["sandwich"]["sqrt_n_delta"]["median"],
            "target_error": group["target_error"],
            "target": textwrap.shorten(", ".join(f"{value:.6g}" for value in group["target"]), 70),
        }
        for group in groups
        if "sandwich" in group
    ]
    caption = (
        "sqrt(n) (estimate - target) tends to N(0, J^-1 V J^-T). Efficiency is the MLE's trace over this "
        "one. The target's distance from theta* is the floor of delta."
    )
    return Table("sandwich", "Limit laws", caption, pd.DataFrame(rows))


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
