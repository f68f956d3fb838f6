"""The [grid] of a function study: settings of any name, which the function takes as keywords."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np

from cdrate.experiments.function.names import checked_name
from cdrate.experiments.grid import values_of
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import SettingError, Tables, show, under
from cdrate.inputs.settings.values import as_label, as_real, distinct, is_list, show_key, suggestion
from cdrate.store.attributes import Header
from cdrate.store.layout import Axis, Label, NoDefault

SAMPLE_SIZE = "n"  # as in every other kind, so that n = 1e3 is a whole number
LARGEST_WHOLE = 2**63 - 1
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL)
BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
Parameters = Mapping[str, Parameter]


@dataclass(frozen=True)
class Setting:
    name: str
    values: list[Any]  # as the function gets them, in the order of the axis
    is_swept: bool
    default: Any  # the function's own, if it could be a label beside these

    @classmethod
    def read(cls, name: str, given: object, parameter: Parameter | None) -> Self:
        values = values_of(given, _as_value)
        if len({sort_of(value) for value in values}) > 1:
            raise InputError("it mixes numbers, text or switches; use one sort, such as text")
        is_a_count = name == SAMPLE_SIZE or (parameter and parameter.annotation in (int, "int"))
        if is_a_count:
            values = [whole_if_possible(value) for value in values]
        if any(isinstance(value, float) for value in values):
            for value in values:
                if float(value) != value:
                    raise InputError(
                        f"a float beside {value} would round it; use whole numbers only"
                    )
        if not isinstance(values[0], str):
            values.sort()
        default = default_of(parameter)
        if sort_of(default) != sort_of(values[0]):
            default = NoDefault.REQUIRED
        return cls(name, values, is_list(given), default)

    @property
    def axis(self) -> Axis:
        labels = self.values
        if any(isinstance(value, float) for value in labels):
            labels = distinct([float(value) for value in labels])
        key = f"grid.{self.name}"
        return Axis(self.name, self.name, labels, self.is_swept, default=self.default, key=key)


def sort_of(value: object) -> str:
    if isinstance(value, bool):
        return "switches"
    if isinstance(value, int | float):
        return "numbers"
    return "text" if isinstance(value, str) else "other"


def whole_if_possible(value: Any) -> Any:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_WHOLE
    return int(value) if is_whole else value


def _as_value(given: object) -> Label:
    value = given.item() if isinstance(given, np.generic) else given
    if isinstance(value, str):
        return str.__str__(as_label(value))
    if sort_of(value) == "other":
        raise InputError(
            f"{show(value)} is not a number, text or a switch; list names, and look each up "
            "inside the function"
        )
    if isinstance(value, int):
        if abs(value) > LARGEST_WHOLE:
            raise InputError(f"{show(value)} is past 64 bits; write it as a float, such as 1e20")
        return value
    return as_real(value)


def default_of(parameter: Parameter | None) -> Any:
    default = parameter.default if parameter else None
    if sort_of(default) == "other" or (isinstance(default, float) and not math.isfinite(default)):
        return NoDefault.REQUIRED
    return default


def parameters_of(function: Callable[..., Any]) -> Parameters:
    """Return its parameters, and those that a wrapper passes on. A wrapper's own default is the one used."""
    own = _own_parameters(function)
    passes_on = own is None or any(each.kind == Parameter.VAR_KEYWORD for each in own.values())
    inner: Any = getattr(function, "__wrapped__", None)
    fixed = {}
    if isinstance(function, functools.partial):
        inner, fixed = function.func, function.keywords
    passed = parameters_of(inner) if passes_on and inner else {}
    passed = {
        name: each.replace(default=fixed.get(name, each.default)) for name, each in passed.items()
    }
    return passed | dict(own or {})


def _own_parameters(function: Callable[..., Any]) -> Parameters | None:
    """None for compiled functions, which do not say."""
    try:
        return signature(function, follow_wrapped=False).parameters
    except (TypeError, ValueError):
        return None


def read_settings(grid: Tables, parameters: Parameters) -> list[Setting]:
    settings: list[Setting] = []
    for name, given in grid.items():
        with under(show_key(name)):
            if name == "seed":
                raise InputError("unknown key; did you mean 'seeds'?")
            # In TOML, a key below a table's heading belongs to that table.
            if name in ("paired", "returns", "root_seed") and name not in parameters:
                raise InputError("it is not a setting; move it above the first [table]")
            checked_name(name, [setting.name for setting in settings])
            settings.append(Setting.read(name, given, parameters.get(name)))
    return settings


def check_call(function: Callable[..., Any], names: list[str]) -> None:
    """That function(rng, **settings) can be called."""
    parameters = _own_parameters(function)
    if parameters is None:
        return
    first = next(iter(parameters.values()), None)
    if first is None or first.name in names or first.kind not in BY_POSITION:
        example = ", ".join(["rng", *names])
        raise SettingError(
            "function", f"its first argument must be the random generator, as in run({example})"
        )
    others = [each for each in parameters.values() if each is not first and each.kind in BY_KEYWORD]
    known = [each.name for each in others]
    takes_any = any(each.kind == Parameter.VAR_KEYWORD for each in parameters.values())
    for name in names:
        if name not in known and not takes_any:
            fix = suggestion(name, known) if known else "add it after the generator"
            raise SettingError(f"grid.{name}", f"the function has no such argument; {fix}")
    for each in others:
        if each.default is not each.empty or each.name in names:
            continue
        if each.name == "seed":
            raise SettingError(
                "function",
                "it gets no seed; draw from its first argument, or take rng.integers(2**32) as one",
            )
        raise SettingError(f"grid.{each.name}", "missing; the function needs it, so give a value")


def as_in_store(
    settings: list[Setting], stored: list[Axis], parameters: Parameters
) -> list[Setting]:
    """In the store's order. A setting that the grid no longer lists is at the function's default."""
    own = {setting.name: setting for setting in settings}
    ordered = []
    for axis in stored:
        default = default_of(parameters.get(axis.name))
        if axis.name in own:
            setting = own.pop(axis.name)
        elif sort_of(default) == sort_of(axis.labels[0]):
            setting = Setting(axis.name, [default], False, default)
        else:
            continue  # the store will refuse the study
        if sort_of(setting.values[0]) != sort_of(axis.labels[0]):
            raise SettingError(
                f"grid.{axis.name}",
                f"the store has {sort_of(axis.labels[0])} here, and this study "
                f"{sort_of(setting.values[0])}; keep to one sort, or choose another store",
            )
        ordered.append(setting)
    return [*ordered, *own.values()]


def earlier_values(setting: Setting, stored: Header) -> dict[Any, Any]:
    """Return each stored label as the function got it, which for 1.0 may have been 1."""
    given = stored.study.get("grid", {}).get(setting.name, [])
    has_it = stored.layout.has_axis(setting.name)
    labels = stored.layout.axis(setting.name).labels if has_it else [setting.default]
    return {value: value for value in (*labels, *(given if isinstance(given, list) else [given]))}


def retyped(settings: list[Setting], stored: Header) -> list[str]:
    """Describe each label that was whole and is now a float, or the reverse."""
    found = []
    for setting in settings:
        before = earlier_values(setting, stored)
        found += [
            f"{setting.name} = {before[value]} is now {value}"
            for value in setting.values
            if type(before.get(value, value)) is not type(value)
        ]
    return found
