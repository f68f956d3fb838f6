"""A machine that others use: from their own weights, in a file, and within scikit-learn."""

import importlib.util

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import cdrate
from cdrate import RBM, InputError, Machine
from cdrate.boltzmann.machines.partition import all_bits
from cdrate.foundation.streams import stream
from cdrate.inputs.data.bits import bars_and_stripes

W, UPPER = stream("w").normal(size=(5, 3)), stream("upper").normal(size=(3, 2))
B, C, D = (stream(size).normal(size=size) for size in (5, 3, 2))
ROWS = all_bits(5)


def test_an_rbm_from_weights_has_their_law_and_features():
    hidden = all_bits(3)
    joint = ROWS @ W @ hidden.T + (ROWS @ B)[:, None] + hidden @ C
    joint -= logsumexp(joint)
    marginal = logsumexp(joint, axis=1)
    for weights in (W, [W], W.tolist()):
        machine = Machine.from_weights(weights, [B, C])
        np.testing.assert_allclose(machine.log_likelihood(ROWS), marginal, atol=1e-10)
    np.testing.assert_allclose(machine.transform(ROWS), np.exp(joint - marginal[:, None]) @ hidden)
    np.testing.assert_allclose(
        machine.sample(4000, sweeps=30).mean(0), np.exp(marginal) @ ROWS, atol=0.03
    )


def test_a_dbms_features_are_a_fixed_point_of_the_mean_field():
    machine = Machine.from_weights([W, UPPER], [B, C, D])
    first, top = machine.transform(ROWS, layer=1), machine.transform(ROWS)
    np.testing.assert_allclose(first, 1 / (1 + np.exp(-ROWS @ W - top @ UPPER.T - C)), atol=1e-3)
    np.testing.assert_allclose(top, 1 / (1 + np.exp(-first @ UPPER - D)))
    with pytest.raises(InputError, match="layer: 3 is past the limit"):
        machine.transform(ROWS, layer=3)


@pytest.mark.parametrize(
    ("weights", "biases", "message"),
    [
        (W.T, [B, C], r"shape \(3, 5\), and the biases need \(5, 3\); transpose it"),
        (W, [B], "give one for each layer"),
        (W, B, r"biases\[0\] is not a vector"),
        ([], [B], "empty"),
        (None, [B, C], "not a list"),
        (W * np.nan, [B, C], "not finite"),
        ([W, [[1, 2], [3]]], [B, C, D], "not a list with a matrix"),
    ],
)
def test_bad_weights_are_named(weights, biases, message):
    with pytest.raises(InputError, match=message):
        Machine.from_weights(weights, biases)


def test_a_saved_machine_is_the_same_machine(tmp_path):
    vector = stream().normal(size=31).astype(np.float32)
    for name, machine in [
        ("old.npz", Machine((5, 3, 2), vector, 7, 1)),
        ("no suffix", Machine.from_weights([W, UPPER], [B, C, D])),
    ]:
        loaded = cdrate.load_machine(str(machine.save(tmp_path / name)))
        assert repr(loaded) == repr(machine)
        np.testing.assert_array_equal(loaded.sample(40, sweeps=3), machine.sample(40, sweeps=3))
        np.testing.assert_array_equal(loaded.log_likelihood(ROWS), machine.log_likelihood(ROWS))


def test_the_first_file_format_is_read_and_other_files_are_explained(tmp_path):
    path = tmp_path / "machine.npz"
    arrays = {"weights_0": W, "biases_0": B, "biases_1": C, "epochs": 4, "numerics": 2}
    np.savez(path, cdrate_machine=1, **arrays)
    np.testing.assert_array_equal(cdrate.load_machine(path).weights[0], W)
    with pytest.raises(InputError, match="leave out the labels"):
        cdrate.load_machine(path, seed=0)
    for damage, message in [
        (lambda: path.write_bytes(path.read_bytes()[:-30]), "damaged"),
        (lambda: np.savez(path, cdrate_machine=2, **arrays), "newer cdrate"),
        (lambda: np.savez(path, W=W), "use Machine.from_weights"),
        (path.unlink, "No such file"),
    ]:
        damage()
        with pytest.raises(InputError, match=message):
            cdrate.load_machine(path)


@pytest.mark.skipif(importlib.util.find_spec("torch") is not None, reason="PyTorch is installed")
def test_a_device_without_pytorch_names_the_extra():
    with pytest.raises(InputError, match=r"device: .* pip install 'cdrate\[torch\]'"):
        Machine.from_weights(W, [B, C]).log_partition(device="cuda:1")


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


def test_the_estimator_speaks_up():
    with pytest.warns(cdrate.CdrateWarning, match="from 0 to 255, and are clipped"):
        fitted = RBM(2, n_iter=1).fit(255 * ROWS)
    with pytest.raises(InputError, match="has changed; call fit"):
        fitted.set_params(n_components=3).partial_fit(ROWS)
    with pytest.raises(InputError, match="diverged"):
        RBM(2, learning_rate=1e38, l2=1).fit(ROWS)
