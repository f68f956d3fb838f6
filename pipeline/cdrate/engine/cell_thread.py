"""The thread in which a worker computes cells."""

import ctypes
import queue
import threading
import time
from collections.abc import Callable

from cdrate.engine.experiment import Experiment
from cdrate.engine.worker_setup import prepare_for_users_code, prepare_thread

TICK_SECONDS = 0.25
STOPPING_SECONDS = 3.0  # for a cell to get back to Python, where it can be stopped


class Stop(BaseException):
    """Raised within a cell. Not an Exception, so that users' code lets it pass."""


class CellThread(threading.Thread):
    """It serves batch after batch, as a setting that the user's file makes may hold for one thread only."""

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(daemon=True)
        self.experiment = experiment
        self.tasks: queue.Queue[Callable[[], None] | None] = queue.Queue()
        self.is_idle = threading.Event()
        self.error: BaseException | None = None  # that has ended it

    def begin(self, task: Callable[[], None]) -> None:
        self.is_idle.clear()
        self.tasks.put(task)
        if self.ident is None:
            self.start()

    def run(self) -> None:
        try:
            prepare_thread()
            prepare_for_users_code(self.experiment)
            for task in iter(self.tasks.get, None):
                task()
                self.is_idle.set()
        except Stop:
            pass
        except BaseException as error:
            self.error = error
            self.is_idle.set()

    def stop(self) -> bool:
        """Interrupt its task, and return whether it has ended."""
        self.tasks.put(None)
        deadline = time.monotonic() + STOPPING_SECONDS
        while self.is_alive() and time.monotonic() < deadline:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self.ident or 0), ctypes.py_object(Stop)
            )
            self.join(TICK_SECONDS)
        return not self.is_alive()
