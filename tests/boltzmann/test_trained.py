"""A machine that others use: from their own weights, in a file, and within scikit-learn."""

import importlib.util

import numpy as np
import pytest
from scipy.special import logsumexp

import cdrate
from cdrate import InputError, Machine
from cdrate.boltzmann.machines.partition import all_bits
from cdrate.foundation.streams import stream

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
