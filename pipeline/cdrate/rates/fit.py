"""The fit of one variable of one group, and the claim that it is judged against."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array, Floats, Ints, Mask
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted, slope_text
from cdrate.rates.bends import Shape
from cdrate.rates.bootstrap import DEFINED_SHARE
from cdrate.rates.curve import Curve, Interval
from cdrate.rates.doubts import Tail, if_the_worst_were_lost, near_zero, sign_problem
from cdrate.rates.evidence import Convergence, LimitSample, Prediction
from cdrate.rates.groups import Group
from cdrate.rates.loss import Loss
from cdrate.rates.options import USUAL_LEVEL, LossArgument
from cdrate.rates.scale import Scale
from cdrate.rates.statistics import MEAN, Statistic, is_a_share
from cdrate.rates.verdict import INCONCLUSIVE, NOT_A_POWER_LAW, NOT_CONVERGED, SLOPE_ONLY, Judgement

BAD_FIT_LEVEL = 0.001
MOST_LOST = 0.25  # runs without a value may be the worst ones, so too many of them spoil a point
MOST_NAMED_POINTS = 8
NO_LIMIT = "runs there have no finite limit, so their error only reflects the horizon"
TOO_FEW_RUNS = "too few runs, or no finite, positive statistic"
TOO_MANY_LOST = "over a quarter of the runs failed or are undetermined"


class RunCounts(NamedTuple):
    attempted: int
    used: int
    infinite: int
    undetermined: int
    failed: int
    pending: int


class Tuning(NamedTuple):
    """The setting that is best at each point."""

    name: str
    best: Array  # its label
    logs: Floats  # (1 + replicate, point): its log, between the grid's values; NaN for other labels
    at_edge: Mask
    gain: Floats  # what a setting between the grid's values would add to the log of the statistic


@dataclass(frozen=True, eq=False)
class Fit:
    group: Group
    of: str
    statistic: Statistic
    claim: "Claim"
    scale: Scale
    level: float = USUAL_LEVEL
    loss: Loss | None = None

    @property
    def along(self) -> str:
        return self.scale.name

    @property
    def bound(self) -> float:
        return self.scale.bound

    @property
    def name(self) -> str:
        """Of what is fitted."""
        name = f"the {self.loss.name} loss of {self.of}" if self.loss else self.of
        return f"{name} at the best {self.tuning.name}" if self.tuning else name

    @property
    def order(self) -> float:
        """The power of the estimate's error that is fitted."""
        return self.loss.order if self.loss else 1

    @property
    def parts(self) -> Sequence["Fit"]:
        """The fits of single groups that its points come from."""
        return [self]

    @property
    def tuning(self) -> Tuning | None:
        return None

    @cached_property
    def values(self) -> Floats:
        if self.loss is None:
            return self.group.values(self.of)
        return self.claim.losses(self.group, self.of, self.loss)

    @cached_property
    def lost(self) -> Ints:
        """At each point, the runs that failed or gave no value."""
        return self.group.lost(self.values).sum(axis=1)

    @cached_property
    def exclusions(self) -> dict[str, Mask]:
        """The points that the line must not use, by the reason."""
        runs = np.count_nonzero(~np.isnan(self.values), axis=1)
        is_small = near_zero(self.values, self.statistic, not self.scale.is_power)
        return {
            NO_LIMIT: self.convergence.endless,
            TOO_MANY_LOST: self.lost > MOST_LOST * (self.lost + runs),
            self.near_zero_reason: is_small,
        }

    @property
    def near_zero_reason(self) -> str:
        return f"the {self.statistic.in_words} cannot be told from zero"

    @cached_property
    def curve(self) -> Curve:
        values, statistic = self.values, self.statistic
        return Curve(
            scales=(self.scale,),
            coordinates=(self.group.x,),
            values=values,
            statistic=statistic,
            points=statistic.of(values),
            replicates=statistic.replicates(values),
            excluded=np.logical_or.reduce(list(self.exclusions.values())),
            level=self.level,
        )

    @cached_property
    def is_of_a_share(self) -> bool:
        return self.statistic is MEAN and is_a_share(self.values)

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    @property
    def slope(self) -> Interval:
        return self.curve.slope

    @property
    def digits(self) -> int:
        """The decimals that show its slope."""
        if self.scale.is_power or not 0 < abs(self.slope.value) < 1:
            return 3
        return 2 - math.floor(math.log10(abs(self.slope.value)))

    @cached_property
    def constant(self) -> Interval:
        with np.errstate(over="ignore"):
            return self.curve.summary(np.exp(self.curve.line[0]))

    @cached_property
    def best_slope(self) -> Interval:
        """The rate of the best setting itself, over the points at which it is within the grid."""
        assert self.tuning is not None
        curve = self.curve
        points = curve.usable[~self.tuning.at_edge[curve.usable]]
        return curve.summary(curve.slopes(points, self.tuning.logs))

    @cached_property
    def convergence(self) -> Convergence:
        return self.claim.convergence(self)

    @property
    def converged(self) -> bool | None:
        """None where nothing was checked."""
        if self.convergence.unconverged.any():
            return False
        return None if self.convergence.check == "none" else True

    @cached_property
    def judgement(self) -> Judgement:
        return Judgement(self.curve)

    @property
    def shape(self) -> Shape:
        return self.judgement.shape

    @cached_property
    def _tail(self) -> Tail:
        return Tail.of(self.curve)

    @cached_property
    def _sign_problem(self) -> str:
        return sign_problem(self.curve, self.of)

    @cached_property
    def objection(self) -> str:
        """Why the verdict is withheld, if it is."""
        verdict = self.judgement.verdict
        if self.converged is False:
            return ""
        if verdict == INCONCLUSIVE:
            return self.judgement.objection
        reasons = [part.claim.objection(part, verdict) for part in self.parts]
        # The test of fit needs a variance, and any verdict needs a mean.
        is_too_heavy = self._tail.may_lack_mean or verdict == NOT_A_POWER_LAW
        reasons += [self._sign_problem, self.heavy_tail if is_too_heavy else ""]
        if verdict != SLOPE_ONLY:
            reasons += [
                reason
                for curve, reason in self._alternatives()
                if Judgement(curve).by_the_slope != self.judgement.by_the_slope
            ]
        return next(filter(None, reasons), "")

    def _alternatives(self) -> Iterator[tuple[Curve, str]]:
        """Other readings of the same runs, under which the verdict must be the same."""
        curve = self.curve
        shift = if_the_worst_were_lost(curve, self.lost)
        if shift is not None:
            reason = "the verdict would differ if the lost runs were the worst ones"
            yield replace(curve, shift=shift), reason
        if self.tuning:
            yield replace(curve, excluded=curve.excluded | self.tuning.at_edge), self.edge_warning
            reason = f"the verdict could differ on a finer grid of {self.tuning.name}"
            yield replace(curve, shift=self.tuning.gain), reason

    @property
    def verdict(self) -> str:
        if self.converged is False:
            return NOT_CONVERGED
        return INCONCLUSIVE if self.objection else self.judgement.verdict

    @property
    def fits_badly(self) -> bool:
        return self.verdict != NOT_CONVERGED and self.curve.lack_of_fit < BAD_FIT_LEVEL

    @property
    def levels_off(self) -> bool:
        return self.verdict != NOT_CONVERGED and self.shape.levels_off

    @cached_property
    def prediction(self) -> Prediction | None:
        return self.claim.prediction(self) if self.along == self.claim.along else None

    @property
    def predicted_constant(self) -> float:
        return self.prediction.constant if self.prediction else math.nan

    def envelope(self, values: Floats) -> float:
        """Return the least K for which K times the bound's line covers all finite values (point, any)."""
        curve = self.curve
        with np.errstate(all="ignore"):
            pairs = zip(curve.scales, curve.coordinates, strict=True)
            line = np.prod([scale.factor(x, scale.bound) for scale, x in pairs], axis=0)
            scaled = (values / line[:, None])[curve.is_on_scale]
        finite = scaled[np.isfinite(scaled)]
        return float(finite.max()) if len(finite) else math.nan

    @cached_property
    def counts(self) -> RunCounts:
        group = self.group
        return RunCounts(
            attempted=int(group.done.sum()),
            used=int(np.isfinite(self.values).sum()),
            infinite=int(np.isinf(self.values).sum()),
            undetermined=int((np.isnan(self.values) & group.done & ~group.failed).sum()),
            failed=int(group.failed.sum()),
            pending=int(group.pending.sum()),
        )

    def places(self, points: Mask) -> str:
        """Name some points, as in "n = 10, 40"."""
        curve = self.curve
        rows = zip(*(x[points] for x in curve.coordinates), strict=True)
        texts = [", ".join(f"{value:.12g}" for value in row) for row in rows]
        names = ", ".join(scale.name for scale in curve.scales)
        if curve.is_joint:
            names, texts = f"({names})", [f"({text})" for text in texts]
        more = len(texts) - MOST_NAMED_POINTS
        return f"{names} = {', '.join(texts[:MOST_NAMED_POINTS])}" + f" and {more} more" * (
            more > 0
        )

    @property
    def heavy_tail(self) -> str:
        if not self._tail.lacks_variance:
            return ""
        effect = (
            "it may be infinite" if self._tail.may_lack_mean else "its interval may be too narrow"
        )
        return (
            f"the {self.statistic.in_words} rests on a heavy tail, so {effect}; the median is safer"
        )

    @property
    def edge_warning(self) -> str:
        if self.tuning is None or not self.tuning.at_edge.any():
            return ""
        where = self.places(self.tuning.at_edge)
        return f"the best {self.tuning.name} is at the edge of its grid at {where}; widen the grid"

    @cached_property
    def alerts(self) -> list[str]:
        """What must be said wherever the fit is quoted."""
        alerts = [self.objection, self._sign_problem, self.heavy_tail, self.edge_warning]
        alerts += [alert for part in self.parts for alert in part.claim.alerts(part)]
        return list(dict.fromkeys(filter(None, alerts)))

    @cached_property
    def left_out(self) -> dict[str, Mask]:
        """The points that were run and are not on the line, by the first reason that applies."""
        remaining = self.curve.runs + self.lost > 0
        remaining[self.curve.usable] = False
        is_infinite = np.isinf(self.curve.estimates).mean(axis=0) > 1 - DEFINED_SHARE
        reasons = self.exclusions | {
            "the scale has no logarithm there": ~self.curve.is_on_scale,
            f"the {self.statistic.in_words} is infinite, or is so in too many replicates": is_infinite,
            TOO_FEW_RUNS: remaining,
        }
        found = {}
        for reason, points in reasons.items():
            if (points & remaining).any():
                found[reason] = points & remaining
                remaining = remaining & ~points
        return found

    @property
    def loss_of_runs(self) -> str:
        count = counted(int(self.lost.sum()), "run")
        return f"runs were lost, as they failed or gave no value ({count})" * bool(self.lost.any())

    @cached_property
    def remarks(self) -> list[str]:
        remarks = []
        if not self.is_empty:
            remarks += [
                f"{self.places(points)} left out of the line: {reason}"
                for reason, points in self.left_out.items()
            ]
        if self.lost.any():
            remarks.append(self.loss_of_runs)
        if self.curve.is_joint and len(self.curve.usable) and math.isnan(self.slope.value):
            remarks.append("the axes do not vary apart from each other, so no slope is determined")
        return remarks + list(
            dict.fromkeys(note for part in self.parts for note in part.claim.notes(part))
        )

    @property
    def trend(self) -> str:
        """Which way the statistic goes towards the limit, as a verb."""
        side = self.scale.direction * self.slope.side(0)
        growth = "does not fall, but grows" if self._lack_of_fall else "grows"
        return {-1: "falls", 0: "shows no clear fall", 1: growth}[side]

    @property
    def _lack_of_fall(self) -> str:
        """Growth needs no note where the bound allows it, or where there is none."""
        side = self.scale.direction * self.slope.side(0)
        should_fall = self.scale.direction * self.bound < 0
        is_notable = side >= 0 if should_fall else side == 0 and math.isnan(self.bound)
        if not is_notable or not self.judgement.has_enough:
            return ""
        verb = "does not fall" if side else "does not fall measurably"
        return f"the {self.statistic.in_words} {verb} {self.scale.onward}"

    @property
    def bend(self) -> str:
        """How the line fails its test of fit, and what does better."""
        is_explained = self.verdict != NOT_CONVERGED and (self.levels_off or self.shape.other_form)
        is_worth_saying = self.fits_badly or is_explained or self.verdict == NOT_A_POWER_LAW
        return self.judgement.bend if is_worth_saying else ""

    @property
    def note(self) -> str:
        remedy = self.convergence.remedy if self.verdict == NOT_CONVERGED else ""
        texts = [*self.alerts, remedy, self._lack_of_fall, self.bend, *self.remarks]
        return "; ".join(filter(None, texts))


@dataclass(frozen=True)
class Claim:
    """The statistic over seeds of these variables falls at least as fast as along^bound.

    It gives the defaults of a kind's fits. A kind derives from it to say more than that.
    """

    variables: tuple[str, ...]
    along: str
    statistic: str | float
    bound: float  # NaN for none
    captions: Mapping[str, str] = field(default_factory=dict)  # what a variable means, for findings
    symbols: Mapping[str, str] = field(default_factory=dict)  # what figures call a name
    # Where it has no variables.
    refusal: str = "this kind of study claims no rate; name the variable to fit"
    is_proven: bool = False  # whether the bound is a theorem's
    loss_names: ClassVar[tuple[str, ...]] = ()

    def caption(self, name: str) -> str:
        return self.captions.get(name, name)

    def loss_symbol(self, of: str, loss: Loss) -> str | None:
        """Return the formula of a loss of the estimate behind a variable, if it has one."""
        return None

    def about(self, dataset: xr.Dataset) -> "Claim":
        """Return the claim with any defaults that only the results themselves can give."""
        return self

    def has_estimate(self, of: str) -> bool:
        """Whether a variable is the error of an estimate, to which a loss applies."""
        return False

    def loss(self, given: LossArgument, dataset: xr.Dataset) -> Loss:
        raise InputError("loss: this kind of study has no estimate to apply a loss to")

    def losses(self, group: Group, of: str, loss: Loss) -> Floats:
        """(along, seed)."""
        raise NotImplementedError

    def is_theorem(self, fit: Fit) -> bool:
        """Whether this fit's bound is the one that a theorem gives for it."""
        is_claimed = fit.of in self.variables or self.has_estimate(fit.of)
        is_claimed &= fit.statistic.is_a_size
        stated = Scale(self.along, self.bound * fit.order)
        return self.is_proven and is_claimed and fit.curve.scales == (stated,)

    def is_covered(self, fit: Fit) -> bool:
        """Whether that theorem is also about the algorithm that was run, so that its bound may be said to hold."""
        return self.is_theorem(fit)

    def convergence(self, fit: Fit) -> Convergence:
        """Whether the runs behind a variable had converged."""
        return Convergence.unchecked(fit.group)

    def prediction(self, fit: Fit) -> Prediction | None:
        return None

    def limit_law(self, fit: Fit) -> LimitSample | None:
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
        whose = "the theorem's" if self.is_theorem(fit) else "the"
        return {f"{slope_text(fit.bound)} ({whose} bound)": fit.bound}
