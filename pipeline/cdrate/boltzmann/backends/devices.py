"""From the name of a device to its back end."""

import importlib.util
import re
from typing import Annotated

from pydantic import BeforeValidator

from cdrate.boltzmann.backends.contract import Backend
from cdrate.boltzmann.backends.cpu import Cpu
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import word

DEVICES = ("cpu", "cuda", "torch-cpu")


def _as_device(given: object) -> str:
    if given == "gpu":  # the nearest name is the wrong one
        raise InputError('a GPU goes by the name "cuda"; use that')
    numbered = isinstance(given, str) and re.fullmatch(r"cuda:(0|[1-9][0-9]?)", given)
    device = str(given) if numbered else word(given, DEVICES)
    if device != "cpu" and importlib.util.find_spec("torch") is None:
        raise InputError(f"\"{device}\" needs PyTorch; run pip install 'cdrate[torch]'")
    return device


Device = Annotated[str, BeforeValidator(_as_device)]


def backend_for(device: str, threads: int = 1, worker: int = 0) -> Backend:
    """With "cuda", each worker of a machine takes the next GPU."""
    if device == "cpu":
        return Cpu(threads)
    from cdrate.boltzmann.backends.pytorch import Torch

    if device == "cuda" and (count := gpus_for(device)):
        device = f"cuda:{worker % count}"
    return Torch(device.removeprefix("torch-"))


def gpus_for(device: str) -> int:
    """Return how many of this machine's GPUs a device's name stands for."""
    if device != "cuda":
        return int(device.startswith("cuda"))
    from cdrate.boltzmann.backends.pytorch import gpu_count

    return gpu_count()
