"""A user's own estimator: `fit(sample, rng)` returns theta."""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cdrate.families import NONEXISTENT, UNDETERMINED, Dataset, Estimate, FamilyModel
from cdrate.families.reading import in_parameter_order
from cdrate.families.sample import as_sample
from cdrate.foundation.arrays import Rng
from cdrate.foundation.errors import InputError
from cdrate.foundation.wording import counted
from cdrate.inputs.code.isolation import Attempt, Call, Isolated
from cdrate.inputs.settings import Tables, show


@dataclass(frozen=True, eq=False)
class OwnEstimator:
    function: Isolated

    @classmethod
    def read(cls, given: object, folder: Path) -> "OwnEstimator":
        function = Isolated.of(given, folder)
        try:
            inspect.signature(function.copy()).bind("sample", "rng")
        except TypeError:
            raise InputError(
                f"{function.name} must take two arguments, as in fit(sample, rng)"
            ) from None
        except ValueError:  # a built-in function may have no signature
            pass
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
            return _as_estimate(returned, model), seconds

        return call


def _as_estimate(returned: Any, model: FamilyModel) -> Estimate:
    """An infinite entry says that no estimate exists, and NaN that none was found."""
    wanted = f"return theta, as {counted(model.dimension, 'number')}"
    theta = np.asarray(in_parameter_order(returned, model))
    if theta.dtype.kind not in "biuf":
        raise InputError(f"it returned {show(returned)}; {wanted}")
    if theta.size != model.dimension or np.squeeze(theta).ndim > 1:
        raise InputError(f"it returned shape {theta.shape}; {wanted}")
    if np.isinf(theta).any():
        return NONEXISTENT
    return UNDETERMINED if np.isnan(theta).any() else Estimate(theta.astype(float).ravel())
