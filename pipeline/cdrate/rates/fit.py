"""The fit of one variable of one group, and the claim that it is judged against."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted, slope_text
from cdrate.rates.bends import Floor, LogFactor
from cdrate.rates.bootstrap import Statistic
from cdrate.rates.curve import Curve, Interval
from cdrate.rates.evidence import Convergence, Prediction
from cdrate.rates.groups import Group
from cdrate.rates.loss import Loss
from cdrate.rates.verdict import (
    BAD_FIT_LEVEL,
    INCONCLUSIVE,
    LACK_OF_FIT_LEVEL,
    NOT_A_POWER_LAW,
    NOT_CONVERGED,
    verdict_of,
)
from cdrate.store.layout import DONE

FLOOR_SHARE = 0.1  # of the last point: a smaller floor is not worth naming
FLOOR_GAIN = 5  # how many times better than the line the floor model must fit
# Runs without a value may be the worst ones, so too many of them spoil a point.
MOST_UNDETERMINED = 0.25
LossArgument = str | Callable[[Floats, Floats], float] | None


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
    statistic: Statistic
    claim: "Claim"
    bound: float  # NaN for none
    level: float = 0.95
    loss: Loss | None = None

    @property
    def along(self) -> str:
        return self.group.source.along

    @property
    def name(self) -> str:
        """Of what is fitted."""
        return f"the {self.loss.name} loss of {self.of}" if self.loss else self.of

    @cached_property
    def values(self) -> Floats:
        if self.loss is None:
            return self.group.values(self.of)
        return self.claim.losses(self.group, self.of, self.loss)

    @cached_property
    def _undetermined(self) -> Mask:
        return np.isnan(self.values) & self.group.done & ~self.group.failed

    @cached_property
    def _too_undetermined(self) -> Mask:
        # In a bare array, NaN may just be a run that was never asked for.
        if not self.group.has(DONE.name):
            return np.zeros(len(self.values), dtype=bool)
        return self._undetermined.sum(axis=1) > MOST_UNDETERMINED * self.group.done.sum(axis=1)

    @cached_property
    def curve(self) -> Curve:
        excluded = self._too_undetermined | self.convergence.endless
        return Curve(self.group.x, self.values, self.statistic, excluded)

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    @cached_property
    def _line(self) -> tuple[Floats, Floats]:
        return self.curve.line(self.curve.usable)

    @cached_property
    def slope(self) -> Interval:
        return self.curve.summary(self._line[0], self.level)

    @cached_property
    def constant(self) -> Interval:
        with np.errstate(over="ignore"):
            return self.curve.summary(np.exp(self._line[1]), self.level)

    def line_at(self, x: Floats) -> Floats:
        return self.constant.value * x**self.slope.value

    @cached_property
    def floor(self) -> Floor:
        return Floor.of(self.curve, self.level)

    @cached_property
    def log_factor(self) -> LogFactor:
        return LogFactor.of(self.curve, self.level)

    @cached_property
    def convergence(self) -> Convergence:
        return self.claim.convergence(self)

    @cached_property
    def _by_the_slope(self) -> str:
        if self.convergence.unconverged.any():
            return NOT_CONVERGED
        return verdict_of(self.curve, self.slope, self.log_factor, self.bound)

    @cached_property
    def objection(self) -> str:
        """Why the verdict is withheld, if it is."""
        if self._by_the_slope in (NOT_CONVERGED, INCONCLUSIVE):
            return ""
        return self.claim.objection(self, self._by_the_slope)

    @property
    def verdict(self) -> str:
        return INCONCLUSIVE if self.objection else self._by_the_slope

    @property
    def fits_badly(self) -> bool:
        return self.verdict != NOT_CONVERGED and self.curve.lack_of_fit < BAD_FIT_LEVEL

    @property
    def _line_fails(self) -> bool:
        return self.verdict != NOT_CONVERGED and self.curve.lack_of_fit < LACK_OF_FIT_LEVEL

    def _misfit(self, model: Callable[[Floats], Floats]) -> float:
        usable = self.curve.usable
        fitted = model(self.curve.x[usable].astype(float))
        return float(np.sum(np.log(fitted / self.curve.points[usable]) ** 2))

    @cached_property
    def levels_off(self) -> bool:
        """Whether the curve has reached a floor that explains nearly all of the line's lack of fit."""
        if not (self._line_fails and self.floor.c.low > 0):
            return False
        is_reached = self.floor.c.value >= FLOOR_SHARE * self.curve.points[self.curve.usable[-1]]
        return is_reached and self._misfit(self.floor.at) < self._misfit(self.line_at) / FLOOR_GAIN

    @property
    def has_log_factor(self) -> bool:
        """Whether a power of the logarithm explains the line's lack of fit, and no floor does."""
        explains = self.log_factor.lack_of_fit >= LACK_OF_FIT_LEVEL and self.log_factor.b.low > 0
        return self._line_fails and explains and not self.levels_off

    @cached_property
    def prediction(self) -> Prediction | None:
        return self.claim.prediction(self) if self.along == self.claim.along else None

    @property
    def predicted_constant(self) -> float:
        return self.prediction.constant if self.prediction else math.nan

    def envelope(self, values: Floats) -> float:
        """The least K for which K x^bound covers all the finite values, given as (x, any)."""
        positive = self.curve.x > 0
        if math.isnan(self.bound):
            return math.nan
        scaled = values[positive] * self.curve.x[positive, None].astype(float) ** -self.bound
        finite = scaled[np.isfinite(scaled)]
        return float(finite.max()) if len(finite) else math.nan

    @cached_property
    def counts(self) -> RunCounts:
        return RunCounts(
            attempted=int(self.group.done.sum()),
            used=int(np.isfinite(self.values).sum()),
            infinite=int(np.isinf(self.values).sum()),
            undetermined=int(self._undetermined.sum()),
            failed=int(self.group.failed.sum()),
            pending=int(self.group.pending.sum()),
        )

    @cached_property
    def alerts(self) -> list[str]:
        """What must be said wherever the fit is quoted."""
        withheld = [self.objection] if self.objection else []
        return list(dict.fromkeys(withheld + self.claim.alerts(self)))

    @cached_property
    def remarks(self) -> list[str]:
        remarks = []
        flagged = int(self.group.faulty(self.of).sum())
        if flagged:
            remarks.append(f"{counted(flagged, 'run')} left out, as a corrected fault touched them")
        left_out = self.curve.runs > 0
        left_out[self.curve.usable] = False
        for points, why in (
            (
                self.convergence.endless,
                "runs there have no finite limit, so their error only reflects the horizon",
            ),
            (self._too_undetermined, "over a quarter of the runs are undetermined"),
            (left_out, "too few runs, or no finite, positive statistic"),
        ):
            if (points & left_out).any():
                sizes = ", ".join(f"{x:g}" for x in self.curve.x[points & left_out])
                remarks.append(f"{self.along} = {sizes} left out of the line: {why}")
                left_out = left_out & ~points
        return remarks + self.claim.notes(self)

    @property
    def bend(self) -> str:
        """How the line fails its test of fit, and what does better."""
        if not (self.fits_badly or self.levels_off or self.verdict == NOT_A_POWER_LAW):
            return ""
        along = self.along
        local = [slope.value for slope in self.curve.local_slopes]
        chance = self.curve.lack_of_fit
        text = (
            f"the line fails its test of fit (p {'< 1e-9' if chance < 1e-9 else f'= {chance:.1g}'}), "
            f"with local slopes from {min(local):.2f} to {max(local):.2f}"
        )
        floor = self.floor
        if self.levels_off and floor.has_rate:
            return f"{text}; it fits {floor.a:.3g} {along}^-{floor.b:.2f} plus a floor of {floor.c.value:.3g}"
        if self.levels_off:
            return f"{text}; it is level, at {floor.c.value:.3g}, too soon to show a rate"
        if self.has_log_factor:
            factor = self.log_factor
            return f"{text}; it fits {along}^-b (log {along})^c with b = {factor.b.text(2)} and c = {factor.c.text(1)}"
        return text

    @property
    def note(self) -> str:
        remedy = self.convergence.remedy if self.verdict == NOT_CONVERGED else ""
        return "; ".join(filter(None, [*self.alerts, remedy, self.bend, *self.remarks]))


@dataclass(frozen=True)
class Claim:
    """The statistic over seeds of these variables falls at least as fast as along^bound.

    A kind derives from it to say more than that.
    """

    variables: tuple[str, ...]
    along: str
    statistic: str | float
    bound: float  # NaN for none
    captions: Mapping[str, str] = field(default_factory=dict)  # for figures, by variable or axis
    default_loss: str | None = None  # of those variables, unless others are named
    # Where it has no variables.
    refusal: str = "this kind of study claims no rate; name the variable to fit"

    def caption(self, name: str) -> str:
        return self.captions.get(name, name)

    def loss(self, given: LossArgument, dataset: xr.Dataset) -> Loss:
        raise InputError("loss: this kind of study has no estimate to apply a loss to")

    def losses(self, group: Group, of: str, loss: Loss) -> Floats:
        """(along, seed)."""
        raise NotImplementedError

    def convergence(self, fit: Fit) -> Convergence:
        """Whether the runs behind a variable had converged."""
        return Convergence.unchecked(fit.group)

    def prediction(self, fit: Fit) -> Prediction | None:
        return None

    def objection(self, fit: Fit, verdict: str) -> str:
        """Why the verdict that the slope points to cannot be given, if it cannot."""
        return ""

    def alerts(self, fit: Fit) -> list[str]:
        """What must be said wherever this fit is quoted. Fits with the same alert word it alike."""
        return []

    def notes(self, fit: Fit) -> list[str]:
        """What else a reader of this fit should know."""
        return []

    def guides(self, fit: Fit) -> dict[str, float]:
        """The slopes that a figure draws for comparison, by their labels. The bound comes first."""
        if math.isnan(fit.bound):
            return {}
        return {f"{slope_text(fit.bound)}, the bound": fit.bound}
