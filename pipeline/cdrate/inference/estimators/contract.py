"""What every estimator provides."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cdrate.cd.theory.limits import limit_nanoseconds
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.estimates import Estimate
from cdrate.families.sampling import Sampler
from cdrate.foundation.arrays import Floats, Rng
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings.section import Section, Tables
from cdrate.kernels.gibbs import GibbsRandom

# From a dataset and the cell's stream to its estimate.
Fitter = Callable[[Dataset, Rng], Estimate]


class Asymptotics(NamedTuple):
    """sqrt(n) (estimate - target) tends to N(0, covariance)."""

    target: Floats
    covariance: Floats

    @classmethod
    def of_root(cls, target: Floats, jacobian: Floats, variance: Floats) -> "Asymptotics":
        """For the root of an estimating function with this slope and variance: J^-1 V J^-T."""
        sizes = np.sqrt(np.abs(jacobian.diagonal()))
        units = np.outer(sizes, sizes)
        inverse = np.linalg.inv(jacobian / units) / units
        return cls(target, inverse @ variance @ inverse.T)


class Estimator(Section):
    """Its fields are the keys of its entry under [estimators].

    None starts from the truth, so that their CPU times are those of real use.
    """

    kind: ClassVar[str]

    def checked(self, model: Model, folder: Path) -> Self:
        """Ready to use on this family, or else an InputError."""
        return self

    @abstractmethod
    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        """For datasets of n from the sampler's law. What it prepares is not timed."""

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        """Under the data's law, given as weighted states; or else why there are none."""
        return "nothing is known of this estimator's limit law"

    def nanoseconds(self, sampler: Sampler, n: int) -> float:
        """The rough cost of one fit."""
        return limit_nanoseconds(sampler.model, GibbsRandom(), 1, n)

    def identity(self) -> Tables:
        return {"kind": self.kind, **self.significant()}


NO_POPULATION_ROOT = "it has no finite value even with infinitely many data"


def needs_discrete_sites(kind: str, model: Model) -> None:
    if model.finite is None:
        raise InputError(f'{kind} needs discrete sites; use "score-matching" or "nce"')
