"""Classes of states: how many there are, and that nothing changes but the cost."""

import numpy as np
import pytest
from scipy import stats

import cdrate
from builders import experiment_of, study, unlumped
from cdrate.families import Ergm, Fvbm, Ising, Potts
from cdrate.families.custom import CustomModel
from cdrate.families.samplers.enumeration import ByClasses
from cdrate.foundation.streams import stream
from cdrate.inference.drift import exact_table, population_drift
from cdrate.kernels import KERNELS
from cdrate.kernels.matrix import MatrixKernel
from members import DISCRETE

# The carrier tells the first site from the others, which phi does not.
COINS = cdrate.Family(
    sites=5, values=[0, 1], phi=lambda x: [x.sum(), x.sum() ** 2 / 5], carrier=lambda x: 1 + x[0]
)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (Ising(rows=3, cols=3), 102),
        (Ising(rows=3, cols=3, periodic=True), 26),
        (Ising(rows=4, cols=4), 8548),
        (Ising(rows=4, cols=4, periodic=True), 402),
        (Ergm(nodes=4), 11),
        (Ergm(nodes=5), 34),
        (Ergm(nodes=6), 156),
        (Fvbm(p=4), 16),
        (CustomModel.checked(COINS), 10),
    ],
)
def test_the_number_of_classes(model, classes):
    assert len(model.tables.classes) == classes and unlumped(model).tables.classes is None


@pytest.mark.parametrize("name", ["gibbs-random", "metropolis"])
@pytest.mark.parametrize(
    "model",
    [
        Ising(rows=3, cols=3),
        Potts(rows=2, cols=2),
        Ergm(nodes=5),
        CustomModel.checked(COINS),
        DISCRETE["custom"][0],
    ],
)
def test_the_drift_and_the_sandwich_are_those_of_the_states(model, name):
    kernel, theta = KERNELS[name](), np.array([-0.3, 0.4])
    versions = (model, unlumped(model))
    away = np.array([[0.5, -0.2], [-2.0, 3.0]])
    drifts = [population_drift(each, kernel, 4, theta).means(away) for each in versions]
    np.testing.assert_allclose(*drifts, atol=1e-12)
    lumped, plain = (
        population_drift(each, kernel, 4, theta).at_the_truth(theta) for each in versions
    )
    np.testing.assert_allclose(lumped.covariance, plain.covariance, rtol=1e-10)


def test_sweeps_and_users_kernels_are_never_lumped():
    model = Ergm(nodes=4)
    own = MatrixKernel.checked("fresh", lambda theta, states, law: np.tile(law, (64, 1)), model)
    kernels = (KERNELS["gibbs-random"](), KERNELS["gibbs-sweep"](), own)
    assert [len(exact_table(model, kernel)) for kernel in kernels] == [11, 64, 64]


@pytest.mark.parametrize("n", [50, 10**6])
def test_a_dataset_drawn_by_classes_follows_the_law_of_the_states(n):
    model, theta, rng = Ergm(nodes=4), np.array([-0.4, 0.5]), stream(n)
    counts = np.zeros(64)
    for _ in range(300):
        dataset = ByClasses(model.tables.classes, theta).draw(n, rng)
        np.add.at(counts, model.tables.states.index(dataset.states), dataset.counts)
    assert stats.chisquare(counts, 300 * n * model.tables.states.probabilities(theta)).pvalue > 1e-3


def test_graphs_on_seven_nodes_have_exact_limits_at_any_n():
    graphs = {"family": "ergm", "nodes": 7, "theta": [-0.5, 0.1]}
    schedules = {"plain": {"eta0": 100.0, "offset": 100}}
    experiment = experiment_of(study(model=graphs, grid__n=[10**12], schedules=schedules))
    assert len(experiment.design.model.tables.classes) == 1044
    values = experiment.compute(experiment.layout.point(0)).values
    assert 0 < values["delta_mle"] < 1e-5 and 0 < values["delta_limit"] < 1e-5


def test_alpha_is_that_of_the_states():
    """The classes' chain has lost the slowest mode, and would give 0.775."""
    graphs = {"family": "ergm", "nodes": 4, "theta": [1.0, -1.0]}
    (group,) = cdrate.theory(study(model=graphs))["groups"]
    assert group["constants"]["alpha"] == pytest.approx(0.889, abs=5e-4)
