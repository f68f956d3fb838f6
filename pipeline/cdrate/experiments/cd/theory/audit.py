"""Assumptions (A1) to (A6) and the condition on m, checked one by one. `holds` is None where it is unknown."""

import math
from typing import Any

import numpy as np

from cdrate.experiments.cd.design import Design
from cdrate.experiments.cd.run.boundary import Boundary
from cdrate.experiments.cd.schedules.contract import Schedule
from cdrate.experiments.cd.theory.constants import Constants
from cdrate.families.custom import CustomModel
from cdrate.families.gaussian import GaussianMean
from cdrate.foundation.errors import InputError
from cdrate.kernels.sites import SiteKernel
from cdrate.store.layout import Point

Finding = tuple[bool | None, str]
UNKNOWN = "the model has too many states to enumerate"


def audit(design: Design, point: Point, schedule: Schedule, constants: Constants | None) -> list[dict[str, Any]]:
    findings = {
        "A1": _bounded(design),
        "A2": _compact(design, point),
        "A3": _independent(design, constants),
        "A4": _lipschitz(design, point, constants),
        "A5": _gap(design, point, constants),
        "A6": _annealed(schedule),
        "m": _enough_transitions(point, constants),
    }
    if point["method"] != "cd" or point["averaging"] != "weighted":
        findings["algorithm"] = False, "the theorem is about full-batch CD with the eta-weighted average"
    elif point["boundary"] != "freeze":
        findings["algorithm"] = False, 'the theorem is about rule (11), which is boundary = "freeze"'
    else:
        findings["algorithm"] = True, "full-batch CD with rule (11) and the eta-weighted average"
    return [{"assumption": name, "holds": holds, "detail": detail} for name, (holds, detail) in findings.items()]


def _bounded(design: Design) -> Finding:
    bound = design.model.statistic_bound
    if math.isinf(bound):
        return False, "phi is unbounded, so the theorem does not cover this family"
    return True, "there are finitely many states" if math.isnan(bound) else f"|phi_j| <= C = {bound:g}"


def _compact(design: Design, point: Point) -> Finding:
    if point["radius"] is None:
        return False, "no radius is set, so Theta is not compact; the constants are local values at theta*"
    ball = Boundary.of(design.model, "project", point["radius"])
    norm = math.sqrt(ball.weights @ design.truths[point["truth"]] ** 2)
    inside = norm < ball.radius
    return (
        inside,
        f"theta* has norm {norm:.4g}, {'inside' if inside else 'not inside'} the radius {ball.radius:g}",
    )


def _independent(design: Design, constants: Constants | None) -> Finding:
    if constants:
        return True, f"the statistics are linearly independent; lambda = {constants.curvature:.4g}"
    probed = " on the states probed" if isinstance(design.model, CustomModel) else ""
    return True, f"the statistics are linearly independent{probed}"


def _lipschitz(design: Design, point: Point, constants: Constants | None) -> Finding:
    if constants and math.isfinite(constants.zeta):
        return True, f"zeta = {constants.zeta:.4g} serves"
    if isinstance(design.kernels[point["kernel"]], SiteKernel):
        return True, "the kernel's probabilities are Lipschitz in theta"
    return None, "the kernel's matrix is too large to differentiate"


def _gap(design: Design, point: Point, constants: Constants | None) -> Finding:
    if constants:
        if constants.alpha < 1:
            return True, f"alpha = {constants.alpha:.5g}"
        return (
            False,
            "alpha = 1: the kernel is periodic or does not mix (as Metropolis on binary sites at theta = 0)",
        )
    if isinstance(design.model, GaussianMean):
        return True, "Gibbs sampling of a Gaussian has the same spectral gap at every theta"
    if point["kernel"] == "metropolis":
        if point["radius"] is not None and not isinstance(design.model, CustomModel) and design.model.family != "potts":
            return False, "Theta holds theta = 0, where Metropolis on binary sites is periodic"
        return None, UNKNOWN
    return True, f"Gibbs sampling with positive conditionals has a gap, of unknown size: {UNKNOWN}"


def _annealed(schedule: Schedule) -> Finding:
    formula = f"eta_t = {schedule.formula()}"
    if schedule.meets_a6 is None:
        try:
            with np.errstate(all="ignore"):
                power = np.log(np.divide(schedule.rate(1e6), schedule.rate(1e9))) / math.log(1e3)
        except InputError:
            return None, "a function's limit cannot be checked"
        return (
            None,
            f"a function's limit cannot be checked; it falls like t^-{power:.2f}, and (1/2, 1] would do",
        )
    if schedule.meets_a6:
        return True, formula
    if schedule.robbins_monro:
        return False, f"{formula} has an infinite sum, but one that grows slower than sqrt(log t)"
    with np.errstate(all="ignore"):
        summable = schedule.rate(1e100) * 1e100 < schedule.rate(1e50) * 1e50 or schedule.rate(1e50) == 0
    return False, f"{formula} has {'a finite sum' if summable else 'an infinite sum of squares'}"


def _enough_transitions(point: Point, constants: Constants | None) -> Finding:
    if constants is None:
        return None, "a_m needs an enumerable model"
    least = constants.least_m
    needed = "no m is covered" if least is None else f"the theorem covers m >= {least}"
    return constants.a(point["m"]) > 0, f"a_m = {constants.a(point['m']):.4g} must be positive: {needed}"
