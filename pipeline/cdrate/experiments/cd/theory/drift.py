"""The mean drift h(theta) = sum_x w(x) psi_theta(x), with psi_theta = phi - K_theta^m phi."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cdrate.experiments.cd.run.settings import MLE_METHODS
from cdrate.families.abilities import LinearLaw
from cdrate.families.contract import Model
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Floats
from cdrate.kernels.contract import NOT_ENUMERATED, Kernel
from cdrate.kernels.moves import drifts
from cdrate.kernels.sites import move_table

# From one theta a row to one drift a row.
Drift = Callable[[Floats], Floats]


def why_no_exact_drift(model: Model, kernel: Kernel, method: str) -> str | None:
    """None where the drift can be computed, and with it the limit law and the horizon."""
    if model.enumerable:
        known = kernel.factors is not None
    elif model.linear is not None:
        known = kernel.contraction(model.linear) is not None
    else:
        return NOT_ENUMERATED if model.finite else "the family has no closed form of its drift"
    return None if known or method in MLE_METHODS else "the kernel offers no matrix or closed form"


def has_exact_drift(model: Model, kernel: Kernel, method: str) -> bool:
    return why_no_exact_drift(model, kernel, method) is None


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
    return model.table.standard.units if model.enumerable else np.ones(model.dimension)


def population_drift(model: Model, kernel: Kernel, m: int, method: str, truth: Floats) -> Drift:
    """The drift at n = infinity. Persistent chains are taken to have caught up with theta."""
    if model.linear is not None:
        slope = linear_jacobian(model.linear, kernel, m, method)
        return lambda thetas: (truth - thetas) @ slope.T
    table = model.table
    law = table.probabilities(truth)
    if method in MLE_METHODS:
        return likelihood_drift(table, law)
    return table_drift(table, kernel, m, law)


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
