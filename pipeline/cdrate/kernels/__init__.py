"""Markov transition kernels that leave the model's law invariant."""

from cdrate.kernels.contract import Kernel
from cdrate.kernels.gibbs import GibbsRandom, GibbsSweep
from cdrate.kernels.metropolis import Metropolis

KERNELS: dict[str, type[Kernel]] = {
    kernel.kind: kernel for kernel in (GibbsRandom, GibbsSweep, Metropolis)
}
