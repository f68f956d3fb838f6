"""Fits that agree, taken together."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from cdrate.foundation.wording import in_a_row
from cdrate.rates import notes
from cdrate.rates.curve import Interval
from cdrate.rates.fit import Fit
from cdrate.rates.groups import grouped, label_text
from cdrate.rates.verdict import FASTER, MATCHES, NOT_CONVERGED, SLOPE_ONLY, SLOWER, has_enough

MOST_NAMED_LABELS = 4


@dataclass(frozen=True, eq=False)
class Agreement:
    """Fits of one variable with the same verdict, for the same reasons."""

    fits: list[Fit]
    everyone: list[Fit]  # of that variable

    @property
    def first(self) -> Fit:
        return self.fits[0]

    @cached_property
    def _conditions(self) -> str | None:
        """Labels that pick out just these groups, if there are few enough."""
        telling, picked = {}, self.everyone
        for name in self.first.group.labels:
            own = list(dict.fromkeys(fit.group.labels[name] for fit in self.fits))
            if len(own) < len({fit.group.labels[name] for fit in self.everyone}):
                telling[name] = own
                picked = [fit for fit in picked if fit.group.labels[name] in own]
        most = max(map(len, telling.values()), default=0)
        if len(picked) > len(self.fits) or most > MOST_NAMED_LABELS:
            return None
        return " and ".join(f"{name} = {in_a_row(own, 'or')}" for name, own in telling.items())

    @property
    def groups(self) -> str:
        if len(self.everyone) == 1:
            return label_text(self.first.group.labels)
        if len(self.fits) == len(self.everyone):
            return "both groups" if len(self.fits) == 2 else f"all {len(self.fits):,} groups"
        if self._conditions:
            return self._conditions
        example = telling_labels(self.first, self.everyone)
        return f"{len(self.fits):,} of {len(self.everyone):,} groups (such as {example})"

    @property
    def where(self) -> str:
        """The same, to open a sentence."""
        if len(self.everyone) == 1:
            return ""
        by_labels = self._conditions and len(self.fits) < len(self.everyone)
        return f"{'with' if by_labels else 'in'} {self.groups}, "

    @property
    def is_not_tight(self) -> bool:
        """Whether these fits show that a theorem's bound holds with room to spare."""
        return all(fit.verdict == FASTER and fit.claim.is_covered(fit) for fit in self.fits)

    def slopes(
        self, with_intervals: bool = True, of: Callable[[Fit], Interval] = attrgetter("slope")
    ) -> str:
        slopes = [of(fit) for fit in self.fits if not math.isnan(of(fit).value)]
        digits = max(fit.digits for fit in self.fits)
        if not slopes:
            return ""
        text = range_text([slope.value for slope in slopes], f".{digits}f")
        low = np.min([slope.low for slope in slopes])
        high = np.max([slope.high for slope in slopes])
        if math.isnan(low) or not with_intervals:
            return text
        kind = "interval" if len(slopes) == 1 else "intervals within"
        return f"{text} ({self.first.level:.0%} {kind} {low:.{digits}f} to {high:.{digits}f})"


def range_text(values: Sequence[float], form: str) -> str:
    """Return the least value and the greatest, or just one if they print alike."""
    return " to ".join(dict.fromkeys(format(end(values), form) for end in (min, max)))


def telling_labels(fit: Fit, among: Sequence[Fit]) -> str:
    """Return the labels that tell a fit from some others."""
    labels = fit.group.labels
    telling = [
        name for name in labels if any(each.group.labels[name] != labels[name] for each in among)
    ]
    return label_text({name: labels[name] for name in telling})


def agreements(fits: list[Fit]) -> list[Agreement]:
    """By variable and axis. Within one, those with a rate come first, and then the most numerous."""
    found = []
    for everyone in grouped(fits, attrgetter("of", "along")).values():
        alike = grouped(everyone, _reasons).values()
        ordered = sorted(alike, key=lambda some: (not has_rate(some[0]), -len(some)))
        found += [Agreement(some, everyone) for some in ordered]
    return found


def _reasons(fit: Fit) -> Hashable:
    """Return what fits must share for one sentence to state them."""
    verdict = fit.verdict, fit.convergence.cause, tuple(fit.alerts), str(fit.bound)
    trend = has_enough(fit.curve) and fit.verdict != NOT_CONVERGED and notes.trend(fit)
    return verdict, trend, bool(notes.bend(fit)), fit.curve.errors_from, fit.is_empty


def has_rate(fit: Fit) -> bool:
    return fit.verdict in (FASTER, SLOWER, MATCHES, SLOPE_ONLY)
