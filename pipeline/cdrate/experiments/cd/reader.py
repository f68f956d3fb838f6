"""From the tables of a CD study to its design, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cdrate.cd.algorithm import AUTO, Algorithm, Options
from cdrate.cd.building_blocks import public_model
from cdrate.cd.methods import METHODS, MiniBatch
from cdrate.cd.optimizers import OPTIMIZERS, parse_optimizer
from cdrate.cd.own_method import parse_method
from cdrate.cd.schedules.reading import parse_schedule
from cdrate.experiments.cd.checks import check_design
from cdrate.experiments.cd.design import Design
from cdrate.experiments.cd.experiment import CdExperiment
from cdrate.experiments.cd.labels import PartLabels, count_axis, named_counts, start_axis
from cdrate.experiments.cd.settings import CdSection, GridSection, TheorySection
from cdrate.experiments.grid import Sweep, check_size, named, seed_axis, seeds_json
from cdrate.experiments.kind import Reading
from cdrate.experiments.parametric.datasets import Population, model_of_cell
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import Tables, section_in, under
from cdrate.inputs.settings.rules import is_rule
from cdrate.inputs.settings.section import table_in, together
from cdrate.kernels import KERNELS
from cdrate.kernels.reading import parse_kernel
from cdrate.store.attributes import Json
from cdrate.store.layout import Axis, Layout, Point

PARTS = ("method", "optimizer", "kernel")
# The first settings, whose meaning depends on the model.
OF_THE_MODEL = (*PARTS, "init")


def read(tables: Tables, root_seed: int, folder: Path) -> Reading:
    grid_table, cd_table = (table_in(tables, name, required=False) for name in ("grid", "cd"))
    # Settings with rules are read apart, and a plain value holds their place meanwhile.
    counts = {}
    for table, key, name in (
        (grid_table, "grid", "m"),
        (grid_table, "grid", "batch"),
        (grid_table, "grid", "site_updates"),
        (cd_table, "cd", "batch"),
        (cd_table, "cd", "site_updates"),
    ):
        given = table.get(name)
        entries = given if isinstance(given, list | tuple) else [given]
        if any(isinstance(entry, Mapping) for entry in entries):
            with under(f"{key}.{name}"):
                counts[name] = named_counts(given, partial(Algorithm.parse_value, name))
                if key == "cd" and not is_rule(given):
                    raise InputError(
                        "it takes one value or rule here; move it to [grid] to sweep several"
                    )
            table[name] = 1
    sweep = Sweep(Options, "cd", grid=grid_table, fixed=cd_table)
    with_schedules = {"schedules": {AUTO: {"auto": True}}, **tables}
    population, grid, cd, schedules, theory, *_ = together(
        lambda: Population.read(tables, root_seed, folder),
        lambda: sweep.others(grid_table, GridSection, "grid"),
        lambda: sweep.others(cd_table, CdSection, "cd"),
        lambda: named(with_schedules, "schedules", partial(parse_schedule, folder=folder)),
        lambda: section_in(tables, "theory", TheorySection, required=False),
        *(partial(sweep.axis, name) for name in sweep.names if name not in OF_THE_MODEL),
    )
    if population.model.default_start.any() and "init" not in grid_table:
        cd_table.setdefault("init", "default")
    if "kernel" not in grid_table and "kernels" not in tables:
        cd_table.setdefault("kernel", population.model.usual_kernel)
    model = population.model
    read_method = partial(parse_method, folder=folder, public_model=public_model)
    read_optimizer = partial(parse_optimizer, dimension=model.dimension, folder=folder)
    read_kernel = partial(parse_kernel, model=model, folder=folder)
    parts: dict[str, PartLabels[Any]] = {
        "method": PartLabels("method", tables, read_method, METHODS),
        "optimizer": PartLabels("optimizer", tables, read_optimizer, OPTIMIZERS),
        "kernel": PartLabels("kernel", tables, read_kernel, KERNELS),
    }
    for name, part in parts.items():
        if part.named and not sweep.given(name):
            sweep = replace(sweep, grid=sweep.grid | {name: list(part.named)})
    *part_axes, starts = together(
        *(partial(part.axis, sweep) for part in parts.values()), partial(start_axis, sweep, model)
    )
    if not all(method.is_one_pass for method in parts["method"].used.values()):
        for name, other in (("steps", "site_updates"), ("burn_in", "burn_in_fraction")):
            if not (sweep.given(name) or sweep.given(other)):
                cd_table[name] = AUTO
    definitions = {
        label: each.identity() if each else {"auto": True} for label, each in schedules.items()
    }
    plain_axes = (
        population.axis,
        *part_axes,
        starts,
        *(sweep.axis(name) for name in sweep.names if name not in OF_THE_MODEL),
        Axis("schedule", "learning-rate schedule", list(schedules), definitions=definitions),
        Axis("m", "transitions a step", grid.m),
        Axis("n", "sample size", grid.n),
        seed_axis(grid.seeds),
    )
    axes = tuple(
        count_axis(axis, counts[axis.name]) if axis.name in counts else axis for axis in plain_axes
    )
    check_size(axes)
    meanings = {name: each.used for name, each in parts.items()} | counts
    meanings |= {"schedule": schedules, "init": starts.definitions}
    design = Design(population, axes, meanings, list(counts), cd, theory)
    check_design(design, sweep)
    swept, unswept = _settings_of(axes)
    resolved = population.resolved | {"grid": swept, "schedules": definitions}
    resolved |= {"cd": unswept | dict(cd), "theory": dict(theory)}
    for each in parts.values():
        resolved |= each.resolved
    return Reading(partial(CdExperiment, design), resolved, partial(_predict, design))


def _predict(design: Design) -> Json:
    from cdrate.experiments.cd.predictions import predict

    CdExperiment(design).settled({})
    with under("schedules"):  # choosing an automatic one is all that can still fail
        return predict(design)


def _settings_of(axes: Sequence[Axis]) -> tuple[Tables, Tables]:
    """Return [grid] and [cd], as far as these axes give them."""
    grid: Tables = {}
    cd: Tables = {}
    for axis in axes:
        if axis.name in ("truth", "schedule", "seed") or axis.labels == [None]:
            continue
        values = [label if axis.name in PARTS else axis.meaning(label) for label in axis.labels]
        if not axis.shown:
            cd[axis.name] = values[0]
        elif axis.definitions and axis.name not in OF_THE_MODEL:  # numbers and rules, by name
            grid[axis.name] = dict(zip(axis.labels, values, strict=True))
        else:
            grid[axis.name] = values
    return grid | {"seeds": seeds_json(axes[-1].labels)}, cd


def tables_of_cell(layout: Layout, point: Point) -> Tables:
    grid, cd = _settings_of([replace(axis, labels=[point[axis.name]]) for axis in layout.axes])
    meanings = {axis.name: axis.meaning(point[axis.name]) for axis in layout.axes}
    tables = model_of_cell(layout, point, meanings.values())
    for name in filter(layout.has_axis, (*PARTS, "schedule")):
        tables[f"{name}s"] = {point[name]: meanings[name]}
    if point["batch"] != 1 and not METHODS[meanings["method"]].reads_batches:
        cd.pop("method", None)
        grid["method"] = [point["method"], MiniBatch.name]  # a batch needs a method that reads it
    return tables | {
        "grid": grid,
        "cd": layout.fixed["cd"] | cd,
        "theory": layout.fixed.get("theory", {}),
    }
