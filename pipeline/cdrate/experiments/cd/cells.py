"""The mathematics of a CD cell: draw a dataset, run CD on it, and compute the exact estimates beside it."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from cdrate.cd.references import ReferenceCache, References, references_of
from cdrate.cd.run.paths import LANE_PATHS, cheapest_path, is_compiled_in_lanes
from cdrate.cd.run.simulation import MOST_SEEDS, Watcher, run_seeds
from cdrate.cd.run.summary import Block, RunningAverage, RunSummary, lengths
from cdrate.cd.theory.limits import run_limits
from cdrate.cd.theory.proof import Observer, Proof
from cdrate.engine.experiment import Outcome, Outcomes
from cdrate.experiments.cd.design import Design
from cdrate.experiments.parametric.datasets import DELTA_TARGET
from cdrate.experiments.parametric.experiment import Row, stacked
from cdrate.families import Estimate
from cdrate.families.estimates import NOT_COMPUTED
from cdrate.foundation.arrays import BLOCK_ENTRIES, Array, Floats, Rng
from cdrate.foundation.keyed_streams import cell_keys, keyed_stream
from cdrate.foundation.llvm.vectors import WIDTH
from cdrate.foundation.streams import digest, stream
from cdrate.inference.drift import exact_table
from cdrate.inference.local import relabelled
from cdrate.inference.reasons import REASONS
from cdrate.store.code import keyed_as_stored
from cdrate.store.layout import DIVERGED, FAILED, OK, Layout, Point, Values

REASON_CODES = {reason: code for code, reason in enumerate(REASONS)}


class CdRow(Row):
    record: list[Block] | None = None  # if it is set, it is given the first run's steps

    def __init__(self, layout: Layout, design: Design, point: Point, cache: ReferenceCache) -> None:
        super().__init__(layout, design.population, point)
        self.design = design
        self.cache = cache
        self.algorithm = design.algorithm(point)
        self.settings = design.settings(point)
        self.callbacks = self.settings.callbacks
        self.path = cheapest_path(self.settings, point["n"])[0]
        if self.path in LANE_PATHS:
            # Whole groups of lanes, and no more datasets than memory should hold.
            tables = design.model.tables
            fitting = BLOCK_ENTRIES // (tables.state_count or len(tables.classes or ()))
            self.most_together = WIDTH * max(1, min(MOST_SEEDS, fitting) // WIDTH)

    def estimate(self, seeds: Sequence[int]) -> Outcomes:
        design = self.design
        datasets, mles, mples = zip(*self.references(seeds), strict=True)
        observers = list(map(partial(Observer, self.proof), datasets, mles)) if self.proof else []
        watchers: list[Watcher] = [(run, each.observe) for run, each in enumerate(observers)]
        if self.record is not None:
            watchers.append((0, self.record.append))
        starts = np.array([self.algorithm.start(design.model, self.truth, mle) for mle in mles])
        streams = self.streams(seeds)
        runs = run_seeds(self.settings, self.path, self.truth, datasets, starts, streams, watchers)

        limits = [NOT_COMPUTED] * len(seeds)
        if design.cd.limits:
            ends = np.array([run.end for run in runs])
            limits = run_limits(self.settings, datasets, ends, mles, mples)

        values = self._of_runs(runs)
        for name, estimates in (("limit", limits), ("mle", mles), ("mple", mples)):
            values |= self._of_estimates(name, estimates)
        values |= stacked([design.population.values(dataset) for dataset in datasets])
        if observers:
            values |= stacked([each.constraints() | each.series for each in observers])
        return Outcomes(values, np.where([run.diverged for run in runs], DIVERGED, OK))

    @cached_property
    def is_lumped(self) -> bool:
        """Whether a dataset's counts by class are all that its run needs."""
        model, method = self.design.model, self.settings.method
        if model.tables.classes is None or not method.has_known_drift:
            return False
        kernel = self.settings.kernel if method.uses_kernel else None
        return exact_table(model, kernel) is model.tables.classes

    def references(self, seeds: Sequence[int]) -> list[References]:
        """Return the seeds' datasets, with their exact estimates where the cells need those."""
        model, limits = self.design.model, self.design.cd.limits
        draw = partial(self.draws, lumped=self.is_lumped)
        if not limits and self.point["init"] != "mle":
            return [References(dataset) for dataset in draw(seeds)]
        law = (self.data_key, self.is_lumped)
        return self.cache.get(
            law, seeds, lambda new: references_of(model, draw(new), self.truth, limits)
        )

    @cached_property
    def chain_key(self) -> str:
        """What shapes the iterates, by value. So a longer horizon continues a trajectory.

        The optimizer is left out, so that a user's step can be checked against a built-in one exactly.
        """
        point, settings = self.point, self.settings
        is_bounded = point["boundary"] != "none"
        start = self.algorithm.start(settings.model, self.truth)
        chain = {
            "m": settings.m,
            "kernel": settings.kernel.identity(),
            "method": settings.method.identity(),
            "batch": settings.batch if settings.method.reads_batches else None,
            "schedule": settings.schedule.identity(),
            "init": "mle" if point["init"] == "mle" else start.tolist(),
            "boundary": [point["boundary"], point["radius"]] if is_bounded else None,
        }
        return digest(self.data_key, keyed_as_stored(chain, self.layout.stream_code))

    def global_key(self, seed: int) -> bytes:
        return cell_keys(["own code", self.chain_key], [seed])[0]

    def streams(self, seeds: Sequence[int]) -> list[Rng]:
        if self.path in LANE_PATHS:  # their cells are so short that seeding a generator counts
            return [keyed_stream(key) for key in cell_keys(["chain", self.chain_key], seeds)]
        return [stream("chain", self.chain_key, seed) for seed in seeds]

    def _of_runs(self, runs: list[RunSummary]) -> Values:
        values = stacked([run._asdict() for run in runs])
        del values["end"]
        values["delta_last"] = self._lengths(values["theta_last"] - self.truth)
        for name in ("theta_bar", "theta_last"):
            values[name][np.isinf(values["delta"])] = np.inf
        values["movement"] = self._lengths(values.pop("moved"))
        if self.design.has_targets:
            target = self.design.target(self.point)
            distances = [
                math.inf if run.diverged else np.linalg.norm(run.theta_bar - target) for run in runs
            ]
            values[DELTA_TARGET.name] = np.array(distances)
        return values

    def _lengths(self, vectors: Floats) -> Floats:
        """Return each run's norm, which is infinite if it diverged."""
        with np.errstate(over="ignore"):
            if is_compiled_in_lanes(self.path, self.settings):
                found = lengths(vectors, in_order=True)
            else:
                found = np.array([np.linalg.norm(vector) for vector in vectors])
        return np.where(np.isnan(found), np.inf, found)

    def _of_estimates(self, name: str, estimates: Sequence[Estimate]) -> Values:
        truth = self.truth
        estimates = [relabelled(self.design.model, each, truth) for each in estimates]
        return {
            f"delta_{name}": np.array([each.error(truth) for each in estimates]),
            f"theta_{name}": np.array([each.stored(len(truth)) for each in estimates]),
            f"{name}_status": np.array([REASON_CODES[each.reason] for each in estimates]),
        }

    @cached_property
    def proof(self) -> Proof | None:
        theory = self.design.theory
        if not theory.diagnose:
            return None
        table, constants = self.design.model.tables.states, self.design.constants(self.point)
        radius = self.point["radius"]
        return Proof(self.settings, table, self.truth, radius, constants, theory.gamma, theory.beta)

    def trajectory(self, seed: int) -> tuple[Outcome, dict[str, Array] | None]:
        record: list[Block] = []
        self.record = record
        outcome = self.attempt(seed)
        if not record or outcome.status == FAILED:
            return outcome, None
        model, truth = self.design.model, self.truth
        iterates = np.concatenate([model.relabelled(block.iterates, truth) for block in record])
        average = RunningAverage(self.settings, truth, runs=1)
        errors = np.full(iterates.shape, np.nan)
        with np.errstate(all="ignore"):
            for block in record:
                t, (part,) = average.errors(block._replace(iterates=block.iterates[None]))
                errors[t - 1] = part
            distance = np.linalg.norm(errors, axis=1)
        columns = {
            "t": np.concatenate([block.t for block in record]),
            "eta": np.concatenate([block.etas for block in record]),
            "distance": distance,
            "frozen": np.concatenate([block.frozen for block in record]),
        }
        for name, values in (("theta", iterates), ("theta_bar", truth + errors)):
            for param, column in zip(model.param_names, values.T, strict=True):
                columns[f"{name}[{param}]"] = column
        return outcome, columns
