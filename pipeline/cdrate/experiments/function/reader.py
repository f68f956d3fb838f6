"""The keys of a function study: `function`, `paired`, `returns` and [grid]."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic import Field

from cdrate.engine.experiment import Experiment
from cdrate.experiments.fit_table import numeric_axes
from cdrate.experiments.function.claim import likely_axis
from cdrate.experiments.function.experiment import Caller, FunctionExperiment
from cdrate.experiments.function.returned import (
    MOST_NUMBERS,
    Shapes,
    shape_text,
    shapes_in,
    with_variables,
)
from cdrate.experiments.function.settings import (
    Parameters,
    Setting,
    as_in_store,
    check_call,
    parameters_of,
    read_settings,
)
from cdrate.experiments.function.trials import extend_layout, learn_layout
from cdrate.experiments.grid import Seeds, check_size, seed_axis, seeds_json, values_of
from cdrate.experiments.kind import Reading
from cdrate.inputs.code.isolation import Isolated
from cdrate.inputs.settings import Section, SettingError, Tables, section_in, show, under
from cdrate.inputs.settings.section import table_in, take
from cdrate.inputs.settings.values import as_label, as_list, as_whole, is_list, show_key, suggestion
from cdrate.rates.options import FitOptions
from cdrate.store.compatibility import differences
from cdrate.store.layout import Axis, Layout

NUMERICS = 1
KEEPS_STATE = (
    "The function changes values that it captured, so each cell gets a fresh copy of them. "
    "A functools.cache is kept where nothing else changes."
)


class SeedsSection(Section):
    seeds: Seeds = Field(examples=["seeds = 100"])


@dataclass(frozen=True)
class FunctionDesign:
    """A function study, before it is known what the function returns."""

    function: Isolated
    parameters: Parameters
    root_seed: int
    settings: list[Setting]
    seeds: Axis
    paired: list[str]
    declared: Shapes  # under `returns`
    along: str | None  # as [fit] names it

    @cached_property
    def outline(self) -> Layout:
        axes = (*(setting.axis for setting in self.settings), self.seeds)
        # A store that gains a setting takes the study's word on whether that one is paired.
        paired = {"paired": {each.name: each.name in self.paired for each in self.settings}}
        fixed = {"root_seed": self.root_seed, "code": self.function.fingerprint} | paired
        return Layout("function", NUMERICS, fixed, axes, (), (), fixed_defaults=paired)

    @cached_property
    def caller(self) -> Caller:
        return Caller(self.function, self.root_seed, self.settings, self.paired)

    @cached_property
    def fresh(self) -> Experiment:
        if self.declared:
            return self._experiment(with_variables(self.outline, self.declared))
        with under("function"):
            layout = learn_layout(self.caller, self.outline)
        return self._experiment(layout)

    def resume(self, stored: Layout) -> Experiment:
        settings = as_in_store(self.settings, list(stored.axes[:-1]), self.parameters)
        unlisted = {each.name for each in settings} - {each.name for each in self.settings}
        paired = [*self.paired, *(name for name in unlisted if stored.fixed["paired"][name])]
        return replace(self, settings=settings, paired=paired).adding_to(stored)

    def adding_to(self, stored: Layout) -> Experiment:
        if differences(stored, self.outline):  # the store will refuse it, and say why
            return FunctionExperiment(self.caller, self.outline, "")
        known = shapes_in(stored)
        if not self.declared:
            with under("function"):
                layout = extend_layout(self.caller, self.outline, stored, known)
            return self._experiment(layout)
        for name, shape in self.declared.items():
            if known.setdefault(name, shape) != shape:
                problem = f"it is {shape_text(known[name])} in the store; keep that shape"
                raise SettingError(f"returns.{name}", problem)
        with under("returns"):
            layout = with_variables(self.outline, known)
        return self._experiment(layout)

    def _experiment(self, layout: Layout) -> Experiment:
        along = self.along or likely_axis(numeric_axes(layout.axes))
        experiment = FunctionExperiment(self.caller, layout, along)
        if self.function.keeps_state:
            experiment.note = KEEPS_STATE
        return experiment


def read(tables: Tables, root_seed: int, folder: Path) -> Reading:
    given = take(dict(tables), "function", 'function = "file.py:name"')
    with under("function"):
        function = Isolated.of(given, folder)
    example = function.copy()
    parameters = parameters_of(example) or {}
    grid = table_in(tables, "grid")
    with under("grid"):
        _refuse_misplaced(grid, parameters)
        seeds = SeedsSection.parse({"seeds": take(grid, "seeds", "seeds = 100")}).seeds
        settings = read_settings(grid, parameters)
        axes = [setting.axis for setting in settings]
    check_call(example, list(grid))
    check_size([*axes, seed_axis(seeds)])
    with under("paired"):
        paired = _read_paired(tables.get("paired", []), list(grid))
    along = next(iter(section_in(tables, "fit", FitOptions, required=False).along or ()), None)
    with under("returns"):
        declared = _read_returns(tables["returns"]) if "returns" in tables else {}
        design = FunctionDesign(
            function, parameters, root_seed, settings, seed_axis(seeds), paired, declared, along
        )
        if "returns" in tables:
            with_variables(design.outline, declared)
    return Reading(
        lambda numerics: design.fresh,
        _resolved(design),
        outline=design.outline,
        resume=design.resume,
    )


def _refuse_misplaced(grid: Tables, parameters: Parameters) -> None:
    """In TOML, a key below a table's heading belongs to that table."""
    for key in ("paired", "returns", "root_seed"):
        if key in grid and key not in parameters:
            raise SettingError(key, "it is not a setting; move it above the first [table]")


def _read_paired(given: object, names: list[str]) -> list[str]:
    if is_list(given) and not len(given):  # type: ignore[arg-type]
        return []
    paired = values_of(given, as_label)
    for name in paired:
        if name not in names:
            fix = suggestion(name, names) if names else "remove it"
            raise SettingError("", f"{show(name)} is not a setting under [grid]; {fix}")
    return paired


def _read_returns(given: object) -> Shapes:
    """A list of the names of numbers, or a table of shapes, with [] for a number."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(values_of(given, as_label), ())
    shapes = {}
    for name, shape in given.items():
        with under(show_key(name)):
            sizes = [] if is_list(shape) and not len(shape) else as_list(shape)
            shapes[name] = tuple(as_whole(size, 1, MOST_NUMBERS) for size in sizes)
    return shapes


def _resolved(design: FunctionDesign) -> Tables:
    grid = {each.name: each.values if each.is_swept else each.values[0] for each in design.settings}
    resolved: Tables = {
        "function": {"name": design.function.name, "code": design.function.digest},
        "paired": design.paired,
        "grid": grid | {"seeds": seeds_json(design.seeds.labels)},
    }
    if design.declared:
        resolved["returns"] = {name: list(shape) for name, shape in design.declared.items()}
    return resolved
