"""A user's own schedule: a function from the step t to eta_t."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cdrate.cd.schedules.contract import EVERY_STEP_UP_TO, Schedule, spread_of_steps
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError, describe
from cdrate.inputs.code.usercode import behaviour_digest, code_digest

PROBE_STEPS = spread_of_steps(10**10, thinning_from=EVERY_STEP_UP_TO)


class CustomSchedule(Schedule):
    kind = "custom"
    function: Callable[[int], Any]
    code: str = ""  # a field, because a worker has no source to hash

    def rates(self, t: Floats) -> Floats:
        rates = np.array([self._call(int(step)) for step in t])
        unusable = np.flatnonzero(~(np.isfinite(rates) & (rates >= 0)))
        if len(unusable):
            at = unusable[0]
            raise InputError(
                f"the step at t = {int(t[at])} is {rates[at]}; return a finite step, zero or more"
            )
        return rates

    def _call(self, step: int) -> float:
        try:
            return float(self.function(step))
        except Exception as error:
            raise InputError(f"the schedule raised {describe(error)} at t = {step}") from None

    def formula(self) -> str:
        return "a function of the user's"

    @classmethod
    def of(cls, function: Callable[[int], Any]) -> "CustomSchedule":
        unsigned = cls(function=function)
        probes = []
        for step in PROBE_STEPS:
            try:
                probes.append(unsigned._call(int(step)))
            except InputError:
                break  # it need not be defined past the study's horizon
            if step > EVERY_STEP_UP_TO and probes[-1] == 0:
                break  # past its end, something like 1 / 2**t would never return
        code = behaviour_digest(np.array(probes)) + code_digest(function)
        return cls(function=function, code=code)

    def identity(self) -> dict[str, Any]:
        return {"kind": self.kind, "code": self.code}
