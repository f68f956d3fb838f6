"""Every family's sampler and abilities agree."""

import pickle

import cloudpickle
import numpy as np
import pytest
from scipy import stats

from builders import within_errors
from cdrate.families import Sampler
from cdrate.foundation.streams import stream
from cdrate.inference.likelihood import maximum_likelihood
from members import DISCRETE, MEMBERS


@pytest.mark.parametrize("family", DISCRETE)
def test_datasets_follow_the_model(family):
    model, theta = DISCRETE[family]
    sampler, rng = Sampler.choose(model, theta), stream(family)
    draws = [sampler.draw(10**12, rng) for _ in range(300)]
    assert {dataset.n for dataset in draws} == {10**12}
    within_errors(
        [
            1e6 * (dataset.frequencies - model.tables.states.probabilities(theta))
            for dataset in draws
        ],
        0,
    )


@pytest.mark.parametrize("family", MEMBERS)
def test_a_familys_abilities_agree_with_its_sampler(family):
    model, theta = MEMBERS[family]
    dataset = Sampler.choose(model, theta).draw(40_000, stream(family))
    phi = model.statistics(dataset.expanded())
    assert (
        phi.shape == (40_000, len(model.param_names))
        and not np.abs(phi).max() > model.statistic_bound
    )
    np.testing.assert_allclose(model.total_features(theta, dataset.expanded()), phi.sum(axis=0))
    centred, fisher = phi - phi.mean(axis=0), model.fisher(theta)
    if fisher is None:
        assert maximum_likelihood(model, dataset, theta).reason == "no_formula"
    else:
        within_errors(centred[:, :, None] * centred[:, None, :], fisher)
        miss = maximum_likelihood(model, dataset, theta).theta - theta
        assert 40_000 * miss @ fisher @ miss < stats.chi2(model.dimension).isf(1e-4)
    assert pickle.loads(cloudpickle.dumps(model)).identity() == model.identity()
