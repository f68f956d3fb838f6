"""The limit laws of a group's estimates, as the theory records them."""

import functools
import math
from typing import Any, cast

import numpy as np

from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.outlook import Horizon
from cdrate.cd.theory.records import AtSize, GroupTheory, LimitLaw, Matrix, ScaledLaw
from cdrate.cd.theory.targets import CdSandwich
from cdrate.families import Sampler
from cdrate.foundation.arrays import Floats
from cdrate.foundation.normal import QUANTILES, ROOT_N, GaussianNorm, normal_draws
from cdrate.foundation.wording import counted
from cdrate.inference.drift import has_exact_drift, population_drift
from cdrate.inference.equation import flat_names, scaled_inverse
from cdrate.kernels import GibbsRandom

MAX_COVARIANCE_SIDE = 30


def limit_law(covariance: Floats, trace_of_the_mle: float) -> LimitLaw:
    """Record N(0, covariance), which is infinite where theta* is not identified."""
    identified = bool(np.isfinite(covariance).all())
    unbounded = dict.fromkeys([*QUANTILES, "mean", "rms"], math.inf)
    return {
        "identified": identified,
        "trace": np.trace(covariance),
        "trace_inverse_fisher": trace_of_the_mle,
        "efficiency": trace_of_the_mle / np.trace(covariance),
        "covariance": _stored(covariance) if identified else None,
        "variances": covariance.diagonal().tolist(),
        "sqrt_n_delta": GaussianNorm(covariance).summary() if identified else unbounded,
    }


@functools.lru_cache(maxsize=16)
def limit_law_of_cd(sandwich: CdSandwich, one_pass: bool) -> LimitLaw:
    """Record N(0, J^-1 V J^-T). For one pass with a uniform average, V includes the chains' noise."""
    covariance = np.full(sandwich.jacobian.shape, math.inf)
    if not sandwich.is_degenerate and sandwich.flat_direction is None:
        of_a_fresh_datum = sandwich.variance + sandwich.chain_noise
        covariance = sandwich.around(of_a_fresh_datum) if one_pass else sandwich.covariance
    efficient = math.inf if sandwich.is_degenerate else np.trace(sandwich.mle_covariance)
    return limit_law(covariance, efficient) | {"drift_rates": sandwich.rates.tolist()}


def _stored(covariance: Floats) -> Matrix | None:
    return covariance.tolist() if len(covariance) <= MAX_COVARIANCE_SIDE else None


def scaled_law(covariance: Floats, slope: float = ROOT_N) -> ScaledLaw:
    return {
        "covariance": _stored(covariance),
        "slope": slope,
        "norm": GaussianNorm(covariance).summary(),
    }


def why_unidentified(sandwich: CdSandwich, settings: RunSettings) -> str:
    if sandwich.is_degenerate:
        return (
            "CD cannot identify theta here, and nor can any estimator: at theta* the law is so "
            "concentrated that a combination of the statistics all but never varies; use a smaller theta"
        )
    return (
        f"CD cannot identify theta here: at theta*, {counted(settings.m, 'transition')} of this kernel "
        f"never change the statistic of {flat_names(settings.model, sandwich)}, as when a chain is "
        "periodic or stuck, so the drift "
        "is flat along it; use another m or kernel"
    )


@functools.lru_cache(maxsize=4)
def exact_estimate_laws(sampler: Sampler) -> dict[str, ScaledLaw]:
    """Return the limit laws of the MLE and of the pseudo-likelihood estimate, where they are known."""
    model, theta = sampler.model, sampler.theta
    fisher = model.fisher(theta)
    if fisher is None or sampler.is_outside:
        return {}
    laws = {"theta_mle": scaled_law(scaled_inverse(fisher))}
    if has_exact_drift(model, GibbsRandom()):  # CD-1's limit is the pseudo-likelihood estimate
        sandwich = population_drift(model, GibbsRandom(), 1, theta).at_the_truth(theta)
        if sandwich.flat_direction is None:
            laws["theta_mple"] = scaled_law(sandwich.covariance)
    return laws


def error_sizes(covariance: Floats, offset: Floats) -> dict[str, float]:
    """Return statistics of the length of offset + N(0, covariance)."""
    if not offset.any():
        return GaussianNorm(covariance).summary()
    lengths = np.linalg.norm(offset + normal_draws(covariance), axis=1)
    sizes = {name: float(np.quantile(lengths, level)) for name, level in QUANTILES.items()}
    return sizes | {
        "mean": lengths.mean(),
        "rms": math.sqrt(offset @ offset + np.trace(covariance)),
    }


def errors_at(
    law: LimitLaw, covariance: Floats, offset: Floats, n: int, no_estimate: float | None = None
) -> AtSize:
    """Predict the error's statistics at one n. Each is infinite where too many datasets have no estimate."""
    to_target = {name: size / math.sqrt(n) for name, size in law["sqrt_n_delta"].items()}
    errors: dict[str, Any] = dict(to_target)
    if offset.any():
        errors |= error_sizes(covariance / n, offset)
        errors |= {"to_target": to_target, "target_error": np.linalg.norm(offset)}
    if no_estimate is not None:
        errors["no_estimate"] = no_estimate
        errors |= {
            name: math.inf for name in to_target if QUANTILES.get(name, 1.0) > 1 - no_estimate
        }
    return cast(AtSize, errors)


def add_one_pass(record: GroupTheory, horizons: list[Horizon]) -> None:
    """Predict the end of the pass under its own schedule and average, one horizon for each n."""
    by_n = record["by_n"]
    sizes = np.array([entry["n"] for entry in by_n], dtype=float)
    averages, lasts = (
        [each.noise_covariance(each.settings.steps, averaged) for each in horizons]
        for averaged in (True, False)
    )
    for name, covariances in (("theta_bar", averages), ("theta_last", lasts)):
        slope = ROOT_N
        if len(sizes) > 1:
            ratio = np.trace(covariances[-1]) / np.trace(covariances[-2])
            slope = float(np.log(ratio) / np.log(sizes[-1] / sizes[-2])) / 2
        record["laws"][name] = scaled_law(covariances[-1] / sizes[-1] ** (2 * slope), slope)
    for entry, horizon, average, last in zip(by_n, horizons, averages, lasts, strict=True):
        offset = horizon.dynamics.offset
        left = horizon.remains
        entry.update(cast(AtSize, error_sizes(average, offset + left.average)))
        entry["last"] = error_sizes(last, offset + left.last)
        if offset.any():
            entry["to_target"] = error_sizes(average, left.average)
    record["notes"].append(
        "one pass has no limit: the limit law is that of a uniform average over the whole pass, and the "
        "errors by n are those of this schedule's final average, which `delta` exceeds. They leave out a "
        "bias of the order of eta over the batch, which fades slowly"
    )
