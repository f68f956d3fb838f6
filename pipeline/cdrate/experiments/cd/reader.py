"""The tables of a CD study: [model], [truths], [grid], [schedules], [cd] and [theory]."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cdrate.experiments.cd.checks import MAX_M, MAX_N, MAX_STEPS, check_design
from cdrate.experiments.cd.design import Design
from cdrate.experiments.cd.experiment import CdExperiment
from cdrate.experiments.cd.run.boundary import RULES
from cdrate.experiments.cd.run.settings import BATCHED_METHODS, METHODS
from cdrate.experiments.cd.schedules.reading import parse_kernel, parse_model, parse_schedule, parse_vector
from cdrate.experiments.grid import Declared, Sweepable, check_size, named, section, seed_axis, seeds_json, values_of
from cdrate.families.contract import Model
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import digest
from cdrate.inputs.settings import (
    Flag,
    Section,
    SettingError,
    as_flag,
    as_whole,
    check_keys,
    in_range,
    real,
    take,
    under,
    word,
)
from cdrate.kernels import KERNELS, AnyKernel
from cdrate.store.layout import Axis, Layout, Point

TABLES = ("model", "truths", "grid", "schedules", "cd", "theory", "precision")


class TheorySection(Section):
    gamma: Annotated[float, real(above=0, below=0.5)] = 0.25
    beta: Annotated[float, real(above=1, most=1e6)] = 2.0
    diagnose: Flag = False


class Settings(Sweepable):
    """The [cd] settings, and the objects behind their labels."""

    def __init__(self, model: Model, folder: Path, cd: dict[str, Any], grid: dict[str, Any]) -> None:
        self.model, self.folder = model, folder
        self.kernels: dict[str, AnyKernel] = {}
        self.starts: dict[str, Floats] = {}
        declared: Declared = {
            "method": ("learning method", "cd", partial(word, options=METHODS)),
            "kernel": ("transition kernel", "gibbs-random", self._kernel),
            "init": ("starting point", "zeros", self._start),
            "boundary": ("rule at the boundary", "none", partial(word, options=RULES)),
            "radius": ("radius of Theta", None, partial(in_range, above=0, most=1e6)),
            "averaging": (
                "weights of the average",
                "weighted",
                partial(word, options=("weighted", "uniform")),
            ),
            "batch": ("data in a batch", 1, partial(as_whole, low=1, high=10**6)),
            "steps": ("number of steps", None, partial(as_whole, low=1, high=MAX_STEPS)),
            "steps_power": ("power of n that multiplies the steps", 0.0, partial(in_range, least=0, most=2)),
            "burn_in": ("first averaged step", 0, partial(as_whole, low=0, high=MAX_STEPS)),
            "burn_in_fraction": ("burn-in as a share of the steps", 0.0, partial(in_range, least=0, below=1)),
        }
        super().__init__("cd", cd, grid, declared)

    def defined_axis(self, name: str) -> Axis:
        axis = self.axis(name, takes_vector=name == "init")
        definitions: dict[str, dict[str, Any]] = {
            "kernel": {label: kernel.identity() for label, kernel in self.kernels.items() if label not in KERNELS},
            "init": {label: vector.tolist() for label, vector in self.starts.items()},
        }
        return replace(axis, definitions=definitions.get(name, {}))

    def _kernel(self, given: object) -> str:
        kernel = parse_kernel(given, self.model, self.folder)
        built_in = KERNELS.get(kernel.name) is kernel
        label = kernel.name if built_in or "kernel" in self.grid else "custom"
        if label in KERNELS and not built_in:
            label += " (custom)"
        self.kernels[label] = kernel
        return label

    def _start(self, given: object) -> str:
        if isinstance(given, str):
            return word(given, ("zeros", "truth", "mle"))
        vector = parse_vector(given, self.model)
        label = json.dumps(vector.tolist())
        label = label if len(label) <= 60 else f"{label[:40]}... {digest(label)[:12]}"
        self.starts[label] = vector
        return label


def build(table: dict[str, Any], root_seed: int, folder: Path) -> tuple[CdExperiment, dict[str, Any]]:
    """The experiment, and the study with every default filled in."""
    entries, grid, cd = section(table, "model"), section(table, "grid"), section(table, "cd", required=False)
    with under("model"):
        model = parse_model(entries, folder)
    truths = _truths(table, entries, model)
    settings = Settings(model, folder, cd, grid)
    with under("cd"):
        check_keys(cd, [*settings.declared, "limits"])
        with under("limits"):
            limits = as_flag(cd.get("limits", True))
    with under("grid"):
        check_keys(grid, ["n", "m", "seeds", *settings.declared])
        sizes, transitions = (
            _counts(grid, "n", "n = [100, 1000, 10000]", MAX_N),
            _counts(grid, "m", "m = [1]", MAX_M),
        )
        seeds = take(grid, "seeds", "seeds = 200")
    schedules = named(table, "schedules", partial(parse_schedule, folder=folder))
    with under("theory"):
        theory = TheorySection.parse(table.get("theory", {}))
    definitions = {label: each.identity() if each else {"auto": True} for label, each in schedules.items()}
    axes = (
        Axis(
            "truth",
            "true parameter",
            list(truths),
            "truths" in table,
            {k: v.tolist() for k, v in truths.items()},
        ),
        *map(settings.defined_axis, settings.declared),
        Axis("schedule", "learning-rate schedule", list(schedules), definitions=definitions),
        Axis("m", "transitions a step", transitions),
        Axis("n", "sample size", sizes),
        seed_axis(seeds),
    )
    check_size(axes)
    design = Design(
        model, root_seed, axes, truths, settings.kernels, schedules, settings.starts, limits, **dict(theory)
    )
    check_design(design, settings.key, settings.given)
    return CdExperiment(design), _resolved(design, theory)


def _truths(table: dict[str, Any], entries: dict[str, Any], model: Model) -> dict[str, Floats]:
    if "truths" in table:
        if "theta" in entries:
            raise SettingError("model.theta", "[truths] is given too; keep one of the two")
        return named(table, "truths", partial(parse_vector, model=model))
    with under("model"):
        theta = take(entries, "theta", f"theta = [...] with {model.dimension} values")
        with under("theta"):
            return {"theta": parse_vector(theta, model)}


def _counts(grid: dict[str, Any], name: str, example: str, most: int) -> list[int]:
    given = take(grid, name, example)
    with under(name):
        return sorted(values_of(given, partial(as_whole, low=1, high=most)))


def _resolved(design: Design, theory: TheorySection) -> dict[str, Any]:
    truth, schedule, seed = (design.axis(name) for name in ("truth", "schedule", "seed"))
    settings = [axis for axis in design.axes if axis not in (truth, schedule, seed)]

    def spelled(label: Any) -> Any:
        return design.starts[label].tolist() if label in design.starts else label

    return {
        "model": design.model.identity() | ({} if truth.shown else {"theta": truth.definitions["theta"]}),
        **({"truths": truth.definitions} if truth.shown else {}),
        "grid": {axis.name: [*map(spelled, axis.labels)] for axis in settings if axis.shown}
        | {"seeds": seeds_json(seed)},
        "schedules": schedule.definitions,
        "cd": {axis.name: spelled(axis.labels[0]) for axis in settings if not axis.shown and axis.labels != [None]}
        | {"limits": design.limits},
        "theory": dict(theory),
    }


def tables_of_cell(layout: Layout, resolved: dict[str, Any], point: Point) -> dict[str, Any]:
    meanings = {axis.name: axis.definitions.get(point[axis.name], point[axis.name]) for axis in layout.axes}
    if any(isinstance(part, dict) and "code" in part for part in (layout.fixed["model"], *meanings.values())):
        raise InputError("this cell uses code of its own, which a store never holds; name the study with --study")
    truth, schedule, seed = (meanings.pop(name) for name in ("truth", "schedule", "seed"))
    given = {name: value for name, value in meanings.items() if value is not None}
    grid = {name: [value] for name, value in given.items() if name in layout.dims}
    if point["batch"] > 1 and point["method"] not in BATCHED_METHODS:  # a batch needs a method that reads it
        grid["method"] = [point["method"], "minibatch"]
    named_truth = layout.axis("truth").shown
    return {
        "model": layout.fixed["model"] | ({} if named_truth else {"theta": truth}),
        **({"truths": {point["truth"]: truth}} if named_truth else {}),
        "grid": grid | {"seeds": [seed]},
        "schedules": {point["schedule"]: schedule},
        "cd": layout.fixed["cd"] | {name: value for name, value in given.items() if name not in grid},
        "theory": layout.fixed.get("theory", {}),
    }
