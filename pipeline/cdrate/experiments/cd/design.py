"""A CD study after validation: its objects by label, and the settings that each cell resolves to."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdrate.cd.methods import LearningMethod
from cdrate.cd.optimizers import Optimizer
from cdrate.cd.run.boundary import Boundary
from cdrate.cd.run.settings import RunSettings, step_site_updates
from cdrate.cd.schedules.built_in import Power
from cdrate.cd.schedules.contract import Schedule
from cdrate.cd.theory.autoschedule import auto_schedule, for_optimizer
from cdrate.cd.theory.constants import Constants, theorem_constants
from cdrate.cd.theory.targets import target_of
from cdrate.experiments.cd.settings import CdSection, TheorySection
from cdrate.experiments.parametric.datasets import Population
from cdrate.families import FamilyModel
from cdrate.foundation.arrays import Floats
from cdrate.foundation.streams import digest
from cdrate.inputs.code.callbacks import Callback
from cdrate.inputs.settings.rules import Rule, at_size, count_at
from cdrate.kernels import MarkovKernel
from cdrate.store.layout import Axis, Point


@dataclass(eq=False)
class Design:
    population: Population
    axes: tuple[Axis, ...]
    methods: dict[str, LearningMethod]
    optimizers: dict[str, Optimizer]
    kernels: dict[str, MarkovKernel]
    schedules: dict[str, Schedule | None]  # None: chosen from the model
    starts: dict[str, Floats]  # for the labels of `init` that are vectors
    counts: dict[str, dict[str, int | Rule]]  # for `m` and `batch`, where their labels are names
    cd: CdSection
    theory: TheorySection
    # Filled on the driver, so that workers do not repeat the searches.
    found_constants: dict[tuple[Any, ...], Constants] = field(default_factory=dict)
    chosen_schedules: dict[tuple[Any, ...], Power] = field(default_factory=dict)
    targets: dict[str, Floats] = field(default_factory=dict)

    @property
    def model(self) -> FamilyModel:
        return self.population.model

    @property
    def truths(self) -> dict[str, Floats]:
        return self.population.truths

    def axis(self, name: str) -> Axis:
        return next(axis for axis in self.axes if axis.name == name)

    @property
    def labels(self) -> dict[str, Sequence[Any]]:
        return {axis.name: axis.labels for axis in self.axes}

    def count(self, name: str, label: Any, n: int) -> int:
        """The value of `m` or `batch` at one n."""
        return count_at(self.counts[name][label], n) if name in self.counts else label

    def count_range(self, name: str, n: int) -> tuple[int, int]:
        values = [self.count(name, label, n) for label in self.labels[name]]
        return min(values), max(values)

    def _horizon(self, point: Point) -> int:
        n, method, steps = point["n"], self.methods[point["method"]], point["steps"]
        batch = self.count("batch", point["batch"], n)
        if point["site_updates"] is not None:
            kernel, m = self._chain(point)
            steps = point["site_updates"] / step_site_updates(
                self.model, kernel, method, m, batch, n
            )
        return method.horizon(steps, point["steps_power"], batch, n)

    def horizons(self) -> tuple[int, int]:
        """The steps of the shortest and the longest run."""
        names = ["method", "batch", "steps", "site_updates", "steps_power", "n"]
        if self.labels["site_updates"] != [None]:
            names += ["kernel", "m"]
        # The horizon is monotone in each number, unless a rule ties another setting to n.
        choices = [
            (axis.labels[0], axis.labels[-1])
            if axis.numeric and not (axis.name == "n" and self.counts)
            else axis.labels
            for axis in map(self.axis, names)
        ]
        found = [
            self._horizon(dict(zip(names, each, strict=True)))
            for each in itertools.product(*choices)
        ]
        return min(found), max(found)

    @property
    def callbacks(self) -> list[Callback]:
        parts: tuple[Any, ...] = (
            *self.methods.values(),
            *self.optimizers.values(),
            *self.kernels.values(),
        )
        return [callback for part in parts for callback in part.callbacks]

    def has_matrices(self, kernel: str) -> bool:
        model = self.model
        return (
            model.tables.enumerable
            and not model.latent
            and self.kernels[kernel].factors is not None
        )

    @property
    def has_targets(self) -> bool:
        """Whether some estimator here may tend to another point than theta*."""
        all_keep_it = all(kernel.keeps_the_law for kernel in self.kernels.values())
        return self.population.outside is not None or not all_keep_it

    def _chain(self, point: Point) -> tuple[MarkovKernel, int]:
        n = point["n"]
        return at_size(self.kernels[point["kernel"]], n), self.count("m", point["m"], n)

    def _estimator(self, point: Point) -> str:
        kernel, m = self._chain(point)
        return digest(point["truth"], kernel.identity(), m, point["method"])

    def constants(self, point: Point) -> Constants:
        kernel, _ = self._chain(point)
        key = (point["truth"], digest(kernel.identity()), point["radius"])
        if key not in self.found_constants:
            truth = self.truths[point["truth"]]
            self.found_constants[key] = theorem_constants(
                self.model, kernel, truth, point["radius"]
            )
        return self.found_constants[key]

    def target(self, point: Point) -> Floats:
        """Where the cell's estimator goes as n grows, its other settings held. NaN if that is unknown."""
        key = self._estimator(point)
        if key not in self.targets:
            kernel, m = self._chain(point)
            self.targets[key] = target_of(
                kernel, m, self.methods[point["method"]], self.population.sampler(point["truth"])
            )
        return self.targets[key]

    def population_start(self, point: Point) -> Floats:
        """theta_0 at n = infinity, where the MLE is the truth."""
        if point["init"] in ("truth", "mle"):
            return self.truths[point["truth"]]
        if point["init"] == "default":
            return self.model.default_start
        return self.starts.get(point["init"], np.zeros(self.model.dimension))

    def chosen_schedule(self, point: Point) -> Power:
        key = (self._estimator(point), point["init"])
        if key not in self.chosen_schedules:
            kernel, m = self._chain(point)
            sampler = self.population.sampler(point["truth"])
            start = self.population_start(point)
            self.chosen_schedules[key] = auto_schedule(
                kernel,
                m,
                self.methods[point["method"]],
                sampler,
                start,
                whole_jacobian=sampler.version == 1,
            )
        return for_optimizer(self.chosen_schedules[key], self.optimizers[point["optimizer"]])

    def settings(self, point: Point) -> RunSettings:
        n = point["n"]
        kernel, m = self._chain(point)
        batch = self.count("batch", point["batch"], n)
        steps = self._horizon(point)
        schedule = self.schedules[point["schedule"]] or self.chosen_schedule(point)
        return RunSettings(
            model=self.model,
            kernel=kernel,
            m=m,
            schedule=schedule.resolved(n, kernel.step_size),
            steps=steps,
            burn_in=max(point["burn_in"], math.floor(point["burn_in_fraction"] * steps)),
            boundary=Boundary.of(self.model, point["boundary"], point["radius"]),
            method=self.methods[point["method"]],
            batch=batch,
            weighted=point["averaging"] == "weighted",
            optimizer=self.optimizers[point["optimizer"]],
        )
