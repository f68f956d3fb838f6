"""The sandwich covariance of a CD estimate, from the data's own frequencies."""

import math

import numpy as np

from cdrate.experiments.cd.theory.autoschedule import sampled_changes
from cdrate.experiments.cd.theory.drift import (
    apply_kernel,
    drift_jacobian,
    has_exact_drift,
    table_drift,
)
from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Rng
from cdrate.kernels.contract import Kernel

MOST_ENTRIES = 2**26
VISITS = 16  # of each site, for each of two estimates of psi


def data_jacobian(model: Model, kernel: Kernel, m: int, dataset: Dataset, theta: Floats) -> Floats:
    drift = table_drift(model.table, kernel, m, dataset.frequencies)
    return drift_jacobian(drift, theta, 1e-5 / model.statistic_bound)


def sandwich_covariance(
    model: Model, kernel: Kernel, m: int, dataset: Dataset, theta: Floats, rng: Rng
) -> Floats:
    """J^-1 V J^-T / n."""
    if not has_exact_drift(model, kernel, "cd"):
        jacobian, variance = _simulated(model, kernel, m, dataset, theta, rng)
    elif model.linear is not None:
        # The estimate is the MLE, which is linear in the mean of phi.
        jacobian = model.linear.fisher
        variance = np.cov(model.statistics(dataset.states), rowvar=False)
    else:
        psi = model.table.phi - apply_kernel(model.table, kernel, m, theta, model.table.phi)
        jacobian = data_jacobian(model, kernel, m, dataset, theta)
        variance = (psi.T * dataset.frequencies) @ psi
    inverse = np.linalg.pinv(jacobian)
    return inverse @ variance @ inverse.T / dataset.n


def _simulated(
    model: Model, kernel: Kernel, m: int, dataset: Dataset, theta: Floats, rng: Rng
) -> tuple[Floats, Floats]:
    """J and V from a simulated psi. J = Cov(psi, phi) assumes the model."""
    states = rng.permutation(dataset.expanded())[: MOST_ENTRIES // model.dimension]
    sweeps = kernel.scan is not None and kernel.scan.sweep
    walks = VISITS if sweeps else VISITS * math.ceil(model.site_count / m)

    def simulated_psi() -> Floats:
        return np.divide(
            sum(sampled_changes(model, kernel, m, theta, states, rng) for _ in range(walks)), walks
        )

    # The product of two independent estimates is free of their noise.
    first = simulated_psi()
    second = simulated_psi()
    phi = model.statistics(states)
    jacobian = (first + second).T @ (phi - phi.mean(axis=0)) / (2 * len(states))
    return jacobian, (first.T @ second + second.T @ first) / (2 * len(states))
