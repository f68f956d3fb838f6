"""The errors and the warning that users see. Each message names the cause and the way forward."""

import warnings


class CdrateError(Exception):
    """Base of every error that cdrate raises on purpose."""

    exit_status = 1


class InputError(CdrateError, ValueError):
    """A study, store, data file or argument that cannot be used as given."""

    exit_status = 2


class RunError(CdrateError):
    """Work was cut short. Committed cells are safe, and the same command resumes."""


class DamagedStoreError(CdrateError):
    """A chunk of a store is missing or fails its checksum."""


class CdrateWarning(UserWarning):
    """Results that are usable, but need care."""


def warn(message: str) -> None:
    warnings.warn(message, CdrateWarning, stacklevel=3)


def describe(error: BaseException, limit: int = 400) -> str:
    """Another library's or a user's exception, on one line."""
    text = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    return text.encode(errors="replace").decode()[:limit]
