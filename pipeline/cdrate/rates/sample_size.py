"""Where along an axis a statistic reaches a target."""

import math
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit

from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.rates.bootstrap import interval, share_interval
from cdrate.rates.curve import Interval
from cdrate.rates.fit import Fit
from cdrate.rates.frames import beside, fit_labels
from cdrate.rates.notes import loss_of_runs

STEPS = 32  # into which the smooth curve between two sizes is cut


class SampleSize:
    """It interpolates between the sizes of the grid, and never goes beyond them."""

    def __init__(self, fit: Fit, target: float) -> None:
        curve = fit.curve
        if curve.is_joint:
            raise InputError("a target is reached along one axis; give `along` just one")
        self.fit = fit
        self.target = target
        is_sound = curve.has_runs & np.isfinite(curve.points) & (curve.runs > 0)
        points = np.flatnonzero(is_sound & np.isfinite(curve.positions[:, 0]) & curve.is_in_window)
        self.points = points[np.argsort(curve.onward(points))]  # in order towards the limit
        self._crossings = points[:0]  # the points after which the statistic passes the target
        if len(points) > 1:
            # The excess, with the sign that makes it positive until the target is reached.
            self._to_go = -np.sign(self._excess[0, -1] or -self._excess[0, 0]) * self._excess
            self._crossings = np.flatnonzero(np.diff(self._to_go[0] > 0))

    def point_interval(self, at: int) -> tuple[float, float]:
        curve = self.fit.curve
        if not self.fit.is_of_a_share:
            return curve.point(at)[1:]
        low, high = share_interval(np.nansum(curve.values[at]), curve.runs[at], curve.level)
        return float(low), float(high)

    @cached_property
    def _excess(self) -> Floats:
        """(1 + replicate, point): the statistic less the target, where the curve is nearly straight.

        That is in logits for a share, and in logs for anything else that is positive.
        """
        curve = self.fit.curve
        estimates = curve.estimates[:, self.points]
        if self.fit.is_of_a_share and 0 < self.target < 1:
            estimates[1:] = curve.statistic.resampled(curve.values[self.points])
            least = min(0.5 / curve.runs.max(), self.target / 2, (1 - self.target) / 2)
            return logit(np.clip(estimates, least, 1 - least)) - logit(self.target)
        if self.target > 0 and (estimates[0] > 0).all():
            return np.log(np.clip(estimates / self.target, 1e-300, 1e300))
        return np.nan_to_num(estimates - self.target)

    @cached_property
    def size(self) -> Interval:
        """Its interval covers both a straight and a smooth interpolation. An end off the grid is NaN."""
        from scipy.interpolate import PchipInterpolator

        if not len(self._crossings):
            return Interval(math.nan)
        curve, scale = self.fit.curve, self.fit.scale
        x = scale.direction * curve.positions[self.points, 0]
        fine = np.interp(np.arange(STEPS * (len(x) - 1) + 1) / STEPS, np.arange(len(x)), x)
        smooth = PchipInterpolator(x, np.nan_to_num(self._to_go), axis=1)(fine)
        found = [_last_crossing(x, self._to_go), _last_crossing(fine, smooth)]
        ends = [end for each in found for end in interval(each[1:], curve.level)]
        # A share of 0 or 1 does not show how far it is from the target.
        around = self._crossings[-1] + np.arange(2)
        if self.fit.is_of_a_share and np.isin(curve.points[self.points[around]], (0, 1)).any():
            ends += x[around].tolist()
        if curve.runs[self.points].min() < curve.statistic.fewest_seeds:
            ends = [math.nan]
        places = scale.direction * np.array([found[0][0], min(ends), max(ends)])
        places[~np.isfinite(places)] = np.nan
        size, near, far = np.exp(places) if scale.is_power else places
        return Interval(float(size), *(float(near), float(far))[:: scale.direction])

    @cached_property
    def outcome(self) -> str:
        """Why there is no size, or what to know of it."""
        curve = self.fit.curve
        if len(self.points) < 2:
            return f"it needs two values of {self.fit.along} or more, with a finite statistic"
        x = curve.x[self.points]
        span = f"from {self.fit.along} = {x[0]:,.12g} to {x[-1]:,.12g}"
        if not len(self._crossings):
            side = {1: "above", 0: "at", -1: "below"}[int(np.sign(self._excess[0, -1]))]
            return f"it stays {side} the target {span}; extend the grid"
        if len(self._crossings) > 1:
            return f"it passes the target {len(self._crossings)} times, and this is the last"
        if curve.runs[self.points].min() < curve.statistic.fewest_seeds:
            return f"an interval needs {curve.statistic.fewest_seeds:,} runs at each size"
        if math.isnan(self.size.low + self.size.high):
            return f"its interval reaches beyond the grid, which runs {span}"
        return ""

    @property
    def note(self) -> str:
        fit = self.fit
        texts = [self.outcome, "the runs had not converged" if fit.converged is False else ""]
        texts += [fit.edge_warning, fit.heavy_tail]
        for reason, points in fit.exclusions.items():
            if points.any():
                texts.append(f"{fit.places(points)} left out: {reason}")
        return "; ".join(filter(None, [*texts, loss_of_runs(fit)]))


def _last_crossing(x: Floats, to_go: Floats) -> Floats:
    """Return where each row turns non-positive for good, by straight lines; infinite off the grid."""
    is_short = to_go > 0
    last = len(x) - 1 - is_short[:, ::-1].argmax(axis=1)
    at = np.minimum(last, len(x) - 2)
    before, after = (to_go[np.arange(len(at)), each] for each in (at, at + 1))
    with np.errstate(all="ignore"):
        crossing = x[at] + (x[at + 1] - x[at]) * before / (before - after)
    return np.where(is_short.any(axis=1), np.where(last > at, np.inf, crossing), -np.inf)


def size_table(sizes: list[SampleSize]) -> pd.DataFrame:
    rows = []
    for each in sizes:
        labels = fit_labels(each.fit) | {"statistic": each.fit.statistic.name}
        columns = {"along": each.fit.along, "target": each.target, **each.size.columns("size")}
        rows.append(beside(labels, columns) | {"note": each.note})
    return pd.DataFrame(rows)
