"""Noise-contrastive estimation (Gutmann & Hyvarinen, 2012)."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from scipy.special import expit, logsumexp

from cdrate.families import TOO_LARGE, Dataset, Estimate, FamilyModel, Sampler
from cdrate.families.reading import parse_truth
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import Multinomial
from cdrate.inference.choices import Choices, fit_choices
from cdrate.inference.equation import Sandwich
from cdrate.inference.estimators.contract import NO_POPULATION_ROOT, Asymptotics, Fitter
from cdrate.inference.estimators.penalised import PenalisedEstimator
from cdrate.inference.penalty import NO_PENALTY, Penalty
from cdrate.inputs.settings import real, under

MOST_ENTRIES = 2**25


class NoiseContrastive(PenalisedEstimator):
    """Logistic regression of the data against noise, with log Z as a further parameter.

    The noise is uniform, or on unbounded sites the model at its default start. `noise` gives
    another theta for it.
    """

    kind = "nce"
    always_stated = ("noise_ratio",)
    noise_ratio: Annotated[float, real(least=0.01, most=1e4)] = 1.0
    noise: Any = None

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        if model.latent:
            raise InputError(
                'nce needs an exponential family; with hidden units use "pseudo-likelihood"'
            )
        with under("noise"):
            if self.noise is not None:
                return self.model_copy(
                    update={"noise": tuple(parse_truth(self.noise, model).tolist())}
                )
            if model.continuous:
                model.check_parameter(model.default_start)
        return self

    def _noise_theta(self, model: FamilyModel) -> Floats | None:
        """Return the noise's theta, or None for uniform noise on discrete sites, which no theta need give."""
        if self.noise is not None:
            return np.array(self.noise)
        return model.default_start if model.continuous else None

    def _log_noise(self, model: FamilyModel, states: States) -> Floats:
        """Return the noise's log-density up to a constant."""
        theta = self._noise_theta(model)
        return np.zeros(len(states)) if theta is None else model.energy(theta, states)

    def _noise_law(self, model: FamilyModel) -> Dataset | None:
        theta = self._noise_theta(model)
        if theta is not None:
            return model.law(theta)
        return Dataset.of_rows(model.tables.states.states) if model.tables.enumerable else None

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        model = sampler.model
        count = max(1, round(self.noise_ratio * n))
        theta = self._noise_theta(model)
        source = None if theta is None else Sampler.choose(sampler.model, theta)

        def draw_noise(rng: Rng) -> Dataset:
            if source is not None:
                return source.draw(count, rng)
            if model.tables.enumerable:
                uniform = np.full(len(model.tables.states), 1 / len(model.tables.states))
                return Dataset(model.tables.states.states, Multinomial(uniform).draw(count, rng))
            assert model.finite is not None
            shape = (count, model.site_count)
            return Dataset.of_rows(rng.integers(model.finite.levels, size=shape, dtype=np.uint8))

        def fit(dataset: Dataset, rng: Rng) -> Estimate:
            if not model.tables.enumerable and (n + count) * (model.dimension + 1) > MOST_ENTRIES:
                return TOO_LARGE
            found = self._regression(model, dataset, draw_noise(rng), self.penalty(model, n))
            return found if found.theta is None else Estimate(found.theta[:-1])

        return fit

    def _regression(
        self, model: FamilyModel, data: Dataset, noise: Dataset, penalty: Penalty = NO_PENALTY
    ) -> Estimate:
        """Estimate theta and the intercept. Each row is a choice between the labels noise and datum."""
        if model.tables.enumerable:
            states = data.states
            counts = np.column_stack([noise.counts, data.counts])
        else:
            states = np.concatenate([noise.states, data.states])
            counts = np.zeros((len(states), 2))
            counts[: len(noise.states), 0] = noise.counts
            counts[len(noise.states) :, 1] = data.counts
        occurs = counts.any(axis=1)
        states = states[occurs]
        counts = counts[occurs]
        features, offsets = self._features(model, states)
        start = model.default_start
        log_ratios = features[:, :-1] @ start + offsets
        intercept = math.log(counts[:, 1].sum()) - logsumexp(log_ratios, b=counts[:, 0])
        choices = Choices(
            phi=np.stack([np.zeros(features.shape), features], axis=1),
            log_carrier=np.column_stack([np.zeros(len(states)), offsets]),
            counts=counts,
        )
        if penalty:  # the choices' loss is a mean over the noise too, and the intercept is spared
            share = counts[:, 1].sum() / counts.sum()
            penalty = Penalty(np.append(penalty.l2, 0), np.append(penalty.l1, 0)).times(share)
        start = np.append(start, np.nan_to_num(intercept, posinf=0))
        return fit_choices(choices, start, penalty if penalty else NO_PENALTY, many_groups=True)

    def _features(self, model: FamilyModel, states: States) -> tuple[Floats, Floats]:
        """Return features and offsets: the log-odds of a datum are features . (theta, intercept) + offsets."""
        features = np.column_stack([model.statistics(states), np.ones(len(states))])
        return features, model.log_carrier(states) - self._log_noise(model, states)

    def ridge_asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> str:
        return "an l2 penalty that falls no faster than n^(-1/2) is outside the theory of nce"

    def plain_asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        """Return theta's block of the sandwich, whose V is a sum over the two independent samples."""
        model = sampler.model
        noise = self._noise_law(model)
        if noise is None:
            return "the noise has no exact means"
        data = Dataset(law.states, law.frequencies)
        noise = Dataset(noise.states, self.noise_ratio * noise.frequencies)
        root = self._regression(model, data, noise).theta
        if root is None:
            return NO_POPULATION_ROOT
        jacobian = np.zeros((len(root),) * 2)
        variance = np.zeros((len(root),) * 2)
        for label, points in enumerate((noise, data)):
            points = points.occupied()
            features, offsets = self._features(model, points.states)
            chances = expit(features @ root + offsets)
            jacobian += (features.T * (points.counts * chances * (1 - chances))) @ features
            variance += points.counts.sum() * points.covariance(
                (label - chances)[:, None] * features
            )
        covariance = Sandwich(jacobian, variance).covariance
        return Asymptotics.of(
            root[:-1] if sampler.is_outside else sampler.theta, covariance[:-1, :-1]
        )

    def nanoseconds(self, sampler: Sampler, n: int) -> float:
        rows = sampler.model.tables.state_count or n * (1 + self.noise_ratio)
        return 5e5 + rows * (1000 + 100 * sampler.model.dimension)
