"""The PyTorch back end, for GPUs. Only this module imports torch."""

import time
from typing import Any

import numpy as np
import torch

from cdrate.boltzmann.backends.contract import Backend, Coins, Factor
from cdrate.boltzmann.backends.cpu import Cpu
from cdrate.foundation.arrays import Array, Rng
from cdrate.foundation.errors import InputError


class _TorchFactor:
    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def times(self, bits: Any, out: Any = None) -> Any:
        return torch.matmul(bits, self.matrix, out=out)


class _TorchCoins:
    def __init__(self, rng: Rng, place: Any) -> None:
        self.generator = torch.Generator(place).manual_seed(int(rng.integers(2**63)))

    def toss(self, chances: Any) -> Any:
        # torch.bernoulli would raise on the NaN of a run that is diverging.
        uniform = torch.empty_like(chances).uniform_(generator=self.generator)
        return (uniform < chances).to(chances.dtype)

    def shared_out(self, rows: int) -> list[tuple[slice, Coins]]:
        return [(slice(None), self)]


class Torch(Backend):
    xp = torch
    block_rows = 8192
    settled = Cpu.settled

    def __init__(self, place: str) -> None:
        self.place = torch.device(place)
        gpus = torch.cuda.device_count()
        if self.place.type == "cuda" and (self.place.index or 0) >= gpus:
            raise InputError(
                f'device "{place}" is not there: PyTorch finds {gpus} GPUs on this machine; '
                'use device = "cpu", or a worker with a GPU and a CUDA build of PyTorch'
            )

    def array(self, values: Any, dtype: Any = None) -> Any:
        if not isinstance(values, torch.Tensor):
            values = torch.from_numpy(np.array(values))  # a copy: PyTorch has no read-only arrays
        return values.to(self.place).to(torch.float32 if dtype is None else dtype)

    def numpy(self, values: Any) -> Array:
        return values.cpu().numpy()

    def factor(self, matrix: Any) -> Factor:
        return _TorchFactor(matrix)

    def logistic(self, inputs: Any, bias: Any, scale: float = 1.0) -> Any:
        return torch.add(bias, inputs, alpha=scale).sigmoid_()

    def coins(self, rng: Rng) -> Coins:
        return _TorchCoins(rng, self.place)

    def clock(self) -> float:
        """Return the elapsed time, since CPU time says nothing of a GPU's work."""
        if self.place.type == "cuda":
            torch.cuda.synchronize(self.place)
        return time.perf_counter()
