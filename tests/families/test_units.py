"""Nothing that is solved for depends on a statistic's units or origin."""

from types import SimpleNamespace

import numpy as np
import pytest

import cdrate
from builders import settings, study
from cdrate.cd.theory.limits import run_limit
from cdrate.families import Dataset, Fvbm
from cdrate.families.custom import CustomModel
from cdrate.inference.likelihood import maximum_likelihood, maximum_pseudo_likelihood
from cdrate.kernels.matrix import MatrixKernel

SCALES = [(1e-6, 1), (1, 1e6), (1e5, 1e-5), (1e-4, 1e-4), (1e6, 1e6), (0.17, 60)]
COUNTS = {
    "interior": [30, 5, 9, 14, 0, 12, 11, 40],
    "on a face": [7, 0, 0, 0, 0, 0, 0, 9],
    "sparse": [5, 3, 0, 0, 0, 0, 0, 6],
}


def family(scales, offset=0.0):
    return cdrate.Family(
        3, [0, 1], lambda x: np.multiply(scales, [x.sum() + offset, x[:-1] @ x[1:]])
    )


def lazy(theta, states, law):
    return (np.eye(len(law)) + law) / 2


def estimates(scales, offset, counts, kernel):
    model = CustomModel.checked(family(scales, offset))
    dataset, zeros = Dataset(model.tables.states.states, np.array(counts)), np.zeros(2)
    mle, mple = (
        maximum_likelihood(model, dataset, zeros),
        maximum_pseudo_likelihood(model, dataset, zeros),
    )
    kernel = MatrixKernel.checked("lazy", lazy, model) if kernel == "own" else kernel
    found = [mle, mple, run_limit(settings(model, kernel, m=2), dataset, zeros, mle, mple)]
    return [each.reason for each in found], np.array([each.vector(2) * scales for each in found])


@pytest.mark.parametrize("kernel", ["gibbs-sweep", "own"])
@pytest.mark.parametrize("data", COUNTS)
def test_estimates_and_their_existence(data, kernel):
    reasons, thetas = estimates((1, 1), 0, COUNTS[data], kernel)
    assert (reasons[0] == "found") == (data != "on a face")
    for scales, offset in [*((scales, 0) for scales in SCALES), ((1, 1), 1e7)]:
        scaled_reasons, scaled = estimates(scales, offset, COUNTS[data], kernel)
        assert scaled_reasons == reasons
        np.testing.assert_allclose(scaled, thetas, atol=1e-6)


@pytest.mark.parametrize("scales", SCALES[:4])
def test_the_limit_law(scales):
    def variances(scales):
        model = {"family": family(scales), "theta": np.array([0.2, -0.4]) / scales}
        group = cdrate.theory(study(model=model))["groups"][0]
        assert not any("missing" in note for note in group["notes"])
        return group["sandwich"]["variances"] * np.square(scales)

    np.testing.assert_allclose(variances(scales), variances((1, 1)), rtol=1e-7)


def test_a_failed_linear_programme_is_no_evidence(monkeypatch):
    monkeypatch.setattr(
        "scipy.optimize.linprog", lambda *a, **k: SimpleNamespace(success=False, fun=None)
    )
    model = Fvbm(p=2)
    dataset = Dataset(model.tables.states.states, np.array([0, 3, 2, 5]))
    assert maximum_likelihood(model, dataset, np.zeros(3)).reason == "undetermined"
