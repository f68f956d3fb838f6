"""A CD study as the engine sees it: its layout, its rows and their costs."""

import math
from dataclasses import replace
from functools import partial
from typing import Self

from cdrate.cd.algorithm import AUTO
from cdrate.cd.references import ReferenceCache
from cdrate.cd.run.simulation import seeds_together
from cdrate.cd.run.summary import ladder
from cdrate.experiments.cd import variables
from cdrate.experiments.cd.cells import CdRow
from cdrate.experiments.cd.checks import in_its_table
from cdrate.experiments.cd.design import Design
from cdrate.experiments.cd.pricing import estimated_seconds, measured_seconds
from cdrate.experiments.grid import rows_of
from cdrate.experiments.parametric.datasets import DELTA_TARGET, WARNING
from cdrate.experiments.parametric.experiment import ParametricExperiment
from cdrate.inputs.code.callbacks import result_with
from cdrate.store.attributes import Json
from cdrate.store.layout import Axis, Layout, Point

NUMERICS = 2
PILOT_CELLS = 3  # each cut short


class CdExperiment(ParametricExperiment):
    def __init__(self, design: Design) -> None:
        super().__init__(design.population, _layout_of(design), design.callbacks)
        self.design = design
        self.reference_cache = ReferenceCache()

    def settled(self, choices: Json) -> Self:
        design = self.design
        design.population.choices.update(choices)
        # Only these two leave a run open.
        has_own_method = any(method.callbacks for method in design.meanings["method"].values())
        if design.axis("steps").labels == [AUTO] or has_own_method:
            for row in rows_of(design.axes):
                with in_its_table(design, row):
                    design.population.settled(design.algorithm(row), row["truth"], row["n"])
        return type(self)(design) if design.population.choices else self

    def row(self, point: Point) -> CdRow:
        return CdRow(self.layout, self.design, point, self.reference_cache)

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
        return result_with(row.callbacks, partial(measured_seconds, row))

    def seeds_at_once(self, row: Point) -> int:
        shared = self.row(row)
        return seeds_together(shared.settings, shared.path)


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
    layout = population.layout("cd", NUMERICS, design.axes, cell_variables)
    steps = Axis("t", "step", ladder(longest).tolist())
    return replace(layout, fixed=fixed, inner=(*layout.inner, steps))
