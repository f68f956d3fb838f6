"""Training studies, and studies of SPD's rate, as kinds of experiment."""

import math
from pathlib import Path

import xarray as xr

from cdrate.experiments.kind import Kind, Reading
from cdrate.experiments.machines.training.view import TrainingView, data_text, methods_text
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import Tables
from cdrate.rates.fit import Claim
from cdrate.rates.fitting import stated_options
from cdrate.rates.options import FitOptions
from cdrate.reporting.rate_view import RateView
from cdrate.reporting.view import Sheet, TableMakers, View
from cdrate.store.attributes import Description
from cdrate.store.layout import Layout, Point

SPD_CLAIM = Claim(
    variables=("squared_gradient",),
    along="M",
    statistic="mean",
    bound=-1.0,
    is_proven=True,
    symbols={
        "M": "outer steps $M$",
        "squared_gradient": r"squared gradient $\Vert\nabla f\Vert^2$",
    },
)
NO_CLAIM = Claim(
    variables=(),
    along="n",
    statistic="median",
    bound=math.nan,
    refusal=(
        "a training study has no rate to fit; `cdrate fit STORE` prints its log-likelihoods, "
        "and `training_tables` returns them"
    ),
)


class SpdView(RateView):
    rate_caption = (
        "Theorem 1 of Nitanda & Suzuki: a 1/M term, and a floor from inner accuracy and gradient "
        "noise."
    )

    def methods(self) -> str:
        hidden = self.about.study["model"]["hidden"][0]
        return (
            f"We ran SPD (Nitanda & Suzuki, 2017) on an RBM with {hidden} hidden units and "
            f"{data_text(self.about)}, from {self.dataset['seed'].size} random starts, with exact "
            f"gradients plus Gaussian noise. The settings were {methods_text(self.about)}. We "
            "averaged |grad f|^2 over the first M iterates, which is its expectation at the random "
            f"iterate. {super().methods()}"
        )


class TrainingRateView(RateView):
    def table_makers(self) -> TableMakers:
        return super().table_makers() | TrainingView(self.dataset).table_makers()

    def sheets(self) -> list[Sheet]:
        return [*super().sheets(), *TrainingView(self.dataset).sheets()]

    def methods(self) -> str:
        return f"{TrainingView(self.dataset).methods()} {super().methods()}"


class TrainingKind(Kind):
    name = "training"
    tables = ("data", "model", "grid", "methods", "training", "evaluation")
    series = "epoch"
    headline = ("train_log_likelihood", "test_log_likelihood")

    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        from cdrate.experiments.machines.training import reader

        return reader.read(tables, root_seed, folder)

    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        settings = {name: label for name, label in point.items() if name not in ("method", "seed")}
        grid = {name: [label] for name, label in settings.items() if name in layout.dims}
        training = {name: label for name, label in settings.items() if name not in grid}
        return {name: study[name] for name in ("data", "model", "evaluation")} | {
            "grid": grid | {"seeds": [point["seed"]]},
            "methods": {point["method"]: layout.axis("method").meaning(point["method"])},
            "training": training | {"epochs": study["training"]["epochs"]},
        }

    def claim(self, about: Description) -> Claim:
        return NO_CLAIM

    def view(self, dataset: xr.Dataset, options: FitOptions) -> View:
        """A variable and an axis make it a study of a rate. Its own tables follow those of the fit."""
        asked = stated_options(dataset).given | options.given
        if "of" in asked and "along" in asked:
            return TrainingRateView(dataset, NO_CLAIM, options)
        if set(asked) - {"statistic"} or options.statistic not in (None, "median"):
            raise InputError(
                "a training study shows median log-likelihoods only; leave out --of and --statistic, "
                "or give --of and --along for a rate"
            )
        return TrainingView(dataset)

    def completed_fit(self, given: FitOptions, outline: Layout) -> FitOptions:
        if not (given.of and given.along):
            raise InputError(
                "a training study claims no rate of its own; give both `of` and `along`"
            )
        return given


class SpdRateKind(Kind):
    name = "spd-rate"
    tables = ("data", "model", "grid", "methods", "training")
    series = "M"
    view_class = SpdView

    def read(self, tables: Tables, root_seed: int, folder: Path) -> Reading:
        from cdrate.experiments.machines.spd_rate import reader

        return reader.read(tables, root_seed, folder)

    def tables_of_cell(self, layout: Layout, study: Tables, point: Point) -> Tables:
        method = {point["method"]: layout.axis("method").meaning(point["method"])}
        shared = {name: study[name] for name in ("data", "model", "training")}
        return shared | {"grid": {"seeds": [point["seed"]]}, "methods": method}

    def claim(self, about: Description) -> Claim:
        return SPD_CLAIM

    def recognises(self, dataset: xr.Dataset) -> bool:
        return SPD_CLAIM.variables[0] in dataset and SPD_CLAIM.along in dataset.coords
