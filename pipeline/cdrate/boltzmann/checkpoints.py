"""A run's state as bytes: the epoch, the parameters, the method's memory, then the chains' bits."""

from collections.abc import Sequence

import numpy as np

from cdrate.boltzmann.machines.network import Layers, parameter_count
from cdrate.boltzmann.methods import State
from cdrate.foundation.arrays import Array

EPOCH, NUMBER = np.dtype("<i8"), np.dtype("<f4")


def checkpoint_bytes(sizes: Sequence[int], chains: int) -> int:
    return EPOCH.itemsize + 2 * NUMBER.itemsize * parameter_count(sizes) + chains * sum(sizes)


def packed(state: State, chains: Layers, length: int) -> Array:
    """Padded to `length`, which leaves room for the store's largest batch."""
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
