"""The mean drift h(theta) = sum_x w(x) psi_theta(x), with psi_theta = phi - K_theta^m phi."""

from collections.abc import Callable

import numpy as np

from cdrate.experiments.cd.run.settings import MLE_METHODS
from cdrate.families.contract import DiscreteModel, Model, StateTable
from cdrate.families.gaussian import GaussianMean
from cdrate.foundation.arrays import Floats
from cdrate.kernels import AnyKernel
from cdrate.kernels.moves import drifts
from cdrate.kernels.sites import SiteKernel

# From one theta a row to one drift a row.
Drift = Callable[[Floats], Floats]


def has_exact_theory(model: Model) -> bool:
    return model.enumerable or isinstance(model, GaussianMean)


def table_drift(table: StateTable, kernel: AnyKernel, m: int, frequencies: Floats) -> Drift:
    if isinstance(kernel, SiteKernel):
        moves = kernel.move_table(table)
        return lambda thetas: drifts(moves, frequencies, m, thetas)

    def by_matrix(theta: Floats) -> Floats:
        matrix, mass = kernel.matrix(table, theta), frequencies
        for _ in range(m):
            mass = mass @ matrix
        return (frequencies - mass) @ table.phi

    return lambda thetas: np.array([by_matrix(theta) for theta in thetas])


def population_drift(model: Model, kernel: AnyKernel, m: int, method: str, truth: Floats) -> Drift:
    """The drift at n = infinity. Persistent chains are taken to have caught up with theta."""
    if isinstance(model, GaussianMean):
        slope = gaussian_jacobian(model, kernel, m, method)
        return lambda thetas: (truth - thetas) @ slope.T
    assert isinstance(model, DiscreteModel)
    table = model.table
    law = table.probabilities(truth)
    if method in MLE_METHODS:
        return lambda thetas: np.array([(law - table.probabilities(theta)) @ table.phi for theta in thetas])
    return table_drift(table, kernel, m, law)


def gaussian_jacobian(model: GaussianMean, kernel: AnyKernel, m: int, method: str) -> Floats:
    if method in MLE_METHODS:
        return model.precision
    assert isinstance(kernel, SiteKernel)
    return model.precision @ (np.eye(2) - np.linalg.matrix_power(model.contraction(kernel.sweep), m))


def drift_jacobian(drift: Drift, theta: Floats, width: float) -> Floats:
    """J = -dh/dtheta, by central differences."""
    shifts = width * np.eye(len(theta))
    forward, backward = drift(np.concatenate([theta + shifts, theta - shifts])).reshape(2, len(theta), -1)
    return (backward - forward).T / (2 * width)


def apply_kernel(table: StateTable, kernel: AnyKernel, m: int, theta: Floats, functions: Floats) -> Floats:
    """K_theta^m applied to functions of the state, one a column."""
    factors = kernel.factors(table, theta)
    for _ in range(m):
        for factor in reversed(factors):
            functions = factor @ functions
    return functions
