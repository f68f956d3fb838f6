"""One cell: draw a dataset, and fit it with one estimator."""

import copy
import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from cdrate.cd.estimator import ContrastiveDivergence, RunFitter, estimate_of
from cdrate.cd.run.paths import cheapest_path, steps_in_python
from cdrate.cd.run.simulation import seeds_together
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.experiments.estimators.own import OwnEstimator
from cdrate.experiments.estimators.variables import ESTIMATE, OF_RUNS, OUTCOMES
from cdrate.experiments.grid import rows_of
from cdrate.experiments.parametric.attempts import (
    files_to_import,
    for_several_cells,
    outcome_of,
    outcome_with,
)
from cdrate.experiments.parametric.datasets import DELTA_TARGET, THETA_TRUE, WARNING, Population
from cdrate.families import Dataset, Estimate, Sampler
from cdrate.families.estimates import OTHER_BASIN
from cdrate.foundation.keyed_streams import cell_keys, keyed_stream
from cdrate.inference.estimators.contract import FLAT_OBJECTIVE, Asymptotics, Estimator, Fitter
from cdrate.inference.estimators.own_equation import OwnEquation
from cdrate.inference.local import relabelled
from cdrate.inputs.code.callbacks import isolated, result_with
from cdrate.inputs.code.isolation import Isolated
from cdrate.inputs.settings import under
from cdrate.inputs.settings.values import show_key
from cdrate.store.attributes import Json
from cdrate.store.code import has_own_code
from cdrate.store.layout import DIVERGED, OK, Axis, Layout, Point, Values

NUMERICS = 1
CELL_NANOSECONDS = 1e5
OWN_NANOSECONDS = 5e6
NO_LAW = "the model has too many states, or no exact means"
AnyEstimator = Estimator | OwnEstimator
# The settings of CD that [grid] may sweep. Other estimators are the same at each of their values.
SWEPT = {"site_updates": "cost of a run in site updates", "m": "transitions a step"}


def with_settings(estimator: ContrastiveDivergence, point: Point) -> ContrastiveDivergence:
    return estimator.model_copy(update={name: point[name] for name in SWEPT if name in point})


class EstimatorsExperiment(Experiment):
    def __init__(
        self,
        population: Population,
        estimators: dict[str, AnyEstimator],
        axes: tuple[Axis, ...],
    ) -> None:
        self.population = population
        self.note = population.note
        self.estimators = estimators
        code: list[Isolated] = []
        for each in estimators.values():
            if isinstance(each, OwnEstimator):
                code.append(each.function)
            else:
                code += [callback.code for callback in each.callbacks]
        self.runs_alone = bool(code)
        self.user_files = files_to_import(code)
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
            variables += tuple(
                each for each in OF_RUNS if each.name not in (axis.name for axis in axes)
            )
        if self.runs_alone:
            variables += (WARNING,)
        self.layout = Layout(
            experiment="estimators",
            numerics=NUMERICS,
            fixed=population.fixed,
            axes=axes,
            inner=(population.parameter_axis,),
            variables=variables,
            spelled_out={"truth": THETA_TRUE},
        )
        self.may_run_in_driver = not has_own_code(self.layout)

    def estimator(self, point: Point) -> AnyEstimator:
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

    def with_stream_code(self, stream_code: dict[str, str]) -> Self:
        keyed = super().with_stream_code(stream_code)
        keyed.population = replace(self.population, stream_code=stream_code)
        return keyed

    def debug(self, point: Point) -> Outcome:
        estimator = self.estimator(point)
        dataset = self.population.draw(point["truth"], point["n"], point["seed"])
        (key,) = self._keys(point, [point["seed"]])
        if not isinstance(estimator, OwnEstimator):
            fitter = estimator.fitter(self.population.sampler(point["truth"]), point["n"])
            with isolated(estimator.callbacks, key):
                return self._fit(fitter, point, dataset, key)
        result = estimator.function.debug(key, estimator.call(self.population.model, dataset))
        return Outcome(self._values(point, dataset, *result))

    def _keys(self, row: Point, seeds: Sequence[int]) -> list[bytes]:
        """By value, so that an estimator's name plays no part in its random numbers. Optimizers share theirs."""
        identity = dict(self.population.keyed(self.estimator(row).identity()))
        identity.pop("optimizer", None)
        return cell_keys([self.population.key(row["truth"], row["n"]), identity], seeds)

    def asymptotics(self, point: Point) -> Asymptotics | str:
        estimator = self.estimator(point)
        if isinstance(estimator, OwnEstimator):
            return "nothing is known of the limit law of your own estimator"
        key = (
            point["truth"],
            point["estimator"],
            point.get("m"),
            estimator.follows_n and point["n"],
        )
        if key not in self.limits:
            sampler = self.population.sampler(point["truth"])
            self.limits[key] = result_with(
                estimator.callbacks, partial(_asymptotics, estimator, sampler, point["n"])
            )
        return self.limits[key]

    def cost(self, point: Point) -> float:
        estimator = self.estimator(point)
        sampler = self.population.sampler(point["truth"])
        n = point["n"]
        if self.has_targets:
            self.asymptotics(point)
        drawing = 0 if sampler.model.tables.enumerable else n * sampler.nanoseconds_a_datum
        fitting = (
            OWN_NANOSECONDS
            if isinstance(estimator, OwnEstimator)
            else estimator.nanoseconds(sampler, n)
        )
        return (CELL_NANOSECONDS + drawing + fitting) * 1e-9

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        return next(self.compute_seeds(point, [point["seed"]]))

    def compute_seeds(self, row: Point, seeds: Sequence[int]) -> Iterator[Outcome]:
        estimator = self.estimator(row)
        truth, n = row["truth"], row["n"]
        keys = self._keys(row, seeds)
        if isinstance(estimator, OwnEstimator):
            for seed, key in zip(seeds, keys, strict=True):
                yield self._of_own(estimator, row, self.population.draw(truth, n, seed), key)
            return
        fitter = estimator.fitter(self.population.sampler(truth), n)
        callbacks = estimator.callbacks
        size = self.seeds_at_once(row)
        for first in range(0, len(seeds), size):
            own = keys[first : first + size]
            datasets = self.population.draws(truth, n, seeds[first : first + size], lumped=False)
            work = partial(self._fits, fitter, row, datasets, own)
            together = for_several_cells(callbacks, own[0], work) if len(own) > 1 else None
            if together:
                yield from together
                continue
            for dataset, key in zip(datasets, own, strict=True):
                fit = partial(self._fit, fitter, row, dataset, key)
                if callbacks:
                    fit = partial(outcome_with, callbacks, key, fit)
                if row["estimator"] not in _warmed_up(self):  # so that no time includes compiling
                    fit()
                    _warmed_up(self).add(row["estimator"])
                yield fit()

    def seeds_at_once(self, row: Point) -> int:
        estimator = self.estimator(row)
        if not (isinstance(estimator, ContrastiveDivergence) and estimator.is_a_run):
            return 1
        settings = estimator.at(self.population.model, row["n"])
        path = cheapest_path(settings, row["n"], seeds=1)[0]
        return seeds_together(settings, path) if steps_in_python(path, settings) else 1

    def _fit(self, fitter: Fitter, row: Point, dataset: Dataset, key: bytes) -> Outcome:
        if isinstance(fitter, RunFitter):
            return self._fits(fitter, row, [dataset], [key])[0]
        started = time.thread_time()
        estimate = fitter(dataset, keyed_stream(key))
        return Outcome(self._values(row, dataset, estimate, time.thread_time() - started))

    def _fits(
        self, fitter: Any, row: Point, datasets: list[Dataset], keys: list[bytes]
    ) -> list[Outcome]:
        """Make real runs. Those that run together share their time evenly."""
        started = time.thread_time()
        runs = fitter.runs(datasets, [keyed_stream(key) for key in keys])
        seconds = (time.thread_time() - started) / len(runs)
        outcomes = []
        for dataset, run in zip(datasets, runs, strict=True):
            values = self._values(row, dataset, estimate_of(run), seconds) | fitter.progress(
                dataset, run
            )
            if "site_updates" in row:  # it is a dimension
                del values["site_updates"]
            if values.pop(OTHER_BASIN, False):
                values["estimate_status"] = list(OUTCOMES).index(OTHER_BASIN)
            outcomes.append(Outcome(values, DIVERGED if run.diverged else OK))
        return outcomes

    def _of_own(self, estimator: OwnEstimator, row: Point, dataset: Dataset, key: bytes) -> Outcome:
        attempt = estimator.attempt(self.population.model, dataset, key)
        return outcome_of(attempt, lambda result: Outcome(self._values(row, dataset, *result)))

    def _values(self, row: Point, dataset: Dataset, estimate: Estimate, seconds: float) -> Values:
        truth = self.population.truths[row["truth"]]
        estimate = relabelled(self.population.model, estimate, truth)
        values = self.population.values(dataset) | {
            "delta": estimate.error(truth),
            "theta_hat": estimate.stored(self.population.model.dimension),
            "seconds": seconds,
            "estimate_status": list(OUTCOMES).index(estimate.reason),
        }
        limit = self.asymptotics(row) if self.has_targets else None
        if isinstance(limit, Asymptotics):
            values[DELTA_TARGET.name] = estimate.error(limit.target)
        return values


def _asymptotics(estimator: Estimator, sampler: Sampler, n: int) -> Asymptotics | str:
    law = estimator.law_for(sampler)
    try:
        with np.errstate(all="ignore"):
            return NO_LAW if law is None else estimator.asymptotics(sampler, law, n)
    except np.linalg.LinAlgError:
        return FLAT_OBJECTIVE


@functools.lru_cache(maxsize=8)
def _warmed_up(experiment: Experiment) -> set[str]:
    """The estimators that have run in this process."""
    return set()
