"""What Theorem 2.1 of Jiang, Wu & Wong claims, and what a fit of a CD study says beside it."""

from cdrate.experiments.parametric.claim import (
    AGAINST_ROOT_N,
    EXACT_ERRORS,
    OTHER_ESTIMATORS,
    SETTING_SYMBOLS,
    THEOREM_BOUND,
    ParametricClaim,
    reasons_for_no_estimate,
    slower_than_root_n,
)
from cdrate.experiments.parametric.convergence import Runs, convergence
from cdrate.experiments.parametric.losses import TO_TARGET
from cdrate.inference.reasons import REASONS
from cdrate.rates.evidence import Convergence
from cdrate.rates.fit import Fit
from cdrate.store.layout import DONE

ESTIMATES = {
    "delta": "theta_bar",
    "delta_last": "theta_last",
    TO_TARGET: "theta_bar",
    "delta_limit": "theta_limit",
    "delta_mle": "theta_mle",
    "delta_mple": "theta_mple",
}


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

    def alerts(self, fit: Fit) -> list[str]:
        alerts = super().alerts(fit)
        if fit.of in EXACT_ERRORS or not Runs(fit.group).method.is_one_pass:
            return alerts
        # One pass has a rate if its largest n is past the start, but the smaller ones may not be.
        points = Runs(fit.group).will_not_converge & (fit.curve.runs > 0)
        if points.any() and fit.converged is not False:
            alerts.append(
                f"theory says that the pass is still transient at {fit.places(points)}, where it has not "
                "forgotten its start, so the slope is not yet the limiting one"
            )
        if fit.verdict in AGAINST_ROOT_N and slower_than_root_n(fit):
            alerts.append(
                "the theorem does not cover a single pass, whose rate depends on its schedule"
            )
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
        return notes + reasons_for_no_estimate(fit, status, REASONS)


def _is_plain_cd(runs: Runs) -> bool:
    """Whether they are full-batch CD, with plain steps and an invariant kernel."""
    kernel = runs.setting("kernel")
    is_biased = isinstance(kernel, dict) and (
        kernel.get("invariant") is False or kernel.get("kind") == "langevin"
    )
    return runs.setting("method") in (None, "cd") and runs.optimizer == "sgd" and not is_biased


CD_CLAIM = CdClaim(
    variables=("delta", "delta_limit"),
    along="n",
    statistic="median",
    bound=THEOREM_BOUND,
    is_proven=True,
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
