"""Markov transition kernels that leave the model's law invariant."""

from cdrate.kernels.matrix import MatrixKernel
from cdrate.kernels.sites import SiteKernel

AnyKernel = SiteKernel | MatrixKernel

KERNELS = {
    kernel.name: kernel
    for kernel in (
        SiteKernel("gibbs-random", metropolis=False, sweep=False),
        SiteKernel("gibbs-sweep", metropolis=False, sweep=True),
        SiteKernel("metropolis", metropolis=True, sweep=False),
    )
}
