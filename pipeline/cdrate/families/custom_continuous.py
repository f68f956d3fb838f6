"""A user's own exponential family on real numbers, from plain Python functions."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cdrate.families.continuous import ContinuousModel
from cdrate.families.custom import outputs_of, statistic_names
from cdrate.families.score_matching import ScoreTerms
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.streams import digest, stream
from cdrate.inputs.code.callbacks import Callback
from cdrate.inputs.code.isolation import Isolated
from cdrate.inputs.settings import Tables, under
from cdrate.inputs.settings.values import as_list, as_real, as_whole

PROBES = 64
TRIAL_DRAWS = 2000
GRADIENT_TOLERANCE = 1e-4
SAMPLER_Z = 6


@dataclass(frozen=True, eq=False)
class ContinuousFamily:
    """The family p(x) proportional to exp(theta . phi(x)), with a real number at each site.

    Args:
        sites: How many sites there are.
        phi: A function from the sites' values, a 1-D array, to the sufficient statistics.
        gradient: A function from the same array to the derivatives of phi, one row a statistic.
        sample: `sample(theta, n, rng)` returns n exact, independent draws, one a row.
        bounds: The least and greatest value of a site. Either may be infinite.
        start: Where runs start by default. By default zeros.
        names: Labels of the statistics.
        vectorized: Whether `phi` and `gradient` take and return one row for each datum.
    """

    sites: int
    phi: Callable[[Any], Any]
    gradient: Callable[[Any], Any]
    sample: Callable[[Any, int, np.random.Generator], Any]
    _: KW_ONLY
    bounds: tuple[float, float] = (-math.inf, math.inf)
    start: Sequence[float] | None = None
    names: Sequence[str] | None = None
    vectorized: bool = False


class CustomContinuousModel(ContinuousModel):
    family = "custom"
    independence = None
    statistic_bound: ClassVar[float] = math.nan
    definition: Any
    labels: tuple[str, ...] = ()

    @classmethod
    def checked(cls, definition: ContinuousFamily) -> "CustomContinuousModel":
        """Build the model, or raise an InputError that names what is wrong with the definition."""
        with under("sites"):
            as_whole(definition.sites, 1, 10_000)
        with under("bounds"):
            bounds = as_list(definition.bounds)
            if (
                len(bounds) != 2
                or not all(isinstance(end, numbers.Real) for end in bounds)
                or not bounds[0] < bounds[1]
            ):
                raise InputError("give the least and the greatest value, as in (0, math.inf)")
        copies: dict[str, Any] = {}
        for name in ("phi", "gradient", "sample"):
            with under(name):
                copies[name] = Callback(Isolated.of(getattr(definition, name), Path()))
        start = None if definition.start is None else tuple(as_list(definition.start))
        definition = replace(definition, bounds=(bounds[0], bounds[1]), start=start, **copies)
        unnamed = cls(definition=definition)
        probes = unnamed._probes()
        labels = statistic_names(definition.names, unnamed._call("phi", probes).shape[1])
        model = cls(definition=definition, labels=tuple(labels))
        model._check_gradient(probes)
        with under("start"):
            if len(model.default_start) != model.dimension:
                raise InputError(f"give one value for each of the {model.dimension} statistics")
        return model

    @property
    def site_count(self) -> int:
        return int(self.definition.sites)

    @property
    def param_names(self) -> list[str]:
        return list(self.labels)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.definition.bounds
        return float(low), float(high)

    @property
    def default_start(self) -> Floats:
        if self.definition.start is None:
            return super().default_start
        return np.array([as_real(value) for value in as_list(self.definition.start)])

    def identity(self) -> Tables:
        functions = (self.definition.phi, self.definition.gradient, self.definition.sample)
        hashes = "".join(each.code.digest for each in functions)
        code = digest(hashes, self.default_start.tolist())[:16]
        bounds = [str(end) for end in self.bounds]
        return {"family": "custom", "sites": self.site_count, "bounds": bounds, "code": code}

    def statistics(self, states: States) -> Floats:
        return self._call("phi", states, may_overflow=True)

    def gradient_in_x(self, theta: Floats, states: States) -> Floats:
        return theta @ self._gradients(states, may_overflow=True)

    def sample(self, theta: Floats, n: int, rng: Rng) -> States:
        try:
            states = np.array(self.definition.sample(theta.copy(), n, rng), dtype=float)
        except Exception as error:
            raise InputError(f"sample raised {describe(error)}") from None
        if states.shape == (n,) and self.site_count == 1:
            states = states[:, None]
        if states.shape != (n, self.site_count):
            raise InputError(f"sample returns shape {states.shape}; return {(n, self.site_count)}")
        if not (np.isfinite(states).all() and self.admits(states).all()):
            raise InputError("sample returns values that are not finite, or not within the bounds")
        return states

    def check_parameter(self, theta: Floats) -> None:
        """Check that the sampler's draws satisfy score matching's equations, which need no normaliser."""
        states = self.sample(theta, TRIAL_DRAWS, stream("trial draws"))
        if not np.array_equal(states, self.sample(theta, TRIAL_DRAWS, stream("trial draws"))):
            raise InputError(
                "sample gives other draws from the same generator; draw only from its rng"
            )
        slopes, shifts = ScoreTerms.of(self, states, states.std(axis=0))
        terms = slopes @ theta + shifts
        errors = terms.std(axis=0) / math.sqrt(TRIAL_DRAWS)
        if (
            np.abs(terms.mean(axis=0)) > SAMPLER_Z * errors + 1e-6 * np.abs(shifts).mean(axis=0)
        ).any():
            raise InputError(
                "sample's draws do not follow exp(theta . phi); check phi's signs, the meaning of theta, "
                "and the bounds"
            )

    def _probes(self) -> States:
        low, high = self.bounds
        shares = stream("probe states").uniform(0.05, 0.95, (PROBES, self.site_count))
        if math.isinf(low):
            low = -2.0 if math.isinf(high) else high - 4
        return low + shares * (4 if math.isinf(high) else high - low)

    def _gradients(self, states: States, may_overflow: bool = False) -> Floats:
        slopes = self._call("gradient", states, may_overflow)
        if slopes.shape[1] != self.dimension * self.site_count:
            shape = (self.dimension, self.site_count)
            raise InputError(
                f"gradient returns {slopes.shape[1]} numbers; return the shape {shape}"
            )
        return slopes.reshape(len(states), self.dimension, self.site_count)

    def _check_gradient(self, probes: States) -> None:
        slopes = self._gradients(probes)
        width = 1e-6 * np.ptp(probes)
        for site, shift in enumerate(width * np.eye(self.site_count)):
            change = self._call("phi", probes + shift) - self._call("phi", probes - shift)
            miss = np.median(np.abs(change / (2 * width) - slopes[:, :, site]), axis=0)
            wrong = miss > GRADIENT_TOLERANCE * np.abs(change / (2 * width)).max(axis=0) + 1e-300
            if wrong.any():
                raise InputError(
                    f"gradient is not the derivative of {self.labels[wrong.argmax()]} at site {site + 1}; "
                    "return one row for each statistic, and one column for each site"
                )

    def _call(self, name: str, states: States, may_overflow: bool = False) -> Floats:
        """Call one of the user's functions on states. Overflow is allowed in a run, which then diverges."""
        result = outputs_of(self.definition, name, states)
        if not may_overflow and not np.isfinite(result).all():
            raise InputError(f"{name} is not finite at some x within the bounds; check the bounds")
        return result.reshape(len(states), -1)
