"""The contract of a family: what each provides, and the abilities that it may add."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from cdrate.families.abilities import CompiledUpdates, FiniteSites, GradientInX, LinearLaw, Redraw
from cdrate.families.class_table import ClassTable
from cdrate.families.dataset import Dataset
from cdrate.families.divergences import Classes, Divergences, GaussianShift
from cdrate.families.estimates import NO_FORMULA, Estimate
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats, States, row_blocks
from cdrate.inference.choices import Choices
from cdrate.inputs.settings.section import Section, Tables

if TYPE_CHECKING:
    from cdrate.families.continuous import ContinuousModel
    from cdrate.families.fvbm_couplings import Couplings
    from cdrate.inputs.data.observations import Observations

INDEPENDENT = "the statistics are linearly independent"
LAW = ("statistics", "log_carrier", "site_values")
LATEST_NUMERICS = 2


class Model(Section):
    """A family without its parameter. Its fields are the keys of a study's [model] table.

    Derive from ContinuousModel or DiscreteModel. An ability is None until a family defines it.
    """

    family: ClassVar[str]
    # What is known of (A3), for the audit.
    independence: ClassVar[str | None] = None
    # How users may lay out their data: one row an observation, or also as graphs or grids.
    layouts: ClassVar[tuple[str, ...]] = ("rows",)
    _numerics: int = PrivateAttr(LATEST_NUMERICS)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        finished = [base.__name__ for base in cls.__mro__[1:] if "family" in vars(base)]
        if finished and any(name in vars(cls) for name in LAW):
            raise TypeError(
                f"{cls.__name__} changes the law of {finished[0]}, whose samplers and closed forms it "
                "would keep; derive it from DiscreteModel or ContinuousModel"
            )

    @property
    @abstractmethod
    def site_count(self) -> int: ...

    @property
    @abstractmethod
    def param_names(self) -> list[str]: ...

    @property
    @abstractmethod
    def statistic_bound(self) -> float:
        """C of (A1): the largest |phi_j(x)|. NaN where it is not known."""

    @abstractmethod
    def statistics(self, states: States) -> Floats:
        """phi, one row a datum."""

    @abstractmethod
    def states_of(self, observations: "Observations") -> States:
        """A user's table as states. Raises an InputError about any value that cannot be one."""

    # Optional abilities.

    @property
    def finite(self) -> FiniteSites | None:
        return None

    @property
    def continuous(self) -> "ContinuousModel | None":
        return None

    @property
    def state_count(self) -> int | None:
        """Of a family that offers a `table`."""
        return None

    @property
    def table(self) -> StateTable:
        """Only where the family is `enumerable`."""
        raise TypeError(f"the states of this {self.family} model cannot be enumerated")

    @property
    def classes(self) -> ClassTable | None:
        """Its states lumped as a random scan allows, where few enough classes are left."""
        return None

    @property
    def single_states(self) -> ClassTable | None:
        """A small table in the same form, with nothing lumped."""
        return None

    @property
    def redraw(self) -> Redraw | None:
        return None

    @property
    def compiled(self) -> CompiledUpdates | None:
        return None

    @property
    def couplings(self) -> "Couplings | None":
        """Of a family that has a parameter for each unit and for each pair."""
        return None

    @property
    def gradient_in_x(self) -> GradientInX | None:
        return None

    @property
    def linear(self) -> LinearLaw | None:
        return None

    @property
    def divergences(self) -> Divergences | None:
        if self.smallest_table is not None:
            return Classes.of(self.smallest_table)
        return None if self.linear is None else GaussianShift(self.linear.fisher)

    def law(self, theta: Floats) -> Dataset | None:
        """Weighted states whose means are the law's: all of them, or the nodes of a quadrature."""
        if not self.enumerable:
            return None
        return Dataset(self.table.states, self.table.probabilities(theta))

    def fisher(self, theta: Floats) -> Floats | None:
        """The covariance of phi."""
        law = self.law(theta)
        return None if law is None else law.covariance(self.statistics(law.states))

    def log_carrier(self, states: States) -> Floats:
        return np.zeros(len(states))

    def random_parameter(self, noise: Floats) -> Floats:
        """A valid theta, from independent normal draws."""
        return noise

    def check_parameter(self, theta: Floats) -> None:
        """Raise an InputError if data cannot be drawn at theta."""

    def maximum_likelihood(self, dataset: Dataset, start: Floats) -> Estimate:
        """`start` only speeds the search."""
        return NO_FORMULA

    def maximum_pseudo_likelihood(self, dataset: Dataset, start: Floats) -> Estimate:
        return NO_FORMULA

    def site_choices(self, dataset: Dataset) -> Choices | None:
        """The terms of the pseudo-likelihood, where they fit in memory."""
        return None

    # What follows from the above.

    @property
    def enumerable(self) -> bool:
        return self.state_count is not None

    @property
    def smallest_table(self) -> StateTable | None:
        """For whatever depends on phi alone, as the likelihood does."""
        if self.classes is not None:
            return self.classes
        return self.table if self.enumerable else None

    @property
    def has_mle(self) -> bool:
        return type(self).maximum_likelihood is not Model.maximum_likelihood

    @cached_property
    def dimension(self) -> int:
        return len(self.param_names)

    @cached_property
    def norm_weights(self) -> Floats:
        """Theta is the ball sum(norm_weights * theta**2) <= radius**2. No weight exceeds 1."""
        return np.ones(self.dimension)

    @property
    def default_start(self) -> Floats:
        """Where runs start unless told otherwise: a valid theta."""
        return np.zeros(self.dimension)

    @property
    def datum_bytes(self) -> int:
        return self.site_count * (1 if self.finite else np.float64().itemsize)

    def total_statistics(self, states: States) -> Floats:
        """The sum of phi over data, in bounded memory."""
        blocks = row_blocks(len(states), self.dimension + self.site_count)
        return np.sum([self.statistics(states[rows]).sum(axis=0) for rows in blocks], axis=0)

    def energy(self, theta: Floats, states: States) -> Floats:
        """Unnormalised log-probabilities, in bounded memory."""
        blocks = [
            states[rows] for rows in row_blocks(len(states), self.dimension + self.site_count)
        ]
        return np.concatenate(
            [self.statistics(block) @ theta + self.log_carrier(block) for block in blocks]
        )

    def dataset(self, states: States) -> Dataset:
        if self.enumerable:
            counts = np.bincount(self.table.index(states), minlength=len(self.table))
            return Dataset(self.table.states, counts)
        return Dataset.of_rows(states)

    @property
    def numerics(self) -> int:
        """The version whose shortcuts it offers. The law is the same in all."""
        return self._numerics

    def under(self, numerics: int) -> Self:
        """The same family as that version of the numerics computed it."""
        if numerics == self.numerics:
            return self
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        copy = self.model_construct(**fields)  # without what this one has cached
        copy._numerics = numerics  # noqa: SLF001
        return copy

    def identity(self) -> Tables:
        """The family as stores and random streams know it."""
        return {"family": self.family, **self.significant()}

    @classmethod
    def sizes_for(cls, columns: int) -> Tables:
        """The keys that follow from the width of a user's table."""
        return {}

    def names_for(self, columns: list[str]) -> list[str]:
        """The parameters' names, where a user's table names the sites."""
        return self.param_names
