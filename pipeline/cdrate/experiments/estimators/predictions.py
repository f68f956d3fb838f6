"""What theory says of each estimator, before any run."""

import math

import numpy as np

from cdrate.cd.estimator import ContrastiveDivergence
from cdrate.cd.theory.causes import ONLY_A_REFERENCE
from cdrate.cd.theory.forecast import Forecasts
from cdrate.cd.theory.laws import errors_at, limit_law
from cdrate.cd.theory.records import GroupTheory
from cdrate.experiments.estimators.experiment import NO_LAW, EstimatorsExperiment, with_settings
from cdrate.experiments.grid import rows_of
from cdrate.experiments.parametric.predictions import Prediction, study_theory
from cdrate.foundation.arrays import Floats
from cdrate.inference.estimators.contract import NO_POPULATION_ROOT, Asymptotics
from cdrate.inference.estimators.likelihood import MaximumLikelihood
from cdrate.inference.estimators.own_equation import OwnEquation
from cdrate.store.attributes import Json
from cdrate.store.layout import Point


def predictions(experiment: EstimatorsExperiment) -> Json:
    population, axes = experiment.population, experiment.layout.axes
    forecasts = Forecasts()
    keys = rows_of(axes, without=("n", "seed"))
    groups = [EstimatorPrediction(experiment, key).complete(forecasts) for key in keys]
    return study_theory(population, axes, groups, population.warnings())


class EstimatorPrediction(Prediction):
    def __init__(self, experiment: EstimatorsExperiment, key: Point) -> None:
        self.experiment = experiment
        self.estimator = experiment.estimators[key["estimator"]]
        every = experiment.layout.axis("n").labels
        super().__init__(experiment.population, key, every, self.estimator.follows_n)

    def complete(self, forecasts: Forecasts) -> GroupTheory:
        estimator, label = self.estimator, self.key["estimator"]
        self.record["target"] = None
        if not self.add_hidden_units():
            return self.record
        if isinstance(estimator, ContrastiveDivergence) and estimator.is_a_run:
            algorithm = with_settings(estimator, self.key)
            runs = self.add_runs(algorithm)
            if not algorithm.method.is_one_pass:
                self.add_convergence(forecasts, algorithm, runs, "site_updates" in self.key)
            if algorithm.optimizer.gain is None:
                self.note(f"{label}: {ONLY_A_REFERENCE}")
        limit = self.experiment.asymptotics(self.key | {"n": self.sizes[-1]})
        if isinstance(limit, str) and isinstance(estimator, OwnEquation) and limit != NO_LAW:
            self.warn(limit)
        elif isinstance(limit, str):
            self.note(f"{label}: {limit}")
        elif not np.isfinite(limit.covariance).all():
            self.note(f"{label}: {NO_POPULATION_ROOT}")
        else:
            self._add_limit(limit)
        return self.record

    def _add_limit(self, limit: Asymptotics) -> None:
        record, sampler = self.record, self.sampler
        if limit.warning:
            self.warn(limit.warning)
        efficient = math.nan
        if sampler.law is not None:
            score = MaximumLikelihood().equation(sampler.model, sampler.law)
            efficient = np.trace(score.sandwich(sampler.theta).covariance)
        record["target"] = limit.target.tolist()
        record["target_error"] = float(np.linalg.norm(_bias(limit, sampler.theta)))
        record["sandwich"] = limit_law(limit.covariance, efficient)
        for entry in record["by_n"]:
            at_n = self.experiment.asymptotics(self.key | {"n": entry["n"]})
            if isinstance(at_n, Asymptotics):
                law = record["sandwich"] if at_n is limit else limit_law(at_n.covariance, efficient)
                bias = _bias(at_n, sampler.theta)
                entry.update(errors_at(law, at_n.covariance, bias, entry["n"]))
                entry["floor"] = float(np.linalg.norm(bias))


def _bias(limit: Asymptotics, truth: Floats) -> Floats:
    """Zero where they differ by rounding alone, as they do for a right model given as [data]."""
    bias = limit.target - truth
    return bias if np.linalg.norm(bias) > 1e-9 * max(np.abs(truth).max(), 1e-3) else 0 * bias
