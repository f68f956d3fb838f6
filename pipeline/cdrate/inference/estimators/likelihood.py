"""Maximum likelihood."""

from pathlib import Path
from typing import Self

from cdrate.families.contract import Model
from cdrate.families.dataset import Dataset
from cdrate.families.sampling import Sampler
from cdrate.foundation.errors import InputError
from cdrate.inference.estimators.contract import Asymptotics, Estimator, Fitter


class MaximumLikelihood(Estimator):
    kind = "mle"

    def checked(self, model: Model, folder: Path) -> Self:
        if not model.has_mle:
            need = "a model that can be enumerated" if model.finite else "a family that offers it"
            raise InputError(f"the MLE needs {need}; remove this estimator")
        return self

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        model = sampler.model
        return lambda dataset, rng: model.maximum_likelihood(dataset, model.default_start)

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics:
        """Its target is the model's closest point, whatever the data's law."""
        fisher = sampler.model.fisher(sampler.theta)
        assert fisher is not None
        variance = law.covariance(sampler.model.statistics(law.states))
        return Asymptotics.of_root(sampler.theta, fisher, variance)
