"""The findings, tables and figures of a training study."""

import math
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cdrate.experiments.boltzmann.training.learning_curves import (
    LearningCurve,
    best_tuned,
    gathered,
    learning_curves,
    tunings,
)
from cdrate.rates.groups import label_text
from cdrate.reporting.rate_view import MOST_SERIES, in_panels
from cdrate.reporting.tables import Table
from cdrate.reporting.view import Finding, TableMakers, View
from cdrate.store.attributes import Description
from cdrate.store.layout import DIVERGED

if TYPE_CHECKING:
    from cdrate.reporting.style import Sheet

MEANS = {
    "exact": "exactly",
    "ais": "with log Z from annealed importance sampling",
    "variational_bound": "as the mean-field lower bound, with exact log Z",
    "variational_bound_ais": "as the mean-field lower bound, with log Z from annealed importance sampling",
}
MOST_PICTURED = 8


def data_text(about: Description) -> str:
    given = about.study["data"]
    found = about.fixed["data"]
    source = given.get("name") or Path(given["path"]).name
    return f"{source} ({found['train_rows']:,} training rows of {found['width']} bits)"


def methods_text(about: Description) -> str:
    return "; ".join(
        f"{label}: {label_text(entries)}" for label, entries in about.study["methods"].items()
    )


def _panels_of(bundles: list[list[LearningCurve]]) -> list[list[LearningCurve]]:
    return [panel for bundle in bundles for panel in in_panels(bundle)]


class TrainingView(View):
    @property
    def quantity(self) -> str:
        return (
            "log-likelihood bound"
            if "bound" in self.about.fixed["evaluation"]["by"]
            else "log-likelihood"
        )

    @cached_property
    def curves(self) -> list[LearningCurve]:
        return learning_curves(self.dataset)

    @cached_property
    def featured(self) -> list[LearningCurve]:
        """Every curve while they fit one panel; past that, the best of each optimiser."""
        return self.curves if len(self.curves) <= MOST_SERIES else best_tuned(self.curves)

    def findings(self) -> list[Finding]:
        found = []
        for rivals in tunings(self.curves):
            shown = [curve for curve in rivals if curve in self.featured]
            for curve in rivals:
                diverged = int(curve.group.with_status(DIVERGED)[0].sum())
                if curve not in shown and not diverged:
                    continue
                text = "No epoch has been evaluated yet."
                if curve.rows:
                    last = curve.rows[-1]
                    test = (
                        ""
                        if math.isnan(last["test"])
                        else f" and {last['test']:.2f} on the test data"
                    )
                    text = f"Median {self.quantity} at epoch {last['epoch']:,}: {last['train']:.2f} in training{test}."
                    if shown == [curve] and len(rivals) > 1:
                        text += f" The best in training of this optimiser's {len(rivals)} settings."
                if diverged:
                    text += f" {diverged} of its runs diverged, and count only until then."
                found.append(Finding("", label_text(curve.group.labels), text))
        return found

    def _table(self, name: str, title: str, rows: list[dict[str, Any]]) -> Table:
        means = self.about.fixed["evaluation"]["by"]
        frame = pd.DataFrame(rows).drop(
            columns=[] if "ais" in means else ["ais_error"], errors="ignore"
        )
        return Table(
            name,
            title,
            f"Median and range over seeds, in nats a datum, computed {MEANS[means]}.",
            frame,
        )

    def table_makers(self) -> TableMakers:
        evaluated = [curve for curve in self.curves if curve.rows]
        contents = {
            "summary": ("Log-likelihoods", [curve.rows[-1] for curve in evaluated]),
            "best": (
                "Each optimiser's best setting",
                [curve.rows[-1] for curve in best_tuned(evaluated)],
            ),
            "curves": ("Learning curves", [row for curve in evaluated for row in curve.rows]),
        }
        return {name: partial(self._table, name, *content) for name, content in contents.items()}

    def sheets(self) -> "list[Sheet]":
        from cdrate.experiments.boltzmann.training import plots
        from cdrate.reporting.style import Sheet

        fit_together = len(self.featured) <= MOST_SERIES
        bundles = _panels_of(gathered(self.featured, lambda curve: fit_together or curve.setting))
        splits = ["train", "test"] if self.about.fixed["data"]["test_rows"] else ["train"]
        bands = "Medians over seeds, with bands from the least to the greatest."
        abridged = len(self.featured) < len(self.curves)
        caption = f"{bands} Each optimiser has its best setting." if abridged else bands
        draw_curves = partial(plots.draw_curves, self.quantity)
        sheets = [
            Sheet(
                name,
                title,
                caption,
                [partial(draw_curves, b, split, x) for b in bundles for split in splits],
            )
            for name, title, x in (
                ("learning", "Learning curves", "epoch"),
                ("time", "Against time", "seconds"),
            )
        ]
        if abridged:
            every = [
                partial(draw_curves, b, "train", "epoch") for b in _panels_of(tunings(self.curves))
            ]
            sheets.append(Sheet("tuning", "Every setting of each optimiser", bands, every))
        pictured = sorted(self.featured, key=lambda curve: curve.merit, reverse=True)[
            :MOST_PICTURED
        ]
        return sheets + [
            Sheet(name, name.title(), text, [partial(draw, curve.group) for curve in pictured])
            for name, text, draw in (
                ("filters", "The first layer's largest weight vectors.", plots.draw_filters),
                ("samples", "Independent Gibbs chains after 500 sweeps.", plots.draw_samples),
            )
        ]

    def methods(self) -> str:
        model, means = self.about.study["model"], MEANS[self.about.fixed["evaluation"]["by"]]
        return (
            f"We trained {'an RBM' if model['family'] == 'rbm' else 'a DBM'} with hidden layers of {model['hidden']} "
            f"units on {data_text(self.about)}, with {self.dataset['seed'].size} seeds and "
            f"{label_text(self.about.study['training'])}. SPD and AdaSPD are by Nitanda & Suzuki (2017). The methods "
            f"were {methods_text(self.about)}. Log-likelihoods were computed {means}."
        )
