"""Gradients, sampling and likelihoods of RBMs and DBMs, against brute force."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from builders import within_errors
from cdrate.boltzmann.backends.cpu import CPU
from cdrate.boltzmann.machines.centring import Centred
from cdrate.boltzmann.machines.enumerated import ExactRbm
from cdrate.boltzmann.machines.layer_use import layer_use
from cdrate.boltzmann.machines.likelihood import Evaluator, summed_out, variational_bound
from cdrate.boltzmann.machines.network import Network, parameter_count
from cdrate.boltzmann.machines.objective import Objective
from cdrate.boltzmann.machines.partition import all_bits, exact_log_partition
from cdrate.foundation.streams import stream

SHAPES = [(5, 3), (4, 3, 2), (3, 2, 3, 2)]


def machine(sizes, scale=1.0, dtype=float, backend=CPU):
    vector = scale * stream(sizes).normal(size=parameter_count(sizes))
    return Network(sizes, vector.astype(dtype), backend)


def observations(sizes):
    return stream("data").integers(2, size=(12, sizes[0])).astype(np.uint8)


def objective(sizes, chains=1, dtype=float, **options):
    start = [np.zeros((chains, size), dtype=dtype) for size in sizes]
    return Objective(sizes, observations(sizes), start, CPU.coins(stream()), **options)


def every_state(network):
    layers = np.split(all_bits(sum(network.sizes)), np.cumsum(network.sizes)[:-1], axis=1)
    return layers, network.negative_energy(layers)


def h_by_enumeration(sizes, x):
    layers, energy = every_state(Network(sizes, x))
    return np.mean(
        [logsumexp(energy[(layers[0] == row).all(axis=1)]) for row in observations(sizes)]
    )


def differences(function, x, width=1e-4):
    up, down = (
        np.array([function(x + sign * width * e) for e in np.eye(len(x))]) for sign in (1, -1)
    )
    return (up - down) / (2 * width), (up + down - 2 * function(x)) / width**2


@pytest.mark.parametrize("sizes", [*SHAPES, (9, 8)])
@pytest.mark.parametrize("scale", [1, 30, 400])
def test_exact_log_partition(sizes, scale):
    network = machine(sizes, scale)
    assert exact_log_partition(network) == pytest.approx(
        logsumexp(every_state(network)[1]), rel=1e-12
    )


@pytest.mark.parametrize("scale", [0.1, 12])
def test_exact_log_partition_over_many_blocks_and_segments(scale):
    network, hidden = machine((101, 16), scale), all_bits(16)
    free = (
        np.logaddexp(0, hidden @ network.weights[0].T + network.biases[0]).sum(axis=1)
        + hidden @ network.biases[1]
    )
    assert exact_log_partition(network) == pytest.approx(logsumexp(free), rel=1e-12)


def test_a_wide_machine_agrees_with_double_precision():
    sizes = (100, 70, 65)
    single, double = (machine(sizes, 0.1, dtype) for dtype in (np.float32, float))
    bits = [stream(size).integers(2, size=(80, size)).astype(np.float32) for size in sizes]
    for at in range(3):
        np.testing.assert_allclose(single.inputs(bits, at), double.inputs(bits, at), atol=1e-5)
    gradients = [network.statistics(network.mean_field(bits[0], 5)) for network in (single, double)]
    np.testing.assert_allclose(*gradients, atol=1e-5)


def test_an_rbms_gradients_and_hessian_diagonal():
    sizes = SHAPES[0]
    x, problem, exact = (
        machine(sizes).vector,
        objective(sizes),
        ExactRbm(sizes, observations(sizes) * 1.0, l2=0.3),
    )
    slope, curvature = differences(lambda x: h_by_enumeration(sizes, x), x)
    np.testing.assert_allclose([problem.grad_h(x), exact.grad_h(x)], [slope, slope], atol=1e-7)
    np.testing.assert_allclose(exact.grad_g(x), differences(exact.g, x)[0], atol=1e-7)
    np.testing.assert_allclose(problem.hessian_diagonal(x, slope, exact=True), curvature, atol=1e-5)
    assert (problem.hessian_diagonal(x, slope, exact=False) > curvature).all()


@pytest.mark.parametrize("sizes", SHAPES)
def test_persistent_chains_estimate_the_gradient(sizes):
    network, problem = (
        machine(sizes, dtype=np.float32),
        objective(sizes, 500, np.float32, k=30, l2=0.2),
    )
    layers, energy = every_state(network)
    expected = network.statistics(layers, softmax(energy))
    expected[: network.weight_count] += 0.2 * network.vector[: network.weight_count]
    within_errors([problem.grad_g(network.vector) for _ in range(100)], expected)
    batches = [
        problem.batch_gradient(network.vector, np.arange(12), persistent=True) for _ in range(100)
    ]
    within_errors(batches, expected - problem.grad_h(network.vector))


def test_cd_k_tends_to_the_gradient():
    sizes = SHAPES[0]
    x, exact, rows = (
        machine(sizes).vector,
        ExactRbm(sizes, observations(sizes) * 1.0),
        np.tile(np.arange(12), 160),
    )
    long, short = (
        [objective_.batch_gradient(x, rows, False) for _ in range(60)]
        for objective_ in (objective(sizes, k=40), objective(sizes))
    )
    within_errors(long, exact.grad_g(x) - exact.grad_h(x))
    with pytest.raises(AssertionError):
        within_errors(short, exact.grad_g(x) - exact.grad_h(x))


@pytest.mark.parametrize("sizes", SHAPES[1:])
def test_mean_field_is_the_bounds_gradient_and_importance_sampling_corrects_it(sizes, monkeypatch):
    x, data = machine(sizes).vector, observations(sizes)
    stopped = objective(sizes, mean_field=60).grad_h(x)
    monkeypatch.setattr("cdrate.boltzmann.machines.network.SETTLED", 0)
    plain = objective(sizes, mean_field=60).grad_h(x)
    np.testing.assert_allclose(
        plain,
        differences(lambda x: variational_bound(Network(sizes, x), data).mean(), x)[0],
        atol=1e-6,
    )
    np.testing.assert_allclose(stopped, plain, atol=1e-3)
    truth, corrected = (
        differences(lambda x: h_by_enumeration(sizes, x), x)[0],
        objective(sizes, importance_samples=2000),
    )
    assert (
        np.abs(np.mean([corrected.grad_h(x) for _ in range(20)], axis=0) - truth).max()
        < np.abs(plain - truth).max() / 4
    )


@pytest.mark.parametrize("sizes", SHAPES[1:])
def test_the_bound_lies_below_the_exact_value(sizes):
    network, data = machine(sizes), observations(sizes)
    assert summed_out(network, data).mean() == pytest.approx(
        h_by_enumeration(sizes, network.vector)
    )
    gap = summed_out(network, data) - variational_bound(network, data)
    assert gap.min() > 0 and gap.max() < 0.5


@pytest.mark.parametrize("sizes", [(30, 12), (14, 8, 6), (8, 6, 6, 5)])
def test_ais_agrees_with_the_exact_value_within_its_own_error(sizes):
    network, evaluator = (
        machine(sizes, 0.7, np.float32),
        Evaluator(sizes, exact=False, temperatures=500, particles=100),
    )
    runs = np.array(
        [
            evaluator.log_partition(network, np.full(sizes[0], -0.5), stream(seed))
            for seed in range(16)
        ]
    )
    within_errors(runs[:, 0], exact_log_partition(network))
    assert 0.5 < runs[:, 0].std(ddof=1) / runs[:, 1].mean() < 2 and runs[:, 1].max() < 0.2


def test_the_means_of_evaluation_follow_the_size():
    shapes = [(784, 25), (784, 26), (16, 500), (16, 6, 4), (100, 20, 20), (784, 500, 500)]
    names = ["exact", "ais", "exact", "exact", "variational_bound", "variational_bound_ais"]
    assert [Evaluator(sizes).name for sizes in shapes] == names


def centred(sizes, **options):
    offsets = [stream("offsets", at).random(size) for at, size in enumerate(sizes)]
    return Centred(objective(sizes, **options), offsets)


@pytest.mark.parametrize("sizes", SHAPES)
def test_centred_coordinates_describe_the_same_machine(sizes):
    network, problem = machine(sizes), centred(sizes)
    z = problem.of(network.vector)
    np.testing.assert_allclose(problem.back(z), network.vector, atol=1e-12)
    layers, energy = every_state(network)
    shifted = [layer - offset for layer, offset in zip(layers, problem.offsets, strict=True)]
    assert np.ptp(Network(sizes, z).negative_energy(shifted) - energy) < 1e-12


def test_centred_gradients_and_hessian_diagonals():
    sizes = SHAPES[0]
    problem = centred(sizes)
    z = problem.of(machine(sizes).vector)
    slope, curvature = differences(lambda z: h_by_enumeration(sizes, problem.back(z)), z)
    np.testing.assert_allclose(problem.grad_h(z), slope, atol=1e-7)
    np.testing.assert_allclose(problem.hessian_diagonal(z, slope, exact=True), curvature, atol=1e-5)
    # The averaged form is each centred statistic's variance over data and posterior together.
    data, hidden = observations(sizes), all_bits(sizes[1])
    joint = [np.repeat(data, len(hidden), axis=0), np.tile(hidden, (len(data), 1))]
    energy = Network(sizes, problem.back(z)).negative_energy(joint)
    shares = softmax(energy.reshape(len(data), -1), axis=1).ravel() / len(data)
    a, b = (layer - offset for layer, offset in zip(joint, problem.offsets, strict=True))
    statistics = np.hstack([np.einsum("ri,rj->rij", a, b).reshape(len(a), -1), a, b])
    variance = shares @ statistics**2 - (shares @ statistics) ** 2
    np.testing.assert_allclose(problem.hessian_diagonal(z, slope, exact=False), variance, atol=1e-6)


def test_a_layer_that_copies_bits_holds_their_entropy_and_an_unjoined_one_nothing():
    sizes = (4, 3, 2)
    network = Network(sizes, np.zeros(parameter_count(sizes)))
    network.weights[0][[0, 1], [0, 1]] = 60
    network.biases[1][:2] = -30
    use = layer_use(network, all_bits(4))
    np.testing.assert_allclose(use.information, [2 * np.log(2), 0], atol=1e-9)
    assert use.active_units.tolist() == [2, 0]
