"""What Theorem 2.1 of Jiang, Wu & Wong claims, and what a fit of a CD study says beside it."""

import math

from cdrate.cd.theory.records import ScaledLaw
from cdrate.experiments.parametric.claim import (
    EXACT_ERRORS,
    OTHER_ESTIMATORS,
    SETTING_SYMBOLS,
    ParametricClaim,
    is_declared_biased,
    sandwich_law,
)
from cdrate.experiments.parametric.convergence import Runs, convergence
from cdrate.experiments.parametric.losses import (
    TO_TARGET,
    off_target,
    predicted_curve,
    predicted_line,
)
from cdrate.experiments.parametric.mixing import group_doubt
from cdrate.experiments.parametric.theory import (
    AGAINST_ROOT_N,
    THEOREM_BOUND,
    slower_than_root_n,
    too_early,
)
from cdrate.inference.reasons import REASONS
from cdrate.rates.evidence import Convergence, Prediction
from cdrate.rates.fit import Fit
from cdrate.rates.verdict import NOT_A_POWER_LAW
from cdrate.store.layout import DONE

ESTIMATES = {
    "delta": "theta_bar",
    "delta_last": "theta_last",
    TO_TARGET: "theta_bar",
    "delta_limit": "theta_limit",
    "delta_mle": "theta_mle",
    "delta_mple": "theta_mple",
}
OFF_THE_LINE = 0.05


class CdClaim(ParametricClaim):
    estimates = ESTIMATES

    def convergence(self, fit: Fit) -> Convergence:
        if fit.of not in EXACT_ERRORS:
            return convergence(fit)
        return Convergence.unchecked(fit.group, "exact" if fit.group.has(DONE.name) else "none")

    def is_theorem(self, fit: Fit) -> bool:
        has_hidden_units = fit.group.source.about.study.get("model", {}).get("family") == "rbm"
        return not has_hidden_units and super().is_theorem(fit)

    def is_covered(self, fit: Fit) -> bool:
        return (
            self.is_theorem(fit)
            and fit.of not in OTHER_ESTIMATORS
            and "data" not in fit.group.source.about.study
            and _is_plain_cd(Runs(fit.group))
        )

    def scaled_law(self, fit: Fit) -> ScaledLaw | None:
        theory = fit.group.theory
        estimate = ESTIMATES.get(fit.of)
        if estimate in ("theta_mle", "theta_mple"):
            return theory.get("laws", {}).get(estimate)
        if estimate is None or _is_curved(fit):
            return None
        if Runs(fit.group).method.is_one_pass:
            return theory.get("laws", {}).get(estimate) if fit.loss or fit.of != "delta" else None
        return sandwich_law(theory) if theory.get("sandwich") and "obstacle" not in theory else None

    def prediction(self, fit: Fit) -> Prediction | None:
        if fit.of not in EXACT_ERRORS and Runs(fit.group).has_steady_noise:
            return None
        if law := self.scaled_law(fit):
            return predicted_line(fit, law)
        return _curve_of(fit) if _is_curved(fit) else None

    def objection(self, fit: Fit, verdict: str) -> str:
        group = fit.group
        if objection := self.shared_objection(fit, verdict):
            return objection
        if _obstacle(fit) or verdict not in AGAINST_ROOT_N:
            return _obstacle(fit)
        has_limit_law = fit.of in ESTIMATES and not Runs(group).method.is_one_pass
        return group_doubt(group) or (too_early(fit) if has_limit_law else "")

    def alerts(self, fit: Fit) -> list[str]:
        alerts = [*super().alerts(fit), _obstacle(fit), _transient(fit)]
        if fit.verdict in (*AGAINST_ROOT_N, NOT_A_POWER_LAW) and slower_than_root_n(fit):
            alerts.append(_why_slow(fit))
        return alerts

    def notes(self, fit: Fit) -> list[str]:
        group = fit.group.cell
        notes = super().notes(fit)
        if fit.convergence.check == "movement":
            notes.append(
                "with no exact limit, convergence was judged from theory and from how far runs still "
                "move: a weaker check"
            )
        if fit.of == "delta" and fit.loss is None and Runs(group).method.is_one_pass:
            notes.append(
                "`delta` is the largest error over the second half of a single pass, which has no limit; "
                'loss = "euclidean" gives the error at its end'
            )
        status = f"{fit.of.removeprefix('delta_')}_status"
        return notes + self.reasons_for_no_estimate(fit, status, REASONS)


def _is_plain_cd(runs: Runs) -> bool:
    """Whether they are full-batch CD, with plain steps and an invariant kernel."""
    is_full_batch = runs.setting("method") in (None, "cd")
    return (
        is_full_batch and runs.optimizer == "sgd" and not is_declared_biased(runs.setting("kernel"))
    )


def _obstacle(fit: Fit) -> str:
    """Why no run can estimate theta*. The MLE and the pseudo-likelihood estimate need no run."""
    return "" if fit.of in ("delta_mle", "delta_mple") else fit.group.theory.get("obstacle", "")


def _curve_of(fit: Fit) -> Prediction | None:
    one_pass = Runs(fit.group).method.is_one_pass
    if fit.of not in ESTIMATES or (one_pass and fit.of == "delta" and fit.loss is None):
        return None
    if fit.of == TO_TARGET:
        return predicted_curve(fit, lambda entry: entry.get("to_target", entry))
    if one_pass and fit.of == "delta_last":
        return predicted_curve(fit, lambda entry: entry.get("last", {}))
    return predicted_curve(fit, lambda entry: entry)


def _is_curved(fit: Fit) -> bool:
    """Whether theory's errors lie off the limit law's line, through a bias or what the start leaves."""
    theory = fit.group.theory
    if fit.of in ("delta_mle", "delta_mple"):
        return False
    if theory.get("follows_n") or (theory.get("target_error") and fit.of != TO_TARGET):
        return True
    law = theory.get("laws", {}).get(ESTIMATES.get(fit.of))
    if not (law and Runs(fit.group).method.is_one_pass):
        return False
    sizes = [
        (each["n"], each.get("last", {}) if fit.of == "delta_last" else each)
        for each in theory["by_n"]
    ]
    return not all(
        math.isclose(errors["rms"], law["norm"]["rms"] * n ** law["slope"], rel_tol=OFF_THE_LINE)
        for n, errors in sizes
        if errors.get("rms")
    )


def _transient(fit: Fit) -> str:
    """One pass has a rate if its largest n is past the start, but the smaller ones may not be."""
    group = fit.group.cell
    if fit.of in EXACT_ERRORS or not Runs(group).method.is_one_pass or fit.converged is False:
        return ""
    points = Runs(group).will_not_converge & (fit.curve.runs > 0)
    if not points.any():
        return ""
    return (
        f"theory says that the pass is still transient at {fit.places(points)}, where it has not "
        "forgotten its start, so the slope is not yet the limiting one"
    )


def _why_slow(fit: Fit) -> str:
    """A slow slope from converged runs is no counterexample, and the reader should know why."""
    theory = fit.group.theory
    if off_target(theory) and fit.of not in (TO_TARGET, "delta_mle"):
        return off_target(theory)
    if fit.verdict == NOT_A_POWER_LAW:
        return ""
    if Runs(fit.group).method.is_one_pass and fit.of not in EXACT_ERRORS:
        return "the theorem does not cover a single pass, whose rate depends on its schedule"
    return ""


CD_CLAIM = CdClaim(
    variables=("delta", "delta_limit"),
    along="n",
    statistic="median",
    bound=THEOREM_BOUND,
    is_proven=True,
    captions={
        "delta": "delta: the error at the run's horizon",
        "delta_last": "delta_last: the error of the last iterate",
        TO_TARGET: "delta_target: the final average's distance from its own target",
        "delta_limit": "delta_limit: the error after infinitely many steps",
    },
    symbols=SETTING_SYMBOLS
    | {
        "t": "step $t$",
        "delta": r"error $\delta_n$",
        "delta_limit": r"limiting error $\delta_n^\infty$",
        "delta_last": r"last error $\Vert\theta_T - \theta^*\Vert$",
        TO_TARGET: r"$\Vert\bar\theta_T - \theta_\mathrm{target}\Vert$",
        "delta_mle": r"$\Vert\hat\theta_\mathrm{MLE} - \theta^*\Vert$",
        "delta_mple": r"$\Vert\hat\theta_\mathrm{MPLE} - \theta^*\Vert$",
    },
)
