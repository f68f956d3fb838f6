"""A CD study after validation, and the algorithm that each of its cells stands for."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cdrate.cd.algorithm import Algorithm
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.constants import Constants, theorem_constants
from cdrate.cd.theory.targets import target_of
from cdrate.experiments.cd.settings import CdSection, TheorySection
from cdrate.experiments.parametric.datasets import Population
from cdrate.families import FamilyModel
from cdrate.foundation.arrays import Floats
from cdrate.foundation.streams import digest
from cdrate.inputs.code.callbacks import Callback
from cdrate.kernels import MarkovKernel
from cdrate.store.layout import Axis, Point


@dataclass(eq=False)
class Design:
    population: Population
    axes: tuple[Axis, ...]
    # For each setting, the objects behind its labels. Any other label stands for itself.
    meanings: dict[str, dict[str, Any]]
    with_rules: list[str]  # the settings that may follow n
    cd: CdSection
    theory: TheorySection

    @property
    def model(self) -> FamilyModel:
        return self.population.model

    @property
    def truths(self) -> dict[str, Floats]:
        return self.population.truths

    @property
    def kernels(self) -> dict[str, MarkovKernel]:
        return self.meanings["kernel"]

    def axis(self, name: str) -> Axis:
        return next(axis for axis in self.axes if axis.name == name)

    def algorithm(self, point: Point) -> Algorithm:
        values = {
            name: self.meanings.get(name, {}).get(point[name], point[name])
            for name in Algorithm.model_fields
        }
        return Algorithm.model_construct(**values)

    def settings(self, point: Point) -> RunSettings:
        return self.population.run_settings(self.algorithm(point), point["truth"], point["n"])

    def extremes(self) -> Iterator[Point]:
        """Return every combination of names with the ends of each numeric axis.

        The horizon is monotone in each number, unless a rule ties another setting to n.
        """
        choices = {}
        for axis in self.axes[:-1]:
            has_ends = axis.numeric and not (axis.name == "n" and self.with_rules)
            ends = sorted({axis.labels[0], axis.labels[-1]})
            choices[axis.name] = ends if has_ends else axis.labels
        for labels in itertools.product(*choices.values()):
            yield dict(zip(choices, labels, strict=True))

    @property
    def callbacks(self) -> list[Callback]:
        parts = (self.meanings[name].values() for name in ("method", "optimizer", "kernel"))
        return [callback for part in itertools.chain(*parts) for callback in part.callbacks]

    def has_matrices(self, kernel: str) -> bool:
        has_a_table = self.model.tables.enumerable and not self.model.latent
        return has_a_table and self.kernels[kernel].factors is not None

    @property
    def has_targets(self) -> bool:
        """Whether some estimator here may tend to another point than theta*."""
        all_keep_it = all(kernel.keeps_the_law for kernel in self.kernels.values())
        return self.population.outside is not None or not all_keep_it

    def constants(self, point: Point) -> Constants:
        kernel, _ = self.algorithm(point).chain(point["n"])
        sampler = self.population.sampler(point["truth"])
        key = digest("constants", kernel.identity(), point["radius"])
        if key not in sampler.found:
            sampler.found[key] = theorem_constants(
                self.model, kernel, sampler.theta, point["radius"]
            )
        return sampler.found[key]

    def target(self, point: Point) -> Floats:
        """Return where the cell's estimator goes as n grows, its other settings held. NaN if that is unknown."""
        algorithm = self.algorithm(point)
        sampler = self.population.sampler(point["truth"])
        return target_of(*algorithm.chain(point["n"]), algorithm.method, sampler)
