"""The [fit] table of a function study, and the claim that it makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from cdrate.experiments.function.returned import LONE_NAME, shapes_in
from cdrate.experiments.function.settings import SAMPLE_SIZE, sort_of
from cdrate.experiments.grid import values_of
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import Section, SettingError, show
from cdrate.inputs.settings.values import Text, as_label, as_real, suggestion
from cdrate.rates.bootstrap import Statistic
from cdrate.rates.fit import Claim, Fit
from cdrate.store.attributes import Description
from cdrate.store.layout import Axis

CLEAR_OF_ZERO = 2  # standard errors
NO_FIT = "this study has no [fit] table; name the variable to fit"


def _as_names(given: object) -> list[str]:
    return values_of(given, as_label)


def _as_bound(given: object) -> float | None:
    if not isinstance(given, str):
        return None if given is None else as_real(given)
    try:
        return float(Fraction(given.replace(" ", "").replace("\N{MINUS SIGN}", "-")))
    except (ValueError, ArithmeticError):
        raise InputError(f'{show(given)} is not a slope; write -0.5, or "-1/3"') from None


def _as_statistic(given: Any) -> str | float:
    statistic = given if isinstance(given, str) else as_real(given)
    Statistic.parse(statistic)
    return statistic


class FitSection(Section):
    of: Annotated[list[str], BeforeValidator(_as_names)] = Field(default=[LONE_NAME])
    along: Text | None = None
    statistic: Annotated[str | float, BeforeValidator(_as_statistic)] = "median"
    bound: Annotated[float | None, BeforeValidator(_as_bound)] = None

    def with_axis(self, axes: Sequence[Axis]) -> "FitSection":
        """With `along` checked, or chosen where there is one clear choice."""
        choices = numeric_dimensions(axes)
        if not choices:
            raise SettingError("along", "a rate needs a list of numbers under [grid]; add one")
        if self.along is None and SAMPLE_SIZE not in choices and len(choices) > 1:
            raise SettingError("along", f"missing; use one of: {', '.join(choices)}")
        along = self.along or likely_axis(axes)
        if along not in choices:
            problem = f"{show(along)} is not a list of numbers under [grid]"
            raise SettingError("along", f"{problem}; {suggestion(along, choices)}")
        return self.model_copy(update={"along": along})


def numeric_dimensions(axes: Sequence[Axis]) -> list[str]:
    swept = [axis for axis in axes if axis.shown and axis.name != "seed"]
    return [axis.name for axis in swept if sort_of(axis.labels[0]) == "numbers"]


def likely_axis(axes: Sequence[Axis]) -> str:
    choices = numeric_dimensions(axes)
    return choices[0] if choices and SAMPLE_SIZE not in choices else SAMPLE_SIZE


@dataclass(frozen=True)
class FunctionClaim(Claim):
    def objection(self, fit: Fit, verdict: str) -> str:
        """A signed error is centred near zero whatever its size, and a line through that is noise."""
        if fit.statistic.name == "rms" or not (fit.values < 0).any():
            return ""
        curve = fit.curve
        filled = np.flatnonzero(curve.runs).tolist()
        if all(curve.points[at] > CLEAR_OF_ZERO * curve.point_error(at) for at in filled):
            return ""
        return (
            f"`{fit.of}` takes negative values, and its {fit.statistic.in_words} is not clearly "
            'positive; to fit its size, return its absolute value or use the statistic "rms"'
        )

    def alerts(self, fit: Fit) -> list[str]:
        objection = self.objection(fit, "")
        return [objection] if objection else []


def claim_of(about: Description) -> Claim:
    """Without a [fit] table there is no bound, and a lone variable is the one to fit."""
    if "fit" in about.study:
        fit = FitSection.parse(about.study["fit"])
        bound = math.nan if fit.bound is None else fit.bound
        return FunctionClaim(tuple(fit.of), str(fit.along), str(fit.statistic), bound)
    names = tuple(shapes_in(about.layout)) if about.layout else ()
    along = likely_axis(about.layout.axes if about.layout else ())
    lone = names if len(names) == 1 else ()
    return FunctionClaim(lone, along, "median", math.nan, refusal=NO_FIT)
