"""What theory says of each group of a study, before any run."""

import functools
import itertools
import math
from typing import cast

import numpy as np

from cdrate.experiments.cd.design import Design
from cdrate.experiments.cd.records import AtSize, GroupTheory, Theory
from cdrate.experiments.cd.run.settings import RunSettings
from cdrate.experiments.cd.schedules.contract import Schedule
from cdrate.experiments.cd.theory.audit import audit
from cdrate.experiments.cd.theory.drift import Drift, population_drift, why_no_exact_drift
from cdrate.experiments.cd.theory.horizon import Clock, Flow, floor_by_recursion
from cdrate.experiments.cd.theory.sandwich import GaussianNorm, Sandwich
from cdrate.foundation.errors import describe
from cdrate.foundation.jsonsafe import json_safe
from cdrate.foundation.wording import steps_text
from cdrate.rates.claim import CONVERGED_WITHIN
from cdrate.store.layout import Point

MAX_GROUPS = 256
MAX_SIZES = 64
MAX_RECURSION_SECONDS = 0.5
QUANTILES = {"q10": 0.1, "q25": 0.25, "median": 0.5, "q75": 0.75, "q90": 0.9}
MAX_NAMES = 1000
MAX_COVARIANCE_SIDE = 30


def predict(design: Design) -> Theory:
    """One record for each combination of settings other than n and the seed."""
    axes = [axis for axis in design.axes if axis.name not in ("n", "seed")]
    points = itertools.product(*([(axis.name, label) for label in axis.labels] for axis in axes))
    predictor = Predictor(design)
    groups = [predictor.group(dict(point)) for point in itertools.islice(points, MAX_GROUPS)]
    warnings = _study_warnings(design, math.prod(map(len, axes)))
    names = [axis.name for axis in axes if axis.shown]
    for group in groups:
        label = " ".join(f"{name}={group['key'][name]}" for name in names)
        warnings += [f"{label}: {text}" for text in group["warnings"]]
    shared = {
        "gamma": design.theory.gamma,
        "beta": design.theory.beta,
        "parameters": design.model.param_names[:MAX_NAMES],
    }
    return json_safe(shared | {"groups": groups, "warnings": warnings})


def _study_warnings(design: Design, groups: int) -> list[str]:
    sizes, warnings = design.axis("n").labels, []
    if len(sizes) < 3 or sizes[-1] < 100 * sizes[0]:
        warnings.append("a rate needs at least three values of n, over two decades or more")
    if len(design.axis("seed")) < 20:
        warnings.append("fewer than 20 seeds give rough intervals")
    if math.isinf(design.model.statistic_bound):
        warnings.append(
            "this family's phi is unbounded, which breaks (A1): the theorem does not cover it"
        )
    if groups > MAX_GROUPS:
        warnings.append(f"theory is computed for the first {MAX_GROUPS} of {groups:,} groups only")
    return warnings


class Predictor:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.limit_law = functools.cache(self._limit_law)
        self.flow = functools.cache(self._flow)
        self.clock = functools.cache(Clock)

    def group(self, point: Point) -> GroupTheory:
        design, every = self.design, self.design.axis("n").labels
        sizes = [
            every[at]
            for at in np.unique(np.linspace(0, len(every) - 1, MAX_SIZES).round().astype(int))
        ]
        settings = design.settings(point | {"n": sizes[-1]})
        record: GroupTheory = {
            "key": point,
            "schedule": settings.schedule.identity() | {"formula": settings.schedule.formula()},
            "by_n": [{"n": n} for n in sizes],
            "warnings": [],
            "notes": [],
        }
        if design.schedules[point["schedule"]] is None:
            record["notes"].append(
                f"the automatic schedule is eta_t = {settings.schedule.formula()}"
            )
        if not settings.boundary.contains(design.truths[point["truth"]]):
            record["warnings"].append(
                "theta* lies outside the boundary, so no run can reach it; raise the radius"
            )
        if point["init"] == "truth":
            record["notes"].append("runs that start at the truth and stop early flatter the error")
        try:
            with np.errstate(all="ignore"):
                self._add_constants(record, point, settings)
                self._add_limit_law(record, point)
        except Exception as error:  # a missing prediction must not stop the runs
            record["notes"].append(f"some predictions are missing ({describe(error)})")
        return record

    def _add_constants(self, record: GroupTheory, point: Point, settings: RunSettings) -> None:
        design, m = self.design, point["m"]
        constants = design.constants(point) if design.has_matrices(point["kernel"]) else None
        record["assumptions"] = audit(design, point, settings.schedule, constants)
        if constants is None:
            return
        record["constants"] = {
            "scope": "local" if point["radius"] is None else "numerical search",
            "C": constants.C,
            "lambda": constants.curvature,
            "L": constants.L,
            "zeta": constants.zeta,
            "alpha": constants.alpha,
            "a_m": constants.a(m),
            "K_m": constants.K(m),
            "m_min": constants.least_m,
            "diameter": constants.diameter,
        }
        for entry in record["by_n"]:
            entry["b_nm"] = constants.b(entry["n"], m, design.theory.gamma)

    def _limit_law(
        self, truth: str, kernel: str, m: int, method: str
    ) -> tuple[Sandwich, Drift, dict[str, float]]:
        design = self.design
        arguments = design.model, design.kernels[kernel], m, method, design.truths[truth]
        sandwich = Sandwich.at(*arguments)
        norm = GaussianNorm(sandwich.covariance)
        scaled = {name: norm.quantile(level) for name, level in QUANTILES.items()}
        return (
            sandwich,
            population_drift(*arguments),
            scaled | {"mean": norm.mean(), "rms": norm.rms},
        )

    def _flow(self, truth: str, kernel: str, m: int, method: str, init: str) -> Flow:
        sandwich, drift, _ = self.limit_law(truth, kernel, m, method)
        start = self.design.population_start({"truth": truth, "init": init})
        return Flow.integrate(drift, sandwich, start, self.design.truths[truth], init == "mle")

    def _add_limit_law(self, record: GroupTheory, point: Point) -> None:
        obstacle = why_no_exact_drift(
            self.design.model, self.design.kernels[point["kernel"]], point["method"]
        )
        if obstacle:
            record["notes"].append(f"{obstacle}: no covariance or horizon is predicted")
            return
        if point["method"] == "online":
            record["notes"].append(
                "online CD has no limit, so no covariance or horizon is predicted"
            )
            return
        key = [point[name] for name in ("truth", "kernel", "m", "method")]
        sandwich, drift, scaled = self.limit_law(*key)
        record["sandwich"] = {
            "trace": np.trace(sandwich.covariance),
            "trace_inverse_fisher": np.trace(sandwich.mle_covariance),
            "efficiency": np.trace(sandwich.mle_covariance) / np.trace(sandwich.covariance),
            "covariance": sandwich.covariance.tolist()
            if len(sandwich.rates) <= MAX_COVARIANCE_SIDE
            else None,
            "variances": sandwich.covariance.diagonal().tolist(),
            "drift_rates": sandwich.rates.tolist(),
            "sqrt_n_delta": scaled,
        }
        for entry in record["by_n"]:
            entry.update(
                cast(
                    AtSize, {name: value / math.sqrt(entry["n"]) for name, value in scaled.items()}
                )
            )
        self._add_horizon(record, point, sandwich, drift, self.flow(*key, point["init"]))

    def _add_horizon(
        self, record: GroupTheory, point: Point, sandwich: Sandwich, drift: Drift, flow: Flow
    ) -> None:
        design, floors = self.design, {}
        suggested = design.chosen_schedule(point)
        for entry in record["by_n"]:
            settings = design.settings(point | {"n": entry["n"]})
            if settings.steps not in floors:
                floors[settings.steps] = self._floor(point, settings, drift, flow)
            floor, bias, unfinished = floors[settings.steps]
            tau = flow.time_needed(entry["median"])
            entry |= {
                "steps": settings.steps,
                "floor": floor,
                "converges": math.hypot(bias / entry["median"], unfinished) <= CONVERGED_WITHIN,
                "log10_steps_needed": self.clock(settings.schedule).log10_steps(tau),
                "log10_steps_suggested": self.clock(suggested).log10_steps(tau),
            }
        record["suggested_schedule"] = suggested.identity() | {"formula": suggested.formula()}
        record["warnings"] += _horizon_warnings(
            record["by_n"], settings, suggested, sandwich.rates[-1]
        )

    def _floor(
        self, point: Point, settings: RunSettings, drift: Drift, flow: Flow
    ) -> tuple[float, float, float]:
        model = self.design.model
        floor, bias, unfinished = flow.at_horizon(settings, self.clock(settings.schedule))
        states = model.state_count or 1
        seconds = 1e-5 + 2e-9 * states * (model.site_count * (settings.m + 3) + model.dimension)
        if settings.steps * seconds <= MAX_RECURSION_SECONDS and point["steps_power"] == 0:
            start, truth = self.design.population_start(point), self.design.truths[point["truth"]]
            floor, bias = floor_by_recursion(drift, settings, start, truth)
        return floor, bias, unfinished


def _horizon_warnings(
    by_n: list[AtSize], settings: RunSettings, suggested: Schedule, fastest: float
) -> list[str]:
    warnings, late = [], [entry for entry in by_n if not entry["converges"]]
    if settings.schedule.rate(settings.first_averaged) * fastest > 2 and settings.burn_in:
        warnings.append(
            f"the step at the burn-in is above {2 / fastest:.2g}, the largest stable one"
        )
    if late:
        worst, parameters = late[-1], suggested.model_dump()
        floor = (
            f" and `delta` will level off near {worst['floor']:.3g}"
            if worst["floor"] > worst["median"]
            else ""
        )
        warnings.append(
            f"runs will not converge at {len(late)} of {len(by_n)} values of n{floor}: at n = {worst['n']:,} this "
            f"schedule needs a burn-in of {steps_text(worst['log10_steps_needed'])} steps, and "
            f"{{ eta0 = {parameters['eta0']:g}, offset = {parameters['offset']:g} }} needs "
            f"{steps_text(worst['log10_steps_suggested'])}"
        )
    return warnings
