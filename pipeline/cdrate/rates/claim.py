"""What a kind of experiment says of its own rate, and so what a fit tests unless it is told otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cdrate.foundation.arrays import Floats, Mask
from cdrate.rates.groups import Group

CONVERGED_WITHIN = 0.25  # what a run has left to do, as a share of the sampling error


class Convergence(NamedTuple):
    check: str  # how it was judged; "none" if it was not
    ratios: Floats  # at each point: what is left to do, over the sampling error

    @classmethod
    def unchecked(cls, group: Group, check: str = "none") -> "Convergence":
        return cls(check, np.full(len(group.x), np.nan))

    @property
    def unconverged(self) -> Mask:
        return self.ratios > CONVERGED_WITHIN


class Prediction(NamedTuple):
    """The line constant x^slope."""

    constant: float
    slope: float
    basis: str  # for a legend, after "predicted by"


@dataclass(frozen=True)
class Claim:
    """The statistic over seeds of these variables falls at least as fast as along^bound.

    A kind derives from it to say more than that.
    """

    variables: tuple[str, ...]
    along: str
    statistic: str
    bound: float
    captions: Mapping[str, str] = field(default_factory=dict)  # for figures, by variable or axis
    refusal: str = (
        "this kind of study claims no rate; name the variable to fit"  # where it has no variables
    )

    def caption(self, name: str) -> str:
        return self.captions.get(name, name)

    def convergence(self, group: Group, of: str) -> Convergence:
        """Whether the runs behind a variable had converged."""
        return Convergence.unchecked(group)

    def prediction(self, group: Group, of: str, statistic: str) -> Prediction | None:
        return None

    def notes(self, group: Group, of: str, convergence: Convergence) -> list[str]:
        """What else a reader of this fit should know."""
        return []

    def guides(self, bound: float) -> dict[str, float]:
        """The slopes that a figure draws for comparison, by their labels. The bound comes first."""
        return {f"slope {bound:g}, the bound": bound}
