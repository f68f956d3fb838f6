"""The labels of settings whose values are objects: kernels, starting points and rules."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from cdrate.experiments.grid import named
from cdrate.families import FamilyModel
from cdrate.families.reading import parse_vector
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import digest
from cdrate.inputs.code.usercode import is_own_code, is_reference
from cdrate.inputs.settings import SettingError, Tables, word
from cdrate.inputs.settings.rules import Rule, as_count, is_rule
from cdrate.kernels import KERNELS, MarkovKernel
from cdrate.kernels.reading import parse_kernel
from cdrate.store.layout import Axis

LONGEST_VECTOR_LABEL = 60


class KernelLabels:
    """Reads the setting `kernel`, and keeps the kernel behind each label."""

    def __init__(self, tables: Tables, model: FamilyModel, folder: Path, swept: bool) -> None:
        self.parse = partial(parse_kernel, model=model, folder=folder)
        self.swept = swept
        self.used: dict[str, MarkovKernel] = {}
        self.named = named(tables, "kernels", self.parse) if "kernels" in tables else {}
        for label, kernel in self.named.items():
            if label in KERNELS and kernel.kind != label:
                raise SettingError(
                    f"kernels.{label}", "that is another kernel's name; choose a new one"
                )

    def label(self, given: object) -> str:
        if isinstance(given, str) and given in self.named:
            self.used[given] = self.named[given]
            return given
        if isinstance(given, str) and not is_reference(given):
            word(given, [*self.named, *KERNELS])
        kernel = self.parse(given)
        label = kernel.label
        if is_own_code(kernel.identity()):
            label = label if self.swept else "custom"
            if label in KERNELS:
                label += " (custom)"
        self.used[label] = kernel
        return label

    @property
    def definitions(self) -> Tables:
        """Of the labels that are not a built-in kernel's own name."""
        return {
            label: kernel.identity()
            for label, kernel in self.used.items()
            if kernel.identity() != label
        }

    @property
    def resolved(self) -> Tables:
        """The [kernels] table that spells those out. Code that the study gave no name has no place in it."""
        spelled = {
            label: definition
            for label, definition in self.definitions.items()
            if label in self.named or not is_own_code(definition)
        }
        return {"kernels": spelled} if spelled else {}


class StartLabels:
    """Reads the setting `init`, and keeps the vector behind each label that has one."""

    def __init__(self, model: FamilyModel) -> None:
        self.model = model
        self.vectors: dict[str, Floats] = {}

    def label(self, given: object) -> str:
        if isinstance(given, str):
            return word(given, ("zeros", "truth", "mle", "default"))
        vector = parse_vector(given, self.model)
        label = json.dumps(vector.tolist())
        if len(label) > LONGEST_VECTOR_LABEL:
            label = f"{label[:40]}... {digest(label)[:12]}"
        self.vectors[label] = vector
        return label

    @property
    def definitions(self) -> Tables:
        return {label: vector.tolist() for label, vector in self.vectors.items()}


def has_rules(given: object) -> bool:
    entries = given if isinstance(given, list | tuple) else [given]
    return any(isinstance(entry, Mapping) for entry in entries)


def named_counts(given: object, most: int) -> dict[str, int | Rule]:
    """From one rule, or from a table that names whole numbers and rules."""
    if not isinstance(given, Mapping):
        raise InputError(
            "a rule that is swept needs a name; write { four = 4, log = { times = 1, log_power = 1 } }"
        )
    if is_rule(given):
        rule = Rule.parse(given)
        return {rule.label: rule}
    return named({"": given}, "", partial(as_count, most=most))


def count_axis(axis: Axis, counts: dict[str, int | Rule]) -> Axis:
    definitions = {
        label: count.significant() if isinstance(count, Rule) else count
        for label, count in counts.items()
    }
    return replace(axis, labels=list(counts), definitions=definitions)
