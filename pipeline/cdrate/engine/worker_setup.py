"""What a worker's process needs before its first cell. It lasts as long as the process."""

import ctypes
import functools
import multiprocessing
import platform

from threadpoolctl import ThreadpoolController

from cdrate.engine.experiment import Experiment

# From glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def prepare_thread() -> None:
    """One BLAS thread, as a sum's last bit depends on how many share it. OpenMP counts by thread."""
    libraries().limit(limits=1)
    _keep_freed_memory()


def prepare_for_users_code(experiment: Experiment) -> None:
    """Make the thread that will compute the cells like the one that read the study."""
    if not experiment.user_files:
        return
    # Dask's nanny makes its worker a daemon, which may have no children, and changes how they start.
    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(None, force=True)
    for files in experiment.user_files:
        files.run()


@functools.cache
def libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a second BLAS, which must be loaded to be limited)

    return ThreadpoolController()


@functools.cache
def _keep_freed_memory() -> None:
    """Dask has glibc return every array over 128 kB to the system, so each step would fault its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 2**27)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
