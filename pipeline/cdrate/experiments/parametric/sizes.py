"""Sweeping a model's size or its inverse temperature: one study for each value, side by side in one store."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import xarray as xr

from cdrate.experiments.grid import check_size, values_of
from cdrate.experiments.kind import Reading
from cdrate.experiments.parametric.datasets import THETA_TRUE, as_beta, model_tables
from cdrate.experiments.parametric.experiment import ParametricExperiment, Row
from cdrate.experiments.parametric.losses import PARAMETER
from cdrate.families import FAMILIES
from cdrate.families.reading import RandomTheta, size_keys, swept_keys
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import SettingError, Tables, under
from cdrate.inputs.settings.section import reworded, table_in
from cdrate.inputs.settings.values import as_list
from cdrate.rates.groups import label_text
from cdrate.store.attributes import Json
from cdrate.store.layout import NAME_OF, Axis, Point

MOST_SIZES = 64
Reader = Callable[[Tables, int, Path], Reading]
Sizes = tuple[float, ...]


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
        with _at_sizes(names, sizes):
            readings[sizes] = read(tables | {"model": one, "grid": rest}, root_seed, folder)
    given = table_in(tables, "truths") if "truths" in tables else {"theta": model["theta"]}
    truths = {label: _as_given(theta) for label, theta in given.items()}
    # The model as the store knows it: without its sizes, but with any beta, as those truths do not show it.
    largest = readings[max(readings)].resolved
    swept = (*names, *(("rows", "cols") if "side" in names else ()), "theta")
    shared = {key: value for key, value in largest["model"].items() if key not in swept}
    if "beta" in model:
        shared["beta"] = as_beta(model["beta"])
    resolved = largest | model_tables({"model": shared}, truths, "truths" in tables)
    resolved["grid"] = {axis.name: list(axis.labels) for axis in axes} | largest["grid"]

    def build() -> SizedExperiment:
        parts = {
            sizes: cast(ParametricExperiment, each.build()) for sizes, each in readings.items()
        }
        return SizedExperiment(axes, shared, truths, parts)

    return Reading(build, resolved, partial(_predict, names, readings))


def _at_sizes(names: Sequence[str], sizes: Sizes) -> AbstractContextManager[None]:
    """Say at which sizes a problem was found."""
    text = label_text(dict(zip(names, sizes, strict=True)))
    return reworded(lambda key, problem: (key, f"with {text}, {problem}"))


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


def _predict(names: Sequence[str], readings: dict[Sizes, Reading]) -> Json:
    theory: Json = {}
    groups = []
    warnings: dict[str, list[str]] = {}  # with the sizes that each is about
    for sizes, reading in readings.items():
        assert reading.predict is not None
        theory = reading.predict()
        labels = dict(zip(names, sizes, strict=True))
        groups += [group | {"key": labels | group["key"]} for group in theory["groups"]]
        for text in theory["warnings"]:
            warnings.setdefault(text, []).append(label_text(labels))
    texts = [
        text if len(some) == len(readings) else f"{'; '.join(some)}: {text}"
        for text, some in warnings.items()
    ]
    return theory | {"groups": groups, "warnings": texts}


class SizedExperiment(ParametricExperiment):
    """Each cell holds its own theta_true. Parameters that its model lacks are NaN."""

    def __init__(
        self,
        sizes: list[Axis],
        model: Tables,
        truths: Tables,
        parts: dict[Sizes, ParametricExperiment],
    ) -> None:
        """`truths` are as the study gives them, which is the same at every size. The largest part is last."""
        self.sweep = (sizes, model, truths)
        self.names = [axis.name for axis in sizes]
        self.parts = parts
        layouts = [part.layout for part in self.parts.values()]
        largest = layouts[-1]
        axes = [
            replace(axis, definitions=truths) if axis.name == "truth" else axis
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
        layout = replace(
            largest,
            fixed=largest.fixed | {"model": model},
            axes=(*sizes, *axes),
            inner=tuple(inner.values()),
            variables=(THETA_TRUE, *variables.values()),
            spelled_out={},
            choices={key: run for layout in layouts for key, run in layout.choices.items()},
        )
        check_size(layout.axes)
        last = parts[max(parts)]
        super().__init__(last.population, layout, last.callbacks)

    def settled(self, choices: Json) -> Self:
        parts = {}
        for sizes, part in self.parts.items():
            with _at_sizes(self.names, sizes):
                parts[sizes] = part.settled(choices)
        return type(self)(*self.sweep, parts)

    def takes_any_label(self, axis: Axis) -> bool:
        return axis.numeric and axis.name not in self.names

    def part(self, point: Point) -> ParametricExperiment:
        return self.parts[tuple(point[name] for name in self.names)]

    def row(self, point: Point) -> Row:
        row = self.part(point).row(point)
        row.layout = self.layout
        return row

    def cost(self, point: Point) -> float:
        return self.part(point).cost(point)

    def pilot_cost(self, point: Point) -> float:
        return self.part(point).pilot_cost(point)

    def pilot(self, point: Point) -> float:
        return self.part(point).pilot(point)

    def seeds_at_once(self, row: Point) -> int:
        return self.part(row).seeds_at_once(row)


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
