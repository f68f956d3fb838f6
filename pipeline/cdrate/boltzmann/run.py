"""One machine in training: its start, its epochs on a back end, and its checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cdrate.boltzmann.backends.contract import Backend
from cdrate.boltzmann.machines.network import Layers, Network, parameter_count
from cdrate.boltzmann.machines.objective import Objective
from cdrate.boltzmann.methods import OPTIMIZERS, Method, State
from cdrate.foundation.arrays import Array, Floats, Rng

EPOCH, NUMBER = np.dtype("<i8"), np.dtype("<f4")
INITIAL_SPREAD = 0.01  # of the weights


def fresh_start(
    sizes: tuple[int, ...], visible_bias: Floats, batch: int, rng: Rng
) -> tuple[State, Layers]:
    vector = np.zeros(parameter_count(sizes), np.float32)
    network = Network(sizes, vector)
    vector[: network.weight_count] = rng.normal(0, INITIAL_SPREAD, network.weight_count)
    network.biases[0][:] = visible_bias
    chains = [rng.integers(2, size=(batch, size)).astype(np.float32) for size in sizes]
    return State(0, vector, np.zeros_like(vector)), chains


@dataclass
class Run:
    """Between epochs its arrays are NumPy's, so the next epoch may run on any device."""

    sizes: tuple[int, ...]
    method: Method
    state: State
    chains: Layers  # as many as there are data in a batch
    k: int
    l2: float
    mean_field: int

    def plain(self) -> dict[str, Any]:
        """Return the run as numbers, text and arrays. Users' pickles hold these keys."""
        return {
            "sizes": self.sizes,
            "optimizer": self.method.optimizer,
            "method": self.method.model_dump(exclude_unset=True),
            "epoch": self.state.epoch,
            "parameters": self.state.parameters,
            "memory": self.state.memory,
            "chains": self.chains,
            "k": self.k,
            "l2": self.l2,
            "mean_field": self.mean_field,
        }

    @classmethod
    def of_plain(cls, plain: dict[str, Any]) -> Self:
        method = OPTIMIZERS[plain["optimizer"]].parse(plain["method"])
        state = State(plain["epoch"], plain["parameters"], plain["memory"])
        rest = (plain[key] for key in ("chains", "k", "l2", "mean_field"))
        return cls(plain["sizes"], method, state, *rest)

    def epoch(self, data: Array, backend: Backend, rng: Rng) -> float:
        """Train for one more epoch. Returns its time on the back end's clock."""
        started = backend.clock()
        parameters = backend.array(self.state.parameters)
        state = State(self.state.epoch + 1, parameters, backend.array(self.state.memory))
        objective = Objective(
            self.sizes,
            backend.resident(data),
            [backend.array(layer) for layer in self.chains],
            backend.coins(rng),
            self.k,
            self.l2,
            self.mean_field,
            self.method.importance_samples,
            backend,
        )
        self.method.advance(state, objective, len(self.chains[0]), rng)
        parameters = backend.numpy(state.parameters)
        self.state = State(state.epoch, parameters, backend.numpy(state.memory))
        self.chains = [backend.numpy(layer) for layer in objective.chains]
        return backend.clock() - started

    @property
    def parameters(self) -> Array:
        """Those to evaluate, and to hand to the user."""
        return self.method.model(self.state, len(self.sizes) - 1)

    @property
    def pretraining_epochs(self) -> int:
        return self.method.pretrain * (len(self.sizes) - 1)

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.state.parameters).all())


def checkpoint_bytes(sizes: Sequence[int], chains: int) -> int:
    return EPOCH.itemsize + 2 * NUMBER.itemsize * parameter_count(sizes) + chains * sum(sizes)


def packed(state: State, chains: Layers, length: int) -> Array:
    """Return the epoch, parameters, memory and chains as bytes, padded for the store's largest batch."""
    parts: list[Array] = [
        np.array([state.epoch], EPOCH),
        state.parameters.astype(NUMBER),
        state.memory.astype(NUMBER),
        np.hstack(chains).astype(np.uint8).ravel(),
    ]
    content = np.concatenate([part.view(np.uint8) for part in parts])
    return np.pad(content, (0, length - len(content)))


def unpacked(content: Array, sizes: Sequence[int], batch: int) -> tuple[State, Layers]:
    vector = NUMBER.itemsize * parameter_count(sizes)
    ends = np.cumsum([EPOCH.itemsize, vector, vector, batch * sum(sizes)])
    epoch, parameters, memory, bits, _ = np.split(np.array(content), ends)
    state = State(int(epoch.view(EPOCH)[0]), parameters.view(NUMBER), memory.view(NUMBER))
    layers = np.split(bits.reshape(batch, -1), np.cumsum(sizes)[:-1], axis=1)
    return state, [np.ascontiguousarray(layer, dtype=np.float32) for layer in layers]
