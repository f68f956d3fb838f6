"""A function study, before it is known what the function returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from cdrate.engine.experiment import Experiment
from cdrate.experiments.fit_table import numeric_axes
from cdrate.experiments.function.claim import likely_axis
from cdrate.experiments.function.experiment import FunctionExperiment
from cdrate.experiments.function.outputs import (
    Forms,
    forms_in,
    is_labelled,
    shape_of,
    shape_text,
    with_variables,
)
from cdrate.experiments.function.settings import Parameters, Setting, as_in_store, retyped
from cdrate.experiments.function.trials import Trials
from cdrate.inputs.code.isolation import Isolated
from cdrate.inputs.settings import SettingError, under
from cdrate.store.attributes import Header
from cdrate.store.code import with_code_of
from cdrate.store.compatibility import differences
from cdrate.store.layout import Axis, Layout
from cdrate.store.migrations import BY_POSITION

NUMERICS = 1
KEEPS_STATE = (
    "The function changes values that it captured, so each cell gets a fresh copy of them. "
    "A functools.cache is kept where nothing else changes."
)


@dataclass(frozen=True)
class FunctionDesign:
    function: Isolated
    parameters: Parameters
    root_seed: int
    settings: list[Setting]
    seeds: Axis
    paired: list[str]
    declared: Forms  # under `returns`
    along: str | None  # as [fit] names it

    @cached_property
    def outline(self) -> Layout:
        axes = (*(setting.axis for setting in self.settings), self.seeds)
        # A store that gains a setting takes the study's word on whether that one is paired.
        paired = {"paired": {each.name: each.name in self.paired for each in self.settings}}
        fixed = {"root_seed": self.root_seed, "code": self.function.fingerprint} | paired
        return Layout("function", NUMERICS, fixed, axes, (), (), fixed_defaults=paired)

    @property
    def untried(self) -> FunctionExperiment:
        """It has no variables, so it can only be tried and debugged."""
        return FunctionExperiment(
            self.function, self.settings, self.outline, "", bool(self.declared)
        )

    def experiment(self, stored: Header | None, is_here: bool) -> Experiment:
        if stored:
            return self.in_the_order_of(stored.layout).adding_to(stored, is_here)
        with Trials(self.untried, self.declared, is_here) as trials, under("function"):
            if not self.declared:
                trials.explore()
                trials.require_results()
        return self._experiment(trials)

    def in_the_order_of(self, stored: Layout) -> Self:
        settings = as_in_store(self.settings, list(stored.axes[:-1]), self.parameters)
        unlisted = {each.name for each in settings} - {each.name for each in self.settings}
        paired = [*self.paired, *(name for name in unlisted if stored.fixed["paired"][name])]
        return replace(self, settings=settings, paired=paired)

    def adding_to(self, header: Header, is_here: bool) -> Experiment:
        stored = header.layout
        if differences(with_code_of(self.outline, stored), self.outline):
            return self.untried  # the store will refuse it, and say why
        known = forms_in(stored)
        for name, form in self.declared.items():
            if not is_labelled(known.setdefault(name, form)) and known[name] != form:
                problem = f"it is {shape_text(shape_of(known[name]))} in the store; keep that shape"
                raise SettingError(f"returns.{name}", problem)
        before, now = stored.fixed["code"], self.function.fingerprint
        edited = {name for name in before | now if before.get(name) != now.get(name)}
        is_unexamined = BY_POSITION.name not in header.corrections
        arrays = [name for name, form in forms_in(stored).items() if form and is_unexamined]
        with Trials(self.untried, known, is_here) as trials, under("function"):
            if arrays or (edited and not self.declared):
                trials.explore()
            if not (edited or self.declared):
                trials.try_new_names(stored)
            if edited and not self.declared:
                trials.require_results()
            has_misplaced_labels = trials.order_may_vary(arrays, stored.axis("seed"))
            is_own_doing = bool(edited) and edited <= trials.parts_that_calls_change()
        experiment = self._experiment(trials)
        experiment.has_misplaced_labels = has_misplaced_labels
        if not edited:
            experiment.doubt = "; ".join(retyped(self.settings, header))
        elif is_own_doing:
            experiment.doubt = (
                f"only {', '.join(sorted(edited))} changed, which the function itself changes"
            )
        return experiment

    def _experiment(self, trials: Trials) -> Experiment:
        with under("returns" if self.declared else "function"):
            layout = with_variables(self.outline, trials.forms)
        along = self.along or likely_axis(numeric_axes(layout.axes))
        experiment = FunctionExperiment(
            self.function, self.settings, layout, along, bool(self.declared)
        )
        experiment.tried = trials.successes
        if trials.keeps_state:
            experiment.note = KEEPS_STATE
        return experiment
