"""Whether what a cell returned fits the layout. NumPy would broadcast it, round it, or raise."""

from typing import Any

import numpy as np

from cdrate.engine.experiment import Outcome, Outcomes
from cdrate.foundation.arrays import Array
from cdrate.inputs.settings import show
from cdrate.store.layout import DIVERGED, FAILED, OK, PENDING, REASON, SKIPPED, Layout


class OutcomeCheck:
    """Turns an outcome that does not fit into a failure."""

    def __init__(self, layout: Layout, may_widen: bool = False) -> None:
        self.slots = {
            each.name: (layout.inner_shape(each), each.memory_dtype)
            for each in (*layout.variables, REASON)
        }
        self.statuses = [OK, DIVERGED, FAILED, SKIPPED]
        if layout.progress or may_widen:
            self.statuses.append(PENDING)

    def __call__(self, outcome: object) -> Outcome:
        if not (isinstance(outcome, Outcome) and isinstance(outcome.values, dict)):
            return Outcome.failure(
                f"the cell returned {show(outcome)}, not an Outcome of named values"
            )
        if not isinstance(outcome.status, int | np.integer) or outcome.status not in self.statuses:
            return Outcome.failure(f"the cell returned the status {show(outcome.status)}")
        for name, value in outcome.values.items():
            problem = self._problem(name, value, ())
            if problem:
                return Outcome.failure(f"the cell's {name} {problem}")
        return outcome

    def fit_together(self, outcomes: Outcomes, count: int) -> bool:
        statuses = np.asarray(outcomes.status)
        if statuses.shape not in ((), (count,)) or not np.isin(statuses, self.statuses).all():
            return False
        values = outcomes.values.items()
        return not any(self._problem(name, value, (count,)) for name, value in values)

    def _problem(self, name: str, value: object, cells: tuple[int, ...]) -> str | None:
        if name not in self.slots:
            return "is not a variable of this experiment"
        inner, dtype = self.slots[name]
        shape = cells + inner
        try:
            array = np.asarray(value)
        except (ValueError, TypeError):
            return f"is ragged, and must have shape {shape}"
        if array.shape != shape:
            return f"has shape {array.shape}, and must have shape {shape}"
        if not _fits(array, dtype):
            kind = "text" if dtype.kind == "O" else dtype
            return f"is {show(value)}, which cannot be stored as {kind}"
        return None


def _fits(array: Array, dtype: np.dtype[Any]) -> bool:
    if dtype.kind == "O":
        return all(isinstance(item, str) for item in array.flat)
    if array.dtype.kind not in "biuf":
        return False
    if dtype.kind == "f" or array.dtype == dtype:
        return True
    with np.errstate(invalid="ignore"):
        return bool((array.astype(dtype) == array).all())
