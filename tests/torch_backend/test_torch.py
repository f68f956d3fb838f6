"""The PyTorch back end against the NumPy one: on CPU tensors, and on a GPU where there is one."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import cdrate
from builders import within_errors
from cdrate.boltzmann.backends.cpu import Cpu
from cdrate.boltzmann.backends.devices import backend_for, gpus_for
from cdrate.boltzmann.backends.pytorch import Torch
from cdrate.boltzmann.machines.annealing import annealed_log_partition, temperatures
from cdrate.boltzmann.machines.enumerated import ExactRbm
from cdrate.boltzmann.machines.layer_use import layer_use
from cdrate.boltzmann.machines.likelihood import Evaluator
from cdrate.boltzmann.machines.network import Network, parameter_count
from cdrate.boltzmann.machines.objective import Objective
from cdrate.boltzmann.machines.partition import exact_log_partition
from cdrate.boltzmann.methods import State
from cdrate.boltzmann.run import Run, fresh_start
from cdrate.experiments.machines.training.reader import parse_method
from cdrate.foundation.streams import stream
from cdrate.inputs.data.bits import bars_and_stripes

DEVICES = ["torch-cpu", "cuda"] if torch.cuda.is_available() else ["torch-cpu"]
DATA = bars_and_stripes(3, 60)
HESSIAN = {"optimizer": "adaspd", "metric": "hessian", "mu": 1e-3, "eta": 0.05}
METHODS = {
    "hessian": HESSIAN,
    "exact": HESSIAN | {"metric": "hessian-exact"},
    "centred": HESSIAN | {"centred": True},
    "centred exact": HESSIAN | {"centred": True, "metric": "hessian-exact"},
    "weighted": HESSIAN | {"importance_samples": 3},
    "spd": {"optimizer": "spd", "mu": 1e-3, "eta": 0.2, "iterate": "random", "restart_every": 2},
    "cd": {"optimizer": "sgd", "eta": 1.0, "power": 0.5, "offset": 30, "sampler": "cd"},
    # At 0.1, a change in the last bit of the start grows to the tolerance, on either back end.
    "adagrad": {"optimizer": "adagrad", "eta": 0.01, "centred": True},
    "stacked": {"optimizer": "sgd", "eta": 0.1, "pretrain": 1},
    "averaged": {"optimizer": "sgd", "eta": 0.1, "iterate": "average", "centred": True},
}


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture
def backend(device):
    return backend_for(device)


class SameCoins:
    """Draws from NumPy for either back end, so that whole runs can be compared number by number."""

    def __init__(self, backend):
        self.backend, self.rng = backend, stream("coins")

    def toss(self, chances):
        return self.backend.array(self.rng.random(chances.shape) < self.backend.numpy(chances))

    def shared_out(self, rows):
        return [(slice(None), self)]


def with_same_coins(backend):
    backend.coins = lambda rng: SameCoins(backend)
    return backend


def machine(sizes, backend):
    vector = 0.7 * stream(sizes).normal(size=parameter_count(sizes))
    return Network(sizes, backend.array(vector), backend)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("sizes", [(9, 5, 4), (9, 4, 3, 3)])
def test_with_the_same_draws_training_gives_the_same_machine(backend, name, sizes):
    def trained(backend):
        start = fresh_start(sizes, np.zeros(9), 8, stream())
        run = Run(sizes, parse_method(METHODS[name]), *start, k=2, l2=0.01, mean_field=5)
        first = run.parameters.copy()
        for epoch in range(4):
            run.epoch(DATA, with_same_coins(backend), stream(epoch))
        assert np.abs(run.state.parameters - first).max() > 0.02
        return [run.state.parameters, run.parameters]

    np.testing.assert_allclose(trained(backend), trained(Cpu()), atol=1e-4)


@pytest.mark.parametrize("sizes", [(9, 6), (9, 5, 4)])
def test_with_the_same_draws_evaluation_gives_the_same_values(backend, sizes):
    def evaluated(backend):
        network = machine(sizes, with_same_coins(backend))
        evaluator = Evaluator(sizes, exact=False, particles=10, temperatures=100)
        log_z = evaluator.log_partition(network, np.zeros(9), stream())
        exact = Evaluator(sizes).log_partition(network, np.zeros(9), stream())
        scores = evaluator.unnormalised(network, DATA)
        return np.concatenate([log_z, exact, scores, *layer_use(network, DATA)])

    np.testing.assert_allclose(evaluated(backend), evaluated(Cpu()), atol=1e-4)


def test_its_own_draws_follow_the_law(backend):
    sizes = (9, 4)
    network = machine(sizes, backend)
    chains = [backend.array(np.zeros((400, size))) for size in sizes]
    objective = Objective(sizes, DATA, chains, backend.coins(stream()), k=30, backend=backend)
    gradients = [backend.numpy(objective.grad_g(network.vector)) for _ in range(60)]
    plain = network.on_cpu()
    within_errors(gradients, ExactRbm(sizes, DATA).grad_g(plain.vector.astype(float)))
    betas = temperatures(200, deep=False)
    runs = [
        annealed_log_partition(network, np.zeros(9), 50, betas, stream(s))[0] for s in range(16)
    ]
    within_errors(runs, exact_log_partition(plain))


def study(epochs, device, eta=0.5):
    return cdrate.Study(
        experiment="training",
        data={"name": "bars-and-stripes", "size": 3, "rows": 200},
        model={"family": "rbm", "hidden": [8]},
        grid={"seeds": 1},
        methods={"adagrad": {"optimizer": "adagrad", "eta": eta}},
        training={"epochs": epochs, "batch": 10, "k": 3, "device": device},
        evaluation={"every": 20, "exact": False, "temperatures": 200},
    )


def recorded(ds):
    return ds.device.flag_meanings.split()[ds.device.item()]


def test_a_store_moves_between_devices(store, client, device):
    first = cdrate.run(study(40, device), store, client, progress=False)
    assert recorded(first) == device and first.test_log_likelihood.sel(epoch=40) > -5
    assert cdrate.replay(store, {})["matches"]
    for epochs, where in [(41, "cpu"), (42, device)]:
        later = cdrate.run(study(epochs, where), store, client, progress=False)
        assert recorded(later) == "several" and later.epochs_done == epochs
        assert later.seconds.sel(epoch=40) == first.seconds.sel(epoch=40)
        assert 0 < np.abs(later.parameters - first.parameters).max() < 0.3 * first.parameters.max()


def test_a_missing_gpu_fails_with_its_reason_and_loses_nothing(store, client):
    before = cdrate.run(study(20, "cpu"), store, client, progress=False)
    failed = cdrate.run(study(40, "cuda:99"), store, client, progress=False)
    assert 'device "cuda:99" is not there' in failed.reason.item()
    after = cdrate.run(study(40, "cpu"), store, client, progress=False, retry_failed=True)
    assert after.status == 1 and after.seconds.sel(epoch=20) == before.seconds.sel(epoch=20)


def test_divergence_is_a_status(store, client, device):
    assert cdrate.run(study(3, device, eta=1e38), store, client, progress=False).status == 2


def test_a_machine_anneals_on_the_device(device):
    network = machine((30, 26), Cpu())
    trained = cdrate.Machine.from_weights([network.weights[0] / 3], network.biases)
    (here, error), (there, other) = (
        trained.log_partition(temperatures=500, device=where) for where in ("cpu", device)
    )
    assert 0 < abs(here - there) < 4 * np.hypot(error, other) < 0.2


class Traffic(TorchDispatchMode):
    """Counts copies to the `meta` device, which stands in for a GPU. Reading a value there raises."""

    copies = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        tensors = [
            each for each in tree_leaves((arguments, keywords)) if isinstance(each, torch.Tensor)
        ]
        result = operation(*arguments, **keywords or {})
        from_host = any(each.device.type == "cpu" and each.ndim for each in tensors)
        self.copies += from_host and isinstance(result, torch.Tensor) and result.is_meta
        return result


@pytest.mark.parametrize("name", METHODS)
def test_an_update_copies_nothing_to_the_device_and_waits_for_nothing(name):
    class Coins:
        def toss(self, chances):
            return torch.empty_like(chances)

        def shared_out(self, rows):
            return [(slice(None), self)]

    backend, sizes = Torch("meta"), (9, 4, 3)
    backend.resident(DATA)

    def copies(batch):
        state, chains = fresh_start(sizes, np.zeros(9), batch, stream())
        state = State(1, backend.array(state.parameters), backend.array(state.memory))
        method = parse_method(METHODS[name])
        objective = Objective(
            sizes,
            backend.resident(DATA),
            list(map(backend.array, chains)),
            Coins(),
            1,
            0.01,
            3,
            method.importance_samples,
            backend,
        )
        with Traffic() as traffic:
            method.advance(state, objective, batch, stream())
        return traffic.copies

    assert copies(30) == copies(6) <= 2


def test_the_mean_field_stops_on_the_device_where_it_would_on_the_host(device):
    def means(is_remote):
        backend = backend_for(device)
        backend.is_remote = is_remote
        return torch.cat(machine((9, 5, 4, 3), backend).mean_field(DATA, 30), dim=1)

    assert torch.equal(means(True), means(False))


def test_pytorch_is_recorded_and_each_gpu_gets_one_worker(monkeypatch):
    assert backend_for("torch-cpu").versions() == {"torch": torch.__version__}
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert [gpus_for(each) for each in ("cuda", "cuda:1", "torch-cpu", "cpu")] == [2, 1, 0, 0]
    assert [backend_for("cuda", worker=each).place.index for each in range(3)] == [0, 1, 0]
