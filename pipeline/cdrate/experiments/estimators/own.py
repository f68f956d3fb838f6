"""A user's own estimator: `fit(sample, rng)` returns theta."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from cdrate.families import Dataset, Estimate, FamilyModel
from cdrate.families.reading import as_estimate
from cdrate.families.sample import as_sample
from cdrate.foundation.arrays import Rng
from cdrate.inputs.code.callbacks import check_signature
from cdrate.inputs.code.isolation import Attempt, Call, Isolated
from cdrate.inputs.settings import Tables


@dataclass(frozen=True, eq=False)
class OwnEstimator:
    function: Isolated
    follows_n: ClassVar[bool] = False

    @classmethod
    def read(cls, given: object, folder: Path) -> "OwnEstimator":
        function = Isolated.of(given, folder)
        check_signature(function.copy(), function.name, "fit(sample, rng)")
        return cls(function)

    def identity(self) -> Tables:
        return {"code": self.function.digest}

    def attempt(self, model: FamilyModel, dataset: Dataset, key: bytes) -> Attempt:
        return self.function.attempts([key], self.call(model, dataset))[0]

    def call(self, model: FamilyModel, dataset: Dataset) -> Call:
        """Its result is the estimate and the CPU seconds that it took."""

        def call(function: Callable[..., Any], at: int, rng: Rng) -> tuple[Estimate, float]:
            sample = as_sample(model, dataset)
            started = time.thread_time()
            returned = function(sample, rng)
            seconds = time.thread_time() - started
            return as_estimate(returned, model), seconds

        return call
