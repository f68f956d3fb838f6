"""One fit: a variable of one group, against a claim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.settings import Section
from cdrate.inputs.values import Real, real
from cdrate.rates.bootstrap import Statistic, standard_error
from cdrate.rates.claim import Claim, Convergence, Prediction
from cdrate.rates.curve import LACK_OF_FIT_LEVEL, Curve, Interval
from cdrate.rates.groups import Group, array_name, as_dataset, groups_of

Data = xr.Dataset | xr.DataArray
Names = str | Sequence[str] | None
FLOOR_SHARE = 0.1  # of the last point: a smaller floor is not worth naming
FLOOR_GAIN = 5  # how many times better than the line the floor model must fit


class Floor(NamedTuple):
    """The model a x^-b + c."""

    a: float
    b: float
    c: Interval

    def at(self, x: Floats) -> Floats:
        return self.a * x**-self.b + self.c.value


class RunCounts(NamedTuple):
    attempted: int
    used: int
    infinite: int
    undetermined: int
    failed: int
    pending: int


@dataclass(frozen=True, eq=False)
class Fit:
    group: Group
    of: str
    curve: Curve
    claim: Claim
    bound: float
    level: float

    @property
    def along(self) -> str:
        return self.group.source.along

    @cached_property
    def _line(self) -> tuple[Floats, Floats]:
        return self.curve.line(self.curve.usable)

    @cached_property
    def slope(self) -> Interval:
        return self.curve.summary(self._line[0], self.level)

    @property
    def slope_error(self) -> float:
        return standard_error(self._line[0][1:]) if self.curve.has_intervals else math.nan

    @cached_property
    def constant(self) -> Interval:
        with np.errstate(over="ignore"):
            return self.curve.summary(np.exp(self._line[1]), self.level)

    def line_at(self, x: Floats) -> Floats:
        return self.constant.value * x**self.slope.value

    @cached_property
    def floor(self) -> Floor:
        a, b, c = self.curve.floor_model()
        return Floor(float(a[0]), float(b[0]), self.curve.summary(c, self.level))

    @cached_property
    def convergence(self) -> Convergence:
        return self.claim.convergence(self.group, self.of)

    @cached_property
    def verdict(self) -> str:
        if self.convergence.unconverged.any():
            return "not-converged"
        return self.curve.verdict(self.bound, self.level)

    @property
    def levels_off(self) -> bool:
        """Whether the curve has reached a floor that explains nearly all of the line's lack of fit."""
        curve = self.curve
        if self.verdict == "not-converged" or not (
            self.floor.c.low > 0 and curve.lack_of_fit < LACK_OF_FIT_LEVEL
        ):
            return False
        x = curve.x[curve.usable].astype(float)
        y = curve.estimates[0, curve.usable]
        line_misfit = np.sum(np.log(self.line_at(x) / y) ** 2)
        floor_misfit = np.sum(np.log(self.floor.at(x) / y) ** 2)
        return bool(
            self.floor.c.value >= FLOOR_SHARE * y[-1] and floor_misfit < line_misfit / FLOOR_GAIN
        )

    @cached_property
    def prediction(self) -> Prediction | None:
        return self.claim.prediction(self.group, self.of, self.curve.statistic.name)

    @property
    def predicted_constant(self) -> float:
        return self.prediction.constant if self.prediction else math.nan

    def envelope(self, values: Floats) -> float:
        """The least K for which K x^bound covers all the finite values, given as (x, any)."""
        positive = self.curve.x > 0
        scaled = values[positive] * self.curve.x[positive, None].astype(float) ** -self.bound
        finite = scaled[np.isfinite(scaled)]
        return float(finite.max()) if len(finite) else math.nan

    @cached_property
    def counts(self) -> RunCounts:
        group = self.group
        values = self.curve.values
        return RunCounts(
            attempted=int(group.done.sum()),
            used=int(np.isfinite(values).sum()),
            infinite=int(np.isinf(values).sum()),
            undetermined=int((np.isnan(values) & group.done & ~group.failed).sum()),
            failed=int(group.failed.sum()),
            pending=int(group.pending.sum()),
        )

    @cached_property
    def note(self) -> str:
        notes = []
        if self.group.flagged.any():
            notes.append(
                f"{counted(int(self.group.flagged.sum()), 'run')} left out, as a corrected fault touched them"
            )
        left_out = np.setdiff1d(np.flatnonzero(self.curve.runs), self.curve.usable)
        if len(left_out):
            sizes = ", ".join(f"{x:g}" for x in self.curve.x[left_out])
            notes.append(
                f"{self.along} = {sizes} left out of the line: too few runs, or no finite, positive statistic"
            )
        return "; ".join(notes + self.claim.notes(self.group, self.of, self.convergence))


class FitArguments(Section):
    level: Annotated[float, real(above=0, below=1)]
    bound: Real


def fits_of(
    data: Data,
    claim: Claim,
    of: Names = None,
    statistic: str | float | None = None,
    along: str | None = None,
    bound: float | None = None,
    level: float = 0.95,
) -> list[Fit]:
    """One for each variable and group. Whatever is not given comes from the claim."""
    dataset = as_dataset(data)
    summary = Statistic.parse(claim.statistic if statistic is None else statistic)
    given = FitArguments.of_arguments(level=level, bound=claim.bound if bound is None else bound)
    return [
        Fit(
            group,
            name,
            Curve(group.x, group.values(name), summary),
            claim,
            given.bound,
            given.level,
        )
        for name in _variables(data, claim, of)
        for group in groups_of(dataset, name, along or claim.along)
    ]


def _variables(data: Data, claim: Claim, of: Names) -> list[str]:
    if isinstance(data, xr.DataArray):
        return [array_name(data)]
    if of is None:
        if not claim.variables:
            raise InputError(claim.refusal)
        names = [name for name in claim.variables if name in data] or [str(name) for name in data][
            :1
        ]
    else:
        names = [of] if isinstance(of, str) else list(of)
    if not names:
        raise InputError("there is no variable to fit")
    return names
