"""The findings, tables and figures of a training study."""

import json
import math
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cdrate.analysis.convergence import MEDIAN
from cdrate.analysis.groups import Group, groups_of, label_text
from cdrate.layout import DIVERGED
from cdrate.reporting.tables import Table
from cdrate.reporting.view import Finding, View

if TYPE_CHECKING:
    from cdrate.reporting.style import Sheet

MEANS = {
    "exact": "exactly",
    "ais": "with log Z from annealed importance sampling",
    "variational_bound": "as the mean-field lower bound, with exact log Z",
    "variational_bound_ais": "as the mean-field lower bound, with log Z from annealed importance sampling",
}
MOST_SERIES, MOST_PICTURED = 7, 8


def data_text(study: dict[str, Any], fixed: dict[str, Any]) -> str:
    source = study["data"].get("name") or Path(study["data"]["path"]).name
    return f"{source} ({fixed['data']['train_rows']:,} training rows of {fixed['data']['width']} bits)"


def methods_text(study: dict[str, Any]) -> str:
    return "; ".join(f"{label}: {label_text(entries)}" for label, entries in study["methods"].items())


class TrainingView(View):
    @cached_property
    def groups(self) -> list[Group]:
        return groups_of(self.dataset, "train_log_likelihood", "epoch")

    @cached_property
    def fixed(self) -> dict[str, Any]:
        return json.loads(self.dataset.attrs["layout"])["fixed"]

    @cached_property
    def curves(self) -> list[list[dict[str, Any]]]:
        """For each group, a row for each evaluated epoch. Runs still in progress count as far as they have come."""
        return [list(self._rows(group)) for group in self.groups]

    def _rows(self, group: Group) -> Any:
        names = {"train": "train_log_likelihood", "test": "test_log_likelihood", "ais_error": "log_partition_error"}
        reached = group.raw("epochs_done") >= np.maximum(group.x[:, None], 1)
        values = {
            short: np.where(reached, group.raw(name), np.nan)
            for short, name in (names | {"seconds": "seconds"}).items()
        }
        for at in np.flatnonzero(np.isfinite(values["train"]).any(axis=1)):
            row = {**group.labels, "epoch": group.x[at], "seeds": int(np.isfinite(values["train"][at]).sum())}
            for name, table in values.items():
                known = table[at][np.isfinite(table[at])]
                row[name] = MEDIAN.of(table[at][None])[0]
                if name in ("train", "test"):
                    row[f"{name}_min"], row[f"{name}_max"] = (
                        (known.min(), known.max()) if len(known) else (math.nan,) * 2
                    )
            yield row

    def findings(self) -> list[Finding]:
        found = []
        for group, rows in zip(self.groups, self.curves, strict=True):
            text = "No epoch has been evaluated yet."
            if rows:
                last = rows[-1]
                test = "" if math.isnan(last["test"]) else f" and {last['test']:.2f} on the test data"
                text = f"Median log-likelihood at epoch {last['epoch']:,}: {last['train']:.2f} in training{test}."
            if diverged := int(group.with_status(DIVERGED)[0].sum()):
                text += f" {diverged} of its runs diverged, and count only until then."
            found.append(Finding("", label_text(group.labels), text))
        return found

    def table_makers(self) -> dict[str, Callable[[], Table]]:
        caption = (
            f"Median and range over seeds, in nats for each datum, computed {MEANS[self.fixed['evaluation']['by']]}."
        )
        last, every = [rows[-1] for rows in self.curves if rows], [row for rows in self.curves for row in rows]
        return {
            "summary": lambda: Table("summary", "Log-likelihoods", caption, pd.DataFrame(last)),
            "curves": lambda: Table("curves", "Learning curves", caption, pd.DataFrame(every)),
        }

    def sheets(self) -> "list[Sheet]":
        from cdrate.reporting import training_plots as plots
        from cdrate.reporting.style import Sheet

        together = min(self.dataset.sizes.get("method", 1), MOST_SERIES)
        together = len(self.groups) if len(self.groups) <= MOST_SERIES else together
        bundles = [slice(at, at + together) for at in range(0, len(self.groups), together)]
        splits = ["train", "test"] if self.fixed["data"]["test_rows"] else ["train"]
        caption = "Medians over seeds, with bands from the least to the greatest."
        sheets = [
            Sheet(
                name,
                title,
                caption,
                [
                    partial(plots.draw_curves, self.groups[b], self.curves[b], split, x)
                    for b in bundles
                    for split in splits
                ],
            )
            for name, title, x in (
                ("learning", "Learning curves", "epoch"),
                ("time", "Against training time", "seconds"),
            )
        ]
        ranked = sorted(
            zip(self.groups, self.curves, strict=True), key=lambda pair: -pair[1][-1]["train"] if pair[1] else math.inf
        )
        best = [group for group, _ in ranked[:MOST_PICTURED]]
        return [
            *sheets,
            Sheet(
                "filters",
                "Filters",
                "The first layer's largest weight vectors.",
                [partial(plots.draw_filters, g) for g in best],
            ),
            Sheet(
                "samples",
                "Samples",
                "Independent Gibbs chains after 500 sweeps.",
                [partial(plots.draw_samples, g) for g in best],
            ),
        ]

    def methods(self) -> str:
        model, means = self.study["model"], MEANS[self.fixed["evaluation"]["by"]]
        return (
            f"We trained {'an RBM' if model['family'] == 'rbm' else 'a DBM'} with hidden layers of {model['hidden']} "
            f"units on {data_text(self.study, self.fixed)}, with {self.dataset['seed'].size} seeds and "
            f"{label_text(self.study['training'])}. SPD and AdaSPD are by Nitanda & Suzuki (2017). The methods "
            f"were {methods_text(self.study)}. Log-likelihoods were computed {means}."
        )
