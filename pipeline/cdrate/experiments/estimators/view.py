"""The findings, tables and figures of a study of rival estimators."""

import contextlib
import math
import textwrap
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cdrate.experiments.parametric.convergence import Runs
from cdrate.experiments.parametric.efficiency import efficiency, efficiency_sheets
from cdrate.experiments.parametric.losses import TO_TARGET
from cdrate.experiments.parametric.view import ParametricView
from cdrate.foundation.arrays import Ints
from cdrate.foundation.wording import counted, in_a_row
from cdrate.inputs.code.usercode import is_own_code
from cdrate.rates.curve import Interval
from cdrate.rates.fit import Fit
from cdrate.rates.frames import NoReferenceError, reference_of, with_convergence
from cdrate.rates.groups import grouped_across, label_text
from cdrate.rates.statistics import MEDIAN
from cdrate.reporting.findings import asks_for_a_rate
from cdrate.reporting.tables import Table, for_people, with_interval
from cdrate.reporting.view import Measured, Sheet, TableMakers
from cdrate.store.attributes import Json

MOST_RANKED = 7


class EstimatorsView(ParametricView):
    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Each estimator's efficiency. The yardstick is the reference, the MLE or the first.

        Under a wrong model each error is taken from the estimator's own target.
        """
        if "estimator" not in self.dataset.dims:
            return pd.DataFrame()
        every = self.rms(TO_TARGET if TO_TARGET in self.dataset else "delta")
        rows = []
        for fits in grouped_across(every, "estimator", lambda fit: fit.group.labels).values():
            usual = sorted(fits, key=lambda fit: Runs(fit.group).definition != {"kind": "mle"})
            by_label = {fit.group.labels["estimator"]: fit for fit in usual}
            yardstick = usual[0]
            with contextlib.suppress(NoReferenceError):  # it is a label of another dimension
                yardstick = by_label[reference_of(self.reference, "estimator", list(by_label))]
            rows += sorted((_row(fit, yardstick) for fit in fits), key=_rank)
        return with_convergence(pd.DataFrame(rows))

    def headline(self) -> list[str]:
        return self._ranking_sentences + super().headline()

    @cached_property
    def _ranking_sentences(self) -> list[str]:
        ranking = self.ranking
        if ranking.empty or not self._ranks_first:
            return []
        rivals = ranking[ranking["estimator"] != ranking["against"]]
        against = ranking["against"][0]
        about = "about their own targets, " if TO_TARGET in self.dataset else ""
        # Too few seeds for an interval are too few for a ranking.
        known = rivals.dropna(subset="efficiency_low")
        checked, unchecked = known["converged"].fillna(False), known["converged"].isna()
        if ranking["estimator"].duplicated().any():
            if asks_for_a_rate(self.fits[0]) or not checked.any():
                return []
            least, most = (
                known.loc[[at]] for at in known[checked]["efficiency"].agg(["idxmin", "idxmax"])
            )
            dims = [dim for dim in self.fits[0].group.labels if dim != "estimator"]
            ends = [
                f"{_efficiencies(row)} at {label_text(row[dims].to_dict('records')[0])}"
                for row in (least, most)
            ]
            return [f"Against {against}, {about}the efficiencies run from {ends[0]} to {ends[1]}."]
        sentences = []
        if checked.any():
            lead = f"By efficiency against {against}, {about}the estimators rank"
            sentences.append(f"{lead}: {_efficiencies(known[checked])}.")
        if unchecked.any():
            lead = f"Not checked for convergence, and so not ranked, with efficiencies against {against}"
            sentences.append(f"{lead}: {_efficiencies(known[unchecked])}.")
        for note, rows in rivals[rivals["efficiency"].isna()].groupby("note", sort=False):
            names = in_a_row(rows["estimator"].tolist(), "or")
            sentences.append(f"There is no efficiency for {names}, as {note}.")
        return sentences

    @property
    def _ranks_first(self) -> bool:
        return self.is_plain and not self.sizes and not self._best

    def overview(self) -> Table:
        is_a_ranking = len(self.ranking) > 1 and self.options.loss is None and self._ranks_first
        return self._efficiency() if is_a_ranking else super().overview()

    def table_makers(self) -> TableMakers:
        makers = super().table_makers()
        first = next(iter(makers))
        makers = {first: makers[first], "efficiency": self._efficiency} | makers
        return makers | {"bias": lambda: self.bias(["delta"]), "sandwich": self._sandwich}

    def _sandwich(self) -> Table:
        return sandwich_table([group.theory for group in self.groups], list(self.groups[0].index))

    def _efficiency(self) -> Table:
        frame = self.ranking
        against = frame["against"][0] if len(frame) else "the reference"
        caption = (
            f"The mean squared error of {against} over each estimator's, on the same datasets, at the larger half "
            "of the values of n, with paired 95% intervals. n_mse is n times that error, which tends to the "
            "sandwich's trace. Costs are for one fit at the largest n."
        )
        shown = None
        if len(frame):
            idle = ["against"] if frame["target_error"].any() else ["against", "target_error"]
            idle += ["converged"] if frame["converged"].fillna(False).all() else []
            shown = for_people(frame.drop(columns=idle), efficiency=3)
        return Table("efficiency", "Efficiency", caption, frame, shown)

    def sheets_along_n(self, rates: list[Sheet]) -> list[Sheet]:
        from cdrate.experiments.estimators.plots import COSTS, cost_sheet

        fits = [fit for fit in self.filled if fit.of == self.filled[0].of]
        costs = [cost_sheet(fits, cost) for cost in COSTS if self.is_plain and cost in self.dataset]
        efficiencies = self._efficiency_sheets()
        return (rates + efficiencies if asks_for_a_rate(fits[0]) else efficiencies + rates) + costs

    def _efficiency_sheets(self) -> list[Sheet]:
        if self.ranking.empty:
            return []
        dims = self.groups[0].labels
        rows = self.ranking.to_dict("records")
        found = [
            Measured(
                {dim: row[dim] for dim in dims},
                Interval(row["efficiency"], row["efficiency_low"], row["efficiency_high"]),
                row["predicted"],
                row["converged"],
            )
            for row in rows
            if row["estimator"] != row["against"]
        ]
        return efficiency_sheets(found, rows[0]["against"])

    def what_was_fitted(self) -> str:
        entries = self.about.study["estimators"]
        names = [name for name in self.dataset["estimator"].values.ravel() if name in entries]
        estimators = "; ".join(f"{name}: {_in_words(entries[name])}" for name in names)
        return (
            f"We fitted each dataset with these estimators. {estimators}. "
            "delta is the estimate's distance from theta*."
        )


def _in_words(entries: Json) -> str:
    if is_own_code(entries):
        return "our own code"
    texts = {
        key: f"({_in_words(value)})" if isinstance(value, dict) else value
        for key, value in entries.items()
        if key != "kind"
    }
    is_a_limit = entries.get("kind") == "cd" and "schedule" not in entries
    kind = "the exact limit of CD" if is_a_limit else entries.get("kind")
    return ", ".join(filter(None, [kind, label_text(texts)]))


def _efficiencies(rows: pd.DataFrame) -> str:
    rows = rows[:MOST_RANKED]
    pairs = zip(rows["estimator"], with_interval(rows, "efficiency", 2), strict=True)
    return ", ".join(f"{name} {value}" for name, value in pairs)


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


def _rank(row: dict[str, Any]) -> tuple[bool, float]:
    """An estimator that was not checked comes last, whatever its efficiency."""
    return row["converged"] is None, -np.nan_to_num(row["efficiency"], nan=-1)


def _why_no_efficiency(fit: Fit, reference: Fit, points: Ints) -> str:
    for each in (reference, fit):
        name = each.group.labels["estimator"]
        if "unidentified" in each.group.theory:
            return "theta* is not identified"
        if np.isinf(each.curve.points[points]).any():
            missing = counted(int(np.isinf(each.values[points]).sum()), "dataset")
            return f"{name} has no finite estimate on {missing} of the larger sizes, so its MSE is infinite"
        if each.of == TO_TARGET and each.group.theory.get("target", ()) is None:
            return f"the target of {name} is not known; compare by `delta`"
        if not np.isin(points, each.curve.usable).any():
            return f"{name} has too few runs with a value at the larger sizes"
    return "the two have no size in common"


def _row(fit: Fit, reference: Fit) -> dict[str, Any]:
    x = fit.curve.x
    ratio, larger, points = efficiency(fit, reference)
    own, its = (
        each.group.theory.get("sandwich", {}).get("trace") or math.nan for each in (fit, reference)
    )
    is_off_its_law = any(
        each.convergence.has_a_remainder
        or (each.of != TO_TARGET and each.group.theory.get("target_error"))
        for each in (fit, reference)
    )
    last = points[-1:] if len(points) else larger[-1:]
    costs = {"seconds": math.nan}
    for name in filter(fit.group.has, ("seconds", "site_updates")):
        costs[name] = next(iter(MEDIAN.of(fit.group.values(name)[last])), math.nan)
    return {
        **fit.group.labels,
        "against": reference.group.labels["estimator"],
        **ratio.columns("efficiency"),
        "predicted": math.nan if is_off_its_law else its / own,
        "n_mse": np.mean(x[points] * fit.curve.points[points] ** 2) if len(points) else math.nan,
        "trace": own,
        "target_error": fit.group.theory.get("target_error", math.nan),
        **costs,
        "converged": fit.converged,
        "note": "" if len(points) else _why_no_efficiency(fit, reference, larger),
    }
