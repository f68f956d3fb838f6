"""The signals that ask a run to end."""

import contextlib
import os
import signal
from collections.abc import Iterator
from functools import partial

_open_blocks: list[None] = []


def ending_signals() -> list[signal.Signals]:
    """SIGHUP comes when a terminal closes. Under nohup it is ignored, and must stay so."""
    hangup = getattr(signal, "SIGHUP", None)
    is_heard = hangup is not None and signal.getsignal(hangup) != signal.SIG_IGN
    return [signal.SIGTERM, *([hangup] if hangup and is_heard else [])]


@contextlib.contextmanager
def forks_obey_sigterm() -> Iterator[None]:
    """A fork inherits our handler, with which it would outlive its `multiprocessing.Pool`."""
    _open_blocks.append(None)
    try:
        yield
    finally:
        _open_blocks.pop()


def _hold_sigterm(how: int) -> None:
    if _open_blocks:
        signal.pthread_sigmask(how, [signal.SIGTERM])


def _restore_sigterm() -> None:
    if _open_blocks:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)  # or an event loop would take a fork's signal for its own
    _hold_sigterm(signal.SIG_UNBLOCK)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=partial(_hold_sigterm, signal.SIG_BLOCK),
        after_in_parent=partial(_hold_sigterm, signal.SIG_UNBLOCK),
        after_in_child=_restore_sigterm,
    )
