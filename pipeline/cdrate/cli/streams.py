"""Standard output and error, as a command needs them."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from typing import Any, TextIO

_answers: list[TextIO] = []


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # A closed pipe, the same on Windows, or a closed terminal.
            if error.errno not in (errno.EPIPE, errno.EINVAL, errno.EIO):
                raise
            return len(data)


def outlast_readers() -> None:
    """So that `cdrate run ... | head` does not lose the run, whoever prints."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        # Windows' console needs Python's own stream.
        if isinstance(stream, io.TextIOWrapper) and stream.isatty() and sys.platform == "win32":
            stream.reconfigure(errors="backslashreplace")
        elif isinstance(stream, io.TextIOWrapper):
            is_chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
            setattr(
                sys, name, _forgiving(stream.fileno(), stream.encoding if is_chosen else "utf-8")
            )


def _forgiving(descriptor: int, encoding: str) -> TextIO:
    raw = io.BufferedWriter(_Forgiving(descriptor, "w", closefd=False))
    return io.TextIOWrapper(raw, encoding, errors="backslashreplace", line_buffering=True)


def answer_stream() -> TextIO:
    """Where JSON goes."""
    return _answers[-1] if _answers else sys.stdout


@contextlib.contextmanager
def only_the_answer() -> Iterator[None]:
    """Whatever else is printed goes to standard error: by users' code, or by a library in C."""
    answer = sys.stdout
    if isinstance(getattr(getattr(answer, "buffer", None), "raw", None), _Forgiving):
        # The process is ours. This is never undone, as C flushes its own buffer only at the exit.
        descriptor = answer.fileno()
        answer = _forgiving(os.dup(descriptor), answer.encoding)
        os.dup2(sys.stderr.fileno(), descriptor)
    _answers.append(answer)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        _answers.pop().flush()
