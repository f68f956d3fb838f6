"""The NumPy back end's quick products, its rounding, and its threads."""

import numpy as np
import pytest

from builders import within_errors
from cdrate.boltzmann.backends.cpu import CPU, Cpu
from cdrate.boltzmann.machines.enumerated import ExactRbm
from cdrate.boltzmann.machines.likelihood import Evaluator
from cdrate.boltzmann.machines.network import Network, parameter_count
from cdrate.boltzmann.machines.objective import Objective
from cdrate.boltzmann.methods import AdaSpd, Sgd
from cdrate.boltzmann.run import Run, fresh_start
from cdrate.foundation.streams import stream

SHAPES = [(64, 64), (96, 128), (97, 65), (300, 191)]


def bits(rows, columns, density=0.5, order="C"):
    return (stream("bits").random((rows, columns)) < density).astype(np.float32, order=order)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", ["C", "F"])
def test_products_of_bits_equal_matrix_products(shape, order):
    whole_numbers = stream().integers(-999, 999, shape).astype(np.float32, order=order)
    factor = CPU.factor(whole_numbers)
    for rows, density in [(1, 1), (7, 0), (433, 0.3)]:
        chosen = bits(rows, shape[0], density, order)
        np.testing.assert_array_equal(factor.times(chosen), chosen @ whole_numbers)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("mean", [0, 5, -5])
def test_rounded_factors_hold_one_matrix_and_never_overflow(shape, mean):
    matrix = stream().normal(mean, 1, shape).astype(np.float32)
    up, down = CPU.chain_factors(matrix, rows=1000)
    rounded = up.times(np.eye(shape[0], dtype=np.float32))
    np.testing.assert_array_equal(rounded.T, down.times(np.eye(shape[1], dtype=np.float32)))
    largest = max(np.abs(matrix).sum(axis=axis).max() for axis in (0, 1))
    assert 0 < np.abs(rounded - matrix).max() < largest / 60_000
    for factor, weights in [(up, rounded), (down, rounded.T)]:
        worst = np.vstack([weights.T > 0, weights.T < 0]).astype(np.float32)
        np.testing.assert_allclose(factor.times(worst), worst @ weights, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("value", [0, np.nan, np.inf, 1e-42])
def test_weights_with_no_scale_are_not_rounded(value):
    matrix = np.zeros((64, 64), np.float32)
    matrix[3, 5] = value
    assert CPU.chain_factors(matrix, rows=1000) is None


def test_chains_on_rounded_weights_estimate_the_exact_gradient():
    """All but six hidden units are cut off, so that a machine wide enough to round can be enumerated."""
    sizes, small = (64, 64), (64, 6)
    core = Network(small, 0.3 * stream().normal(size=parameter_count(small)))
    wide = Network(sizes, np.zeros(parameter_count(sizes), np.float32))
    wide.weights[0][:, :6] = core.weights[0]
    wide.biases[0][:] = core.biases[0]
    wide.biases[1][:6] = core.biases[1]
    assert wide.for_chains(200, 40) is not wide
    chains = [bits(200, size) for size in sizes]
    objective = Objective(sizes, bits(1, 64), chains, CPU.coins(stream()), k=40)
    found = [wide.like(objective.grad_g(wide.vector)).weights[0][:8, :6] for _ in range(61)]
    exact = core.like(ExactRbm(small, bits(1, 64)).grad_g(core.vector)).weights[0][:8]
    within_errors(np.reshape(found[1:], (60, -1)), exact.ravel())


@pytest.mark.parametrize(
    "method",
    [
        AdaSpd(eta=0.05, mu=1e-3, metric="hessian-exact", centred=True),
        Sgd(eta=0.05, sampler="cd", importance_samples=2),
    ],
    ids=["adaspd", "sgd"],
)
def test_threads_change_no_result(method):
    sizes, data = (70, 64, 66), bits(1100, 70).astype(np.uint8)

    def trained(threads):
        backend = Cpu(threads)
        run = Run(sizes, method, *fresh_start(sizes, np.zeros(70), 100, stream()), 3, 0.01, 5)
        run.epoch(data, backend, stream("epoch"))
        network = Network(sizes, run.parameters, backend)
        evaluator = Evaluator(sizes, particles=130, temperatures=10)
        log_z = evaluator.log_partition(network, np.zeros(70), stream("ais"))
        assert (backend._pool_seconds > 0) == (threads > 1)
        scores = evaluator.unnormalised(network, data)
        return np.concatenate([run.parameters, np.hstack(run.chains).ravel(), log_z, scores])

    np.testing.assert_array_equal(trained(1), trained(3))
