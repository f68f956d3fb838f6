"""The findings, tables and figures of a training study."""

import math
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
import xarray as xr

from cdrate.experiments.machines.training.learning_curves import (
    SPLITS,
    LearningCurve,
    Row,
    best_tuned,
    learning_curves,
    tunings,
)
from cdrate.foundation.wording import in_a_row
from cdrate.rates.groups import label_text
from cdrate.reporting.look import VARIABLE
from cdrate.reporting.tables import Table
from cdrate.reporting.view import Finding, Series, Sheet, TableMakers, View
from cdrate.store.attributes import Description
from cdrate.store.layout import DIVERGED

MEANS = {
    "exact": "exactly",
    "ais": "with log Z from annealed importance sampling",
    "variational_bound": "as the mean-field lower bound, with exact log Z",
    "variational_bound_ais": (
        "as the mean-field lower bound, with log Z from annealed importance sampling"
    ),
}
ON_SPLIT = {"train": "in training", "validation": "in validation", "test": "on the test data"}
BANDS = "Medians over seeds, with bands from the least to the greatest."
MOST_PICTURED = 8
MOST_FEATURED = 7


def data_text(about: Description) -> str:
    given = about.study["data"]
    found = about.fixed["data"]
    source = given.get("name") or Path(given["path"]).name
    details = f"{found['train_rows']:,} training rows of {found['width']} bits"
    if "validation_rows" in found:
        details += f", and {found['validation_rows']:,} for validation"
    if given.get("exclude"):
        details += f"; column {', '.join(given['exclude'])} left out"
    return f"{source} ({details})"


def methods_text(about: Description) -> str:
    return "; ".join(
        f"{label}: {label_text(entries)}" for label, entries in about.study["methods"].items()
    )


def _standing(best: LearningCurve, rivals: list[LearningCurve]) -> str:
    behind = sum(rival.last_epoch < best.last_epoch for rival in rivals)
    text = f" The best {ON_SPLIT[best.judged_by]} of this optimiser's {len(rivals)} settings"
    if behind:
        return f"{text}, but for {behind} that did not come this far."
    return f"{text}."


class TrainingView(View):
    def __init__(self, dataset: xr.Dataset) -> None:
        super().__init__(dataset)
        self.means = self.about.fixed["evaluation"]["by"]
        self.quantity = "log-likelihood bound" if "bound" in self.means else "log-likelihood"
        # Test values from elsewhere, by epoch.
        self.published = dict(self.about.study.get("evaluation", {}).get("published", ()))

    @cached_property
    def curves(self) -> list[LearningCurve]:
        return learning_curves(self.dataset)

    @cached_property
    def featured(self) -> list[LearningCurve]:
        """Every curve while there are few, and else the best of each optimiser."""
        return self.curves if len(self.curves) <= MOST_FEATURED else best_tuned(self.curves)

    def findings(self) -> list[Finding]:
        found = []
        for rivals in tunings(self.curves):
            shown = [curve for curve in rivals if curve in self.featured]
            for curve in rivals:
                diverged = int(curve.group.with_status(DIVERGED)[0].sum())
                if curve not in shown and not diverged:
                    continue
                text = self._last_values(curve)
                if curve.rows and shown == [curve] and len(rivals) > 1:
                    text += _standing(curve, rivals)
                if diverged:
                    text += f" {diverged} of its runs diverged, and count only until then."
                found.append(Finding("", label_text(curve.group.labels), text))
        return found

    def _last_values(self, curve: LearningCurve) -> str:
        if not curve.rows:
            return "No epoch has been evaluated yet."
        last = curve.rows[-1]
        values = [
            f"{last[split]:.2f} {ON_SPLIT[split]}"
            for split in SPLITS
            if not math.isnan(last.get(split, math.nan))
        ]
        return f"Median {self.quantity} at epoch {last['epoch']:,}: {in_a_row(values, 'and')}."

    def _table(self, name: str, title: str, rows: list[Row], note: str = "") -> Table:
        frame = pd.DataFrame(rows)
        if "ais" not in self.means:
            frame = frame.drop(columns="ais_error", errors="ignore")
        if rows and self.published:
            frame["published_test"] = frame["epoch"].map(self.published)
        caption = f"Median and range over seeds, in nats a datum, computed {MEANS[self.means]}."
        return Table(name, title, caption + note, frame)

    def _layer_table(self) -> Table:
        units = self.about.fixed["model"]["hidden"]
        rows = [row for curve in self.curves for row in curve.layer_rows(units)]
        caption = (
            "Medians over seeds. Information is each unit's mutual information with the datum, "
            "summed over the layer, in nats. An active unit holds over 0.01."
        )
        return Table("layers", "Use of each hidden layer", caption, pd.DataFrame(rows))

    def table_makers(self) -> TableMakers:
        evaluated = [curve for curve in self.curves if curve.rows]
        last = [curve.rows[-1] for curve in evaluated]
        best = [curve.rows[-1] for curve in best_tuned(evaluated)]
        every = [row for curve in evaluated for row in curve.rows]
        is_level = len({curve.last_epoch for curve in self.curves}) <= 1
        note = "" if is_level else " Only the settings that came furthest are compared."
        return {
            "summary": partial(self._table, "summary", "Log-likelihoods", last),
            "best": partial(self._table, "best", "Each optimiser's best setting", best, note),
            "curves": partial(self._table, "curves", "Learning curves", every),
            "layers": self._layer_table,
        }

    def sheets(self) -> list[Sheet]:
        from cdrate.experiments.machines.training import plots

        draw = partial(plots.draw_curves, self.quantity, self.published)
        splits = [split for split in SPLITS if self.about.fixed["data"].get(f"{split}_rows")]
        abridged = len(self.featured) < len(self.curves)
        caption = f"{BANDS} Each optimiser has its best setting." if abridged else BANDS
        series = [
            Series(curve.group.labels | {VARIABLE: split}, (curve, split))
            for curve in self.featured
            for split in splits
        ]
        by_epoch = partial(draw, "epoch")
        sheets = [
            Sheet("learning", "Learning curves", caption, series, by_epoch),
            Sheet("time", "Against time", caption, series, partial(draw, "seconds")),
        ]
        if abridged:
            every = [Series(curve.labels, (curve, curve.judged_by)) for curve in self.curves]
            title = "Every setting of each optimiser"
            sheets.append(Sheet("tuning", title, BANDS, every, by_epoch))
        ranked = sorted(self.featured, key=lambda curve: curve.merit, reverse=True)
        return sheets + plots.picture_sheets([curve.group for curve in ranked[:MOST_PICTURED]])

    def methods(self) -> str:
        model = self.about.study["model"]
        machine = "an RBM" if model["family"] == "rbm" else "a DBM"
        return (
            f"We trained {machine} with hidden layers of {model['hidden']} units on "
            f"{data_text(self.about)}, with {self.dataset['seed'].size} seeds and "
            f"{label_text(self.about.study['training'])}. SPD and AdaSPD are by Nitanda & Suzuki "
            f"(2017). The methods were {methods_text(self.about)}. Log-likelihoods were computed "
            f"{MEANS[self.means]}."
        )
