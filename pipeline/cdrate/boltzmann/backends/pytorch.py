"""The PyTorch back end, for GPUs. Only this module imports torch."""

import time
from typing import Any

import numpy as np
import torch

from cdrate.boltzmann.backends.contract import Backend, Coins
from cdrate.foundation.arrays import Array, Rng
from cdrate.foundation.errors import InputError


def gpu_count() -> int:
    return torch.cuda.device_count()


class _TorchCoins(Coins):
    def __init__(self, rng: Rng, place: Any) -> None:
        self.generator = torch.Generator(place).manual_seed(int(rng.integers(2**63)))

    def toss(self, chances: Any) -> Any:
        # torch.bernoulli would raise on the NaN of a run that is diverging.
        uniform = torch.empty_like(chances).uniform_(generator=self.generator)
        return (uniform < chances).to(chances.dtype)


class Torch(Backend):
    xp = torch
    block_rows = 8192

    def __init__(self, place: str) -> None:
        self.place = torch.device(place)
        self.is_remote = self.place.type != "cpu"
        self._data: tuple[Array | None, Any] = (None, None)  # on the host, and here
        gpus = gpu_count()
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

    def resident(self, data: Array) -> Any:
        if data is not self._data[0]:
            self._data = data, self.indices(data)
        return self._data[1]

    def indices(self, rows: Array) -> Any:
        return torch.from_numpy(np.array(rows)).to(self.place)

    def full(self, count: int, value: float) -> Any:
        return torch.full((count,), value, dtype=torch.float64, device=self.place)

    def softmax(self, rows: Any) -> Any:
        return rows.softmax(dim=1)

    def versions(self) -> dict[str, str]:
        card = {"gpu": torch.cuda.get_device_name(self.place)} if self.place.type == "cuda" else {}
        return {"torch": str(torch.__version__)} | card

    def logistic(self, inputs: Any, bias: Any, scale: float = 1.0) -> Any:
        return torch.add(bias, inputs, alpha=scale).sigmoid_()

    def coins(self, rng: Rng) -> Coins:
        return _TorchCoins(rng, self.place)

    def clock(self) -> float:
        """Return the elapsed time, since CPU time says nothing of a GPU's work."""
        if self.place.type == "cuda":
            torch.cuda.synchronize(self.place)
        return time.perf_counter()
