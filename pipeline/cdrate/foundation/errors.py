"""The errors and the warning that users see. Each message names the cause and the way forward."""

import re
import warnings
from contextvars import ContextVar

# Messages are written for the command line. A caller in Python reads its own names for these.
SWITCHES = "overwrite|retry-failed|keep|debug"
OPTIONS = "redo|store|study|shard|scheduler|cluster|cell-timeout|of|statistic|along"
FLAG = re.compile(rf"(?:(?<=\s)|^)--(?:({SWITCHES})|({OPTIONS}))(?=[\s,.;:)]|$)")
COMMAND = re.compile(r"`cdrate (status|plan|theory|run|report|merge|replay)(?: [A-Z]+)?`")

is_a_command = ContextVar("is_a_command", default=False)  # messages then name flags


def in_callers_words(message: str) -> str:
    """Return a message with Python's arguments in place of flags, unless a command is running."""
    if is_a_command.get():
        return message
    message = FLAG.sub(
        lambda flag: flag[0][2:].replace("-", "_") + ("=True" if flag[1] else "="), message
    )
    return COMMAND.sub(r"`cdrate.\1`", message)


class CdrateError(Exception):
    """Base of every error that cdrate raises on purpose."""

    exit_status = 1

    def __init__(self, *arguments: object) -> None:
        super().__init__(
            *(in_callers_words(each) if isinstance(each, str) else each for each in arguments)
        )

    def _render_traceback_(self) -> list[str]:
        """Return what a notebook shows. The message says it all, and our frames would bury it."""
        return [f"{type(self).__name__}: {self}"]


class InputError(CdrateError, ValueError):
    """A study, store, data file or argument that cannot be used as given."""

    exit_status = 2


class RunError(CdrateError):
    """Work was cut short. Committed cells are safe, and the same command resumes."""


class DamagedStoreError(CdrateError):
    """A chunk of a store is missing or fails its checksum."""


class CdrateWarning(UserWarning):
    """Results that are usable, but need care."""


class Skip(Exception):
    """Raise it in a study's function for a combination of settings that makes no sense.

    The cell is then left out of every count, as if no study had asked for it.
    """


def warn(message: str) -> None:
    warnings.warn(in_callers_words(message), CdrateWarning, stacklevel=3)


def describe(error: BaseException, limit: int = 400) -> str:
    """Another library's or a user's exception, on one line."""
    text = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    return text.encode(errors="replace").decode()[:limit]
