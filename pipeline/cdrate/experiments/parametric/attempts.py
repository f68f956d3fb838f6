"""From an attempt with a user's code to a cell's outcome."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from cdrate.engine.experiment import Outcome
from cdrate.experiments.parametric.datasets import WARNING
from cdrate.inputs.code.callbacks import Callback, attempt_with
from cdrate.inputs.code.isolation import Attempt, Isolated
from cdrate.inputs.code.user_files import UserFiles
from cdrate.store.layout import FAILED, REASON, SKIPPED

Result = TypeVar("Result")


def outcome_of(attempt: Attempt, of_result: Callable[[Any], Outcome]) -> Outcome:
    if attempt.error:
        return Outcome({REASON.name: attempt.error}, SKIPPED if attempt.is_skipped else FAILED)
    outcome = of_result(attempt.result)
    return outcome._replace(values=outcome.values | {WARNING.name: attempt.warning})


def outcome_with(callbacks: Sequence[Callback], key: bytes, work: Callable[[], Outcome]) -> Outcome:
    """Compute a cell that calls these functions of the user's. If one raises, the cell fails alone."""
    return outcome_of(attempt_with(callbacks, key, work), lambda outcome: outcome)


def for_several_cells(
    callbacks: Sequence[Callback], key: bytes, work: Callable[[], Result]
) -> Result | None:
    """Do the work of several cells at once. None if a user's code failed, warned or kept state.

    Each cell must then run alone.
    """
    if not callbacks:
        return work()
    if not all(each.is_pure for each in callbacks):
        return None
    attempt = attempt_with(callbacks, key, work)
    return (
        attempt.result if not attempt.warning and all(each.is_pure for each in callbacks) else None
    )


def files_to_import(code: Iterable[Isolated]) -> list[UserFiles]:
    """Return the files behind these functions, once each."""
    found = [each.files.if_they_make_settings() for each in code if each.files]
    return list({tuple(file.path for file in each.files): each for each in found}.values())
