"""A user's own estimator: `fit(sample, rng)` returns theta."""

import numpy as np

from cdrate.families import Dataset, Estimate, Sampler
from cdrate.families.reading import as_estimate
from cdrate.families.sample import as_sample
from cdrate.foundation.arrays import Rng
from cdrate.inference.estimators.contract import Estimator, Fitter
from cdrate.inputs.code.callbacks import Callback
from cdrate.inputs.settings import Tables


class OwnEstimator(Estimator):
    function: Callback

    def identity(self) -> Tables:
        return {"code": self.function.code.digest}

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        def fit(dataset: Dataset, rng: Rng) -> Estimate:
            with np.errstate(all="warn", under="ignore"):
                returned = self.function(as_sample(sampler.model, dataset), rng)
            return as_estimate(returned, sampler.model)

        return fit

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> str:
        return "nothing is known of the limit law of your own estimator"
