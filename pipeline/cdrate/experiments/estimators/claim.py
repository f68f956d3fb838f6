"""What a fit of rival estimators tests, and what it says beside the slope."""

import json

import numpy as np

from cdrate.experiments.estimators.variables import OUTCOMES
from cdrate.experiments.parametric.claim import (
    SETTING_SYMBOLS,
    THEOREM_BOUND,
    ParametricClaim,
    reasons_for_no_estimate,
)
from cdrate.experiments.parametric.convergence import Runs, convergence
from cdrate.experiments.parametric.losses import TO_TARGET
from cdrate.rates.evidence import Convergence
from cdrate.rates.fit import Fit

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

    def objection(self, fit: Fit, verdict: str) -> str:
        return "" if fit.of == "seconds" else super().objection(fit, verdict)

    def alerts(self, fit: Fit) -> list[str]:
        """Only theory can tell that an estimating equation of the user's is wrong."""
        theory = fit.group.theory
        is_said = "unidentified" in theory or Runs(fit.group).has_a_forecast
        return super().alerts(fit) + ([] if is_said else theory.get("warnings", []))

    def notes(self, fit: Fit) -> list[str]:
        notes = super().notes(fit) + reasons_for_no_estimate(fit, "estimate_status", OUTCOMES)
        runs = Runs(fit.group)
        is_penalised = runs.setting("l1") or runs.setting("l2")
        return notes + (runs.group.theory.get("notes", []) if is_penalised else [])


ESTIMATORS_CLAIM = EstimatorsClaim(
    variables=("delta",),
    along="n",
    statistic="median",
    bound=THEOREM_BOUND,
    symbols=SETTING_SYMBOLS
    | {
        "delta": r"error $\Vert\hat\theta_n - \theta^*\Vert$",
        TO_TARGET: r"$\Vert\hat\theta_n - \theta_\mathrm{target}\Vert$",
    },
)
