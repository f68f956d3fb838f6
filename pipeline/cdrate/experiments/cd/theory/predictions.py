"""What theory says of each group of a study, before any run."""

import contextlib
import functools
import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from cdrate.experiments.cd.design import Design
from cdrate.experiments.cd.records import AtSize, GroupTheory, Theory
from cdrate.experiments.cd.run.settings import RunSettings
from cdrate.experiments.cd.theory.audit import audit
from cdrate.experiments.cd.theory.budget import Budget
from cdrate.experiments.cd.theory.drift import has_exact_drift, population_drift, why_no_exact_drift
from cdrate.experiments.cd.theory.existence import chances_of_no_estimate
from cdrate.experiments.cd.theory.horizon import Flow
from cdrate.experiments.cd.theory.laws import (
    add_one_pass,
    errors_at,
    exact_estimate_laws,
    limit_law,
    why_unidentified,
)
from cdrate.experiments.cd.theory.outlook import (
    MOST_RECURSIONS,
    SAMPLING_MARGIN,
    Dynamics,
    Horizon,
    clock_of,
)
from cdrate.experiments.cd.theory.response import LinearRun
from cdrate.experiments.cd.theory.sampled import sampled_sandwich, sampled_seconds
from cdrate.experiments.cd.theory.sandwich import Sandwich
from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.jsonsafe import json_safe
from cdrate.rates.curve import FEWEST_POINTS
from cdrate.rates.normal import GaussianNorm
from cdrate.store.layout import Point

MAX_GROUPS = 256
MAX_SIZES = 64
MAX_NAMES = 1000
FEW_SEEDS = 20
EXISTENCE_SECONDS = 4.0
SAMPLED_SECONDS = 8.0
NOTABLE_CHANCE = 0.05


def predict(design: Design) -> Theory:
    """One record for each combination of settings other than n and the seed."""
    axes = [axis for axis in design.axes if axis.name not in ("n", "seed")]
    names = [axis.name for axis in axes]
    combinations = itertools.product(*(axis.labels for axis in axes))
    points = (dict(zip(names, labels, strict=True)) for labels in combinations)
    predictor = Predictor(design)
    groups = [predictor.group(point) for point in itertools.islice(points, MAX_GROUPS)]
    warnings = _study_warnings(design, math.prod(map(len, axes)))
    for group in groups:
        label = " ".join(f"{axis.name}={group['key'][axis.name]}" for axis in axes if axis.shown)
        warnings += [f"{label}: {text}" for text in group["warnings"]]
    theory = {
        "gamma": design.theory.gamma,
        "beta": design.theory.beta,
        "parameters": design.model.param_names[:MAX_NAMES],
        "groups": groups,
        "warnings": warnings,
    }
    return json_safe(theory | design.population.for_losses())


def _study_warnings(design: Design, groups: int) -> list[str]:
    sizes = design.axis("n").labels
    warnings = design.population.warnings()
    if len(sizes) < FEWEST_POINTS or sizes[-1] < 100 * sizes[0]:
        warnings.append("a rate needs at least three values of n, over two decades or more")
    if len(design.axis("seed")) < FEW_SEEDS:
        warnings.append(f"fewer than {FEW_SEEDS} seeds give rough intervals")
    if math.isinf(design.model.statistic_bound):
        warnings.append(
            "this family's phi is unbounded, which breaks (A1): the theorem does not cover it"
        )
    if groups > MAX_GROUPS:
        warnings.append(f"theory is computed for the first {MAX_GROUPS} of {groups:,} groups only")
    return warnings


class Estimator(NamedTuple):
    """The settings that decide a group's limit."""

    truth: str
    kernel: str
    m: int
    method: str


class Predictor:
    def __init__(self, design: Design) -> None:
        self.design = design
        every = design.axis("n").labels
        spread = np.unique(np.linspace(0, len(every) - 1, MAX_SIZES).round().astype(int))
        self.sizes = [every[at] for at in spread]
        self.existence_budget = Budget(EXISTENCE_SECONDS)
        self.sampled_budget = Budget(SAMPLED_SECONDS)
        self.sandwiches: dict[Estimator, Sandwich | None] = {}
        self.chances: dict[Estimator, dict[int, float]] = {}
        self.dynamics: dict[tuple[Estimator, str], Dynamics] = {}
        self.exact_laws = functools.cache(partial(exact_estimate_laws, design.model))
        self.limit_law = functools.cache(limit_law)

    def group(self, point: Point) -> GroupTheory:
        design = self.design
        settings = design.settings(point | {"n": self.sizes[-1]})
        formula = settings.schedule.formula()
        record: GroupTheory = {
            "key": point,
            "schedule": settings.schedule.identity() | {"formula": formula},
            "by_n": [{"n": n} for n in self.sizes],
            "warnings": [],
            "notes": [],
        }
        if design.schedules[point["schedule"]] is None:
            record["notes"].append(f"the automatic schedule is eta_t = {formula}")
        if point["init"] == "truth":
            record["notes"].append("runs that start at the truth and stop early flatter the error")
        for add in (self._add_constants, self._add_predictions):
            try:
                with np.errstate(all="ignore"):
                    add(record, point, settings)
            except Exception as error:  # a missing prediction must not stop the runs
                record["notes"].append(f"some predictions are missing ({describe(error)})")
        return record

    def _add_constants(self, record: GroupTheory, point: Point, settings: RunSettings) -> None:
        design = self.design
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
            "a_m": constants.a(settings.m),
            "K_m": constants.K(settings.m),
            "K_direct": constants.K_direct(settings.m),
            "m_min": constants.least_m,
            "diameter": constants.diameter,
        }
        for entry in record["by_n"]:
            entry["b_nm"] = constants.b(entry["n"], settings.m, design.theory.gamma)

    def _add_predictions(self, record: GroupTheory, point: Point, settings: RunSettings) -> None:
        truth = self.design.truths[point["truth"]]
        if not settings.boundary.contains(truth):
            record["obstacle"] = "theta* lies outside the boundary, so no run can reach it"
            record["warnings"].append(f"{record['obstacle']}; raise the radius")
        inexact = why_no_exact_drift(settings.model, settings.kernel, settings.method)
        estimator = Estimator(*(point[name] for name in Estimator._fields))
        sandwich = self._sandwich(estimator, settings, exact=inexact is None)
        if inexact:
            if sandwich is None or sandwich.is_degenerate or sandwich.flat_direction is not None:
                record["notes"].append(f"{inexact}: no covariance or horizon is predicted")
                return
            record["notes"].append(
                f"{inexact}: no covariance is predicted, and the horizon is judged roughly, "
                "from a simulated sample"
            )
        else:
            assert sandwich is not None
            record["sandwich"] = self.limit_law(sandwich, settings.method == "online")
            if not record["sandwich"]["identified"]:
                record["obstacle"] = why_unidentified(sandwich, settings)
                record["warnings"].append(record["obstacle"])
                return
            record["laws"] = dict(self.exact_laws(tuple(truth)))
            self._add_sizes(record, estimator, settings)
        if "obstacle" not in record:
            self._add_outlook(record, point, self._dynamics(estimator, point, settings, sandwich))

    def _sandwich(
        self, estimator: Estimator, settings: RunSettings, exact: bool
    ) -> Sandwich | None:
        if estimator not in self.sandwiches:
            sampler = self.design.population.sampler(estimator.truth)
            how = (settings.kernel, settings.m, settings.method)
            found = None
            if exact:
                found = Sandwich.at(settings.model, *how, sampler.theta)
            elif self.sampled_budget.affords(sampled_seconds(settings, sampler)):
                found = sampled_sandwich(*how, sampler)
            self.sandwiches[estimator] = found
        return self.sandwiches[estimator]

    def _add_sizes(self, record: GroupTheory, estimator: Estimator, settings: RunSettings) -> None:
        """The limit law's error at each n; infinite where too many datasets have no estimate."""
        chances: dict[int, float] = {}
        is_bounded = settings.method == "online" or settings.boundary.projects
        if settings.model.enumerable and not is_bounded:
            if estimator not in self.chances:
                sampler = self.design.population.sampler(estimator.truth)
                self.chances[estimator] = chances_of_no_estimate(
                    settings, sampler, self.sizes, self.existence_budget
                )
            chances = self.chances[estimator]
            if len(chances) < len(self.sizes):
                record["notes"].append(
                    "the chance that no estimate exists is too costly to find from "
                    f"n = {self.sizes[len(chances)]:,} on"
                )
        for entry in record["by_n"]:
            entry.update(errors_at(record["sandwich"], entry["n"], chances.get(entry["n"])))
        notable = [
            f"{chance:.0%} at n = {n:,}"
            for n, chance in chances.items()
            if chance >= NOTABLE_CHANCE
        ]
        if notable:
            record["warnings"].append(
                f"the chance that no estimate exists is about {', '.join(notable[:4])}"
                f"{', and so on' if notable[4:] else ''}: `delta_limit` is then infinite; use larger n"
            )

    def _dynamics(
        self, estimator: Estimator, point: Point, settings: RunSettings, sandwich: Sandwich
    ) -> Dynamics:
        key = (estimator, point["init"])
        if key in self.dynamics:
            return self.dynamics[key]
        truth = self.design.truths[point["truth"]]
        start = self.design.population_start(point)
        median = GaussianNorm(sandwich.covariance).quantile(0.5)
        drift = suggested = None
        if has_exact_drift(settings.model, settings.kernel, settings.method):
            drift = population_drift(
                settings.model, settings.kernel, settings.m, settings.method, truth
            )
            with contextlib.suppress(InputError):
                suggested = self.design.chosen_schedule(point)
        linear = LinearRun(sandwich.jacobian)
        hopeful = sandwich if drift else sandwich.faster(SAMPLING_MARGIN)
        flow = Flow.integrate(drift, hopeful, start, truth, from_mle=point["init"] == "mle")
        self.dynamics[key] = Dynamics(
            sandwich, drift, flow, linear, median, start, truth, suggested
        )
        return self.dynamics[key]

    def _add_outlook(self, record: GroupTheory, point: Point, dynamics: Dynamics) -> None:
        by_size = {n: self.design.settings(point | {"n": n}) for n in self.sizes}
        by_steps = {settings.steps: settings for settings in by_size.values()}
        horizons = {
            steps: Horizon(
                settings, dynamics, clock_of(settings.schedule), len(by_steps) <= MOST_RECURSIONS
            )
            for steps, settings in by_steps.items()
        }
        for entry in record["by_n"]:
            entry.update(horizons[by_size[entry["n"]].steps].at(entry["n"]))
        if dynamics.suggested is not None:
            suggested = dynamics.suggested
            record["suggested_schedule"] = suggested.identity() | {"formula": suggested.formula()}
        longest = horizons[by_size[self.sizes[-1]].steps]
        if dynamics.drift is None:
            for entry in record["by_n"]:  # only the judgement is good enough to report
                del entry["floor"], entry["noise"], entry["log10_steps_needed"]
        elif point["method"] == "online":
            add_one_pass(record, [horizons[settings.steps] for settings in by_size.values()])
        record["warnings"] += _convergence_warnings(record["by_n"], point["method"])
        record["notes"] += _not_covered(record["by_n"], longest)


def _convergence_warnings(by_n: list[AtSize], method: str) -> list[str]:
    late = [entry for entry in by_n if not entry["converges"]]
    if not late or (method == "online" and by_n[-1]["converges"]):
        return []
    worst = late[-1]
    text = f"runs will not converge at {len(late)} of {len(by_n)} values of n"
    if method != "online" and math.inf > worst.get("floor", 0) > worst.get("median", math.inf):
        text += f" and `delta` will level off near {worst['floor']:.3g}"
    return [f"{text}, as {worst['remedy']}"]


def _not_covered(by_n: list[AtSize], horizon: Horizon) -> list[str]:
    notes = []
    if horizon.settings.method == "persistent":
        notes.append(
            "theory does not cover the lag of persistent chains, or their correlated noise"
        )
    near_the_edge = [entry["n"] for entry in by_n if entry.get("q90", 0) > horizon.room]
    if near_the_edge:
        notes.append(
            f"up to n = {near_the_edge[-1]:,} many limits meet the boundary, which the limit law does not cover"
        )
    return notes
