"""One cell: draw a dataset, run CD on it, and compute the exact estimates beside it."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cdrate.engine.experiment import Experiment, Outcome
from cdrate.experiments.cd import variables
from cdrate.experiments.cd.design import Design
from cdrate.experiments.cd.reasons import REASONS
from cdrate.experiments.cd.run.boundary import project
from cdrate.experiments.cd.run.paths import cheapest_path
from cdrate.experiments.cd.run.settings import BATCHED_METHODS, RunSettings
from cdrate.experiments.cd.run.simulation import Block, RunningAverage, ladder, simulate, summarise
from cdrate.experiments.cd.theory.limits import limit_nanoseconds, run_limit
from cdrate.experiments.cd.theory.proof import Observer, Proof
from cdrate.experiments.datasets import DELTA_TARGET, THETA_TRUE
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import NOT_COMPUTED, Estimate
from cdrate.foundation.arrays import Array, Floats
from cdrate.foundation.streams import digest, stream
from cdrate.store.layout import DIVERGED, OK, Axis, Layout, Point, Values

PILOT_SECONDS = 0.05
CELL_NANOSECONDS = 3e5
PROOF_NANOSECONDS = 1e6  # at one checkpoint
OF_THE_RUN = (
    "delta",
    "delta_last",
    "theta_bar",
    "theta_last",
    "movement",
    "freezes",
    "last_freeze",
)
REASON_CODES = {reason: code for code, reason in enumerate(REASONS)}


@dataclass(frozen=True, eq=False)
class Row:
    """What the seeds of one setting share."""

    settings: RunSettings
    path: str
    chain_key: str
    proof: Proof | None


class CdExperiment(Experiment):
    def __init__(self, design: Design, numerics: int) -> None:
        self.design = design
        population = design.population
        fixed = population.fixed | {"cd": design.cd.significant()}
        cell_variables = variables.RUN + population.variables
        if design.has_targets:
            cell_variables += (DELTA_TARGET,)
        with_names = [name for name in design.counts if design.axis(name).shown]
        if with_names:
            fixed["named"] = with_names  # so that names never join numbers on one axis
        if design.theory.diagnose:
            fixed["theory"] = {
                "diagnose": True,
                "gamma": design.theory.gamma,
                "beta": design.theory.beta,
            }
            cell_variables += variables.PROOF
        self.layout = Layout(
            experiment="cd",
            numerics=numerics,
            fixed=fixed,
            axes=design.axes,
            inner=(
                population.parameter_axis,
                Axis("t", "step", ladder(design.horizons()[1]).tolist()),
            ),
            variables=cell_variables,
            spelled_out={"truth": THETA_TRUE},
        )
        self.checkpoint_count = len(self.layout.axis("t"))

    def row(self, point: Point) -> Row:
        """Keys hold what shapes the iterates, by value. So a longer horizon continues a trajectory."""
        design = self.design
        settings = design.settings(point)
        bounded = point["boundary"] != "none"
        chain = {
            "m": settings.m,
            "kernel": settings.kernel.identity(),
            "method": settings.method,
            "batch": settings.batch if settings.method in BATCHED_METHODS else None,
            "schedule": settings.schedule.identity(),
            "init": "mle" if point["init"] == "mle" else design.population_start(point).tolist(),
            "boundary": [point["boundary"], point["radius"]] if bounded else None,
        }
        chain_key = digest(design.population.key(point["truth"], point["n"]), chain)
        proof = None
        if design.theory.diagnose:
            proof = Proof(
                model=design.model,
                settings=settings,
                truth=design.truths[point["truth"]],
                radius=point["radius"],
                constants=design.constants(point),
                gamma=design.theory.gamma,
                beta=design.theory.beta,
            )
        return Row(settings, cheapest_path(settings, point["n"])[0], chain_key, proof)

    def cost(self, point: Point) -> float:
        design = self.design
        model = design.model
        settings = design.settings(point)
        n = point["n"]
        nanoseconds = CELL_NANOSECONDS + settings.steps * cheapest_path(settings, n)[1]
        if not model.enumerable:
            nanoseconds += n * design.population.sampler(point["truth"]).nanoseconds_a_datum
        if design.cd.limits:
            nanoseconds += limit_nanoseconds(model, settings.m, n)
        if design.has_targets:
            design.target(point)
        if design.theory.diagnose:
            design.constants(point)
            nanoseconds += self.checkpoint_count * PROOF_NANOSECONDS
        return nanoseconds * 1e-9

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        return self._compute(point, self.row(point))

    def compute_seeds(self, row: Point, seeds: Sequence[int]) -> Iterator[Outcome]:
        shared = self.row(row)
        return (self._compute(row | {"seed": seed}, shared) for seed in seeds)

    def _compute(self, point: Point, row: Row, record: list[Block] | None = None) -> Outcome:
        design = self.design
        model = design.model
        settings = row.settings
        truth = design.truths[point["truth"]]
        dataset = design.population.draw(point["truth"], point["n"], point["seed"])
        mle = mple = limit = NOT_COMPUTED
        if design.cd.limits or point["init"] == "mle":
            mle = model.maximum_likelihood(dataset, truth)

        start = self._start(point, settings, mle)
        rng = stream("chain", row.chain_key, point["seed"])
        run: Iterable[Block] = simulate(settings, dataset, start, rng, row.path)
        observer = None
        if row.proof and mle.theta is not None:
            observer = Observer(row.proof, dataset, mle.theta)
            run = observer.watch(run)
        if record is not None:
            run = _recorded(run, record)
        summary = summarise(settings, truth, run)

        if design.cd.limits:
            near = truth if mle.theta is None else mle.theta
            mple = model.maximum_pseudo_likelihood(dataset, near)
            limit = run_limit(settings, dataset, summary.theta_last, mle, mple)
        values: Values = {name: getattr(summary, name) for name in OF_THE_RUN}
        values["distance"] = self._on_ladder(summary.distance)
        values["iterate_distance"] = self._on_ladder(summary.iterate_distance).astype(np.float32)
        for name, estimate in (("limit", limit), ("mle", mle), ("mple", mple)):
            values[f"delta_{name}"] = estimate.error(truth)
            values[f"theta_{name}"] = estimate.vector(model.dimension)
            values[f"{name}_status"] = REASON_CODES[estimate.reason]
        if design.has_targets:
            distance = float(np.linalg.norm(summary.theta_bar - design.target(point)))
            values[DELTA_TARGET.name] = math.inf if summary.diverged else distance
        values |= self._extras(row, dataset, values["delta_mle"], observer)
        return Outcome(values, DIVERGED if summary.diverged else OK)

    def _start(self, point: Point, settings: RunSettings, mle: Estimate) -> Floats:
        if point["init"] != "mle":
            return self.design.population_start(point)
        start = self.design.model.default_start if mle.theta is None else mle.theta.copy()
        project(settings.boundary.weights, settings.boundary.radius, start)
        return start

    def _extras(
        self, row: Row, dataset: Dataset, mle_error: float, observer: Observer | None
    ) -> Values:
        values = self.design.population.values(dataset)
        if row.proof:
            values |= row.proof.constraints(dataset, mle_error)
        if observer:
            values |= {name: self._on_ladder(series) for name, series in observer.series.items()}
        return values

    def _on_ladder(self, series: Floats) -> Floats:
        padded = np.full(self.checkpoint_count, np.nan)
        padded[: len(series)] = series
        return padded

    def pilot(self, point: Point) -> float:
        row = self.row(point)
        affordable = int(PILOT_SECONDS * 1e9 / cheapest_path(row.settings, point["n"])[1])
        steps = min(row.settings.steps, max(affordable, 2))

        def seconds(horizon: int) -> float:
            short = replace(row.settings, steps=horizon, burn_in=0)
            started = time.perf_counter()
            self._compute(point, replace(row, settings=short))
            return time.perf_counter() - started

        seconds(1)  # compiles
        if steps == row.settings.steps:
            return min(seconds(steps), seconds(steps))
        sampler = self.design.population.sampler(point["truth"])
        dataset = sampler.draw(point["n"], stream("pilot"))
        short = replace(row.settings, steps=steps)
        started = time.perf_counter()
        for _ in simulate(short, dataset, sampler.theta, stream("pilot"), row.path):
            pass
        per_step = (time.perf_counter() - started) / steps
        return seconds(steps) + per_step * (row.settings.steps - steps)

    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array]]:
        row = self.row(point)
        truth = self.design.truths[point["truth"]]
        record: list[Block] = []
        outcome = self._compute(point, row, record)
        iterates = np.concatenate([block.iterates for block in record])
        average = RunningAverage(row.settings, truth)
        errors = np.full(iterates.shape, np.nan)
        with np.errstate(all="ignore"):
            for t, part in map(average.errors, record):
                errors[t - 1] = part
            distance = np.linalg.norm(errors, axis=1)
        columns = {
            "t": np.concatenate([block.t for block in record]),
            "eta": np.concatenate([block.etas for block in record]),
            "distance": distance,
            "frozen": np.concatenate([block.frozen for block in record]),
        }
        for name, values in (("theta", iterates), ("theta_bar", truth + errors)):
            for param, column in zip(self.design.model.param_names, values.T, strict=True):
                columns[f"{name}[{param}]"] = column
        return outcome, columns


def _recorded(run: Iterable[Block], record: list[Block]) -> Iterator[Block]:
    for block in run:
        record.append(block)
        yield block
