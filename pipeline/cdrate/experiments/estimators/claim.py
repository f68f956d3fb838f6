"""What a fit of rival estimators tests, and what it says beside the slope."""

import json

import numpy as np

from cdrate.cd.theory.records import ScaledLaw
from cdrate.experiments.estimators.variables import OUTCOMES
from cdrate.experiments.parametric.claim import SETTING_SYMBOLS, ParametricClaim, sandwich_law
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
from cdrate.rates.evidence import Convergence, Prediction
from cdrate.rates.fit import Fit
from cdrate.rates.verdict import FASTER

# On the coordinate `estimator`, which keeps it in a lone array: the labels that are no runs of CD.
WITHOUT_RUNS = "cdrate_without_runs"
ESTIMATE_OF = {"delta": "theta_hat", TO_TARGET: "theta_hat"}


class EstimatorsClaim(ParametricClaim):
    estimates = ESTIMATE_OF

    def convergence(self, fit: Fit) -> Convergence:
        """Only a real run of CD has any to check."""
        runs = Runs(fit.group)
        group = runs.group
        is_a_run = runs.has("movement") and not all(
            np.isnan(group.values(name)).all() for name in ("movement", "unfinished")
        )
        if (is_a_run or runs.setting("schedule")) and fit.of not in ("seconds", "site_updates"):
            return convergence(fit)
        return Convergence.unchecked(group, "exact" if runs.setting("kind") else "none")

    def may_be_of_runs(self, fit: Fit) -> bool:
        coordinate = fit.group.source.dataset.coords.get("estimator")
        others = (
            json.loads(coordinate.attrs.get(WITHOUT_RUNS, "[]")) if coordinate is not None else []
        )
        is_known = Runs(fit.group).definition and not Runs(fit.group).setting("schedule")
        has_no_runs = is_known or fit.group.labels.get("estimator") in others
        return super().may_be_of_runs(fit) and not has_no_runs

    def scaled_law(self, fit: Fit) -> ScaledLaw | None:
        theory = fit.group.theory
        is_curved = theory.get("follows_n") or (fit.of != TO_TARGET and theory["target_error"])
        return None if is_curved else sandwich_law(theory)

    def prediction(self, fit: Fit) -> Prediction | None:
        if (
            fit.of not in ESTIMATE_OF
            or "sandwich" not in fit.group.theory
            or Runs(fit.group).has_steady_noise
        ):
            return None
        if law := self.scaled_law(fit):
            return predicted_line(fit, law)
        key = "to_target" if fit.of == TO_TARGET else ""
        return predicted_curve(fit, lambda entry: entry.get(key, entry))

    def objection(self, fit: Fit, verdict: str) -> str:
        if fit.of == "seconds":
            return ""
        if (objection := self.shared_objection(fit, verdict)) or verdict == FASTER:
            return objection
        is_about_the_bound = verdict in AGAINST_ROOT_N and fit.of in ESTIMATE_OF
        return group_doubt(fit.group) or (too_early(fit) if is_about_the_bound else "")

    def alerts(self, fit: Fit) -> list[str]:
        is_slow = fit.of == "delta" and slower_than_root_n(fit)
        theory = fit.group.theory
        warnings = [] if "unidentified" in theory else theory.get("warnings")
        return [
            *super().alerts(fit),
            *(warnings or [off_target(theory) if is_slow else ""]),
        ]

    def notes(self, fit: Fit) -> list[str]:
        notes = super().notes(fit) + self.reasons_for_no_estimate(fit, "estimate_status", OUTCOMES)
        runs = Runs(fit.group)
        is_penalised = runs.setting("l1") or runs.setting("l2")
        return notes + (runs.group.theory.get("notes", []) if is_penalised else [])


ESTIMATORS_CLAIM = EstimatorsClaim(
    variables=("delta",),
    along="n",
    statistic="median",
    bound=THEOREM_BOUND,
    captions={
        "delta": "delta: the estimate's distance from theta*",
        TO_TARGET: "delta_target: its distance from the estimator's own target",
    },
    symbols=SETTING_SYMBOLS
    | {
        "delta": r"error $\Vert\hat\theta_n - \theta^*\Vert$",
        TO_TARGET: r"$\Vert\hat\theta_n - \theta_\mathrm{target}\Vert$",
    },
)
