"""Fits whose points come from several groups: the best over a setting, and several axes at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from cdrate.foundation.arrays import Array, Floats, Mask
from cdrate.foundation.streams import stream
from cdrate.rates.bootstrap import Replicates
from cdrate.rates.curve import Curve
from cdrate.rates.fit import Fit, RunCounts, Tuning
from cdrate.rates.groups import Group, label_text
from cdrate.rates.scale import Scale

# A parabola misplaces a minimum by up to about this share of a step, however many seeds there are.
# Each replicate is given such an error.
VERTEX_ERROR = 0.1


class CombinedFit(Fit, ABC):
    def __init__(self, group: Group, scale: Scale, members: Sequence[Fit]) -> None:
        first = members[0]
        self.members = members
        super().__init__(
            group, first.of, first.statistic, first.claim, scale, first.level, first.loss
        )
        self.values = self.gather(lambda fit: fit.values.T).T
        self.lost = self.gather(lambda fit: fit.lost)
        self.counts = RunCounts(*map(sum, zip(*(fit.counts for fit in members), strict=True)))
        self.prediction = None
        checks = [part.convergence for part in self.parts]
        worst = next((each for each in checks if each.unconverged.any()), checks[0])
        self.convergence = worst._replace(
            ratios=self.gather(lambda fit: fit.convergence.ratios),
            endless=self.gather(lambda fit: fit.convergence.endless),
        )

    @abstractmethod
    def gather(self, array_of: Callable[[Fit], Array]) -> Array:
        """Return its own array over (..., point), from each member's."""


class BestFit(CombinedFit):
    """The least statistic over some settings. Each replicate chooses its own best, as a new study would."""

    def __init__(self, group: Group, members: Sequence[Fit], over: list[str]) -> None:
        self._chosen = _candidates(members, lambda curve: curve.points).argmin(axis=0)
        super().__init__(group, members[0].scale, members)
        least = _candidates(members, lambda curve: np.array(curve.replicates)).min(axis=0)
        x = self.gather(lambda fit: fit.curve.x)
        self.curve = self._curve_at({self.scale: x}, Replicates(*least))
        self.tuning = self._tuning(over)

    def gather(self, array_of: Callable[[Fit], Array]) -> Array:
        arrays = [array_of(fit) for fit in self.members]
        return np.stack([arrays[best][..., at] for at, best in enumerate(self._chosen)], axis=-1)

    @property
    def parts(self) -> Sequence[Fit]:
        return [self.members[at] for at in np.unique(self._chosen)]

    def _tuning(self, over: list[str]) -> Tuning:
        # Each member's label, or its labels as text.
        settings = [{name: fit.group.labels[name] for name in over} for fit in self.members]
        labels = np.array([label_text(each) if over[1:] else each[over[0]] for each in settings])
        estimates = _candidates(self.members, lambda curve: curve.estimates)
        logs = np.full(estimates.shape[1:], np.nan)
        gain = np.zeros(len(self._chosen))
        if labels.dtype.kind in "iuf":
            order = labels.argsort()
            with np.errstate(all="ignore"):
                logs, gains = _vertices(np.log(labels[order]), np.log(estimates[order]))
            gain = gains[0]
        at_edge = np.any([self._at_edge(name) for name in over], axis=0)
        separator = "; " if over[1:] else ", "
        tied = np.array([separator.join(map(str, labels[each])) for each in self._tied(estimates)])
        return Tuning(" and ".join(over), labels[self._chosen], tied, logs, at_edge, gain)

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

    def _tied(self, estimates: Floats) -> Mask:
        """Return (point, member): whether it is no worse than the best in enough of the paired replicates."""
        best = np.take_along_axis(estimates, self._chosen[None, None], axis=0)
        is_no_worse = (estimates <= best) & np.isfinite(estimates)
        shares = is_no_worse[:, 1:].mean(axis=1).T
        is_tied = shares > (1 - self.level) / 2
        is_tied[np.arange(len(is_tied)), self._chosen] = False
        return is_tied


def _candidates(members: Sequence[Fit], estimates_of: Callable[[Curve], Floats]) -> Floats:
    """Return (member, ..., point), infinite where a member has too few sound runs to be chosen."""
    rows = []
    for fit in members:
        estimates = estimates_of(fit.curve)
        # A bias that is lost in its noise may well be the least.
        is_sound = fit.curve.has_runs | fit.exclusions[fit.near_zero_reason]
        rows.append(np.where(is_sound & ~np.isnan(estimates), estimates, np.inf))
    return np.array(rows)


def _vertices(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return where the parabola through the least y and its neighbours is lowest, and by how much.

    `y` is (x, 1 + replicate, point). Where the least y lacks a finite neighbour, the answer is its own x, and zero.
    """
    best = y.argmin(axis=0)
    around = np.clip([best - 1, best, best + 1], 0, len(x) - 1)
    left, middle, right = x[around]
    down, up = np.diff(np.take_along_axis(y, around, axis=0), axis=0) / np.diff(x[around], axis=0)
    curvature = (up - down) / (right - left)
    vertex = (left + middle) / 2 - down / (2 * curvature)
    vertex = np.where(np.isfinite(vertex) & (curvature > 0), vertex, middle)
    gain = np.nan_to_num(-curvature * (vertex - middle) ** 2)
    errors = stream("vertices").uniform(-VERTEX_ERROR, VERTEX_ERROR, vertex[1:].shape)
    vertex[1:] += errors * np.nan_to_num(right - left, posinf=0)[1:] / 2
    return vertex, gain


class JointFit(CombinedFit):
    """One regression on several axes, seen along the first. The members run along one axis too."""

    def __init__(self, group: Group, members: Sequence[Fit], scales: Sequence[Scale]) -> None:
        super().__init__(group, scales[0], members)
        replicates = Replicates(*self.gather(lambda fit: np.array(fit.curve.replicates)))
        self.curve = self._curve_at({each: self._coordinate(each) for each in scales}, replicates)
        if tunings := [fit.tuning for fit in members if fit.tuning]:
            names, *arrays = zip(*tunings, strict=True)
            self.tuning = Tuning(names[0], *(np.concatenate(each, axis=-1) for each in arrays))

    def gather(self, array_of: Callable[[Fit], Array]) -> Array:
        return np.concatenate([array_of(fit) for fit in self.members], axis=-1)

    @property
    def parts(self) -> Sequence[Fit]:
        return [part for fit in self.members for part in fit.parts]

    def _coordinate(self, scale: Scale) -> Array:
        if scale.name == self.members[0].group.source.along:
            return self.gather(lambda fit: fit.curve.x)
        return self.gather(lambda fit: np.full(len(fit.curve.x), fit.group.labels[scale.name]))
