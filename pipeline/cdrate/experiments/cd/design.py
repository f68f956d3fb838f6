"""A CD study after validation: its objects by label, and the settings that each cell resolves to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdrate.experiments.cd.run.boundary import Boundary
from cdrate.experiments.cd.run.settings import RunSettings
from cdrate.experiments.cd.schedules.contract import Schedule
from cdrate.experiments.cd.schedules.power import Power
from cdrate.experiments.cd.settings import CdSection, TheorySection
from cdrate.experiments.cd.theory.autoschedule import auto_schedule
from cdrate.experiments.cd.theory.constants import Constants, theorem_constants
from cdrate.experiments.datasets import Population
from cdrate.families.contract import Model
from cdrate.foundation.arrays import Floats
from cdrate.kernels.contract import Kernel
from cdrate.store.layout import Axis, Point


def horizon(method: str, steps: int | None, steps_power: float, batch: int, n: int) -> int:
    """Online CD makes one pass. Otherwise T = steps n^steps_power."""
    if method == "online":
        return n // batch
    assert steps is not None
    return math.ceil(round(steps * n**steps_power, 6))


@dataclass(eq=False)
class Design:
    population: Population
    axes: tuple[Axis, ...]
    kernels: dict[str, Kernel]
    schedules: dict[str, Schedule | None]  # None: chosen from the model
    starts: dict[str, Floats]  # for the labels of `init` that are vectors
    cd: CdSection
    theory: TheorySection
    # Filled on the driver, so that workers do not repeat the searches.
    found_constants: dict[tuple[Any, ...], Constants] = field(default_factory=dict)
    chosen_schedules: dict[tuple[Any, ...], Power] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.population.model

    @property
    def truths(self) -> dict[str, Floats]:
        return self.population.truths

    def axis(self, name: str) -> Axis:
        return next(axis for axis in self.axes if axis.name == name)

    @property
    def labels(self) -> dict[str, Sequence[Any]]:
        return {axis.name: axis.labels for axis in self.axes}

    def horizons(self) -> tuple[int, int]:
        """The steps of the shortest and the longest run."""
        labels = self.labels
        steps, power, batch, n = (labels[name] for name in ("steps", "steps_power", "batch", "n"))
        shortest = min(
            horizon(method, steps[0], power[0], batch[-1], n[0]) for method in labels["method"]
        )
        longest = max(
            horizon(method, steps[-1], power[-1], batch[0], n[-1]) for method in labels["method"]
        )
        return shortest, longest

    def has_matrices(self, kernel: str) -> bool:
        return self.model.enumerable and self.kernels[kernel].factors is not None

    def constants(self, point: Point) -> Constants:
        key = (point["truth"], point["kernel"], point["radius"])
        if key not in self.found_constants:
            kernel = self.kernels[point["kernel"]]
            self.found_constants[key] = theorem_constants(
                self.model, kernel, self.truths[point["truth"]], point["radius"]
            )
        return self.found_constants[key]

    def population_start(self, point: Point) -> Floats:
        """theta_0 at n = infinity, where the MLE is the truth."""
        if point["init"] in ("truth", "mle"):
            return self.truths[point["truth"]]
        return self.starts.get(point["init"], np.zeros(self.model.dimension))

    def chosen_schedule(self, point: Point) -> Power:
        key = tuple(point[name] for name in ("truth", "kernel", "m", "method", "init"))
        if key not in self.chosen_schedules:
            self.chosen_schedules[key] = auto_schedule(
                self.kernels[point["kernel"]],
                point["m"],
                point["method"],
                self.population.sampler(point["truth"]),
                self.population_start(point),
            )
        return self.chosen_schedules[key]

    def settings(self, point: Point) -> RunSettings:
        steps = horizon(
            point["method"], point["steps"], point["steps_power"], point["batch"], point["n"]
        )
        return RunSettings(
            model=self.model,
            kernel=self.kernels[point["kernel"]],
            m=point["m"],
            schedule=self.schedules[point["schedule"]] or self.chosen_schedule(point),
            steps=steps,
            burn_in=max(point["burn_in"], math.floor(point["burn_in_fraction"] * steps)),
            boundary=Boundary.of(self.model, point["boundary"], point["radius"]),
            method=point["method"],
            batch=point["batch"],
            weighted=point["averaging"] == "weighted",
        )
