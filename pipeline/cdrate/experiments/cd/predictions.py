"""What theory says of each group of a study, before any run."""

import contextlib
import functools
import itertools
import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cdrate.cd.methods import LearningMethod
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.theory.audit import audit
from cdrate.cd.theory.budget import Budget
from cdrate.cd.theory.causes import ONLY_A_REFERENCE, noise_keeps_pace
from cdrate.cd.theory.existence import chances_of_no_estimate
from cdrate.cd.theory.laws import (
    add_one_pass,
    errors_at,
    exact_estimate_laws,
    limit_law,
    why_unidentified,
)
from cdrate.cd.theory.outlook import (
    MAX_RECURSION_SECONDS,
    MOST_RECURSIONS,
    Dynamics,
    Horizon,
    clock_of,
    drift_seconds,
    recursion_seconds,
)
from cdrate.cd.theory.records import AtSize, GroupTheory, Theory
from cdrate.cd.theory.sampled import is_unidentified, sampled_sandwich, sampled_seconds
from cdrate.cd.theory.targets import NO_TARGET, PopulationLimit, is_biased, population_limit
from cdrate.experiments.cd.design import Design
from cdrate.experiments.grid import grid_warnings
from cdrate.experiments.parametric.theory import LOCAL_ESTIMATES, MAX_NAMES, UNIDENTIFIED
from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.jsonsafe import json_safe
from cdrate.foundation.streams import digest
from cdrate.inference.drift import exact_table
from cdrate.kernels import MarkovKernel
from cdrate.store.layout import Point

MAX_GROUPS = 256
MAX_SIZES = 64
MAX_FOLLOWING_SIZES = 16  # where each needs a theory of its own
EXISTENCE_SECONDS = 4.0
SAMPLED_SECONDS = 8.0
EXACT_SECONDS = 6.0  # for constants and limit laws
PATH_SECONDS = 6.0  # for following runs at n = infinity
# What each part costs, in evaluations of the drift.
CONSTANTS_DRIFTS = 50
SEARCH_POINTS = 100  # times that, over a ball
LIMIT_DRIFTS_A_PARAMETER = 0.25
FLOW_DRIFTS = 400
SKIPPED = "skipped, to keep theory to its time budget"
AS_PLAIN_STEPS = (
    "momentum has the limit of plain CD. Theory takes its steps as plain ones of eta / (1 - decay), which "
    "holds once they are small: it does not cover the noise of the last iterate before then, and sees "
    "oscillation only where it follows the run step by step"
)
NOTABLE_CHANCE = 0.05
BySize = dict[int, RunSettings]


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
    if any(SKIPPED in note for group in groups for note in group["notes"]):
        warnings.append(f"some predictions were {SKIPPED}; `cdrate theory` says which")
    theory = {
        "gamma": design.theory.gamma,
        "beta": design.theory.beta,
        "parameters": design.model.param_names[:MAX_NAMES],
        "groups": groups,
        "warnings": warnings,
    }
    return json_safe(theory | design.population.for_losses())


def _study_warnings(design: Design, groups: int) -> list[str]:
    warnings = [] if design.population.has_long_pilots else design.population.warnings()
    warnings += grid_warnings(design.axis("n").labels, len(design.axis("seed")))
    if math.isinf(design.model.statistic_bound):
        warnings.append(
            "this family's phi is unbounded, which breaks (A1): the theorem does not cover it"
        )
    if groups > MAX_GROUPS:
        warnings.append(f"theory is computed for the first {MAX_GROUPS} of {groups:,} groups only")
    return warnings


class LimitSettings(NamedTuple):
    """The settings that decide a limit, by value."""

    truth: str
    kernel: MarkovKernel
    m: int
    method: LearningMethod

    @property
    def key(self) -> str:
        return digest(self.truth, self.kernel.identity(), self.m, self.method.identity())


class Predictor:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.existence_budget = Budget(EXISTENCE_SECONDS)
        self.sampled_budget = Budget(SAMPLED_SECONDS)
        self.exact_budget = Budget(EXACT_SECONDS)
        self.path_budget = Budget(PATH_SECONDS)
        self.affordable_constants: dict[str, bool] = {}
        self.limits: dict[str, tuple[PopulationLimit | None, str]] = {}
        self.chances: dict[str, dict[int, float]] = {}
        self.dynamics: dict[tuple[str, str, float], Dynamics] = {}
        self.exact_laws = functools.cache(partial(exact_estimate_laws, design.model))
        self.is_unidentified = functools.cache(is_unidentified)
        self.limit_law = functools.cache(limit_law)

    def group(self, point: Point) -> GroupTheory:
        design = self.design
        every = design.axis("n").labels
        ends = [design.settings(point | {"n": n}) for n in (every[0], every[-1])]
        follows_n = len({_estimator(point, settings).key for settings in ends}) > 1
        most = MAX_FOLLOWING_SIZES if follows_n else MAX_SIZES
        spread = np.unique(np.linspace(0, len(every) - 1, most).round().astype(int))
        by_size = {every[at]: design.settings(point | {"n": every[at]}) for at in spread}
        schedule = ends[-1].schedule
        formula = schedule.formula()
        if schedule != ends[0].schedule:
            formula += f" at n = {every[-1]:,}"
        record: GroupTheory = {
            "key": point,
            "schedule": schedule.identity() | {"formula": formula},
            "by_n": [{"n": n} for n in by_size],
            "warnings": [],
            "notes": [],
        }
        if follows_n:
            record["follows_n"] = True
            record["notes"].append(
                "m or the kernel follows n: the constants, target and limit law are the largest n's"
            )
        if design.schedules[point["schedule"]] is None:
            record["notes"].append(f"the automatic schedule is eta_t = {formula}")
        optimizer = ends[-1].optimizer
        if optimizer.gain is None:
            record["notes"].append(f"{ONLY_A_REFERENCE}, and no horizon is predicted")
        elif not optimizer.is_plain:
            record["notes"].append(AS_PLAIN_STEPS)
        is_covered = optimizer.gain is not None and ends[-1].method.has_known_drift
        if design.schedules[point["schedule"]] is None and not is_covered:
            record["notes"].append("that schedule suits plain CD, and may not suit this algorithm")
        if point["init"] == "truth":
            record["notes"].append("runs that start at the truth and stop early flatter the error")
        for add in (self._add_constants, self._add_predictions):
            try:
                with np.errstate(all="ignore"):
                    add(record, point, by_size)
            except Exception as error:  # a missing prediction must not stop the runs
                record["notes"].append(f"some predictions are missing ({describe(error)})")
        return record

    def _add_constants(self, record: GroupTheory, point: Point, by_size: BySize) -> None:
        design = self.design
        largest = max(by_size)
        settings = by_size[largest]
        constants = None
        if design.has_matrices(point["kernel"]):
            if design.theory.diagnose or self._affords_constants(point, settings):
                constants = design.constants(point | {"n": largest})
            else:
                record["notes"].append(f"the theorem's constants were {SKIPPED}")
        record["assumptions"] = audit(
            settings,
            design.truths[point["truth"]],
            point["radius"],
            constants,
            design.population.outside is not None,
        )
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
            entry["b_nm"] = constants.b(entry["n"], by_size[entry["n"]].m, design.theory.gamma)

    def _affords_constants(self, point: Point, settings: RunSettings) -> bool:
        key = digest(point["truth"], settings.kernel.identity(), point["radius"])
        if key not in self.affordable_constants:
            model = settings.model
            entries = len(model.tables.states) * (
                4 * model.site_count + model.dimension
            )  # never lumped
            points = 1 if point["radius"] is None else SEARCH_POINTS
            seconds = points * CONSTANTS_DRIFTS * 2e-9 * entries
            self.affordable_constants[key] = self.exact_budget.affords(seconds)
        return self.affordable_constants[key]

    def _add_predictions(self, record: GroupTheory, point: Point, by_size: BySize) -> None:
        settings = by_size[max(by_size)]
        if not settings.boundary.contains(self.design.truths[point["truth"]]):
            record["obstacle"] = "theta* lies outside the boundary, so no run can reach it"
            record["warnings"].append(f"{record['obstacle']}; raise the radius")
        if self.design.population.has_long_pilots:
            record["notes"].append(
                f"the choice of a sampler, and so every prediction, was {SKIPPED}"
            )
            return
        sampler = self.design.population.sampler(point["truth"])
        if settings.model.latent:
            record["notes"].append(LOCAL_ESTIMATES)
            if not self.design.population_start(point)[settings.model.site_count :].any():
                record["warnings"].append(
                    'hidden units that start alike stay alike; use init = "default"'
                )
            if self.is_unidentified(sampler):
                record["unidentified"] = UNIDENTIFIED
                record["warnings"].append(UNIDENTIFIED)
                return
        limit, inexact = self._limit(point, settings)
        is_known = not inexact or not is_biased(settings.kernel, settings.method, sampler)
        target = limit.target if limit else sampler.theta
        record["target"] = target.tolist() if is_known and len(target) <= MAX_NAMES else None
        record["target_error"] = float(np.linalg.norm(target - sampler.theta)) if is_known else None
        if inexact == NO_TARGET:
            record["warnings"].append(f"{NO_TARGET}; use a smaller step of the kernel")
        if limit is None:
            record["notes"].append(f"{inexact}: no covariance or horizon is predicted")
            return
        if inexact:
            record["notes"].append(
                f"{inexact}: no covariance is predicted, and the horizon is judged roughly, "
                "from a simulated sample"
            )
        else:
            record["sandwich"] = self.limit_law(limit.sandwich, settings.method.is_one_pass)
            if not record["sandwich"]["identified"]:
                record["obstacle"] = why_unidentified(limit.sandwich, settings)
                record["warnings"].append(record["obstacle"])
                return
            record["laws"] = (
                {} if sampler.is_outside else dict(self.exact_laws(tuple(sampler.theta)))
            )
            self._add_sizes(record, point, by_size)
        if settings.model.latent and point["init"] not in ("truth", "mle"):
            record["notes"].append(
                "no horizon is predicted, as it depends on the basin that a run reaches"
            )
        elif "obstacle" not in record and settings.optimizer.gain is not None:
            self._add_outlook(record, point, by_size)

    def _limit(self, point: Point, settings: RunSettings) -> tuple[PopulationLimit | None, str]:
        """And why it is not exact, if it is not: it is then sampled, or missing."""
        estimator = _estimator(point, settings)
        if estimator.key not in self.limits:
            sampler = self.design.population.sampler(estimator.truth)
            how = (estimator.kernel, estimator.m, estimator.method, sampler)
            exact: PopulationLimit | str = f"the limit law was {SKIPPED}"
            drifts = LIMIT_DRIFTS_A_PARAMETER * settings.model.dimension
            if self.exact_budget.affords(drifts * drift_seconds(settings)):
                exact = population_limit(*how)
            if isinstance(exact, PopulationLimit):
                self.limits[estimator.key] = (exact, "")
            else:
                rough = None
                unbiased = not is_biased(estimator.kernel, estimator.method, sampler)
                if unbiased and self.sampled_budget.affords(sampled_seconds(settings, sampler)):
                    sandwich = sampled_sandwich(*how)
                    if not sandwich.is_degenerate and sandwich.flat_direction is None:
                        rough = PopulationLimit(sampler.theta, sandwich, None)
                self.limits[estimator.key] = (rough, exact)
        return self.limits[estimator.key]

    def _chances(self, record: GroupTheory, point: Point, by_size: BySize) -> dict[int, float]:
        settings = by_size[min(by_size)]
        if (
            exact_table(settings.model, settings.drift_kernel) is None
            or settings.model.latent
            or settings.method.is_one_pass
            or settings.boundary.projects
        ):
            return {}
        key = digest([_estimator(point, each).key for each in by_size.values()])
        if key not in self.chances:
            sampler = self.design.population.sampler(point["truth"])
            self.chances[key] = chances_of_no_estimate(by_size, sampler, self.existence_budget)
        chances = self.chances[key]
        if len(chances) < len(by_size):
            record["notes"].append(
                "the chance that no estimate exists is too costly to find from "
                f"n = {list(by_size)[len(chances)]:,} on"
            )
        return chances

    def _add_sizes(self, record: GroupTheory, point: Point, by_size: BySize) -> None:
        """The limit law's error at each n; infinite where too many datasets have no estimate."""
        chances = self._chances(record, point, by_size)
        truth = self.design.truths[point["truth"]]
        for entry in record["by_n"]:
            n = entry["n"]
            limit, inexact = self._limit(point, by_size[n])
            if limit is not None and not inexact:
                law = self.limit_law(limit.sandwich, by_size[n].method.is_one_pass)
                entry.update(
                    errors_at(law, limit.sandwich, limit.target - truth, n, chances.get(n))
                )
        notable = [
            f"{chance:.0%} at n = {n:,}"
            for n, chance in chances.items()
            if chance >= NOTABLE_CHANCE
        ]
        if notable:
            listed = ", ".join([*notable[:4], "and so on"] if notable[4:] else notable)
            record["warnings"].append(
                f"the chance that no estimate exists is about {listed}: `delta_limit` is then "
                "infinite; use larger n"
            )

    def _dynamics(self, point: Point, n: int, settings: RunSettings) -> Dynamics | None:
        limit, _ = self._limit(point, settings)
        if limit is None or limit.sandwich.flat_direction is not None:
            return None
        key = (_estimator(point, settings).key, point["init"], settings.gain)
        if key not in self.dynamics:
            suggested = None
            seconds = FLOW_DRIFTS * drift_seconds(settings)
            if settings.model.finite and not self.path_budget.affords(seconds):
                limit = replace(limit, drift=None)
            if limit.drift is not None:
                with contextlib.suppress(InputError):
                    suggested = self.design.chosen_schedule(point | {"n": n})
            truth = self.design.truths[point["truth"]]
            start = self.design.population_start(point)
            # One pass has no limit near the MLE: it must forget that start like any other.
            from_mle = point["init"] == "mle" and not settings.method.is_one_pass
            self.dynamics[key] = Dynamics.of(limit, truth, start, from_mle, suggested)
        return self.dynamics[key]

    def _add_outlook(self, record: GroupTheory, point: Point, by_size: BySize) -> None:
        dynamics = {n: self._dynamics(point, n, settings) for n, settings in by_size.items()}
        keys = {
            n: (each.steps, each.batch, each.schedule, dynamics[n]) for n, each in by_size.items()
        }
        recursions = {keys[n]: recursion_seconds(each) for n, each in by_size.items()}
        may_recur = len(recursions) <= MOST_RECURSIONS
        seconds = sum(each for each in recursions.values() if each <= MAX_RECURSION_SECONDS)
        if may_recur and not self.path_budget.affords(seconds):
            may_recur = False
            record["notes"].append(
                f"following the run step by step, which sees overshoots, was {SKIPPED}"
            )
        horizons = {}
        for n, shared in dynamics.items():
            if shared is not None:
                horizons[keys[n]] = Horizon(
                    by_size[n], shared, clock_of(by_size[n].schedule, by_size[n].gain), may_recur
                )
        judged = [entry for entry in record["by_n"] if dynamics[entry["n"]] is not None]
        in_order = [horizons[keys[entry["n"]]] for entry in judged]
        noises = [
            AtSize(n=entry["n"], noise=horizon.noise(entry["n"]))
            for entry, horizon in zip(judged, in_order, strict=True)
            if horizon.dynamics.drift is not None
        ]
        keeps_pace = in_order[-1].settings.method.resamples and noise_keeps_pace(noises)
        for entry, horizon in zip(judged, in_order, strict=True):
            entry.update(horizon.at(entry["n"], tolerates_noise=keeps_pace))
            if horizon.dynamics.drift is None:  # only the judgement is good enough to report
                del entry["floor"], entry["noise"], entry["log10_steps_needed"]
        suggested = in_order[-1].dynamics.suggested
        if suggested is not None:
            record["suggested_schedule"] = suggested.identity() | {"formula": suggested.formula()}
        is_exact = all(each is not None and each.drift is not None for each in dynamics.values())
        if "sandwich" in record and not is_exact:
            record["notes"].append(f"the exact flow was {SKIPPED}: the horizon is judged roughly")
        method = in_order[-1].settings.method
        if method.is_one_pass and is_exact:
            add_one_pass(record, in_order)
        record["warnings"] += _convergence_warnings(judged, method)
        record["notes"] += _not_covered(judged, in_order[-1])


def _estimator(point: Point, settings: RunSettings) -> LimitSettings:
    return LimitSettings(point["truth"], settings.kernel, settings.m, settings.method)


def _convergence_warnings(by_n: list[AtSize], method: LearningMethod) -> list[str]:
    late = [entry for entry in by_n if not entry["converges"]]
    if not late or (method.is_one_pass and by_n[-1]["converges"]):
        return []
    worst = late[-1]
    text = f"runs will not converge at {len(late)} of {len(by_n)} values of n"
    if not method.is_one_pass and math.inf > worst.get("floor", 0) > worst.get("median", math.inf):
        text += f" and `delta` will level off near {worst['floor']:.3g}"
    return [f"{text}, as {worst['remedy']}"]


def _not_covered(by_n: list[AtSize], horizon: Horizon) -> list[str]:
    notes = []
    if horizon.settings.method.keeps_chains:
        notes.append(
            "theory does not cover the lag of persistent chains, or their correlated noise"
        )
    near_the_edge = [entry["n"] for entry in by_n if entry.get("q90", 0) > horizon.room]
    if near_the_edge:
        notes.append(
            f"up to n = {near_the_edge[-1]:,} many limits meet the boundary, which the limit law does not cover"
        )
    return notes
