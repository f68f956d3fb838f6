"""One cell: draw a dataset, run CD on it, and compute the exact estimates beside it."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from cdrate.cd.references import ReferenceCache, References, references_of
from cdrate.cd.run.boundary import project
from cdrate.cd.run.paths import (
    LANE_PATHS,
    cheapest_path,
    seeds_at_once,
    step_costs,
    steps_in_python,
)
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.side_by_side import run_seeds
from cdrate.cd.run.simulation import Block, RunningAverage, RunSummary, ladder, simulate
from cdrate.cd.run.together import Watcher, seeds_together
from cdrate.cd.theory.limits import run_limits
from cdrate.cd.theory.proof import Observer, Proof
from cdrate.engine.experiment import Experiment, Outcome, Outcomes
from cdrate.experiments.cd import variables
from cdrate.experiments.cd.design import Design
from cdrate.experiments.parametric.attempts import files_to_import, for_several_cells, outcome_with
from cdrate.experiments.parametric.datasets import DELTA_TARGET, THETA_TRUE, WARNING
from cdrate.families import Dataset, Estimate
from cdrate.families.estimates import NOT_COMPUTED
from cdrate.foundation.arrays import BLOCK_ENTRIES, Array, Floats, Rng
from cdrate.foundation.keyed_streams import cell_keys, keyed_stream
from cdrate.foundation.streams import digest, stream
from cdrate.inference.drift import exact_table
from cdrate.inference.estimators.contract import limit_nanoseconds
from cdrate.inference.local import relabelled
from cdrate.inference.reasons import REASONS
from cdrate.inputs.code.callbacks import isolated, result_with
from cdrate.store.code import has_own_code
from cdrate.store.layout import DIVERGED, FAILED, OK, Axis, Layout, Point, Values

MOST_SEEDS_HELD = 256
OWN_STEP_NANOSECONDS = 3000
PILOT_SECONDS = 0.05
PYTHON_PILOT_STEPS = 200
PILOT_CELLS = 3  # each cut short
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
        self.note = design.population.note
        population = design.population
        fixed = population.fixed | {"cd": design.cd.significant()}
        cell_variables = variables.RUN + population.variables
        if design.has_targets:
            cell_variables += (DELTA_TARGET,)
        self.runs_alone = bool(design.callbacks)
        self.user_files = files_to_import(each.code for each in design.callbacks)
        if self.runs_alone:
            cell_variables += (WARNING,)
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
        self.reference_cache = ReferenceCache()
        self.may_run_in_driver = not has_own_code(self.layout)

    def with_stream_code(self, stream_code: dict[str, str]) -> Self:
        keyed = super().with_stream_code(stream_code)
        if stream_code != self.layout.stream_code:
            population = replace(self.design.population, stream_code=stream_code)
            keyed.design = replace(self.design, population=population)
            keyed.reference_cache = ReferenceCache()
        return keyed

    def row(self, point: Point) -> Row:
        """Keys hold what shapes the iterates, by value. So a longer horizon continues a trajectory.

        The optimizer is left out, so that a user's step can be checked against a built-in one exactly.
        """
        design = self.design
        settings = design.settings(point)
        bounded = point["boundary"] != "none"
        chain = {
            "m": settings.m,
            "kernel": settings.kernel.identity(),
            "method": settings.method.identity(),
            "batch": settings.batch if settings.method.reads_batches else None,
            "schedule": settings.schedule.identity(),
            "init": "mle" if point["init"] == "mle" else design.population_start(point).tolist(),
            "boundary": [point["boundary"], point["radius"]] if bounded else None,
        }
        population = design.population
        chain_key = digest(population.key(point["truth"], point["n"]), population.keyed(chain))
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
        settings = design.settings(point)
        path = cheapest_path(settings, point["n"])[0]
        nanoseconds = self._nanoseconds_besides_steps(point, settings)
        nanoseconds += settings.steps * step_costs(settings, point["n"])[path] / self._sharing(path)
        nanoseconds += settings.steps * OWN_STEP_NANOSECONDS * len(settings.optimizer.callbacks)
        if design.has_targets:
            design.target(point)
        if design.theory.diagnose:
            design.constants(point)
            nanoseconds += self.checkpoint_count * PROOF_NANOSECONDS
        return nanoseconds * 1e-9

    def _sharing(self, path: str) -> int:
        """The seeds that share the time of a step."""
        return min(seeds_at_once(path), len(self.design.axis("seed")))

    def _nanoseconds_besides_steps(self, point: Point, settings: RunSettings) -> float:
        model = settings.model
        nanoseconds = CELL_NANOSECONDS
        if not model.tables.enumerable and not self._lumps(settings):
            nanoseconds += point["n"] * self.design.population.nanoseconds_a_datum(point["truth"])
        if self.design.cd.limits:
            nanoseconds += limit_nanoseconds(model, settings.kernel, settings.m, point["n"])
        return nanoseconds

    def seeds_at_once(self, row: Point) -> int:
        settings = self.design.settings(row)
        path = cheapest_path(settings, row["n"])[0]
        return seeds_together(settings) if steps_in_python(path, settings) else seeds_at_once(path)

    def pilot_cost(self, point: Point) -> float:
        if self.design.population.has_long_pilots:
            return math.inf
        settings = self.design.settings(point)
        step = cheapest_path(settings, point["n"], seeds=1)[1]
        return PILOT_CELLS * (self._nanoseconds_besides_steps(point, settings) + 2 * step) * 1e-9

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        return self._one(point, self.row(point), point["seed"])

    def debug(self, point: Point) -> Outcome:
        row = self.row(point)
        with isolated(row.settings.callbacks, _cell_key(row, point["seed"])):
            return _only(self._compute(point, row, [point["seed"]]))

    def _one(self, point: Point, row: Row, seed: int, record: Watcher | None = None) -> Outcome:
        def work() -> Outcome:
            return _only(self._compute(point, row, [seed], record))

        callbacks = row.settings.callbacks
        return outcome_with(callbacks, _cell_key(row, seed), work) if callbacks else work()

    def compute_seeds(self, row: Point, seeds: Sequence[int]) -> Iterator[Outcome] | Outcomes:
        shared = self.row(row)
        one_by_one = (self._one(row, shared, seed) for seed in seeds)
        if shared.path not in LANE_PATHS:
            return one_by_one
        # Whole groups of lanes, and no more datasets than memory should hold.
        width = seeds_at_once(shared.path)
        fitting = min(MOST_SEEDS_HELD, BLOCK_ENTRIES // self._rows_of_a_dataset(shared.settings))
        size = width * max(1, fitting // width)
        parts = []
        for first in range(0, len(seeds), size):
            work = partial(self._compute, row, shared, seeds[first : first + size])
            part = for_several_cells(
                shared.settings.callbacks, _cell_key(shared, seeds[first]), work
            )
            if part is None:
                return one_by_one
            parts.append(part)
        values = {
            name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values
        }
        return Outcomes(values, np.concatenate([part.status for part in parts]))

    def _lumps(self, settings: RunSettings) -> bool:
        """Whether a dataset's counts by class are all that its run needs."""
        kernel = settings.kernel if settings.method.uses_kernel else None
        classes = settings.model.tables.classes
        if not settings.method.has_known_drift:
            return False
        return classes is not None and exact_table(settings.model, kernel) is classes

    def _rows_of_a_dataset(self, settings: RunSettings) -> int:
        model = settings.model
        return model.tables.state_count or len(model.tables.classes or ())

    def _compute(
        self, point: Point, row: Row, seeds: Sequence[int], record: Watcher | None = None
    ) -> Outcomes:
        """`record` sees the first seed's blocks."""
        design = self.design
        settings = row.settings
        truth = design.truths[point["truth"]]
        datasets, references = self._datasets(point, settings, seeds)
        mles = [each.mle for each in references]
        mples = [each.mple for each in references]

        observers = [
            Observer(row.proof, dataset, mle.theta) if row.proof and mle.theta is not None else None
            for dataset, mle in zip(datasets, mles, strict=True)
        ]
        watchers: list[list[Watcher]] = [
            [observer.observe] if observer else [] for observer in observers
        ]
        if record is not None:
            watchers[0].append(record)
        starts = np.array([self._start(point, settings, mle) for mle in mles])
        streams = _chain_streams(row, seeds)
        summaries = run_seeds(settings, row.path, truth, datasets, starts, streams, watchers)

        limits = [NOT_COMPUTED] * len(seeds)
        if design.cd.limits:
            ends = np.array(
                [each.theta_last if each.end is None else each.end for each in summaries]
            )
            limits = run_limits(settings, datasets, ends, mles, mples)
        values = self._of_the_runs(point, summaries)
        for name, estimates in (("limit", limits), ("mle", mles), ("mple", mples)):
            values |= _of_the_estimates(
                name, [relabelled(design.model, each, truth) for each in estimates], truth
            )
        values |= self._extras(row, datasets, values["delta_mle"], observers)
        diverged = [summary.diverged for summary in summaries]
        return Outcomes(values, np.where(diverged, DIVERGED, OK))

    def _datasets(
        self, point: Point, settings: RunSettings, seeds: Sequence[int]
    ) -> tuple[list[Dataset], list[References]]:
        """With their exact estimates, where the cell needs those."""
        design = self.design
        model = design.model
        law = (point["truth"], point["n"])
        lumped = self._lumps(settings)
        if not design.cd.limits and point["init"] != "mle":
            return design.population.draws(*law, seeds, lumped), [References()] * len(seeds)
        datasets: dict[int, Dataset] = {}
        references: dict[int, References] = {}
        for seed in seeds:
            kept = self.reference_cache.get((law, lumped, seed))
            if kept:
                references[seed] = kept.references
            if kept and kept.dataset:
                datasets[seed] = kept.dataset
        undrawn = [seed for seed in seeds if seed not in datasets]
        datasets.update(zip(undrawn, design.population.draws(*law, undrawn, lumped), strict=True))
        new = [seed for seed in seeds if seed not in references]
        if new:
            truth = design.truths[point["truth"]]
            found = references_of(model, [datasets[seed] for seed in new], truth, design.cd.limits)
            references.update(zip(new, found, strict=True))
        owns_states = not (model.tables.enumerable or lumped)
        for seed in new:
            self.reference_cache.put(
                (law, lumped, seed), references[seed], datasets[seed], owns_states
            )
        return [datasets[seed] for seed in seeds], [references[seed] for seed in seeds]

    def _of_the_runs(self, point: Point, summaries: list[RunSummary]) -> Values:
        values: Values = {
            name: np.array([getattr(summary, name) for summary in summaries]) for name in OF_THE_RUN
        }
        values["distance"] = self._on_ladder([each.distance for each in summaries])
        iterates = self._on_ladder([each.iterate_distance for each in summaries])
        values["iterate_distance"] = iterates.astype(np.float32)
        if self.design.has_targets:
            target = self.design.target(point)
            distances = [
                math.inf if each.diverged else np.linalg.norm(each.theta_bar - target)
                for each in summaries
            ]
            values[DELTA_TARGET.name] = np.array(distances)
        return values

    def _start(self, point: Point, settings: RunSettings, mle: Estimate) -> Floats:
        if point["init"] != "mle":
            return self.design.population_start(point)
        start = self.design.model.default_start if mle.theta is None else mle.theta.copy()
        project(settings.boundary.weights, settings.boundary.radius, start)
        return start

    def _extras(
        self,
        row: Row,
        datasets: list[Dataset],
        mle_errors: Floats,
        observers: list[Observer | None],
    ) -> Values:
        cells = [self.design.population.values(dataset) for dataset in datasets]
        if row.proof:
            for cell, dataset, error in zip(cells, datasets, mle_errors, strict=True):
                cell |= row.proof.constraints(dataset, error)
        values: Values = {name: np.array([cell[name] for cell in cells]) for name in cells[0]}
        if row.proof:
            unobserved = np.full(len(ladder(row.settings.steps)), np.nan)
            for name in (variable.name for variable in variables.PROOF if variable.dims):
                series = [each.series[name] if each else unobserved for each in observers]
                values[name] = self._on_ladder(series)
        return values

    def _on_ladder(self, series: list[Floats]) -> Floats:
        padded = np.full((len(series), self.checkpoint_count), np.nan)
        padded[:, : len(series[0])] = series
        return padded

    def pilot(self, point: Point) -> float:
        row = self.row(point)
        return result_with(row.settings.callbacks, partial(self._pilot, point, row))

    def _pilot(self, point: Point, row: Row) -> float:
        step_nanoseconds = step_costs(row.settings, point["n"])[row.path]
        steps = min(row.settings.steps, max(int(PILOT_SECONDS * 1e9 / step_nanoseconds), 2))
        labels = self.design.axis("seed").labels
        sharing = self._sharing(row.path)
        is_whole = steps == row.settings.steps
        count = sharing
        if steps_in_python(row.path, row.settings):  # its time is measured whole, as seeds share it
            count = min(self.seeds_at_once(point), len(labels))
            steps = min(steps, PYTHON_PILOT_STEPS)
        elif is_whole and row.path in LANE_PATHS:  # short runs share more than their lanes
            groups = int(PILOT_SECONDS / (self.cost(point) * sharing))
            count = sharing * max(groups, 1)
        seeds = list(labels[:count])

        def seconds(horizon: int, seeds: list[int]) -> float:
            short = replace(row.settings, steps=horizon, burn_in=0)
            self.reference_cache = ReferenceCache()
            started = time.process_time()
            self._compute(point, replace(row, settings=short), seeds)
            return (time.process_time() - started) / len(seeds)

        seconds(1, seeds[:1])  # compiles
        if steps_in_python(row.path, row.settings):
            fixed = seconds(1, seeds)
            return fixed + max(seconds(steps, seeds) - fixed, 0) * row.settings.steps / steps
        if is_whole:
            return min(seconds(steps, seeds), seconds(steps, seeds))
        sampler = self.design.population.sampler(point["truth"])
        draw = sampler.draw_lumped if self._lumps(row.settings) else sampler.draw
        dataset = draw(point["n"], stream("pilot"))
        short = replace(row.settings, steps=steps)
        started = time.process_time()
        for _ in simulate(short, dataset, sampler.theta, stream("pilot"), row.path):
            pass
        per_step = (time.process_time() - started) / steps / sharing
        return seconds(steps, seeds) + per_step * (row.settings.steps - steps)

    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array] | None]:
        row = self.row(point)
        truth = self.design.truths[point["truth"]]
        record: list[Block] = []
        outcome = self._one(point, row, point["seed"], record.append)
        if not record or outcome.status == FAILED:
            return outcome, None
        iterates = np.concatenate(
            [self.design.model.relabelled(block.iterates, truth) for block in record]
        )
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


def _cell_key(row: Row, seed: int) -> bytes:
    """Return the key of the global generators, for a user's code that draws from those."""
    return cell_keys(["own code", row.chain_key], [seed])[0]


def _chain_streams(row: Row, seeds: Sequence[int]) -> list[Rng]:
    if row.path in LANE_PATHS:  # their cells are so short that seeding a generator counts
        return [keyed_stream(key) for key in cell_keys(["chain", row.chain_key], seeds)]
    return [stream("chain", row.chain_key, seed) for seed in seeds]


def _of_the_estimates(name: str, estimates: Sequence[Estimate], truth: Floats) -> Values:
    return {
        f"delta_{name}": np.array([each.error(truth) for each in estimates]),
        f"theta_{name}": np.array([each.vector(len(truth)) for each in estimates]),
        f"{name}_status": np.array([REASON_CODES[each.reason] for each in estimates]),
    }


def _only(outcomes: Outcomes) -> Outcome:
    values = {name: value[0] for name, value in outcomes.values.items()}
    return Outcome(values, int(np.ravel(outcomes.status)[0]))
