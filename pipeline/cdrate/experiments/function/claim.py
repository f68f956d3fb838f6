"""What a function study fits, where its [fit] table does not say."""

import math
from collections.abc import Sequence

from cdrate.experiments.fit_table import numeric_axes
from cdrate.experiments.function.outputs import forms_in
from cdrate.experiments.function.returned import LONE_NAME
from cdrate.experiments.function.settings import SAMPLE_SIZE
from cdrate.inputs.settings import SettingError
from cdrate.rates.fit import Claim
from cdrate.rates.options import FitOptions
from cdrate.store.attributes import Description
from cdrate.store.layout import Axis


def likely_axis(choices: Sequence[str]) -> str:
    return choices[0] if choices and SAMPLE_SIZE not in choices else SAMPLE_SIZE


def with_defaults(given: FitOptions, axes: Sequence[Axis]) -> FitOptions:
    """Fill in the variable, and the axis where there is one clear choice."""
    if set(given.given) == {"reference"}:  # it only says what to compare with
        return given
    choices = [name for name in numeric_axes(axes) if name not in (given.best_over or ())]
    if given.along is None and not choices:
        raise SettingError("along", "a rate needs a list of numbers under [grid]; add one")
    if given.along is None and SAMPLE_SIZE not in choices and len(choices) > 1:
        raise SettingError("along", f"missing; use one of: {', '.join(choices)}")
    usual = {"of": LONE_NAME, "along": likely_axis(choices)}
    return FitOptions.parse(usual | given.given)


def claim_of(about: Description) -> Claim:
    """There is no bound, and a lone variable is the one to fit."""
    names = tuple(forms_in(about.layout)) if about.layout else ()
    along = likely_axis(numeric_axes(about.layout.axes) if about.layout else ())
    return Claim(names if len(names) == 1 else (), along, "median", math.nan)
