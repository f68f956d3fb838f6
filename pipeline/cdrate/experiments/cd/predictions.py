"""What theory says of each group of a CD study, before any run.

A record is filled in this order: the schedule, the theorem's assumptions and constants, the limit and
its law, the error at each n, and whether the runs will converge.
"""

import itertools
import math

import numpy as np

from cdrate.cd.theory.audit import audit
from cdrate.cd.theory.causes import ONLY_A_REFERENCE
from cdrate.cd.theory.existence import chances_of_no_estimate
from cdrate.cd.theory.forecast import SKIPPED, Forecasts, limit_key
from cdrate.cd.theory.laws import (
    add_one_pass,
    errors_at,
    exact_estimate_laws,
    limit_law_of_cd,
    why_unidentified,
)
from cdrate.cd.theory.records import GroupTheory
from cdrate.cd.theory.targets import NO_TARGET, is_biased
from cdrate.experiments.cd.design import Design
from cdrate.experiments.grid import rows_of
from cdrate.experiments.parametric.predictions import MAX_NAMES, Prediction, study_theory
from cdrate.foundation.errors import describe
from cdrate.foundation.streams import digest
from cdrate.foundation.wording import some_of
from cdrate.inference.drift import exact_table
from cdrate.store.attributes import Json
from cdrate.store.layout import Point

MAX_GROUPS = 256
AS_PLAIN_STEPS = (
    "momentum has the limit of plain CD. Theory takes its steps as plain ones of eta / (1 - decay), which "
    "holds once they are small: it does not cover the noise of the last iterate before then, and sees "
    "oscillation only where it follows the run step by step"
)
NOTABLE_CHANCE = 0.05
CONSTANTS_DRIFTS = 50  # their cost, in evaluations of the drift
SEARCH_POINTS = 100  # times that, over a ball


def predict(design: Design) -> Json:
    points = rows_of(design.axes, without=("n", "seed"))
    shared = Forecasts()
    first_points = itertools.islice(points, MAX_GROUPS)
    groups = [CdPrediction(design, shared, point).complete() for point in first_points]
    warnings = [] if design.population.has_long_pilots else design.population.warnings()
    if math.isinf(design.model.statistic_bound):
        warnings.append(
            "this family's phi is unbounded, which breaks (A1): the theorem does not cover it"
        )
    if next(points, None):
        warnings.append(f"theory is computed for the first {MAX_GROUPS} groups only")
    theory = study_theory(design.population, design.axes, groups, warnings)
    return {"gamma": design.theory.gamma, "beta": design.theory.beta} | theory


class CdPrediction(Prediction):
    def __init__(self, design: Design, shared: Forecasts, point: Point) -> None:
        self.shared = shared
        self.design = design
        self.algorithm = design.algorithm(point)
        self.truth = design.truths[point["truth"]]
        every = design.axis("n").labels
        self.smallest = design.settings(point | {"n": every[0]})
        self.largest = design.settings(point | {"n": every[-1]})
        follows_n = limit_key(self.smallest) != limit_key(self.largest)
        super().__init__(design.population, point, every, follows_n)
        self.by_size = self.add_runs(self.algorithm)
        if follows_n:
            self.note(
                "m or the kernel follows n: the constants, target and limit law are the largest n's"
            )

    def complete(self) -> GroupTheory:
        self._add_schedule()
        for add in (self._add_constants, self._add_predictions):
            try:
                with np.errstate(all="ignore"):
                    add()
            except Exception as error:  # a missing prediction must not stop the runs
                self.note(f"some predictions are missing ({describe(error)})")
        return self.record

    def _add_schedule(self) -> None:
        schedule, optimizer = self.largest.schedule, self.largest.optimizer
        formula = schedule.formula()
        if schedule != self.smallest.schedule:
            formula += f" at n = {self.sizes[-1]:,}"
        self.record["schedule"] = schedule.identity() | {"formula": formula}
        if self.algorithm.schedule is None:
            self.note(f"the automatic schedule is eta_t = {formula}")
        if optimizer.gain is None:
            self.note(f"{ONLY_A_REFERENCE}, and no horizon is predicted")
        elif not optimizer.is_plain:
            self.note(AS_PLAIN_STEPS)
        if self.key["init"] == "truth":
            self.note("runs that start at the truth and stop early flatter the error")

    def _affords_constants(self) -> bool:
        model = self.design.model
        entries = len(model.tables.states) * (4 * model.site_count + model.dimension)
        points = 1 if self.key["radius"] is None else SEARCH_POINTS
        return self.shared.exact_budget.affords(points * CONSTANTS_DRIFTS * 2e-9 * entries)

    def _add_constants(self) -> None:
        design, settings, radius = self.design, self.largest, self.key["radius"]
        constants = None
        if design.has_matrices(self.key["kernel"]):
            key = digest("constants", self.key["truth"], settings.kernel.identity(), radius)
            if design.theory.diagnose or self.shared.once(key, self._affords_constants):
                constants = design.constants(self.key | {"n": self.sizes[-1]})
            else:
                self.note(f"the theorem's constants were {SKIPPED}")
        is_misspecified = design.population.outside is not None
        self.record["assumptions"] = audit(settings, self.truth, radius, constants, is_misspecified)
        if constants is None:
            return
        self.record["constants"] = {
            "scope": "local" if radius is None else "numerical search",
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
        for entry in self.record["by_n"]:
            entry["b_nm"] = constants.b(entry["n"], self.by_size[entry["n"]].m, design.theory.gamma)

    def _add_predictions(self) -> None:
        settings = self.largest
        if not settings.boundary.contains(self.truth):
            self.record["obstacle"] = "theta* lies outside the boundary, so no run can reach it"
            self.warn(f"{self.record['obstacle']}; raise the radius")
        if self.design.population.has_long_pilots:
            self.note(f"the choice of a sampler, and so every prediction, was {SKIPPED}")
            return
        start = self.algorithm.start(settings.model, self.truth)
        if settings.model.latent and not start[settings.model.site_count :].any():
            self.warn('hidden units that start alike stay alike; use init = "default"')
        if self.add_hidden_units() and self._add_limit():
            self._add_horizons()

    def _add_limit(self) -> bool:
        """Add where the estimate goes as n grows, and its law. Return whether a horizon can be predicted."""
        record, settings, sampler = self.record, self.largest, self.sampler
        limit, why_inexact = self.shared.limit(sampler, settings)
        is_known = not why_inexact or not is_biased(settings.kernel, settings.method, sampler)
        target = limit.target if limit else self.truth
        record["target"] = target.tolist() if is_known and len(target) <= MAX_NAMES else None
        record["target_error"] = float(np.linalg.norm(target - self.truth)) if is_known else None
        if why_inexact == NO_TARGET:
            self.warn(f"{NO_TARGET}; use a smaller step of the kernel")
        if limit is None:
            self.note(f"{why_inexact}: no covariance or horizon is predicted")
            return False
        if why_inexact:
            self.note(
                f"{why_inexact}: no covariance is predicted, and the horizon is judged roughly, "
                "from a simulated sample"
            )
            return True
        record["sandwich"] = limit_law_of_cd(limit.sandwich, settings.method.is_one_pass)
        if not record["sandwich"]["identified"]:
            record["obstacle"] = why_unidentified(limit.sandwich, settings)
            self.warn(record["obstacle"])
            return False
        record["laws"] = dict(exact_estimate_laws(sampler))
        self._add_errors()
        return True

    def _add_errors(self) -> None:
        """Add the limit law's error at each n. It is infinite where too many datasets have no estimate."""
        chances = self._chances_of_no_estimate()
        for entry, (n, settings) in zip(self.record["by_n"], self.by_size.items(), strict=True):
            limit, why_inexact = self.shared.limit(self.sampler, settings)
            if limit is not None and not why_inexact:
                law = limit_law_of_cd(limit.sandwich, settings.method.is_one_pass)
                bias = limit.target - self.truth
                entry.update(errors_at(law, limit.sandwich.covariance, bias, n, chances.get(n)))
        notable = [
            f"{each:.0%} at n = {n:,}" for n, each in chances.items() if each >= NOTABLE_CHANCE
        ]
        if notable:
            self.warn(
                f"the chance that no estimate exists is about {some_of(notable, 4)}: `delta_limit` "
                "is then infinite; use larger n"
            )

    def _chances_of_no_estimate(self) -> dict[int, float]:
        settings = self.smallest
        always_ends = settings.method.is_one_pass or settings.boundary.projects
        has_a_table = exact_table(settings.model, settings.drift_kernel) is not None
        if always_ends or settings.model.latent or not has_a_table:
            return {}
        key = digest("existence", self.key["truth"], list(map(limit_key, self.by_size.values())))
        budget = self.shared.existence_budget
        chances = self.shared.once(
            key, lambda: chances_of_no_estimate(self.by_size, self.sampler, budget)
        )
        if len(chances) < len(self.by_size):
            self.note(
                "the chance that no estimate exists is too costly to find from "
                f"n = {self.sizes[len(chances)]:,} on"
            )
        return chances

    def _add_horizons(self) -> None:
        record, method = self.record, self.largest.method
        is_budgeted = self.design.axis("site_updates").shown
        horizons = self.add_convergence(self.shared, self.algorithm, self.by_size, is_budgeted)
        if not horizons:
            return
        last = horizons[max(horizons)]
        if (suggested := last.dynamics.suggested) is not None:
            record["suggested_schedule"] = suggested.identity() | {"formula": suggested.formula()}
        exact = [each for each in horizons.values() if each.dynamics.drift is not None]
        if len(exact) < len(self.sizes) and "sandwich" in record:
            self.note(f"the exact flow was {SKIPPED}: the horizon is judged roughly")
        if len(exact) == len(self.sizes) and method.is_one_pass:
            add_one_pass(record, exact)
        if method.keeps_chains:
            self.note("theory does not cover the lag of persistent chains")
        if near := [entry["n"] for entry in record["by_n"] if entry.get("q90", 0) > last.room]:
            self.note(
                f"up to n = {near[-1]:,} many limits meet the boundary, which the limit law does not cover"
            )
