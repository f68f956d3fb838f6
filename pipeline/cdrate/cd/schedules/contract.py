"""What every schedule provides."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from cdrate.foundation.arrays import Floats
from cdrate.inputs.settings import Section, Tables
from cdrate.inputs.settings.rules import at_size

EVERY_STEP_UP_TO = 4096
LATER_STEPS = 200


class Schedule(Section):
    """Its fields are the keys of an entry under [schedules]. Answers are None where they cannot be known."""

    kind: ClassVar[str]

    @abstractmethod
    def rates(self, t: Floats) -> Floats:
        """Return eta_t for steps t = 1, 2, ..., given as floats."""

    @abstractmethod
    def formula(self) -> str: ...

    @property
    def robbins_monro(self) -> bool | None:
        """Whether the steps sum to infinity and their squares do not."""
        return None

    @property
    def meets_a6(self) -> bool | None:
        """(A6): the squares are summable, and the sum outgrows sqrt(log t)."""
        return self.robbins_monro

    def resolved(self, n: int, kernel_step: float | None) -> "Schedule":
        """Return the schedule with numbers for whatever follows the sample size or the kernel."""
        return at_size(self, n)

    def rate(self, t: float) -> float:
        with np.errstate(all="ignore"):
            return float(self.rates(np.array([t], dtype=float))[0])

    def identity(self) -> Tables:
        return {"kind": self.kind, **self.significant()}


def shifted(offset: float) -> str:
    return f"(t{offset:+g})" if offset else "t"


def spread_of_steps(last: int, thinning_from: int = 1) -> Floats:
    """Return the steps at which a schedule is checked: every early one, and later ones spread geometrically."""
    early = np.arange(1, min(last, EVERY_STEP_UP_TO) + 1)
    return np.union1d(early, np.geomspace(thinning_from, last, LATER_STEPS).round())
