"""Fits whose points come from several groups: the best over a setting, and several axes at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cdrate.foundation.arrays import Array, Floats, Ints, Mask
from cdrate.foundation.streams import stream
from cdrate.rates.bootstrap import Replicates
from cdrate.rates.curve import Curve
from cdrate.rates.evidence import Convergence, Prediction
from cdrate.rates.fit import Fit, RunCounts, Tuning
from cdrate.rates.groups import label_text
from cdrate.rates.scale import Scale

# A parabola misplaces a minimum by up to about this share of a step, however many seeds there are.
# Each replicate is given such an error.
VERTEX_ERROR = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class CombinedFit(Fit, ABC):
    members: Sequence[Fit]

    @abstractmethod
    def gather(self, array_of: Callable[[Fit], Array]) -> Array:
        """Return its own array over (..., point), from each member's."""

    @cached_property
    def values(self) -> Floats:
        return self.gather(lambda fit: fit.values.T).T

    @cached_property
    def lost(self) -> Ints:
        return self.gather(lambda fit: fit.lost)

    @cached_property
    def exclusions(self) -> dict[str, Mask]:
        def gathered(reason: str) -> Mask:
            return self.gather(lambda fit: fit.exclusions[reason])

        return {reason: gathered(reason) for reason in self.members[0].exclusions}

    @cached_property
    def convergence(self) -> Convergence:
        checks = [part.convergence for part in self.parts]
        worst = next((each for each in checks if each.unconverged.any()), checks[0])
        return worst._replace(
            ratios=self.gather(lambda fit: fit.convergence.ratios),
            endless=self.gather(lambda fit: fit.convergence.endless),
        )

    @cached_property
    def prediction(self) -> Prediction | None:
        return None

    @cached_property
    def counts(self) -> RunCounts:
        return RunCounts(*map(sum, zip(*(fit.counts for fit in self.members), strict=True)))

    def _gathered_curve(self) -> Curve:
        return replace(
            self.members[0].curve,
            coordinates=(self.gather(lambda fit: fit.curve.x),),
            values=self.values,
            points=self.gather(lambda fit: fit.curve.points),
            replicates=Replicates(
                self.gather(lambda fit: fit.curve.replicates.plain),
                self.gather(lambda fit: fit.curve.replicates.for_intervals),
            ),
            excluded=self.gather(lambda fit: fit.curve.excluded),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class BestFit(CombinedFit):
    """The least statistic over some settings. Each replicate chooses its own best, as a new study would."""

    over: list[str]

    @cached_property
    def _labels(self) -> Array:
        """Each member's label, or its labels as text."""
        labels = [{name: fit.group.labels[name] for name in self.over} for fit in self.members]
        return np.array(
            [label_text(each) if self.over[1:] else each[self.over[0]] for each in labels]
        )

    def _candidates(self, estimates_of: Callable[[Curve], Floats]) -> Floats:
        """Return (member, ..., point), infinite where a member has too few sound runs to be chosen."""
        rows = []
        for fit in self.members:
            estimates = estimates_of(fit.curve)
            # A bias that is lost in its noise may well be the least.
            is_sound = fit.curve.has_runs | fit.exclusions[fit.near_zero_reason]
            rows.append(np.where(is_sound & ~np.isnan(estimates), estimates, np.inf))
        return np.array(rows)

    @cached_property
    def _chosen(self) -> Ints:
        return self._candidates(lambda curve: curve.points).argmin(axis=0)

    def gather(self, array_of: Callable[[Fit], Array]) -> Array:
        arrays = [array_of(fit) for fit in self.members]
        return np.stack([arrays[best][..., at] for at, best in enumerate(self._chosen)], axis=-1)

    @property
    def parts(self) -> Sequence[Fit]:
        return [self.members[at] for at in np.unique(self._chosen)]

    @cached_property
    def curve(self) -> Curve:
        replicates = Replicates(
            self._candidates(lambda curve: curve.replicates.plain).min(axis=0),
            self._candidates(lambda curve: curve.replicates.for_intervals).min(axis=0),
        )
        return replace(self._gathered_curve(), replicates=replicates)

    @cached_property
    def tuning(self) -> Tuning:
        labels = self._labels
        estimates = self._candidates(lambda curve: curve.estimates)
        logs = np.full(estimates.shape[1:], np.nan)
        gain = np.zeros(len(self._chosen))
        if labels.dtype.kind in "iuf":
            order = labels.argsort()
            with np.errstate(all="ignore"):
                logs, gains = _vertices(np.log(labels[order]), np.log(estimates[order]))
            gain = gains[0]
        at_edge = np.any([self._at_edge(name) for name in self.over], axis=0)
        tied = np.array(
            [self._tied(estimates[..., at], best) for at, best in enumerate(self._chosen)]
        )
        return Tuning(" and ".join(self.over), labels[self._chosen], tied, logs, at_edge, gain)

    def _at_edge(self, name: str) -> Mask:
        """Find the points whose best value ends the grid. A count of 1 has nothing below it."""
        values = np.array([fit.group.labels[name] for fit in self.members])
        if values.dtype.kind not in "iuf":
            return np.zeros(len(self._chosen), dtype=bool)
        is_run = np.array([fit.curve.runs > 0 for fit in self.members])
        best = values[self._chosen]
        has_lower = (is_run & (values[:, None] < best)).any(axis=0)
        has_higher = (is_run & (values[:, None] > best)).any(axis=0)
        if values.dtype.kind in "iu":
            has_lower |= best <= 1
        return np.asarray(is_run.any(axis=0) & ~(has_lower & has_higher))

    def _tied(self, estimates: Floats, best: int) -> str:
        """List the members that are the better one in enough of the paired replicates (member, 1 + replicate)."""
        is_no_worse = (estimates[:, 1:] <= estimates[best, 1:]) & np.isfinite(estimates[:, 1:])
        is_tied = is_no_worse.mean(axis=1) > (1 - self.level) / 2
        is_tied[best] = False
        return ("; " if self.over[1:] else ", ").join(map(str, self._labels[is_tied]))


def _vertices(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return where the parabola through the least y and its neighbours is lowest, and by how much.

    `y` is (x, 1 + replicate, point). Where the least y lacks a finite neighbour, the answer is its own x, and zero.
    """
    best = y.argmin(axis=0)
    around = np.clip([best - 1, best, best + 1], 0, len(x) - 1)
    left, middle, right = x[around]
    down, up = np.diff(np.take_along_axis(y, around, axis=0), axis=0) / [
        middle - left,
        right - middle,
    ]
    curvature = (up - down) / (right - left)
    vertex = (left + middle) / 2 - down / (2 * curvature)
    vertex = np.where(np.isfinite(vertex) & (curvature > 0), vertex, middle)
    gain = np.nan_to_num(-curvature * (vertex - middle) ** 2)
    errors = stream("vertices").uniform(-VERTEX_ERROR, VERTEX_ERROR, vertex[1:].shape)
    vertex[1:] += errors * np.nan_to_num(right - left, posinf=0)[1:] / 2
    return vertex, gain


@dataclass(frozen=True, eq=False, kw_only=True)
class JointFit(CombinedFit):
    """One regression on several axes, seen along one of them. The members run along one axis too."""

    scales: tuple[Scale, ...]

    def gather(self, array_of: Callable[[Fit], Array]) -> Array:
        return np.concatenate([array_of(fit) for fit in self.members], axis=-1)

    @property
    def parts(self) -> Sequence[Fit]:
        return [part for fit in self.members for part in fit.parts]

    def _coordinate(self, scale: Scale) -> Array:
        if scale.name == self.members[0].group.source.along:
            return self.gather(lambda fit: fit.curve.x)
        return self.gather(lambda fit: np.full(len(fit.curve.x), fit.group.labels[scale.name]))

    @cached_property
    def curve(self) -> Curve:
        scales = (self.scale, *(each for each in self.scales if each is not self.scale))
        coordinates = tuple(map(self._coordinate, scales))
        return replace(self._gathered_curve(), scales=scales, coordinates=coordinates)

    @cached_property
    def tuning(self) -> Tuning | None:
        tunings = [fit.tuning for fit in self.members if fit.tuning]
        if not tunings:
            return None
        names, *arrays = zip(*tunings, strict=True)
        return Tuning(names[0], *(np.concatenate(each, axis=-1) for each in arrays))
