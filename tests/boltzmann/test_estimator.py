"""The RBM within scikit-learn."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import cdrate
from cdrate import RBM, InputError
from cdrate.boltzmann.machines.partition import all_bits
from cdrate.inputs.data.bits import bars_and_stripes

ROWS = all_bits(5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_passes_scikit_learns_checks():
    results = check_estimator(RBM(8, n_iter=2))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_the_estimator_replaces_bernoulli_rbm_in_a_pipeline():
    images, digits = load_digits(return_X_y=True)
    chances = images / 16

    def accuracy(kind):
        rbm = kind(n_components=50, learning_rate=0.06, n_iter=10, random_state=0)
        pipeline = make_pipeline(rbm, LogisticRegression(C=10, solver="newton-cg", tol=1e-2))
        return pipeline.fit(chances[:1200], digits[:1200]).score(chances[1200:], digits[1200:])

    assert accuracy(RBM) > accuracy(BernoulliRBM) - 0.02 > 0.7
    assert BernoulliRBM().get_params().items() <= RBM().get_params().items()


@pytest.mark.parametrize("optimizer", ["sgd", "adaspd"])
def test_the_estimator_learns_the_law_and_continues(optimizer):
    data = bars_and_stripes(3, 200)
    settings = {"learning_rate": 0.3, "k": 3, "optimizer": optimizer, "random_state": 1}
    whole = RBM(8, n_iter=60, **settings).fit(data)
    assert whole.machine_.log_likelihood(data).mean() > -4.5
    pieces = RBM(8, n_iter=59, **settings).fit(data).partial_fit(data)
    np.testing.assert_array_equal(pieces.components_, whole.components_)
    pieces.components_ = np.zeros((8, 9))
    assert np.abs(pieces.partial_fit(data[:10]).components_).max() < 0.5  # it goes on from those
    assert (whole.gibbs(data) == data).mean() > 0.8
    scores = whole.machine_.log_likelihood(all_bits(9))
    others = scores[np.arange(512)[:, None] ^ 2 ** np.arange(9)]
    pseudo = (scores[:, None] - np.logaddexp(scores[:, None], others)).sum(axis=1)
    np.testing.assert_allclose(whole.score_samples(all_bits(9)), pseudo, atol=1e-3)


@pytest.mark.parametrize(("low", "high"), [(0, 255), (-1, 1), (0, 16)])
def test_data_on_another_scale_give_the_same_machine(low, high):
    chances = np.random.default_rng(0).integers(5, size=(40, 6)) / 4
    plain, scaled = (RBM(2, n_iter=2, random_state=0) for _ in range(2))
    hidden = scaled.fit_transform(low + (high - low) * chances)
    np.testing.assert_allclose(hidden, plain.fit_transform(chances))
    with pytest.raises(InputError, match="fitted to values from 0 to 1"):
        plain.transform(low + (high - low) * chances)


def test_the_estimator_speaks_up():
    with pytest.raises(InputError, match=r"column 5 .* label"):
        RBM(2).fit(np.column_stack([ROWS, np.arange(len(ROWS)) % 10]))
    fitted = RBM(2, n_iter=1).fit(ROWS)
    with pytest.raises(InputError, match="has changed; call fit"):
        fitted.set_params(n_components=3).partial_fit(ROWS)
    with pytest.raises(InputError, match="diverged"):
        RBM(2, learning_rate=1e38, l2=1).fit(ROWS)


def test_it_has_the_chains_and_the_generator_of_bernoulli_rbm_and_takes_one_row():
    bits = np.random.default_rng(0).random((40, 6)) < 0.5
    rbm = cdrate.RBM(3, batch_size=5, n_iter=1, random_state=0).fit(bits)
    assert rbm.h_samples_.shape == (5, 3) and set(rbm.h_samples_.flat) == {0, 1}
    assert isinstance(rbm.random_state_, np.random.RandomState)
    assert rbm.gibbs(bits[0]).shape == (6,) and not hasattr(cdrate.RBM(), "h_samples_")
