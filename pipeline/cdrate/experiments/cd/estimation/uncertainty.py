"""The sandwich covariance of a CD estimate, from the data's own frequencies."""

import math

import numpy as np

from cdrate.experiments.cd.theory.autoschedule import sampled_changes
from cdrate.experiments.cd.theory.drift import apply_kernel, drift_jacobian, table_drift
from cdrate.families.contract import DiscreteModel, Model
from cdrate.families.dataset import Dataset
from cdrate.foundation.arrays import Floats, Rng
from cdrate.kernels import AnyKernel
from cdrate.kernels.sites import SiteKernel

MOST_ENTRIES = 2**26
VISITS = 16  # of each site, for each of two estimates of psi


def data_jacobian(model: DiscreteModel, kernel: AnyKernel, m: int, dataset: Dataset, theta: Floats) -> Floats:
    drift = table_drift(model.table, kernel, m, dataset.frequencies)
    return drift_jacobian(drift, theta, 1e-5 / model.statistic_bound)


def sandwich_covariance(model: Model, kernel: AnyKernel, m: int, dataset: Dataset, theta: Floats, rng: Rng) -> Floats:
    """J^-1 V J^-T / n. Past enumeration psi is simulated, and J = Cov(psi, phi) then assumes the model."""
    if not isinstance(model, DiscreteModel):
        return np.cov(dataset.states, rowvar=False) / dataset.n
    if model.enumerable:
        psi = model.table.phi - apply_kernel(model.table, kernel, m, theta, model.table.phi)
        jacobian, variance = (
            data_jacobian(model, kernel, m, dataset, theta),
            (psi.T * dataset.frequencies) @ psi,
        )
    else:
        assert isinstance(kernel, SiteKernel)
        states = rng.permutation(dataset.states)[: MOST_ENTRIES // model.dimension]
        walks = VISITS if kernel.sweep else VISITS * math.ceil(model.site_count / m)
        # The product of two independent estimates is free of their noise.
        first, second = (
            np.divide(sum(sampled_changes(model, kernel, m, theta, states, rng) for _ in range(walks)), walks)
            for _ in range(2)
        )
        phi = model.statistics(states)
        jacobian = (first + second).T @ (phi - phi.mean(axis=0)) / (2 * len(states))
        variance = (first.T @ second + second.T @ first) / (2 * len(states))
    inverse = np.linalg.pinv(jacobian)
    return inverse @ variance @ inverse.T / dataset.n
