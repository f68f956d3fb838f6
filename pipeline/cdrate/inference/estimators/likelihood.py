"""Maximum likelihood."""

from pathlib import Path
from typing import Self

from cdrate.families import Dataset, Estimate, FamilyModel, Sampler
from cdrate.families.continuous import mean_statistics
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.inference.drift import TableDrift
from cdrate.inference.equation import Equation
from cdrate.inference.estimators.penalised import PenalisedEstimator
from cdrate.inference.likelihood import has_mle, maximum_likelihood


class MaximumLikelihood(PenalisedEstimator):
    kind = "mle"

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        if not has_mle(model):
            need = "a model that can be enumerated" if model.finite else "a family that offers it"
            raise InputError(f"the MLE needs {need}; remove this estimator")
        if model.continuous and model.continuous.linear is None:
            self.refuse_a_penalty("this family's MLE comes from a formula or a quadrature")
        return super().checked(model, folder)

    def fit(self, model: FamilyModel, dataset: Dataset) -> Estimate:
        return maximum_likelihood(
            model, dataset, model.default_start, self.penalty(model, dataset.n)
        )

    def equation(self, model: FamilyModel, points: Dataset) -> Equation:
        if model.latent:
            return TableDrift(model.tables.states, None, 1, points.frequencies)
        return _Score(model, points)

    def target(self, sampler: Sampler, law: Dataset) -> Floats:
        """Return the model's closest point, which is theta* whatever the data's law."""
        return sampler.theta


class _Score(Equation):
    """psi = phi - E_theta phi, whose J is the Fisher information."""

    def __init__(self, model: FamilyModel, points: Dataset) -> None:
        self.model = model
        self.phi = model.statistics(points.states)
        self.weights = points.frequencies

    def psi(self, theta: Floats) -> Floats:
        return self.phi - mean_statistics(self.model, theta)

    def jacobian(self, theta: Floats) -> Floats:
        fisher = self.model.fisher(theta)
        assert fisher is not None
        return fisher
