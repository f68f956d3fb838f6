"""The labels of settings whose values are objects: parts of the algorithm, starts and rules."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

from cdrate.cd.algorithm import as_start
from cdrate.cd.methods import LearningMethod
from cdrate.cd.optimizers import Optimizer
from cdrate.experiments.grid import Sweep, named
from cdrate.families import FamilyModel
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import digest
from cdrate.inputs.code.usercode import is_own_code, is_reference
from cdrate.inputs.settings import SettingError, Tables, word
from cdrate.inputs.settings.rules import Rule, is_rule
from cdrate.kernels import MarkovKernel
from cdrate.store.layout import Axis

LONGEST_VECTOR_LABEL = 60
Part = TypeVar("Part", MarkovKernel, Optimizer, LearningMethod)


class PartLabels(Generic[Part]):
    """Reads a setting that names a part of the algorithm, and keeps the part behind each label.

    The study's table of that name, in the plural, may give parts names of their own.
    """

    def __init__(
        self,
        name: str,
        tables: Tables,
        parse: Callable[[Any], Part],
        built_in: Collection[str],
    ) -> None:
        self.name = name
        self.table = f"{name}s"
        self.parse: Callable[[Any], Part] = parse
        self.built_in = built_in
        self.used: dict[str, Part] = {}
        self.named: dict[str, Part] = (
            named(tables, self.table, parse) if self.table in tables else {}
        )
        for label, part in self.named.items():
            is_its_own = part.label.partition("(")[0] == label and not is_own_code(part.identity())
            if label in built_in and not is_its_own:
                raise SettingError(
                    f"{self.table}.{label}", f"that is another {name}'s name; choose a new one"
                )

    def axis(self, sweep: Sweep) -> Axis:
        axis = sweep.axis(self.name, partial(self._label, swept=self.name in sweep.grid))
        return replace(axis, definitions=self.definitions)

    def _label(self, given: object, swept: bool) -> str:
        if isinstance(given, str) and given in self.named:
            self.used[given] = self.named[given]
            return given
        if isinstance(given, str) and not is_reference(given):
            word(given, [*self.named, *self.built_in])
        part = self.parse(given)
        label = part.label
        if is_own_code(part.identity()):
            label = label if swept else "custom"
            if label in self.built_in:
                label += " (custom)"
            if label in self.used and self.used[label].identity() != part.identity():
                raise InputError(
                    f"two of your own are called {label!r}; name them under [{self.table}]"
                )
        self.used[label] = part
        return label

    @property
    def definitions(self) -> Tables:
        """Of the labels that are not a built-in part's own name."""
        return {
            label: part.identity() for label, part in self.used.items() if part.identity() != label
        }

    @property
    def resolved(self) -> Tables:
        """The table that spells those out. Code that the study gave no name has no place in it."""
        spelled = {
            label: definition
            for label, definition in self.definitions.items()
            if label in self.named or not is_own_code(definition)
        }
        return {self.table: spelled} if spelled else {}


def start_axis(sweep: Sweep, model: FamilyModel) -> Axis:
    """Read the setting `init`. The axis keeps the vector behind each label that has one."""
    vectors = {}

    def label_of(given: object) -> str:
        start = as_start(given, model)
        if isinstance(start, str):
            return start
        label = json.dumps(start)
        if len(label) > LONGEST_VECTOR_LABEL:
            label = f"{label[:40]}... {digest(label)[:12]}"
        vectors[label] = start
        return label

    return replace(sweep.axis("init", label_of, takes_vector=True), definitions=vectors)


def named_counts(given: object, parse: Callable[[Any], float | Rule]) -> Tables:
    """From one rule, or from a table that names numbers and rules."""
    if not isinstance(given, Mapping):
        raise InputError(
            "a rule that is swept needs a name; write { four = 4, log = { times = 1, log_power = 1 } }"
        )
    if is_rule(given):
        rule = Rule.parse(given)
        return {rule.label: rule}
    return named({"": given}, "", parse)


def count_axis(axis: Axis, counts: Tables) -> Axis:
    definitions = {
        label: count.significant() if isinstance(count, Rule) else count
        for label, count in counts.items()
    }
    return replace(axis, labels=list(counts), definitions=definitions)
