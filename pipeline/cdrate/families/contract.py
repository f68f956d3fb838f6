"""The contract of a family: what each provides, and the abilities that it may add."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cdrate.families.abilities import ContinuousSites, FiniteSites, HiddenUnits, Redraw, Updates
from cdrate.families.dataset import Dataset
from cdrate.families.divergences import Classes, Divergences
from cdrate.families.fvbm_couplings import Couplings
from cdrate.families.graph import Graph
from cdrate.families.state_tables import StateTables
from cdrate.foundation.arrays import Floats, Mask, States, row_blocks
from cdrate.inputs.settings import Section, Tables

if TYPE_CHECKING:
    from cdrate.inputs.data.observations import Observations

INDEPENDENT = "the statistics are linearly independent"
LAW = ("statistics", "log_carrier", "site_values")


class FamilyModel(Section):
    """A family without its parameter. Its fields are the keys of a study's [model] table.

    Derive from ContinuousModel or DiscreteModel. Its abilities are the properties from `finite` to
    `latent`, and abilities.py says what each group holds.
    """

    family: ClassVar[str]
    # (A3), for the audit. A family that cannot vouch for it gives None.
    independence: ClassVar[str | None] = INDEPENDENT
    # How users may lay out their data: one row an observation, or also as graphs or grids.
    layouts: ClassVar[tuple[str, ...]] = ("rows",)

    @property
    def usual_kernel(self) -> str | dict[str, Any]:
        """As a study would name it."""
        return "gibbs-random"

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
        """Return phi, one row a datum."""

    @abstractmethod
    def states_of(self, observations: "Observations") -> States:
        """Return a user's table as states. Raises an InputError about any value that cannot be one."""

    # Optional abilities.

    def log_carrier(self, states: States) -> Floats:
        """Return log c(x) for each datum."""
        return np.zeros(len(states))

    def random_parameter(self, noise: Floats) -> Floats:
        """Return a valid theta, from independent normal draws."""
        return noise

    def check_parameter(self, theta: Floats) -> None:
        """Raise an InputError if data cannot be drawn at theta."""

    # What follows from the above.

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

    def features(self, theta: Floats, states: States) -> Floats:
        """Return the gradient of `energy` in theta, one row a datum. Without hidden units it is phi."""
        return self.statistics(states)

    def total_features(self, theta: Floats, states: States) -> Floats:
        """Return the sum of the features over data, in bounded memory."""
        blocks = row_blocks(len(states), self.dimension + self.site_count)
        return np.sum([self.features(theta, states[rows]).sum(axis=0) for rows in blocks], axis=0)

    def relabelled(self, thetas: Floats, truth: Floats) -> Floats:
        """Return the same laws, with any hidden units labelled so that the last row is nearest the truth."""
        return thetas

    @property
    def penalised(self) -> Mask:
        """The parameters to which a penalty applies."""
        return (
            np.ones(self.dimension, dtype=bool)
            if self.couplings is None
            else self.couplings.is_coupling
        )

    def energy(self, theta: Floats, states: States) -> Floats:
        """Return unnormalised log-probabilities, in bounded memory."""
        blocks = [
            states[rows] for rows in row_blocks(len(states), self.dimension + self.site_count)
        ]
        return np.concatenate(
            [self.statistics(block) @ theta + self.log_carrier(block) for block in blocks]
        )

    @property
    def slowness(self) -> str:
        """Why work on it may take long, and what would be quicker."""
        return ""

    def identity(self) -> Tables:
        """Return the family as stores and random streams know it."""
        return {"family": self.family, **self.significant()}

    @classmethod
    def sizes_for(cls, columns: int) -> Tables:
        """Return the keys that follow from the width of a user's table. A key p counts the sites."""
        return {"p": columns} if "p" in cls.model_fields else {}

    @classmethod
    def keys_for(cls, entries: Tables, columns: list[str]) -> Tables:
        """Return a [model] table, completed from the columns of a user's table."""
        return cls.sizes_for(len(columns)) | entries

    def names_for(self, columns: list[str]) -> list[str]:
        """Return the parameters' names, where a user's table names the sites."""
        return self.param_names

    @property
    def finite(self) -> FiniteSites | None:
        return self if isinstance(self, FiniteSites) else None

    @property
    def continuous(self) -> ContinuousSites | None:
        return self if isinstance(self, ContinuousSites) else None

    @cached_property
    def tables(self) -> StateTables:
        return StateTables(self.finite, lumps=self.latent is None)

    # `law`, `fisher` and `divergences` need no simulation. Each is None where it cannot be had.

    def law(self, theta: Floats) -> Dataset | None:
        """Return weighted states whose means are the law's: all states, or a quadrature's nodes."""
        if not self.tables.enumerable:
            return None
        return Dataset(self.tables.states.states, self.tables.states.probabilities(theta))

    def fisher(self, theta: Floats) -> Floats | None:
        """Return the Fisher information, which is the covariance of phi."""
        if self.tables.smallest is not None:
            return self.tables.smallest.fisher(theta)
        law = self.law(theta)
        return None if law is None else law.covariance(self.statistics(law.states))

    @cached_property
    def divergences(self) -> Divergences | None:
        return None if self.tables.smallest is None else Classes.of(self.tables.smallest)

    @property
    def redraw(self) -> Redraw | None:
        return None

    @property
    def updates(self) -> Updates:
        return Updates()

    @property
    def couplings(self) -> Couplings | None:
        """The layout of theta, in a family that has a parameter for each unit and for each pair."""
        return None

    @property
    def spin_graph(self) -> Graph | None:
        """The graph, where theta is a field for each spin and then a coupling for each edge."""
        return None

    @property
    def latent(self) -> HiddenUnits | None:
        return self if isinstance(self, HiddenUnits) else None
