"""From a study's entries to schedules: built in, or the user's own."""

from pathlib import Path
from typing import Any

import numpy as np

from cdrate.cd.schedules import SCHEDULES
from cdrate.cd.schedules.contract import Schedule, spread_of_steps
from cdrate.cd.schedules.custom import CustomSchedule
from cdrate.foundation.errors import InputError
from cdrate.inputs.code.callbacks import frozen
from cdrate.inputs.code.usercode import is_reference, load_function
from cdrate.inputs.settings import show, under
from cdrate.inputs.settings.section import check_keys
from cdrate.inputs.settings.values import as_flag, as_table, choose


def parse_schedule(given: Any, folder: Path) -> Schedule | None:
    """Read an entry of [schedules]. None stands for { auto = true }."""
    if is_reference(given) or callable(given):
        return CustomSchedule.of(frozen(load_function(given, folder)))
    if not isinstance(given, dict):
        raise InputError(
            f"{show(given)} is not a schedule; "
            'write { eta0 = 1.0 }, { auto = true } or "file.py:name"'
        )
    entries = as_table(given)
    with under("auto"):
        if as_flag(entries.pop("auto", False)):
            if entries:
                raise InputError(
                    "an automatic schedule takes no other keys; remove them, or remove auto"
                )
            return None
    with under("kind"):
        kind = choose(entries.pop("kind", "power"), SCHEDULES)
    check_keys(entries, [*kind.model_fields, "kind", "auto"])
    return kind.parse(entries)


def check_steps(schedule: Schedule, horizon: int, burn_in: int) -> None:
    """Check the first steps and a spread of later ones. A run checks a user's function again at each step."""
    t = np.union1d(spread_of_steps(horizon), [max(burn_in, 1)])
    with np.errstate(all="ignore"):
        rates = schedule.rates(t)
    infinite = t[~np.isfinite(rates)]
    if len(infinite):
        raise InputError(
            f"the step at t = {infinite[0]:.0f} is infinite; lower eta0 or raise the offset"
        )
    if not rates[t == max(burn_in, 1)][0] > 0:
        raise InputError(
            "the step is zero at the burn-in, so nothing can be averaged; make it decay more slowly"
        )
