"""The fit of one variable of one group, and the claim that it is judged against.

A fit goes from the runs' values to a curve, from the curve to a slope, and from that to a verdict.
`notes.py` puts the rest of what it knows into words.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Array, Floats, Ints, Mask
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import some_of
from cdrate.rates.bends import Shape
from cdrate.rates.bootstrap import Replicates
from cdrate.rates.curve import SEEDS, Curve, Interval
from cdrate.rates.doubts import if_the_worst_were_lost, tail_index, wrong_statistic
from cdrate.rates.evidence import Convergence, Loss, Prediction
from cdrate.rates.groups import Group
from cdrate.rates.options import LossArgument
from cdrate.rates.scale import Scale
from cdrate.rates.statistics import MEAN, Statistic, is_a_share
from cdrate.rates.verdict import (
    INCONCLUSIVE,
    NOT_A_POWER_LAW,
    NOT_CONVERGED,
    SLOPE_ONLY,
    verdict_of,
    verdict_of_the_slope,
)

MOST_LOST = 0.25  # runs without a value may be the worst ones, so too many of them spoil a point
FEWEST_EVENTS = 5
NO_LIMIT = "runs there have no finite limit, so their error only reflects the horizon"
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
    tied: Array  # as text: the other labels that cannot be told from it
    logs: Floats  # (1 + replicate, point): its log, between the grid's values; NaN for other labels
    at_edge: Mask
    gain: Floats  # what a setting between the grid's values would add to the log of the statistic


@dataclass(eq=False)
class Fit:
    group: Group
    of: str
    statistic: Statistic
    claim: "Claim"
    scale: Scale  # of the group's axis, or of the variable that its points stand at
    level: float
    loss: Loss | None
    tuning: Tuning | None = None

    def __post_init__(self) -> None:
        self.along = self.scale.name
        self.bound = self.scale.bound
        # The power of the estimate's error that is fitted.
        self.order = (self.loss.order if self.loss else 1) * self.statistic.power
        self.near_zero_reason = f"the {self.statistic.in_words} cannot be told from zero"

    # What is fitted.

    @property
    def name(self) -> str:
        """Of what is fitted."""
        name = f"the {self.loss.name} loss of {self.of}" if self.loss else self.of
        return f"{name} at the best {self.tuning.name}" if self.tuning else name

    @property
    def parts(self) -> Sequence["Fit"]:
        """The fits of single groups that its points come from."""
        return [self]

    # The runs.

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

    @cached_property
    def is_of_a_share(self) -> bool:
        return self.statistic is MEAN and is_a_share(self.values)

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    @cached_property
    def convergence(self) -> Convergence:
        return self.claim.convergence(self)

    @property
    def converged(self) -> bool | None:
        """None where nothing was checked. Sizes outside the window do not count."""
        if (self.convergence.unconverged & self.curve.is_in_window).any():
            return False
        return None if self.convergence.check == "none" else True

    # The curve and its slope.

    @cached_property
    def exclusions(self) -> dict[str, Mask]:
        """The points that the line must not use, by the reason."""
        runs = np.count_nonzero(~np.isnan(self.values), axis=1)
        # Among points that cannot be told from zero, the few that seem clear of it would be too high.
        is_small = self.statistic.near_zero(self.values)
        if not self.scale.is_power:
            events = np.count_nonzero(np.nan_to_num(self.values), axis=1)
            is_small |= (events < FEWEST_EVENTS) & (self.values == 0).any(axis=1)
        return {
            NO_LIMIT: self.convergence.endless,
            TOO_MANY_LOST: self.lost > MOST_LOST * (self.lost + runs),
            self.near_zero_reason: is_small,
        }

    @cached_property
    def curve(self) -> Curve:
        replicates = self.statistic.replicates(self.values)
        if self.along == self.group.source.along:
            return self._curve_at({self.scale: self.group.x}, replicates)
        curve = self._curve_at({self.scale: self.group.means(self.along)}, replicates)
        # A replicate whose mean cost is off lies off the line by the slope times that.
        costs = self.group.values(self.along)
        slope = curve.line(curve.sound, curve.logs[:1])[1, 0]
        with np.errstate(all="ignore"):
            means = self.statistic.paired_means(costs)[: len(replicates.plain)]
            factors = np.exp(-slope * (self.scale.positions(means) - curve.positions[:, 0]))
        factors[~np.isfinite(factors)] = 1
        return replace(curve, replicates=Replicates(*(each * factors for each in replicates)))

    def _curve_at(self, axes: dict[Scale, Array], replicates: Replicates) -> Curve:
        """Return the curve of its values, given the points' coordinates on each scale."""
        excluded = np.logical_or.reduce(list(self.exclusions.values()))
        return Curve(axes, self.values, self.statistic, replicates, excluded, self.level)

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
    def best_slope(self) -> Interval:
        """The rate of the best setting itself, over the points at which it is within the grid."""
        assert self.tuning is not None
        logs = self.tuning.logs
        is_unknown = self.tuning.at_edge | ~np.isfinite(logs[0])
        excluded = self.curve.excluded | is_unknown
        curve = replace(self.curve, excluded=excluded, other_logs=Replicates(logs, logs))
        if curve.errors_from != SEEDS:
            return Interval(float(curve.line(curve.usable)[1, 0]))
        return curve.slope

    @cached_property
    def prediction(self) -> Prediction | None:
        is_known = self.along == self.claim.along and not math.isnan(self.statistic.power)
        return self.claim.prediction(self) if is_known else None

    @property
    def predicted_constant(self) -> float:
        return self.prediction.constant if self.prediction else math.nan

    def envelope(self, values: Floats) -> float:
        """Return the least K for which K times the bound's line covers all finite values (point, any)."""
        curve = self.curve
        is_covered = curve.is_on_scale & curve.is_in_window
        is_covered[np.setdiff1d(curve.sound, curve.usable)] = False  # a floor of rounding errors
        with np.errstate(all="ignore"):
            line = np.prod([each.factor(x, each.bound) for each, x in curve.axes.items()], axis=0)
            scaled = (values / line[:, None])[is_covered]
        finite = scaled[np.isfinite(scaled)]
        return float(finite.max()) if len(finite) else math.nan

    # The verdict.

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.curve)

    @cached_property
    def verdict(self) -> str:
        if self.converged is False:
            return NOT_CONVERGED
        return INCONCLUSIVE if self.objection else verdict_of(self.shape)

    @property
    def levels_off(self) -> bool:
        return self.verdict == NOT_A_POWER_LAW and self.shape.levels_off

    @cached_property
    def objection(self) -> str:
        """Why the curve's verdict is withheld, if it is."""
        if self.converged is False:
            return ""
        verdict = verdict_of(self.shape)
        if verdict == INCONCLUSIVE:
            return wrong_statistic(self.curve, self.of)
        reasons = [part.claim.objection(part, verdict) for part in self.parts]
        reasons.append(wrong_statistic(self.curve, self.of))
        # The test of fit needs a variance, and any verdict needs a mean.
        if self._tail.high >= 1 or verdict == NOT_A_POWER_LAW:
            reasons.append(self.heavy_tail)
        if verdict != SLOPE_ONLY:
            own = verdict_of_the_slope(self.curve)
            others = self._alternatives()
            reasons += [why for curve, why in others if verdict_of_the_slope(curve) != own]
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

    @cached_property
    def _tail(self) -> Interval:
        return tail_index(self.curve)

    @property
    def heavy_tail(self) -> str:
        """A warning, if the terms of a mean have no variance."""
        if not self._tail.low > 1 / 2:
            return ""
        cause = f"the {self.statistic.in_words} rests on a heavy tail"
        effect = "it may be infinite" if self._tail.high >= 1 else "its interval may be too narrow"
        return f"{cause}, so {effect}; the median is safer"

    @property
    def edge_warning(self) -> str:
        if self.tuning is None or not self.tuning.at_edge.any():
            return ""
        where = self.places(self.tuning.at_edge)
        return f"the best {self.tuning.name} is at the edge of its grid at {where}; widen the grid"

    @cached_property
    def alerts(self) -> list[str]:
        """What must be said wherever the fit is quoted."""
        alerts = [self.objection, wrong_statistic(self.curve, self.of)]
        alerts += [self.heavy_tail, self.edge_warning]
        alerts += [alert for part in self.parts for alert in part.claim.alerts(part)]
        return list(dict.fromkeys(filter(None, alerts)))

    def places(self, points: Mask) -> str:
        """Name some points, as in "n = 10, 40"."""
        curve = self.curve
        rows = zip(*(x[points] for x in curve.coordinates), strict=True)
        texts = [", ".join(f"{value:.12g}" for value in row) for row in rows]
        names = ", ".join(scale.name for scale in curve.scales)
        if curve.is_joint:
            names, texts = f"({names})", [f"({text})" for text in texts]
        return f"{names} = {some_of(texts)}"


@dataclass(frozen=True)
class Claim:
    """The statistic over seeds of these variables falls at least as fast as along^bound.

    It gives the defaults of a kind's fits. A kind derives from it to say more than that.
    """

    variables: tuple[str, ...]
    along: str
    statistic: str | float
    bound: float  # NaN for none
    symbols: Mapping[str, str] = field(default_factory=dict)  # what figures call a name
    # Where it has no variables.
    refusal: str = "this study has no [fit] table; name the variable to fit"
    is_proven: bool = False  # whether the bound is a theorem's
    loss_names: ClassVar[tuple[str, ...]] = ()
    estimates: ClassVar[Mapping[str, str]] = {}  # the variable behind each error

    def loss_symbol(self, of: str, loss: Loss) -> str | None:
        """Return the formula of a loss of the estimate behind a variable, if it has one."""
        return None

    def has_bound(self, of: str, dataset: xr.Dataset) -> bool:
        """Whether its bound is the default for a variable."""
        return True

    def has_estimate(self, of: str) -> bool:
        """Whether a variable is the error of an estimate, to which a loss applies."""
        return of in self.estimates

    def loss(self, given: LossArgument, dataset: xr.Dataset) -> Loss:
        raise InputError("loss: this kind of study has no estimate to apply a loss to")

    def losses(self, group: Group, of: str, loss: Loss) -> Floats:
        """(along, seed)."""
        raise NotImplementedError

    def is_theorem(self, fit: Fit) -> bool:
        """Whether this fit's bound is the one that a theorem gives for it."""
        is_claimed = fit.of in self.variables or self.has_estimate(fit.of)
        is_claimed &= fit.statistic.is_a_size
        stated = Scale(self.along, self.bound * fit.order, window=fit.scale.window)
        return self.is_proven and is_claimed and fit.curve.scales == (stated,)

    def is_covered(self, fit: Fit) -> bool:
        """Whether that theorem is also about the algorithm that was run, so that its bound may be said to hold."""
        return self.is_theorem(fit)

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
