"""The options of a fit. A study's [fit] table, Python's arguments and the command's flags all come here."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import SettingError, Tables, one_of, real, show, under, word
from cdrate.inputs.settings.section import Options
from cdrate.inputs.settings.values import Real, Text, as_list, as_real, as_text, show_key
from cdrate.rates.scale import AUTO
from cdrate.rates.statistics import STATISTICS, StatisticArgument, parse_statistic

T = TypeVar("T")
Names = str | Sequence[str] | None
LossArgument = str | Callable[[Floats, Floats], float] | None
Bound = float | str | Mapping[str, float | str] | None
NONE = "none"  # for no bound, loss or tuning axis, where [fit] has one
Window = str | Sequence[float] | Mapping[str, str | Sequence[float]] | None
USUAL_LEVEL = 0.95
OF_AN_AXIS = ("towards", "log_power", "window")  # one value for every axis, or a table by axis


def _as_names(given: object) -> list[str]:
    return list(dict.fromkeys(map(as_text, as_list(given))))


def _as_statistic(given: Any) -> StatisticArgument:
    if callable(given):
        return given
    statistic = parse_statistic(given if isinstance(given, str) else as_real(given))
    return statistic.name if statistic.name in STATISTICS else as_exponent(given)


def _as_window(given: object) -> str | list[float]:
    if isinstance(given, str) and "," in given:  # as a flag gives it
        given = given.strip("[]").split(",")
    if isinstance(given, str):
        return word(given, (AUTO, "all"))
    ends = [end if end in (math.inf, -math.inf) else as_exponent(end) for end in as_list(given)]
    if len(ends) != 2:
        raise InputError('give "auto", "all", or the first and the last size, as in [1e3, 1e6]')
    return sorted(ends)


def as_exponent(given: object) -> float:
    """Read a number, or a fraction as text."""
    if not isinstance(given, str):
        return as_real(given)
    try:
        return float(Fraction(given.replace(" ", "").replace("\N{MINUS SIGN}", "-")))
    except (ValueError, ArithmeticError):
        raise InputError(f'{show(given)} is not a slope; write -0.5, or "-1/3"') from None


def _as_bound(given: object) -> float | str:
    return NONE if isinstance(given, str) and given.lower() == NONE else as_exponent(given)


def as_table_of(read: Callable[[object], T], given: object) -> dict[str, T]:
    """Read each value of a table of names and values."""
    if not isinstance(given, Mapping):
        raise InputError(f"{show(given)} is not a table of names and values")
    values = {}
    for name, value in given.items():
        with under(show_key(str(name))):
            values[str(name)] = read(value)
    return values


def _by_axis(read: Callable[[object], Any]) -> BeforeValidator:
    """For an option that is one value for every axis, or a table of values by axis."""
    return BeforeValidator(
        lambda given: as_table_of(read, given) if isinstance(given, Mapping) else read(given)
    )


class FitOptions(Options):
    """Each is None unless it is given. `fit_rate` explains them."""

    of: Annotated[list[str] | None, BeforeValidator(_as_names)] = None
    along: Annotated[list[str] | None, BeforeValidator(_as_names)] = None
    statistic: Annotated[Any, BeforeValidator(_as_statistic)] = None
    bound: Annotated[Any, _by_axis(_as_bound)] = None
    towards: Annotated[Any, _by_axis(partial(word, options=("infinity", "zero")))] = None
    log_power: Annotated[Any, _by_axis(as_exponent)] = None
    form: Annotated[str | None, one_of("power", "exponential")] = None
    window: Annotated[Any, _by_axis(_as_window)] = None
    against: Text | None = None
    best_over: Annotated[list[str] | None, BeforeValidator(_as_names)] = None
    level: Annotated[float | None, real(above=0, below=1)] = None
    loss: Any = None
    target: Real | None = None
    reference: Any = None

    @property
    def given(self) -> Tables:
        values = super().given
        lone = [name for name in ("along", "best_over") if len(values.get(name, ())) == 1]
        return values | {name: values[name][0] for name in lone}

    def along_axis(self, axis: str) -> Tables:
        """Return those of `towards`, `log_power` and `window` that are set along one axis."""
        values = {name: getattr(self, name) for name in OF_AN_AXIS}
        values |= {name: each.get(axis) for name, each in values.items() if isinstance(each, dict)}
        return {name: value for name, value in values.items() if value is not None}

    def check_axes(self, axes: Sequence[str]) -> None:
        """Refuse options that do not suit a fit along these axes."""
        for option in OF_AN_AXIS:
            value = getattr(self, option)
            for name in value if isinstance(value, Mapping) else ():
                if name not in axes:
                    problem = f"{show(name)} is not an axis of this fit; use {' or '.join(axes)}"
                    raise SettingError(option, problem)
        for name in set(self.best_over or ()) & {*axes, "seed"}:
            raise SettingError(
                "best_over", f"the fit runs over {name} itself; name another setting"
            )
        if self.against not in (None, NONE) and len(axes) > 1:
            raise SettingError("against", "it takes the place of one axis; give `along` just one")
