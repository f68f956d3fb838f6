"""Assumptions (A1) to (A6) and the condition on m, checked one by one. `holds` is None where it is unknown."""

import math

import numpy as np

from cdrate.cd.run.boundary import Boundary
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.schedules.contract import Schedule
from cdrate.cd.theory.constants import Constants
from cdrate.cd.theory.records import Assumption
from cdrate.families import FamilyModel
from cdrate.families.contract import INDEPENDENT
from cdrate.foundation.arrays import Floats
from cdrate.inference.drift import linear_form
from cdrate.kernels import Judgement, MarkovKernel


def audit(
    settings: RunSettings,
    truth: Floats,
    radius: float | None,
    constants: Constants | None,
    is_outside: bool,
) -> list[Assumption]:
    """Check a run against each condition of Theorem 2.1. `is_outside` says that the model is wrong."""
    model = settings.model
    if model.latent:
        detail = "the theorem is about exponential families, and does not cover hidden units"
        return [{"assumption": "family", "holds": False, "detail": detail}]
    findings = {
        "A1": _bounded(model),
        "A2": _compact(model, truth, radius),
        "A3": _independent(model, constants),
        "A4": _lipschitz(model, settings.kernel, constants),
        "A5": _gap(constants) if constants else settings.kernel.gap(model, radius is not None),
        "A6": _annealed(settings.schedule),
        "m": _enough_transitions(model, settings.m, constants),
        "algorithm": _algorithm(settings),
    }
    if not settings.kernel.keeps_the_law:
        findings["invariance"] = (
            False,
            f"{settings.kernel.label.partition('(')[0]} does not leave the model's law invariant, so CD "
            "is biased at every n",
        )
    if is_outside:
        findings["model"] = (
            False,
            "the data come from outside the model; theta* is its closest point",
        )
    return [
        {"assumption": name, "holds": holds, "detail": detail}
        for name, (holds, detail) in findings.items()
    ]


def _algorithm(settings: RunSettings) -> Judgement:
    if not (settings.method.is_in_the_theorem and settings.weighted):
        return False, "the theorem is about full-batch CD with the eta-weighted average"
    if not settings.optimizer.is_plain:
        return False, "the theorem is about plain steps, theta + eta g"
    if not settings.boundary.reach > 0:
        return False, 'the theorem is about rule (11), which is boundary = "freeze"'
    return True, "full-batch CD with rule (11) and the eta-weighted average"


def _bounded(model: FamilyModel) -> Judgement:
    bound = model.statistic_bound
    if math.isinf(bound):
        return False, "phi is unbounded, so the theorem does not cover this family"
    if math.isfinite(bound):
        return True, f"|phi_j| <= C = {bound:g}"
    if model.finite:
        return True, "there are finitely many states"
    return None, "the family gives no bound on phi"


def _compact(model: FamilyModel, truth: Floats, radius: float | None) -> Judgement:
    if radius is None:
        return (
            False,
            "no radius is set, so Theta is not compact; the constants are local values at theta*",
        )
    ball = Boundary.of(model, "project", radius)
    norm = math.sqrt(ball.weights @ truth**2)
    inside = norm < ball.radius
    return (
        inside,
        f"theta* has norm {norm:.4g}, {'inside' if inside else 'not inside'} the radius {ball.radius:g}",
    )


def _independent(model: FamilyModel, constants: Constants | None) -> Judgement:
    if model.independence is None:
        return None, "the family does not say whether its statistics are linearly independent"
    if constants:
        return True, f"{INDEPENDENT}; lambda = {constants.curvature:.4g}"
    return True, model.independence


def _lipschitz(model: FamilyModel, kernel: MarkovKernel, constants: Constants | None) -> Judgement:
    is_linear = linear_form(model, None) is not None
    if constants and math.isfinite(constants.zeta):
        return True, f"zeta = {constants.zeta:.4g} serves"
    if kernel.scan is not None and (model.finite or is_linear):
        return True, "the kernel's probabilities are Lipschitz in theta"
    if kernel.proposal is not None and model.continuous and math.isfinite(model.statistic_bound):
        return True, "on a bounded set, the proposal's density is Lipschitz in theta"
    if kernel.proposal is not None and math.isinf(model.statistic_bound):
        if kernel.proposal.follows_gradient and not is_linear:
            return (
                False,
                "a change of theta moves a proposal in proportion to x, so no one zeta serves",
            )
        return None, "on unbounded sites it depends on the law's tails"
    if constants:
        return None, "the kernel's matrix is too large to differentiate"
    return None, "there is no matrix of the kernel to differentiate"


def _gap(constants: Constants) -> Judgement:
    if constants.alpha < 1:
        return True, f"alpha = {constants.alpha:.5g}"
    return (
        False,
        "alpha = 1: the kernel is periodic or does not mix (as Metropolis on binary sites at theta = 0)",
    )


def _annealed(schedule: Schedule) -> Judgement:
    formula = f"eta_t = {schedule.formula()}"
    if schedule.meets_a6 is None:
        return None, "a function's limit cannot be checked; t^-p with p in (1/2, 1] would do"
    if schedule.meets_a6:
        return True, formula
    if schedule.robbins_monro:
        return False, f"{formula} has an infinite sum, but one that grows slower than sqrt(log t)"
    with np.errstate(all="ignore"):
        late, later = (t * schedule.rate(t) for t in (1e50, 1e100))
    if later < late or late == 0:
        return False, f"{formula} has a finite sum"
    return False, f"{formula} has an infinite sum of squares"


def _enough_transitions(model: FamilyModel, m: int, constants: Constants | None) -> Judgement:
    if constants is None:
        need = "the kernel's matrix" if model.tables.enumerable else "an enumerable model"
        return None, f"a_m needs {need}"
    least = constants.least_m
    needed = "no m is covered" if least is None else f"the theorem covers m >= {least}"
    a = constants.a(m)
    return a > 0, f"a_m = {a:.4g} must be positive: {needed}"
