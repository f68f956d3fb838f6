"""What a worker's process needs before its first cell. It lasts as long as the process."""

import ctypes
import functools
import platform

from threadpoolctl import threadpool_limits

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@functools.cache
def prepare_process() -> None:
    _use_one_blas_thread()
    _keep_freed_memory()


def _use_one_blas_thread() -> None:
    """A sum's last bit depends on how many threads share it."""
    import scipy.linalg  # noqa: F401  (it brings a second BLAS, which must be loaded to be limited)

    threadpool_limits(1)


def _keep_freed_memory() -> None:
    """Dask has glibc return every array over 128 kB to the system, so each step would fault its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 2**27)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
