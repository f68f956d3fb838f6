"""Sweeping a model's size or its inverse temperature: one study for each value, side by side in one store."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import xarray as xr

from cdrate.engine.experiment import Experiment, Outcome, Outcomes
from cdrate.experiments.grid import check_size, values_of
from cdrate.experiments.kind import Reading
from cdrate.experiments.parametric.datasets import THETA_TRUE, Population, as_beta, model_tables
from cdrate.experiments.parametric.losses import PARAMETER
from cdrate.families import FAMILIES
from cdrate.families.reading import RandomTheta, size_keys, swept_keys
from cdrate.foundation.arrays import Array
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import SettingError, Tables, under
from cdrate.inputs.settings.section import Problem, reworded, table_in
from cdrate.inputs.settings.values import as_list
from cdrate.rates.groups import label_text
from cdrate.store.attributes import Json
from cdrate.store.layout import NAME_OF, Axis, Point, Values

MOST_SIZES = 64
Reader = Callable[[Tables, int, Path], Reading]
Sizes = tuple[float, ...]
Result = TypeVar("Result", Outcome, Outcomes)


def read_with_sizes(read: Reader, tables: Tables, root_seed: int, folder: Path) -> Reading:
    """`read` reads a study of one size."""
    model, grid = (table_in(tables, name, required=False) for name in ("model", "grid"))
    names = [name for name in swept_keys(model) if name in grid]
    if not names:
        return read(tables, root_seed, folder)
    axes = [_size_axis(name, model, grid[name]) for name in names]
    if "data" in tables or math.prod(map(len, axes)) > MOST_SIZES:
        problem = (
            "[data] fixes the law"
            if "data" in tables
            else f"over {MOST_SIZES} models are past the limit"
        )
        raise SettingError(
            f"grid.{names[0]}", f"{problem}; give one value under [model], or fewer of them"
        )
    rest = {key: value for key, value in grid.items() if key not in names}
    readings = {}
    for sizes in itertools.product(*(axis.labels for axis in axes)):
        one = model | dict(zip(names, sizes, strict=True))
        with reworded(partial(_at_sizes, _text(names, sizes))):
            readings[sizes] = read(tables | {"model": one, "grid": rest}, root_seed, folder)
    given = table_in(tables, "truths") if "truths" in tables else {"theta": model["theta"]}
    truths = {label: _as_given(theta) for label, theta in given.items()}
    sweep = SizeSweep(
        tuple(axes), readings, truths, {"beta": as_beta(model["beta"])} if "beta" in model else {}
    )
    return Reading(sweep.build, sweep.resolved, sweep.predict, population=sweep.population)


def _at_sizes(sizes: str, key: str, problem: str) -> Problem:
    return key, f"with {sizes}, {problem}"


def _size_axis(name: str, model: Tables, given: object) -> Axis:
    with under(f"grid.{name}"):
        if name in model:
            raise InputError("it is set under [model] too; keep one of the two")
        if name == "beta":
            return Axis(
                name,
                "inverse temperature, which multiplies theta*",
                sorted(values_of(given, as_beta)),
            )
        key = "rows" if name == "side" else name
        sizes = values_of(given, partial(FAMILIES[model["family"]].parse_value, key))
    return Axis(name, f"the model's {name}", sorted(sizes))


def _as_given(theta: Any) -> Any:
    if isinstance(theta, Mapping):
        return dict(RandomTheta.parse(theta))
    return [float(value) for value in as_list(theta)]


def _text(names: Sequence[str], sizes: Sizes) -> str:
    return label_text(dict(zip(names, sizes, strict=True)))


@dataclass(frozen=True, eq=False)
class SizeSweep:
    axes: tuple[Axis, ...]
    readings: dict[Sizes, Reading]  # the largest last
    truths: Tables  # as the study gives them, which is the same at every size
    scale: Tables  # a beta that is not swept, as the truths above do not show it

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    def without_sizes(self, model: Tables) -> Tables:
        swept = (*self.names, *(("rows", "cols") if "side" in self.names else ()), "theta")
        return {key: value for key, value in model.items() if key not in swept} | self.scale

    @property
    def resolved(self) -> Tables:
        tables = self.readings[max(self.readings)].resolved
        fixed = {"model": self.without_sizes(tables["model"])}
        grid = {axis.name: list(axis.labels) for axis in self.axes} | tables["grid"]
        return tables | model_tables(fixed, self.truths, "truths" in tables) | {"grid": grid}

    def build(self) -> "SizedExperiment":
        return SizedExperiment(self, {sizes: each.build() for sizes, each in self.readings.items()})

    def population(self, labels: Point) -> Population:
        reading = self.readings[tuple(labels[name] for name in self.names)]
        assert reading.population is not None
        return reading.population(labels)

    def predict(self) -> Json:
        theory: Json = {}
        groups = []
        warnings: dict[str, list[Sizes]] = {}
        for sizes, reading in self.readings.items():
            assert reading.predict is not None
            theory = reading.predict()
            labels = dict(zip(self.names, sizes, strict=True))
            groups += [group | {"key": labels | group["key"]} for group in theory["groups"]]
            for text in theory["warnings"]:
                warnings.setdefault(text, []).append(sizes)
        texts = [
            text
            if len(some) == len(self.readings)
            else f"{'; '.join(_text(self.names, each) for each in some)}: {text}"
            for text, some in warnings.items()
        ]
        return theory | {"groups": groups, "warnings": texts}


class SizedExperiment(Experiment):
    """Each cell holds its own theta_true. Parameters that its model lacks are NaN."""

    def __init__(self, sweep: SizeSweep, parts: dict[Sizes, Experiment]) -> None:
        self.sweep = replace(sweep, readings={})  # which need not travel to the workers
        self.names = sweep.names
        self.parts = parts
        self.runs_alone = any(part.runs_alone for part in self.parts.values())
        self.may_run_in_driver = all(part.may_run_in_driver for part in self.parts.values())
        self.user_files = next(iter(self.parts.values())).user_files
        self.threads = max(part.threads for part in self.parts.values())
        self.note = "; ".join({part.note: None for part in self.parts.values() if part.note})
        layouts = [part.layout for part in self.parts.values()]
        largest = layouts[-1]
        axes = [
            replace(axis, definitions=sweep.truths) if axis.name == "truth" else axis
            for axis in largest.axes
        ]
        variables = {variable.name: variable for layout in layouts for variable in layout.variables}
        inner = {
            axis.name: max((each.axis(axis.name) for each in layouts), key=len)
            for axis in largest.inner
        }
        if _parameters_follow(largest.fixed["model"], self.names):
            # Positions in place of names, so that a larger size can be added later.
            inner[PARAMETER] = Axis(
                PARAMETER, "position in theta", list(range(len(inner[PARAMETER])))
            )
        self.layout = replace(
            largest,
            fixed=largest.fixed | {"model": sweep.without_sizes(largest.fixed["model"])},
            axes=(*sweep.axes, *axes),
            inner=tuple(inner.values()),
            variables=(THETA_TRUE, *variables.values()),
            spelled_out={},
            choices={key: run for layout in layouts for key, run in layout.choices.items()},
        )
        check_size(self.layout.axes)

    def settled(self, choices: Json) -> Self:
        parts = {}
        for sizes, part in self.parts.items():
            with reworded(partial(_at_sizes, _text(self.names, sizes))):
                parts[sizes] = part.settled(choices)
        return type(self)(self.sweep, parts)

    def with_stream_code(self, stream_code: dict[str, str]) -> Self:
        keyed = super().with_stream_code(stream_code)
        keyed.parts = {
            sizes: part.with_stream_code(stream_code) for sizes, part in self.parts.items()
        }
        return keyed

    def takes_any_label(self, axis: Axis) -> bool:
        return axis.numeric and axis.name not in self.names

    def debug(self, point: Point) -> Outcome:
        part, own = self._part(point)
        return part.debug(own)

    def _part(self, point: Point) -> tuple[Experiment, Point]:
        own = {name: label for name, label in point.items() if name not in self.names}
        return self.parts[tuple(point[name] for name in self.names)], own

    def cost(self, point: Point) -> float:
        part, own = self._part(point)
        return part.cost(own)

    def pilot_cost(self, point: Point) -> float:
        part, own = self._part(point)
        return part.pilot_cost(own)

    def pilot(self, point: Point) -> float:
        part, own = self._part(point)
        return part.pilot(own)

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        part, own = self._part(point)
        return self._padded(part, own, part.compute(own, earlier))

    def seeds_at_once(self, row: Point) -> int:
        part, own = self._part(row)
        return part.seeds_at_once(own)

    def compute_seeds(self, row: Point, seeds: Sequence[int]) -> Iterator[Outcome] | Outcomes:
        part, own = self._part(row)
        outcomes = part.compute_seeds(own, seeds)
        if isinstance(outcomes, Outcomes):
            return self._padded(part, own, outcomes, (len(seeds),))
        return (self._padded(part, own, outcome) for outcome in outcomes)

    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array] | None]:
        part, own = self._part(point)
        outcome, steps = part.trajectory(own)
        return self._padded(part, own, outcome), steps

    def _padded(
        self, part: Experiment, point: Point, outcome: Result, seeds: tuple[int, ...] = ()
    ) -> Result:
        """`seeds` is the shape of the leading axis that several seeds' values have."""
        truth = part.layout.axis("truth").meaning(point["truth"])
        values = outcome.values | {THETA_TRUE.name: np.broadcast_to(truth, (*seeds, len(truth)))}
        for variable in self.layout.variables:
            if variable.dims and variable.name in values:
                own, padded = values[variable.name], self.layout.blank(variable, seeds)
                padded[..., : own.shape[-1]] = own
                values[variable.name] = padded
        return outcome._replace(values=values)


def _parameters_follow(model: Tables, names: list[str]) -> bool:
    names = [name for name in names if name in size_keys(model)]
    if not names:
        return False
    family = FAMILIES[model["family"]]
    keys = {key: value for key, value in model.items() if key not in ("family", "edges")}
    small, large = (family.parse(keys | dict.fromkeys(names, size)) for size in (3, 4))
    return small.dimension != large.dimension


def with_parameter_names(dataset: xr.Dataset, model: Tables) -> xr.Dataset:
    """Add a coordinate that names each size's parameters. It is empty where a size has none."""
    swept = [name for name in size_keys(model) if name not in model]
    if PARAMETER + NAME_OF in dataset.coords or not set(swept) <= set(dataset.coords):
        return dataset
    keys = {key: value for key, value in model.items() if key not in ("family", "beta")}

    @functools.cache
    def names_at(*sizes: int) -> list[str]:
        return (
            FAMILIES[model["family"]].parse(keys | dict(zip(swept, sizes, strict=True))).param_names
        )

    def name_of(position: int, *sizes: int) -> str:
        names = names_at(*map(int, sizes))
        return names[position] if position < len(names) else ""

    coordinates = [dataset[name].variable.to_base_variable() for name in (PARAMETER, *swept)]
    names = xr.apply_ufunc(np.vectorize(name_of, otypes=[object]), *coordinates, keep_attrs=False)
    return dataset.assign_coords({PARAMETER + NAME_OF: names.transpose(..., *coordinates[0].dims)})
