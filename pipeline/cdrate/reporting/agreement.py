"""Fits that agree, taken together."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from cdrate.foundation.wording import either
from cdrate.rates import notes
from cdrate.rates.curve import Interval
from cdrate.rates.fit import Fit
from cdrate.rates.groups import label_text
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
        own = {
            name: list(dict.fromkeys(fit.group.labels[name] for fit in self.fits))
            for name in self.first.group.labels
        }
        telling = {
            name: labels
            for name, labels in own.items()
            if len(labels) < len({fit.group.labels[name] for fit in self.everyone})
        }
        picked = [
            fit
            for fit in self.everyone
            if all(fit.group.labels[name] in labels for name, labels in telling.items())
        ]
        if len(picked) > len(self.fits) or any(
            len(each) > MOST_NAMED_LABELS for each in telling.values()
        ):
            return None
        return " and ".join(f"{name} = {either(labels)}" for name, labels in telling.items())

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
        values = sorted(slope.value for slope in slopes)
        text = " to ".join(
            dict.fromkeys(f"{value:.{digits}f}" for value in (values[0], values[-1]))
        )
        low = np.min([slope.low for slope in slopes])
        high = np.max([slope.high for slope in slopes])
        if math.isnan(low) or not with_intervals:
            return text
        kind = "interval" if len(slopes) == 1 else "intervals within"
        return f"{text} ({self.first.level:.0%} {kind} {low:.{digits}f} to {high:.{digits}f})"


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
    subjects: dict[tuple[str, str], list[Fit]] = {}
    for fit in fits:
        subjects.setdefault((fit.of, fit.along), []).append(fit)
    for everyone in subjects.values():
        alike: dict[Hashable, list[Fit]] = {}
        for fit in everyone:
            key = (
                fit.verdict,
                fit.convergence.cause,
                tuple(fit.alerts),
                str(fit.bound),
                bool(notes.bend(fit)),
                fit.curve.errors_from,
                fit.is_empty,
                has_enough(fit.curve) and fit.verdict != NOT_CONVERGED and notes.trend(fit),
            )
            alike.setdefault(key, []).append(fit)
        ordered = sorted(alike.values(), key=lambda some: (not has_rate(some[0]), -len(some)))
        found += [Agreement(some, everyone) for some in ordered]
    return found


def has_rate(fit: Fit) -> bool:
    return fit.verdict in (FASTER, SLOWER, MATCHES, SLOPE_ONLY)
