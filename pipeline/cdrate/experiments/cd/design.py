"""A CD study after validation: its objects by label, and the settings that each cell resolves to."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cdrate.experiments.cd.run.boundary import Boundary
from cdrate.experiments.cd.run.settings import RunSettings
from cdrate.experiments.cd.schedules.contract import Schedule
from cdrate.experiments.cd.theory.autoschedule import auto_schedule
from cdrate.experiments.cd.theory.constants import Constants, theorem_constants
from cdrate.families.contract import DiscreteModel, Model
from cdrate.families.sampling import Sampler
from cdrate.foundation.arrays import Floats
from cdrate.kernels import AnyKernel
from cdrate.store.layout import Axis, Point


def horizon(method: str, steps: int | None, steps_power: float, batch: int, n: int) -> int:
    """Online CD makes one pass. Otherwise T = steps n^steps_power."""
    if method == "online":
        return n // batch
    assert steps is not None
    return math.ceil(round(steps * n**steps_power, 6))


@dataclass(eq=False)
class Design:
    model: Model
    root_seed: int
    axes: tuple[Axis, ...]
    truths: dict[str, Floats]
    kernels: dict[str, AnyKernel]
    schedules: dict[str, Schedule | None]  # None: chosen from the model
    starts: dict[str, Floats]  # for the labels of `init` that are vectors
    limits: bool
    gamma: float
    beta: float
    diagnose: bool
    # Filled on the driver, so that workers do not repeat the searches.
    known: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def axis(self, name: str) -> Axis:
        return next(axis for axis in self.axes if axis.name == name)

    def sampler(self, truth: str) -> Sampler:
        if (key := ("sampler", truth)) not in self.known:
            self.known[key] = Sampler.choose(self.model, self.truths[truth])
        return self.known[key]

    def constants(self, point: Point) -> Constants:
        assert isinstance(self.model, DiscreteModel)
        if (key := ("constants", point["truth"], point["kernel"], point["radius"])) not in self.known:
            truth, kernel = self.truths[point["truth"]], self.kernels[point["kernel"]]
            self.known[key] = theorem_constants(self.model, kernel, truth, point["radius"])
        return self.known[key]

    def population_start(self, point: Point) -> Floats:
        """theta_0 at n = infinity, where the MLE is the truth."""
        if point["init"] in ("truth", "mle"):
            return self.truths[point["truth"]]
        return self.starts.get(point["init"], np.zeros(self.model.dimension))

    def chosen_schedule(self, point: Point) -> Schedule:
        key = ("auto", *(point[name] for name in ("truth", "kernel", "m", "method", "init")))
        if key not in self.known:
            kernel, sampler = self.kernels[point["kernel"]], self.sampler(point["truth"])
            self.known[key] = auto_schedule(kernel, point["m"], point["method"], sampler, self.population_start(point))
        return self.known[key]

    def settings(self, point: Point) -> RunSettings:
        steps = horizon(point["method"], point["steps"], point["steps_power"], point["batch"], point["n"])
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
