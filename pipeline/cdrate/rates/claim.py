"""What a kind of experiment says of its own rate, and so what a fit tests unless it is told otherwise."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr

from cdrate.foundation.arrays import Floats, Mask
from cdrate.foundation.errors import InputError
from cdrate.foundation.normal import CONVERGED_WITHIN
from cdrate.foundation.numbers_in_words import slope_text
from cdrate.rates.groups import Group
from cdrate.rates.loss import Loss

if TYPE_CHECKING:
    from cdrate.rates.fit import Fit

LossArgument = str | Callable[[Floats, Floats], float] | None


class Convergence(NamedTuple):
    check: str  # how it was judged; "none" if it was not
    ratios: Floats  # at each point: what is left to do, over the sampling error
    endless: Mask  # points at which too many runs have nothing to converge to
    cause: str = ""  # a word or two, where they had not converged
    remedy: str = ""  # that cause in full, and what to change

    @classmethod
    def unchecked(cls, group: Group, check: str = "none") -> "Convergence":
        return cls(check, np.full(len(group.x), np.nan), np.zeros(len(group.x), dtype=bool))

    @property
    def unconverged(self) -> Mask:
        return self.ratios > CONVERGED_WITHIN


class Prediction(NamedTuple):
    """The line constant x^slope; or a curve through points, and that line at its far end."""

    constant: float
    slope: float
    basis: str  # for a legend, after "predicted by"
    points: tuple[tuple[float, float], ...] = ()

    @classmethod
    def through(cls, points: list[tuple[float, float]], basis: str) -> "Prediction | None":
        if not points:
            return None
        log_x, log_y = np.log(np.array(points, dtype=float)).T
        slope = (log_y[-1] - log_y[-2]) / (log_x[-1] - log_x[-2]) if points[1:] else math.nan
        return cls(float(np.exp(log_y[-1] - slope * log_x[-1])), float(slope), basis, tuple(points))

    def at(self, x: Floats) -> Floats:
        if not self.points:
            return self.constant * x**self.slope
        log_x, log_y = np.log(np.array(self.points, dtype=float)).T
        return np.exp(np.interp(np.log(x), log_x, log_y, left=np.nan, right=np.nan))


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

    def convergence(self, fit: "Fit") -> Convergence:
        """Whether the runs behind a variable had converged."""
        return Convergence.unchecked(fit.group)

    def prediction(self, fit: "Fit") -> Prediction | None:
        return None

    def objection(self, fit: "Fit", verdict: str) -> str:
        """Why the verdict that the slope points to cannot be given, if it cannot."""
        return ""

    def alerts(self, fit: "Fit") -> list[str]:
        """What must be said wherever this fit is quoted. Fits with the same alert word it alike."""
        return []

    def notes(self, fit: "Fit") -> list[str]:
        """What else a reader of this fit should know."""
        return []

    def guides(self, fit: "Fit") -> dict[str, float]:
        """The slopes that a figure draws for comparison, by their labels. The bound comes first."""
        if math.isnan(fit.bound):
            return {}
        return {f"{slope_text(fit.bound)}, the bound": fit.bound}
