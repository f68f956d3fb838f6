"""CD's estimating equation, psi = phi - K_theta^m phi, and the one choice of how its means are taken.

Its mean over a dataset is the drift h(theta). A kernel of None stands for chains that have mixed, and then
psi = phi - E_theta phi is the likelihood's. The first form that applies is used: a table of classes or of
states, a closed form, or a quadrature. Where there is none, the drift can only be simulated. With hidden
units, the features at theta stand in for phi.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cdrate.families import ClassTable, Dataset, FamilyModel, StateTable
from cdrate.families.abilities import LinearLaw
from cdrate.foundation.arrays import Floats, States
from cdrate.inference.equation import Drift, Equation, Sandwich
from cdrate.kernels import RANDOM_SCAN, Expectations, MarkovKernel
from cdrate.kernels.chain import chain_of, classes_under
from cdrate.kernels.lane_moves import LaneDrift
from cdrate.kernels.moves import drifts, move_table


def exact_table(model: FamilyModel, kernel: MarkovKernel | None) -> StateTable | None:
    """Return the smallest table that gives the drift exactly. Only a random scan lumps states."""
    if kernel is None:
        return model.tables.smallest
    classes = classes_under(model, kernel.scan)
    if classes is not None:
        return classes
    return model.tables.states if model.tables.enumerable and kernel.factors is not None else None


def linear_form(model: FamilyModel, kernel: MarkovKernel | None) -> LinearLaw | None:
    """Return the family's closed forms, where they make the drift linear and its root the MLE."""
    law = model.continuous.linear if model.continuous else None
    if law is None or (kernel is not None and kernel.contraction(law) is None):
        return None
    return law


def has_exact_drift(model: FamilyModel, kernel: MarkovKernel | None) -> bool:
    """Return whether the drift has a table or a closed form, and vanishes at the truth."""
    if kernel is not None and not kernel.keeps_the_law:
        return False
    return exact_table(model, kernel) is not None or linear_form(model, kernel) is not None


def drift_on(
    model: FamilyModel, kernel: MarkovKernel | None, m: int, points: Dataset
) -> "ExactDrift | None":
    """Return the equation on a dataset, or on weighted states. None means that it must be simulated."""
    table = exact_table(model, kernel)
    if table is not None:
        return TableDrift(table, kernel, m, table.gather(points).frequencies)
    if linear_form(model, kernel) is not None:
        return LinearDrift(model, kernel, m, points)
    at_the_points = partial(_expectations, model, kernel, m, points)
    nodes = at_the_points(of_phi_alone=True)
    return None if nodes is None else NodeDrift(model.statistics, nodes, at_the_points)


def population_drift(
    model: FamilyModel, kernel: MarkovKernel | None, m: int, truth: Floats
) -> "TableDrift | LinearDrift":
    """Return the equation on infinitely many data from the model, where `has_exact_drift`."""
    table = exact_table(model, kernel)
    if table is None:
        return LinearDrift(model, kernel, m, Dataset.of_rows(truth[None]))
    return TableDrift(table, kernel, m, table.probabilities(truth))


def finds_the_mple(kernel: MarkovKernel | None, m: int) -> bool:
    """Return whether this is random-scan CD-1, whose root is the pseudo-likelihood's (Hyvarinen, 2006)."""
    return kernel is not None and m == 1 and kernel.scan == RANDOM_SCAN


class ExactDrift(Equation):
    @property
    @abstractmethod
    def expectations(self) -> Expectations | None:
        """The means of any function where each row's chain ends, if they are known."""


@dataclass(eq=False)
class TableDrift(ExactDrift):
    """The means are sums over a table, each of whose rows is a state or a class of states."""

    table: StateTable
    kernel: MarkovKernel | None
    m: int
    weights: Floats

    def after(self, theta: Floats, functions: Floats) -> Floats:
        """Return K_theta^m f for functions f of the row, one a column."""
        if self.kernel is None:
            return np.tile(self.table.probabilities(theta) @ functions, (len(functions), 1))
        standard, units = self.table.standard
        if self.kernel.scan is None:  # a user's matrix takes theta in the user's units
            return apply_kernel(self.table, self.kernel, self.m, theta, functions)
        return apply_kernel(standard, self.kernel, self.m, theta * units, functions)

    @property
    def expectations(self) -> Expectations:
        states = self.table.states
        return Expectations(
            Dataset(states, self.weights),
            lambda theta, function: self.after(theta, function(states)),
        )

    def _centred(self, theta: Floats) -> Floats:
        """Return the features less their mean, so that a large constant in a statistic costs no digits."""
        features = self.table.features(theta)
        return features - self.weights @ features

    def psi(self, theta: Floats) -> Floats:
        centred = self._centred(theta)
        return centred - self.after(theta, centred)

    def means(self, thetas: Floats) -> Floats:
        if self.kernel is None:
            table = self.table
            return np.array(
                [(self.weights - table.probabilities(at)) @ table.features(at) for at in thetas]
            )
        units = self.table.standard.units
        return self._standard_means(thetas * units) * units

    @cached_property
    def _standard_means(self) -> Drift:
        """The quickest form that the kernel offers, with phi and theta in the table's standard units."""
        table, kernel, m, weights = self.table, self.kernel, self.m, self.weights
        assert kernel is not None
        standard, units = table.standard
        if isinstance(standard, ClassTable) and kernel.scan is not None:
            in_lanes = LaneDrift(chain_of(kernel.scan, standard), m)
            return lambda thetas: in_lanes(weights[None], thetas[None])[0]
        if kernel.scan is not None:
            return partial(drifts, move_table(kernel.scan, standard), weights, m)

        def by_factors(theta: Floats) -> Floats:
            mass = weights
            for factor in m * factors_of(table, kernel, theta / units):
                mass = mass @ factor
            return (weights - mass) @ standard.features(theta)

        return lambda thetas: np.array([by_factors(theta) for theta in thetas])

    def at_the_truth(self, theta: Floats) -> Sandwich:
        """Return J and V where the data follow the model at theta. There J = Cov(psi, phi)."""
        centred = self._centred(theta)
        psi = centred if self.kernel is None else self.psi(theta)
        weighted = psi.T * self.weights
        return Sandwich(weighted @ centred, weighted @ psi)


class LinearDrift(ExactDrift):
    """In a Gaussian location family psi = J (x - theta), with J = fisher (I - A^m)."""

    def __init__(
        self, model: FamilyModel, kernel: MarkovKernel | None, m: int, points: Dataset
    ) -> None:
        law = linear_form(model, kernel)
        assert law is not None
        self.law = law
        self.slope = law.fisher
        contraction = None if kernel is None else kernel.contraction(law)
        if contraction is not None:
            kept = np.linalg.matrix_power(contraction, m)
            self.slope = law.fisher @ (np.eye(len(contraction)) - kept)
        self.points = points
        self.weights = points.frequencies
        self.centre = points.mean(points.states)
        self._expectations = partial(_expectations, model, kernel, m, points)

    @property
    def expectations(self) -> Expectations | None:
        return self._expectations()

    def psi(self, theta: Floats) -> Floats:
        return (self.points.states - theta) @ self.slope.T

    def means(self, thetas: Floats) -> Floats:
        return (self.centre - thetas) @ self.slope.T

    def jacobian(self, theta: Floats) -> Floats:
        return self.slope

    def at_the_truth(self, theta: Floats) -> Sandwich:
        """Return J and V where the data follow the model."""
        return Sandwich(self.slope, self.slope @ self.law.inverse_fisher @ self.slope.T)


@dataclass(eq=False)
class NodeDrift(ExactDrift):
    """The means come from a quadrature. `nodes` stand in for the points, and keep the mean of phi."""

    statistics: Callable[[States], Floats]
    nodes: Expectations
    at_the_points: Callable[[], Expectations | None]

    @cached_property
    def expectations(self) -> Expectations:
        return self.at_the_points() or self.nodes

    @property
    def weights(self) -> Floats:  # type: ignore[override]
        return self.expectations.points.frequencies

    def psi(self, theta: Floats) -> Floats:
        points, after = self.expectations
        return self.statistics(points.states) - after(theta, self.statistics)

    def means(self, thetas: Floats) -> Floats:
        points, after = self.nodes
        phi = self.statistics(points.states)
        return np.array([points.mean(phi - after(theta, self.statistics)) for theta in thetas])


def _expectations(
    model: FamilyModel,
    kernel: MarkovKernel | None,
    m: int,
    points: Dataset,
    of_phi_alone: bool = False,
) -> Expectations | None:
    """Return the means where chains on continuous sites end, if the kernel or the family knows them."""
    if kernel is not None:
        return kernel.expectations(model, points, m, of_phi_alone)
    if model.law(model.default_start) is None:
        return None

    def in_the_model(theta: Floats, function: Callable[[States], Floats]) -> Floats:
        law = model.law(theta)
        if law is None:
            return function(points.states) * np.nan
        return np.tile(law.mean(function(law.states)), (len(points.states), 1))

    return Expectations(points, in_the_model)


def factors_of(table: StateTable, kernel: MarkovKernel, theta: Floats) -> list[Any]:
    assert kernel.factors is not None
    return kernel.factors(table, theta)


def apply_kernel(
    table: StateTable, kernel: MarkovKernel, m: int, theta: Floats, functions: Floats
) -> Floats:
    """Return K_theta^m applied to functions of the state, one a column."""
    factors = factors_of(table, kernel, theta)
    for _ in range(m):
        for factor in reversed(factors):
            functions = factor @ functions
    return functions


def units_of(model: FamilyModel) -> Floats:
    """Return standard units where there is a table to find them from, and otherwise ones."""
    table = model.tables.smallest
    return np.ones(model.dimension) if table is None else table.standard.units
