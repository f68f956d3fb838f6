"""The names that users give to settings and to variables. Each becomes a folder in the store."""

from collections.abc import Iterable

from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import is_a_device
from cdrate.inputs.settings import show
from cdrate.inputs.settings.values import as_label
from cdrate.store.layout import BOOKKEEPING, FAULT, Variable

# A library may warn only the first time, so a replay need not repeat it.
WARNING = Variable("warning", "the cell's warnings; empty if none", dtype="str", repeatable=False)
RESERVED = ("seed", FAULT, WARNING.name, *(variable.name for variable in BOOKKEEPING))
NOT_IN_PATHS = set('/\\:*?"<>|')


def checked_name(given: object, others: Iterable[str]) -> str:
    """`others` are the names that are taken already."""
    if not isinstance(given, str):
        raise InputError(f"{show(given)} is not text, and so cannot name a variable")
    name = as_label(given)
    is_odd = name.startswith((".", "__")) or name.endswith((".", ".json")) or name != name.strip()
    if is_odd or set(name) & NOT_IN_PATHS:
        raise InputError(
            f"{show(name)} cannot name a folder in the store; use letters, digits and _"
        )
    if is_a_device(name):
        raise InputError(f"Windows keeps the name {name!r} for a device; choose another")
    if name.casefold() in RESERVED:
        raise InputError(f"every store has its own {name.casefold()!r}; choose another name")
    for other in others:
        if other == name:
            raise InputError(
                f"{name!r} already names a setting or a dimension; choose another name"
            )
        if other.casefold() == name.casefold():
            raise InputError(
                f"{name!r} and {other!r} would be one folder on macOS and Windows; rename one"
            )
    return name


def is_a_timing(name: str) -> bool:
    """Such a variable is not expected to repeat."""
    return name == "seconds" or name.endswith("_seconds")
