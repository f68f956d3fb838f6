"""One cell: draw a dataset, and fit it with one estimator."""

import copy
import itertools
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from cdrate.cd.estimator import ContrastiveDivergence, RunFitter, estimate_of
from cdrate.cd.run.paths import cheapest_path, steps_in_python
from cdrate.cd.run.simulation import seeds_together
from cdrate.engine.experiment import Outcomes
from cdrate.experiments.estimators.variables import ESTIMATE, OF_RUNS, OUTCOMES
from cdrate.experiments.grid import rows_of
from cdrate.experiments.parametric.datasets import DELTA_TARGET, WARNING, Population
from cdrate.experiments.parametric.experiment import ParametricExperiment, Row, stacked
from cdrate.families import Dataset, Estimate, Sampler
from cdrate.families.estimates import OTHER_BASIN
from cdrate.foundation.keyed_streams import cell_keys, keyed_stream
from cdrate.inference.estimators.contract import FLAT_OBJECTIVE, Asymptotics, Estimator
from cdrate.inference.estimators.own_equation import OwnEquation
from cdrate.inference.local import relabelled
from cdrate.inputs.code.callbacks import result_with
from cdrate.inputs.settings import under
from cdrate.inputs.settings.values import show_key
from cdrate.store.attributes import Json
from cdrate.store.code import keyed_as_stored
from cdrate.store.layout import DIVERGED, OK, Axis, Point, Values

NUMERICS = 1
CELL_NANOSECONDS = 1e5
NO_LAW = "the model has too many states, or no exact means"
# The settings of CD that [grid] may sweep. Other estimators are the same at each of their values.
SWEPT = {"site_updates": "cost of a run in site updates", "m": "transitions a step"}


def with_settings(estimator: ContrastiveDivergence, point: Point) -> ContrastiveDivergence:
    return estimator.model_copy(update={name: point[name] for name in SWEPT if name in point})


class EstimatorsExperiment(ParametricExperiment):
    def __init__(
        self, population: Population, estimators: dict[str, Estimator], axes: tuple[Axis, ...]
    ) -> None:
        self.population = population
        self.estimators = estimators
        self.warmed_up: set[tuple[int, str]] = set()  # processes, with the labels run there
        # Filled on the driver, so that workers do not repeat the work.
        self.limits: dict[tuple[object, ...], Asymptotics | str] = {}
        runs = [each for each in estimators.values() if isinstance(each, ContrastiveDivergence)]
        self.has_targets = population.outside is not None or not all(
            each.kernel.keeps_the_law for each in runs
        )
        for label, truth in itertools.product(estimators, population.truths):
            if isinstance(estimators[label], OwnEquation):
                with under(f"estimators.{show_key(label)}"):
                    limit = self.asymptotics({"truth": truth, "estimator": label, "n": 1})
                self.has_targets |= isinstance(limit, Asymptotics) and bool(limit.warning)
        variables = ESTIMATE + population.variables
        if self.has_targets:
            variables += (DELTA_TARGET,)
        if any(each.is_a_run for each in runs):
            dims = [axis.name for axis in axes]
            variables += tuple(each for each in OF_RUNS if each.name not in dims)
        callbacks = [callback for each in estimators.values() for callback in each.callbacks]
        if callbacks:
            variables += (WARNING,)
        layout = population.layout("estimators", NUMERICS, axes, variables)
        super().__init__(population, layout, callbacks)

    def estimator(self, point: Point) -> Estimator:
        estimator = self.estimators[point["estimator"]]
        if not isinstance(estimator, ContrastiveDivergence):
            return estimator
        with under(f"estimators.{show_key(point['estimator'])}"):
            return self.population.settled(
                with_settings(estimator, point), point["truth"], point["n"]
            )

    def settled(self, choices: Json) -> Self:
        self.population.choices.update(choices)
        for row in rows_of(self.layout.axes):
            self.estimator(row)
        settled = copy.copy(self)
        settled.layout = replace(self.layout, choices=dict(self.population.choices))
        return settled

    def asymptotics(self, point: Point) -> Asymptotics | str:
        estimator = self.estimator(point)
        size = point["n"] if estimator.follows_n else None
        key = (point["truth"], point["estimator"], point.get("m"), size)
        if key not in self.limits:
            sampler = self.population.sampler(point["truth"])
            self.limits[key] = result_with(
                estimator.callbacks, partial(_asymptotics, estimator, sampler, point["n"])
            )
        return self.limits[key]

    def cost(self, point: Point) -> float:
        truth, n = point["truth"], point["n"]
        if self.has_targets:
            self.asymptotics(point)
        fitting = self.estimator(point).nanoseconds(self.population.sampler(truth), n)
        return (CELL_NANOSECONDS + self.population.drawing_nanoseconds(truth, n) + fitting) * 1e-9

    def row(self, point: Point) -> Row:
        return EstimatorRow(self, point)

    def seeds_at_once(self, row: Point) -> int:
        estimator = self.estimator(row)
        if not (isinstance(estimator, ContrastiveDivergence) and estimator.is_a_run):
            return 1
        settings = estimator.at(self.population.model, row["n"])
        path = cheapest_path(settings, row["n"], seeds=1)[0]
        return seeds_together(settings, path) if steps_in_python(path, settings) else 1


class EstimatorRow(Row):
    def __init__(self, experiment: EstimatorsExperiment, point: Point) -> None:
        super().__init__(experiment.layout, experiment.population, point)
        self.warmed_up = experiment.warmed_up
        self.estimator = experiment.estimator(point)
        self.callbacks = self.estimator.callbacks
        self.most_together = experiment.seeds_at_once(point)
        self.fitter = self.estimator.fitter(self.population.sampler(point["truth"]), point["n"])
        self.limit = experiment.asymptotics(point) if experiment.has_targets else None

    @cached_property
    def stream_key(self) -> list[object]:
        """By value, so that an estimator's name plays no part in its random numbers. Optimizers share theirs."""
        identity = dict(keyed_as_stored(self.estimator.identity(), self.layout.stream_code))
        identity.pop("optimizer", None)
        return [self.data_key, identity]

    def global_key(self, seed: int) -> bytes:
        return cell_keys(self.stream_key, [seed])[0]

    def estimate(self, seeds: Sequence[int]) -> Outcomes:
        """Runs that go side by side share their time evenly."""
        fitter, point = self.fitter, self.point
        datasets = self.draws(seeds)
        rngs = [keyed_stream(key) for key in cell_keys(self.stream_key, seeds)]
        here = (os.getpid(), point["estimator"])
        if not self.callbacks and here not in self.warmed_up:  # so that no time includes compiling
            fitter(datasets[0], keyed_stream(self.global_key(seeds[0])))
            self.warmed_up.add(here)
        started = time.thread_time()
        runs = fitter.runs(datasets, rngs) if isinstance(fitter, RunFitter) else []
        estimates = list(map(estimate_of, runs) if runs else map(fitter, datasets, rngs))
        seconds = (time.thread_time() - started) / len(seeds)
        values = stacked(list(map(self._values, datasets, estimates)))
        values["seconds"] = np.full(len(seeds), seconds)
        if not isinstance(fitter, RunFitter):
            return Outcomes(values)
        values |= stacked(list(map(fitter.progress, datasets, runs)))
        values["estimate_status"][values.pop(OTHER_BASIN)] = list(OUTCOMES).index(OTHER_BASIN)
        if "site_updates" in point:  # it is a dimension
            del values["site_updates"]
        return Outcomes(values, np.where([run.diverged for run in runs], DIVERGED, OK))

    def _values(self, dataset: Dataset, estimate: Estimate) -> Values:
        estimate = relabelled(self.population.model, estimate, self.truth)
        values = self.population.values(dataset) | {
            "delta": estimate.error(self.truth),
            "theta_hat": estimate.stored(len(self.truth)),
            "estimate_status": list(OUTCOMES).index(estimate.reason),
        }
        if isinstance(self.limit, Asymptotics):
            values[DELTA_TARGET.name] = estimate.error(self.limit.target)
        return values


def _asymptotics(estimator: Estimator, sampler: Sampler, n: int) -> Asymptotics | str:
    law = estimator.law_for(sampler)
    try:
        with np.errstate(all="ignore"):
            return NO_LAW if law is None else estimator.asymptotics(sampler, law, n)
    except np.linalg.LinAlgError:
        return FLAT_OBJECTIVE
