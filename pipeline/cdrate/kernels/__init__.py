"""Markov transition kernels that leave the model's law invariant."""

from cdrate.kernels.custom import MatrixKernel
from cdrate.kernels.site import SiteKernel

AnyKernel = SiteKernel | MatrixKernel

KERNELS = {
    kernel.name: kernel
    for kernel in (
        SiteKernel("gibbs-random", metropolis=False, sweep=False),
        SiteKernel("gibbs-sweep", metropolis=False, sweep=True),
        SiteKernel("metropolis", metropolis=True, sweep=False),
    )
}
