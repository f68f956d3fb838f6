"""A user's own schedule: a function from the step t to eta_t."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cdrate.experiments.cd.schedules.contract import Schedule
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError, describe
from cdrate.inputs.usercode import behaviour_digest, code_digest

PROBE_STEPS = np.unique(np.r_[1:4097, np.geomspace(4096, 1e10, 200).round()])


class CustomSchedule(Schedule):
    kind = "custom"
    function: Callable[[int], Any]
    code: str = ""  # a field, because a worker has no source to hash

    def rates(self, t: Floats) -> Floats:
        rates = np.array([self._call(int(step)) for step in t])
        for at in np.flatnonzero(~(np.isfinite(rates) & (rates >= 0)))[:1]:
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

    @property
    def robbins_monro(self) -> None:
        return None

    @classmethod
    def of(cls, function: Callable[[int], Any]) -> "CustomSchedule":
        unsigned, probes = cls(function=function), []
        for step in PROBE_STEPS:
            try:
                probes.append(unsigned._call(int(step)))
            except InputError:
                break  # it need not be defined past the study's horizon
            if step > 4096 and probes[-1] == 0:
                break  # past its end, something like 1 / 2**t would never return
        return cls(
            function=function, code=behaviour_digest(np.array(probes)) + code_digest(function)
        )

    def identity(self) -> dict[str, Any]:
        return {"kind": self.kind, "code": self.code}
