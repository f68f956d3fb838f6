"""A CD study as the engine sees it: its layout, and how its cells are grouped and users' code is isolated."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from cdrate.cd.references import ReferenceCache
from cdrate.cd.run.paths import LANE_PATHS, cheapest_path
from cdrate.cd.run.simulation import MOST_SEEDS, seeds_together
from cdrate.cd.run.summary import Block, ladder
from cdrate.engine.experiment import Experiment, Outcome, Outcomes
from cdrate.experiments.cd import variables
from cdrate.experiments.cd.cells import Row
from cdrate.experiments.cd.checks import in_its_table
from cdrate.experiments.cd.design import Design
from cdrate.experiments.cd.pricing import estimated_seconds, measured_seconds
from cdrate.experiments.parametric.attempts import files_to_import, for_several_cells, outcome_with
from cdrate.experiments.parametric.datasets import DELTA_TARGET, THETA_TRUE, WARNING
from cdrate.foundation.arrays import BLOCK_ENTRIES, Array
from cdrate.foundation.keyed_streams import cell_keys
from cdrate.foundation.llvm.vectors import WIDTH
from cdrate.inputs.code.callbacks import isolated, result_with
from cdrate.store.attributes import Json
from cdrate.store.code import has_own_code
from cdrate.store.layout import FAILED, Axis, Layout, Point, Values

NUMERICS = 2
PILOT_CELLS = 3  # each cut short


class CdExperiment(Experiment):
    def __init__(self, design: Design) -> None:
        self.design = design
        self.layout = _layout_of(design)
        self.note = design.population.note
        self.runs_alone = bool(design.callbacks)
        self.user_files = files_to_import(each.code for each in design.callbacks)
        self.may_run_in_driver = not has_own_code(self.layout)
        self.reference_cache = ReferenceCache()

    def settled(self, choices: Json) -> Self:
        design = self.design
        design.population.choices.update(choices)
        for row in design.open_rows():
            with in_its_table(design, row):
                design.settings(row)
        return type(self)(design) if design.population.choices else self

    def with_stream_code(self, stream_code: dict[str, str]) -> Self:
        keyed = super().with_stream_code(stream_code)
        if stream_code != self.layout.stream_code:
            population = replace(self.design.population, stream_code=stream_code)
            keyed.design = replace(self.design, population=population)
            keyed.reference_cache = ReferenceCache()
        return keyed

    def row(self, point: Point) -> Row:
        settings = self.design.settings(point)
        path = cheapest_path(settings, point["n"])[0]
        checkpoints = len(self.layout.axis("t"))
        return Row(self.design, point, settings, path, checkpoints, self.reference_cache)

    def cost(self, point: Point) -> float:
        # The driver prices every row, so the workers are sent what these two find.
        if self.design.has_targets:
            self.design.target(point)
        if self.design.theory.diagnose:
            self.design.constants(point)
        row = self.row(point)
        return estimated_seconds(row, row.settings.steps)

    def pilot_cost(self, point: Point) -> float:
        if self.design.population.has_long_pilots:
            return math.inf
        return PILOT_CELLS * estimated_seconds(self.row(point), steps=2)

    def pilot(self, point: Point) -> float:
        row = self.row(point)
        return result_with(row.settings.callbacks, partial(measured_seconds, row))

    def seeds_at_once(self, row: Point) -> int:
        shared = self.row(row)
        return seeds_together(shared.settings, shared.path)

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        return _attempt(self.row(point), point["seed"])

    def debug(self, point: Point) -> Outcome:
        row = self.row(point)
        with isolated(row.settings.callbacks, _global_key(row, point["seed"])):
            return _one_cell(row, point["seed"])

    def compute_seeds(self, row: Point, seeds: Sequence[int]) -> Iterator[Outcome] | Outcomes:
        shared = self.row(row)
        one_by_one = (_attempt(shared, seed) for seed in seeds)
        if shared.path not in LANE_PATHS:
            return one_by_one
        # Whole groups of lanes, and no more datasets than memory should hold.
        tables = self.design.model.tables
        fitting = BLOCK_ENTRIES // (tables.state_count or len(tables.classes or ()))
        size = WIDTH * max(1, min(MOST_SEEDS, fitting) // WIDTH)
        parts = []
        for first in range(0, len(seeds), size):
            work = partial(shared.compute, seeds[first : first + size])
            key = _global_key(shared, seeds[first])
            part = for_several_cells(shared.settings.callbacks, key, work)
            if part is None:
                return one_by_one
            parts.append(part)
        values = {
            name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values
        }
        return Outcomes(values, np.concatenate([part.status for part in parts]))

    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array] | None]:
        row = self.row(point)
        record: list[Block] = []
        outcome = _attempt(row, point["seed"], record)
        has_steps = record and outcome.status != FAILED
        return outcome, row.trajectory(record) if has_steps else None


def _layout_of(design: Design) -> Layout:
    population = design.population
    fixed = population.fixed | {"cd": design.cd.significant()}
    cell_variables = variables.RUN + population.variables
    if design.has_targets:
        cell_variables += (DELTA_TARGET,)
    if design.callbacks:
        cell_variables += (WARNING,)
    with_names = [name for name in design.with_rules if design.axis(name).shown]
    if with_names:
        fixed["named"] = with_names  # so that names never join numbers on one axis
    if design.theory.diagnose:
        theory = design.theory
        fixed["theory"] = {"diagnose": True, "gamma": theory.gamma, "beta": theory.beta}
        cell_variables += variables.PROOF
    algorithms = ((design.algorithm(point), point["n"]) for point in design.extremes())
    stated = [each.horizon(design.model, n) for each, n in algorithms if not each.is_open]
    longest = max([1, *stated, *(run["steps"] for run in population.choices.values())])
    return Layout(
        experiment="cd",
        numerics=NUMERICS,
        fixed=fixed,
        axes=design.axes,
        inner=(population.parameter_axis, Axis("t", "step", ladder(longest).tolist())),
        variables=cell_variables,
        spelled_out={"truth": THETA_TRUE},
        choices=dict(population.choices),
    )


def _attempt(row: Row, seed: int, record: list[Block] | None = None) -> Outcome:
    """Compute one cell. If a user's function raises, only this cell fails."""
    work = partial(_one_cell, row, seed, record)
    callbacks = row.settings.callbacks
    return outcome_with(callbacks, _global_key(row, seed), work) if callbacks else work()


def _one_cell(row: Row, seed: int, record: list[Block] | None = None) -> Outcome:
    outcomes = row.compute([seed], record)
    values = {name: value[0] for name, value in outcomes.values.items()}
    return Outcome(values, int(np.ravel(outcomes.status)[0]))


def _global_key(row: Row, seed: int) -> bytes:
    """Return the key of the global generators, for a user's code that draws from those."""
    return cell_keys(["own code", row.chain_key], [seed])[0]
