"""What every estimator provides."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cdrate.families import Dataset, Estimate, FamilyModel, Sampler
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.inference.drift import exact_table, units_of
from cdrate.inference.equation import Equation, PlainEquation
from cdrate.inference.local import local_root
from cdrate.inference.roots import find_root
from cdrate.inputs.code.callbacks import Callback
from cdrate.inputs.settings import Section, Tables
from cdrate.kernels import GibbsRandom, MarkovKernel

# From a dataset and the cell's stream to its estimate.
Fitter = Callable[[Dataset, Rng], Estimate]
NO_POPULATION_ROOT = "it has no finite value even with infinitely many data"
FLAT_OBJECTIVE = "it cannot identify theta here, as its objective is flat in some direction"


class Asymptotics(NamedTuple):
    """sqrt(n) (estimate - target) tends to N(0, covariance)."""

    target: Floats
    covariance: Floats
    warning: str = ""

    @classmethod
    def of(cls, target: Floats, covariance: Floats) -> "Asymptotics | str":
        return cls(target, covariance) if np.isfinite(covariance).all() else FLAT_OBJECTIVE


class Estimator(Section):
    """Its fields are the keys of its entry under [estimators].

    Only `psi` is required: the root on each dataset and the limit law follow from it. Each other method
    may be replaced by a quicker or surer form. No search starts from the truth, so that CPU times are
    those of real use; except with hidden units, where the estimate is the root nearest the truth.
    """

    kind: ClassVar[str]
    is_consistent: ClassVar[bool] = False  # whether psi is known to have mean zero at the truth

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        """Return the estimator ready to use on this family, or raise an InputError."""
        return self

    @property
    def callbacks(self) -> list[Callback]:
        """The user's functions that a fit calls."""
        return [value for _, value in self if isinstance(value, Callback)]

    @property
    def follows_n(self) -> bool:
        """Whether its target or its limit law depends on n."""
        return False

    @property
    def needs_a_pilot(self) -> bool:
        """Whether `fitter` reads the sampler's theta, which must then be near the truth."""
        return False

    def psi(self, model: FamilyModel, theta: Floats, states: States) -> Floats:
        """Return the estimating function as (state, parameter). It points uphill, as a score does."""
        raise NotImplementedError

    def equation(self, model: FamilyModel, points: Dataset) -> Equation:
        return PlainEquation(partial(self.psi, model), points)

    def fit(self, model: FamilyModel, dataset: Dataset) -> Estimate:
        """Find the equation's stable root, from the family's default start."""
        drift = self.equation(model, dataset).means
        return find_root(drift, model.default_start, units_of(model), max(dataset.n, 1)).estimate

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        """Prepare to fit datasets of n from the sampler's law. The preparation is not timed."""
        return lambda dataset, rng: self._estimate(sampler, dataset)

    def _estimate(self, sampler: Sampler, dataset: Dataset) -> Estimate:
        model = sampler.model
        if model.latent:
            return local_root(self.equation(model, dataset), sampler.theta, dataset.n)
        return self.fit(model, dataset)

    def target(self, sampler: Sampler, law: Dataset) -> Floats | None:
        """Return where the estimate goes as n grows: its value on the data's law itself."""
        if self.is_consistent and not sampler.is_outside:
            return sampler.theta
        return self._estimate(sampler, law).theta

    def law_for(self, sampler: Sampler) -> Dataset | None:
        """Return the weighted states over which `asymptotics` takes its means, if there are any."""
        return sampler.law

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        """Return the limit law under the data's law, or a sentence that says why there is none."""
        target = self.target(sampler, law)
        if target is None:
            return NO_POPULATION_ROOT
        return Asymptotics.of(target, self.equation(sampler.model, law).sandwich(target).covariance)

    def nanoseconds(self, sampler: Sampler, n: int) -> float:
        """Return the rough cost of one fit."""
        return limit_nanoseconds(sampler.model, GibbsRandom(), 1, n)

    def identity(self) -> Tables:
        return {"kind": self.kind, **self.significant()}


def limit_nanoseconds(model: FamilyModel, kernel: MarkovKernel, m: int, n: int) -> float:
    """Return the rough cost of a dataset's limit, MLE and pseudo-likelihood estimate."""
    if model.latent:
        return 1e7 + 4000 * (model.tables.state_count or 0) * model.dimension
    if model.continuous:
        return 1e6 + 100 * n * model.dimension
    table = exact_table(model, kernel) or model.tables.smallest
    if table is None:
        return 500 * n * model.site_count
    entries = len(table) * (model.site_count * (m + 3) + model.dimension)
    return 7e5 + 8 * entries * (model.dimension + 4)
