"""What theory says of each estimator, before any run."""

import math
from typing import Any

import numpy as np

from cdrate.cd.estimator import ContrastiveDivergence
from cdrate.cd.theory.causes import ONLY_A_REFERENCE
from cdrate.cd.theory.forecast import Forecasts, warnings_of_short_runs
from cdrate.cd.theory.laws import error_sizes, scaled_law
from cdrate.cd.theory.sampled import is_unidentified
from cdrate.experiments.estimators.experiment import NO_LAW, EstimatorsExperiment, with_settings
from cdrate.experiments.grid import rows_of
from cdrate.experiments.parametric.theory import (
    LOCAL_ESTIMATES,
    MAX_NAMES,
    UNIDENTIFIED,
    chosen_text,
    predicted_sizes,
)
from cdrate.foundation.arrays import Floats
from cdrate.foundation.jsonsafe import json_safe
from cdrate.foundation.normal import GaussianNorm
from cdrate.inference.estimators.contract import NO_POPULATION_ROOT, Asymptotics
from cdrate.inference.estimators.likelihood import MaximumLikelihood
from cdrate.inference.estimators.own_equation import OwnEquation
from cdrate.store.attributes import Json
from cdrate.store.layout import Point


def predictions(experiment: EstimatorsExperiment) -> Json:
    population = experiment.population
    axes = experiment.layout.axes
    forecasts = Forecasts()
    groups = [_group(experiment, key, forecasts) for key in rows_of(axes, without=("n", "seed"))]
    warnings = population.warnings()
    for group in groups:
        label = " ".join(
            label if name == "estimator" else f"{name}={label}"
            for name, label in group["key"].items()
            if name in experiment.layout.dims
        )
        is_along_a_budget = "site_updates" in group["key"]  # where short runs are the subject
        short = (
            [] if is_along_a_budget else warnings_of_short_runs(group["by_n"], is_one_pass=False)
        )
        warnings += [f"{label}: {text}" for text in group["warnings"] + short]
    theory = {
        "parameters": population.model.param_names[:MAX_NAMES],
        "groups": groups,
        "warnings": warnings,
    }
    return json_safe(theory | population.for_losses())


def _group(experiment: EstimatorsExperiment, key: Point, forecasts: Forecasts) -> Json:
    every = experiment.layout.axis("n").labels
    estimator = experiment.estimators[key["estimator"]]
    varies = estimator.follows_n
    sizes = predicted_sizes(every, varies)
    sampler = experiment.population.sampler(key["truth"])
    record: Json = {
        "key": key,
        "target": None,
        "by_n": [{"n": n} for n in sizes],
        "warnings": [],
        "notes": [],
    }
    if varies:
        record["follows_n"] = True
    if sampler.model.latent:
        record["notes"].append(LOCAL_ESTIMATES)
        if is_unidentified(sampler):
            return record | {"unidentified": UNIDENTIFIED, "warnings": [UNIDENTIFIED]}
    if isinstance(estimator, ContrastiveDivergence) and estimator.is_a_run:
        _add_runs(record, experiment, with_settings(estimator, key), forecasts)
    limit = experiment.asymptotics(key | {"n": sizes[-1]})
    if isinstance(limit, str) and isinstance(estimator, OwnEquation) and limit != NO_LAW:
        record["warnings"].append(limit)
        return record
    if isinstance(limit, str) or not np.isfinite(limit.covariance).all():
        record["notes"].append(
            f"{key['estimator']}: {limit if isinstance(limit, str) else NO_POPULATION_ROOT}"
        )
        return record
    record["warnings"] += [limit.warning] if limit.warning else []
    if isinstance(estimator, ContrastiveDivergence) and estimator.optimizer.gain is None:
        record["notes"].append(f"{key['estimator']}: {ONLY_A_REFERENCE}")
    efficient = np.full((1, 1), np.nan)
    if sampler.law is not None:
        score = MaximumLikelihood().equation(sampler.model, sampler.law)
        efficient = score.sandwich(sampler.theta).covariance
    law = scaled_law(limit.covariance)
    record["target"] = limit.target
    record["target_error"] = _distance(limit.target, sampler.theta)
    record["sandwich"] = {
        "trace": np.trace(limit.covariance),
        "trace_inverse_fisher": np.trace(efficient),
        "efficiency": np.trace(efficient) / np.trace(limit.covariance),
        "covariance": law["covariance"],
        "variances": limit.covariance.diagonal(),
        "sqrt_n_delta": law["norm"],
    }
    for entry in record["by_n"]:
        at_n = experiment.asymptotics(key | {"n": entry["n"]})
        if isinstance(at_n, Asymptotics):
            entry |= _errors(at_n, sampler.theta, entry["n"], None if varies else law["norm"])
    return record


def _add_runs(
    record: Any,
    experiment: EstimatorsExperiment,
    estimator: ContrastiveDivergence,
    forecasts: Forecasts,
) -> None:
    population, truth = experiment.population, record["key"]["truth"]
    sampler = population.sampler(truth)
    by_size = {
        n: population.settled(estimator, truth, n).at(sampler.model, n, sampler)
        for n in (entry["n"] for entry in record["by_n"])
    }
    if estimator.is_open:
        record["chosen"] = chosen_text(by_size)
    is_local = not sampler.model.latent or estimator.init in ("truth", "mle")
    if is_local and estimator.optimizer.gain is not None and not estimator.method.is_one_pass:
        with np.errstate(all="ignore"):
            forecasts.add_to(record, estimator, sampler, by_size)


def _distance(target: Floats, truth: Floats) -> float:
    """Zero where they differ by rounding alone, as they do for a right model given as [data]."""
    distance = float(np.linalg.norm(target - truth))
    return distance if distance > 1e-9 * max(np.abs(truth).max(), 1e-3) else 0.0


def _errors(limit: Asymptotics, truth: Floats, n: int, norm: dict[str, float] | None) -> Json:
    norm = norm or GaussianNorm(limit.covariance).summary()
    to_target = {name: size / math.sqrt(n) for name, size in norm.items()}
    floor = _distance(limit.target, truth)
    if floor == 0:
        return to_target | {"floor": 0.0}
    return error_sizes(limit.covariance / n, limit.target - truth) | {
        "floor": floor,
        "to_target": to_target,
    }
