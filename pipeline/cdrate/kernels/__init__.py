"""Markov transition kernels. All but `langevin` leave the model's law invariant."""

from cdrate.kernels.block_gibbs import BlockGibbs
from cdrate.kernels.contract import Expectations, Judgement, MarkovKernel
from cdrate.kernels.diffusions import Langevin, Mala, RandomWalk
from cdrate.kernels.gibbs import RANDOM_SCAN, GibbsRandom, GibbsSweep
from cdrate.kernels.metropolis import Metropolis

KERNELS: dict[str, type[MarkovKernel]] = {
    kernel.kind: kernel
    for kernel in (GibbsRandom, GibbsSweep, BlockGibbs, Metropolis, Langevin, Mala, RandomWalk)
}
