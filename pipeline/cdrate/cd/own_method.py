"""A user's own estimate of the gradient, and the reading of a study's method."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from cdrate.cd.methods import METHODS, LearningMethod
from cdrate.families import Dataset, FamilyModel
from cdrate.families.sample import as_sample
from cdrate.foundation.arrays import Floats, Rng
from cdrate.inputs.code.callbacks import Callback
from cdrate.inputs.code.usercode import is_reference
from cdrate.inputs.settings.values import as_shaped, choose
from cdrate.kernels import MarkovKernel

# From a family and a study's kernel to the `cdrate.Model` that a user's method is given.
PublicModel = Callable[[FamilyModel, MarkovKernel], Any]


class OwnMethod(LearningMethod):
    """`gradient(theta, sample, model, m, rng, memory)` returns g."""

    has_known_drift = False

    def __init__(self, function: Callback, public_model: PublicModel) -> None:
        self.name = function.__name__
        self.callbacks = [function]
        self.public_model = public_model
        self.memory: dict[str, Any] = {}  # of the latest run

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnMethod, (self.callbacks[0], self.public_model)

    def identity(self) -> dict[str, str]:
        return {"code": self.callbacks[0].code.digest}

    def own_gradient(
        self, model: FamilyModel, kernel: MarkovKernel, m: int, dataset: Dataset, rng: Rng
    ) -> Callable[[Floats], Floats]:
        sample = as_sample(model, dataset)
        # Every step gets the same sample, so a change to it must fail and not pass unseen.
        sample.states.flags.writeable = sample.counts.flags.writeable = False
        public = self.public_model(model, kernel)
        memory = self.memory = {}

        def gradient(theta: Floats) -> Floats:
            returned = self.callbacks[0](theta.copy(), sample, public, m, rng, memory)
            return as_shaped(returned, theta.shape, self.name, "the gradient")

        return gradient


def parse_method(given: object, folder: Path, public_model: PublicModel) -> LearningMethod:
    if is_reference(given) or callable(given):
        signature = "gradient(theta, sample, model, m, rng, memory)"
        return OwnMethod(Callback.of(given, folder, signature), public_model)
    return choose(given, METHODS)
