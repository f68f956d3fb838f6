"""One cell: draw a dataset, and fit it with one estimator."""

import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from cdrate.cd.estimator import ContrastiveDivergence, RunFitter
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.experiments.estimators.own import OwnEstimator
from cdrate.experiments.estimators.variables import ESTIMATE, OF_RUNS, OUTCOMES, WARNING
from cdrate.experiments.parametric.datasets import DELTA_TARGET, THETA_TRUE, Population
from cdrate.families import Dataset, Estimate
from cdrate.families.estimates import DIVERGED_RUN
from cdrate.foundation.arrays import Mask
from cdrate.foundation.keyed_streams import cell_keys, keyed_stream
from cdrate.inference.estimators.contract import FLAT_OBJECTIVE, Asymptotics, Estimator
from cdrate.inputs.settings.rules import Rule, at_size
from cdrate.store.code import has_own_code
from cdrate.store.layout import DIVERGED, FAILED, OK, REASON, SKIPPED, Axis, Layout, Point, Values

CELL_NANOSECONDS = 1e5
OWN_NANOSECONDS = 5e6
NO_LAW = "the model has too many states, or no exact means"
AnyEstimator = Estimator | OwnEstimator


class EstimatorsExperiment(Experiment):
    def __init__(
        self,
        population: Population,
        estimators: dict[str, AnyEstimator],
        axes: tuple[Axis, ...],
        numerics: int,
    ) -> None:
        self.population = population
        self.estimators = estimators
        self.runs_alone = any(isinstance(each, OwnEstimator) for each in estimators.values())
        runs = [each for each in estimators.values() if isinstance(each, ContrastiveDivergence)]
        self.has_targets = population.outside is not None or not all(
            each.kernel.keeps_the_law for each in runs
        )
        variables = ESTIMATE + population.variables
        if self.has_targets:
            variables += (DELTA_TARGET,)
        if any(each.steps for each in runs):
            variables += OF_RUNS
        if self.runs_alone:
            variables += (WARNING,)
        self.layout = Layout(
            experiment="estimators",
            numerics=numerics,
            fixed=population.fixed,
            axes=axes,
            inner=(population.parameter_axis,),
            variables=variables,
            spelled_out={"truth": THETA_TRUE},
        )
        # Filled on the driver, so that workers do not repeat the work.
        self.limits: dict[tuple[str, str, int | None], Asymptotics | str] = {}
        self.may_run_in_driver = not has_own_code(self.layout)

    def with_stream_code(self, stream_code: dict[str, str]) -> Self:
        keyed = super().with_stream_code(stream_code)
        keyed.population = replace(self.population, stream_code=stream_code)
        return keyed

    def trials(self, todo: Mask) -> dict[int, Outcome]:
        """Each of the user's estimators is tried at the smallest n, if that cell is to be computed."""
        own = [
            at for at, each in enumerate(self.estimators.values()) if isinstance(each, OwnEstimator)
        ]
        cells = [int(np.ravel_multi_index((0, at, 0, 0), todo.shape)) for at in own]
        outcomes = {
            cell: self.attempt(self.layout.point(cell)) for cell in cells if todo.flat[cell]
        }
        return {cell: outcome for cell, outcome in outcomes.items() if outcome.status == OK}

    def debug(self, point: Point) -> Outcome:
        estimator = self.estimators[point["estimator"]]
        if not isinstance(estimator, OwnEstimator):
            return super().debug(point)
        dataset = self.population.draw(point["truth"], point["n"], point["seed"])
        (key,) = self._keys(point, [point["seed"]])
        result = estimator.function.debug(key, estimator.call(self.population.model, dataset))
        return Outcome(self._values(point, dataset, *result))

    def _keys(self, row: Point, seeds: Sequence[int]) -> list[bytes]:
        """By value, so that an estimator's name plays no part in its random numbers."""
        identity = self.population.keyed(self.estimators[row["estimator"]].identity())
        return cell_keys([self.population.key(row["truth"], row["n"]), identity], seeds)

    def asymptotics(self, point: Point) -> Asymptotics | str:
        estimator = self.estimators[point["estimator"]]
        if isinstance(estimator, OwnEstimator):
            return "nothing is known of the limit law of your own estimator"
        key = (point["truth"], point["estimator"], point["n"] if follows_n(estimator) else None)
        if key not in self.limits:
            sampler = self.population.sampler(point["truth"])
            law = sampler.law
            try:
                with np.errstate(all="ignore"):
                    found = (
                        NO_LAW if law is None else estimator.asymptotics(sampler, law, point["n"])
                    )
            except np.linalg.LinAlgError:
                found = FLAT_OBJECTIVE
            self.limits[key] = found
        return self.limits[key]

    def cost(self, point: Point) -> float:
        estimator = self.estimators[point["estimator"]]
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
        estimator = self.estimators[row["estimator"]]
        truth, n = row["truth"], row["n"]
        keys = self._keys(row, seeds)
        if isinstance(estimator, OwnEstimator):
            for seed, key in zip(seeds, keys, strict=True):
                yield self._of_own(estimator, row, self.population.draw(truth, n, seed), key)
            return
        fitter = estimator.fitter(self.population.sampler(truth), n)
        for seed, key in zip(seeds, keys, strict=True):
            dataset = self.population.draw(truth, n, seed)
            if row["estimator"] not in _warmed_up(self):  # so that no time includes compiling
                fitter(dataset, keyed_stream(key))
                _warmed_up(self).add(row["estimator"])
            started = time.thread_time()
            estimate = fitter(dataset, keyed_stream(key))
            values = self._values(row, dataset, estimate, time.thread_time() - started)
            if isinstance(fitter, RunFitter):
                values |= fitter.progress(dataset, estimate)
            yield Outcome(values, DIVERGED if estimate is DIVERGED_RUN else OK)

    def _of_own(self, estimator: OwnEstimator, row: Point, dataset: Dataset, key: bytes) -> Outcome:
        attempt = estimator.attempt(self.population.model, dataset, key)
        if attempt.error:
            return Outcome({REASON.name: attempt.error}, SKIPPED if attempt.is_skipped else FAILED)
        return Outcome(
            self._values(row, dataset, *attempt.result) | {WARNING.name: attempt.warning}
        )

    def _values(self, row: Point, dataset: Dataset, estimate: Estimate, seconds: float) -> Values:
        values = self.population.values(dataset) | {
            "delta": estimate.error(self.population.truths[row["truth"]]),
            "theta_hat": estimate.vector(self.population.model.dimension),
            "seconds": seconds,
            "estimate_status": list(OUTCOMES).index(estimate.reason),
        }
        limit = self.asymptotics(row) if self.has_targets else None
        if isinstance(limit, Asymptotics):
            values[DELTA_TARGET.name] = estimate.error(limit.target)
        return values


def follows_n(estimator: AnyEstimator) -> bool:
    if not isinstance(estimator, ContrastiveDivergence):
        return False
    return isinstance(estimator.m, Rule) or at_size(estimator.kernel, 2) is not estimator.kernel


@functools.lru_cache(maxsize=8)
def _warmed_up(experiment: Experiment) -> set[str]:
    """The estimators that have run in this process."""
    return set()
