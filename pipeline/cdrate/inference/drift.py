"""The mean drift h(theta) = sum_x w(x) psi_theta(x), with psi_theta = phi - K_theta^m phi."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cdrate.cd.run.settings import MLE_METHODS
from cdrate.families.abilities import LinearLaw
from cdrate.families.class_table import ClassTable
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats, States
from cdrate.kernels.chain import chain_of, classes_under
from cdrate.kernels.contract import Expectations, Kernel
from cdrate.kernels.lane_moves import LaneDrift
from cdrate.kernels.moves import drifts
from cdrate.kernels.sites import move_table

# From one theta a row to one drift a row.
Drift = Callable[[Floats], Floats]


def exact_table(model: Model, kernel: Kernel, method: str = "cd") -> StateTable | None:
    """The smallest that gives this drift exactly. Only a random scan lumps."""
    if method in MLE_METHODS:
        return model.smallest_table
    classes = classes_under(model, kernel.scan)
    if classes is not None:
        return classes
    return model.table if model.enumerable and kernel.factors is not None else None


def drift_nanoseconds(model: Model, kernel: Kernel, m: int, method: str) -> float:
    """The rough cost of the drift at one theta."""
    table = exact_table(model, kernel, method)
    entries = (model.site_count * (m + 3) + model.dimension) * (1 if table is None else len(table))
    return 1e4 + 2 * entries


def has_exact_drift(model: Model, kernel: Kernel, method: str) -> bool:
    """Whether the drift has a table or a closed form that vanishes at the truth."""
    if method != "exact" and not kernel.keeps_the_law:
        return False
    if model.finite:
        return exact_table(model, kernel, method) is not None
    if model.linear is not None:
        return method in MLE_METHODS or kernel.contraction(model.linear) is not None
    return False


def expectations_of(
    model: Model, kernel: Kernel, m: int, method: str, points: Dataset, of_phi_alone: bool = False
) -> Expectations | None:
    """Where each point's chain ends, on average. Persistent chains are taken to have caught up."""
    if method == "persistent" and not kernel.keeps_the_law:
        return None
    if method in MLE_METHODS:
        if model.law(model.default_start) is None:
            return None

        def in_the_model(theta: Floats, function: Callable[[States], Floats]) -> Floats:
            law = model.law(theta)
            if law is None:
                return function(points.states) * np.nan
            return np.tile(law.mean(function(law.states)), (len(points.states), 1))

        return Expectations(points, in_the_model)
    if not model.enumerable:
        return kernel.expectations(model, points, m, of_phi_alone)
    if kernel.factors is None:
        return None
    table = model.table
    return Expectations(
        points,
        lambda theta, function: apply_kernel(table, kernel, m, theta, function(table.states)),
    )


def drift_on(model: Model, kernel: Kernel, m: int, method: str, points: Dataset) -> Drift | None:
    """On a dataset, or on weighted states that stand for a law. None where it cannot be computed."""
    if method == "persistent" and not kernel.keeps_the_law:
        return None
    table = exact_table(model, kernel, method)
    if table is not None:
        return _drift_over(table, kernel, m, method, table.gather(points).frequencies)
    if model.enumerable:
        return None
    if model.linear is not None and has_exact_drift(model, kernel, method):
        return population_drift(model, kernel, m, method, points.mean(points.states))
    exact = expectations_of(model, kernel, m, method, points, of_phi_alone=True)
    if exact is None:
        return None
    phi = model.statistics(exact.points.states)
    return lambda thetas: np.array(
        [exact.points.mean(phi - exact.after(theta, model.statistics)) for theta in thetas]
    )


def _drift_over(
    table: StateTable, kernel: Kernel, m: int, method: str, frequencies: Floats
) -> Drift:
    if method in MLE_METHODS:
        return likelihood_drift(table, frequencies)
    return table_drift(table, kernel, m, frequencies)


def factors_of(table: StateTable, kernel: Kernel, theta: Floats) -> list[Any]:
    assert kernel.factors is not None
    return kernel.factors(table, theta)


def table_drift(table: StateTable, kernel: Kernel, m: int, frequencies: Floats) -> Drift:
    units = table.standard.units
    drift = standard_drift(table, kernel, m, frequencies)
    return lambda thetas: drift(thetas * units) * units


def standard_drift(table: StateTable, kernel: Kernel, m: int, frequencies: Floats) -> Drift:
    """With both phi and theta in the table's standard units."""
    standard, units = table.standard
    if isinstance(standard, ClassTable) and kernel.scan is not None:
        in_lanes = LaneDrift(chain_of(kernel.scan, standard), m)
        return lambda thetas: in_lanes(frequencies[None], thetas[None])[0]
    if kernel.scan is not None:
        moves = move_table(kernel.scan, standard)
        return lambda thetas: drifts(moves, frequencies, m, thetas)

    def by_factors(theta: Floats) -> Floats:
        mass = frequencies
        for factor in m * factors_of(table, kernel, theta / units):
            mass = mass @ factor
        return (frequencies - mass) @ standard.phi

    return lambda thetas: np.array([by_factors(theta) for theta in thetas])


def likelihood_drift(table: StateTable, frequencies: Floats) -> Drift:
    return lambda thetas: np.array(
        [(frequencies - table.probabilities(theta)) @ table.phi for theta in thetas]
    )


def units_of(model: Model) -> Floats:
    """Standard units where there is a table to find them from, and otherwise ones."""
    table = model.smallest_table
    return np.ones(model.dimension) if table is None else table.standard.units


def population_drift(model: Model, kernel: Kernel, m: int, method: str, truth: Floats) -> Drift:
    """The drift at n = infinity. Persistent chains are taken to have caught up with theta."""
    if model.linear is not None:
        slope = linear_jacobian(model.linear, kernel, m, method)
        return lambda thetas: (truth - thetas) @ slope.T
    table = exact_table(model, kernel, method)
    assert table is not None
    return _drift_over(table, kernel, m, method, table.probabilities(truth))


def linear_jacobian(law: LinearLaw, kernel: Kernel, m: int, method: str) -> Floats:
    if method in MLE_METHODS:
        return law.fisher
    contraction = kernel.contraction(law)
    assert contraction is not None
    return law.fisher @ (np.eye(len(contraction)) - np.linalg.matrix_power(contraction, m))


def drift_jacobian(drift: Drift, theta: Floats, width: float | Floats) -> Floats:
    """J = -dh/dtheta, by central differences of this width in each parameter."""
    shifts = width * np.eye(len(theta))
    forward, backward = np.split(drift(np.concatenate([theta + shifts, theta - shifts])), 2)
    return (backward - forward).T / (2 * width)


def apply_kernel(
    table: StateTable, kernel: Kernel, m: int, theta: Floats, functions: Floats
) -> Floats:
    """K_theta^m applied to functions of the state, one a column."""
    factors = factors_of(table, kernel, theta)
    for _ in range(m):
        for factor in reversed(factors):
            functions = factor @ functions
    return functions
