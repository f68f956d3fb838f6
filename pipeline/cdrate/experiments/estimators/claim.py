"""What a fit of rival estimators tests, and what it says beside the slope."""

import math

import numpy as np
import xarray as xr

from cdrate.cd.theory.records import ScaledLaw
from cdrate.experiments.estimators.variables import OUTCOMES
from cdrate.experiments.parametric.losses import (
    TO_TARGET,
    estimates_in,
    losses_of,
    off_target,
    predicted_curve,
    predicted_line,
    read_loss,
    scatter,
)
from cdrate.experiments.parametric.mixing import group_doubt
from cdrate.experiments.parametric.theory import (
    AGAINST_ROOT_N,
    ROOT_N,
    THEOREM_BOUND,
    slower_than_root_n,
    too_early,
)
from cdrate.foundation.arrays import Floats
from cdrate.foundation.wording import counted, slope_text
from cdrate.rates.bootstrap import FEWEST_SEEDS, MEDIAN
from cdrate.rates.evidence import Convergence, Prediction
from cdrate.rates.fit import Claim, Fit, LossArgument
from cdrate.rates.groups import Group
from cdrate.rates.loss import Loss
from cdrate.rates.verdict import FASTER

ESTIMATE_OF = {"delta": "theta_hat", TO_TARGET: "theta_hat"}
NOT_YET = "raise its steps, or leave its schedule to { auto = true }"


class EstimatorsClaim(Claim):
    def loss(self, given: LossArgument, dataset: xr.Dataset) -> Loss:
        return read_loss(given, dataset)

    def losses(self, group: Group, of: str, loss: Loss) -> Floats:
        return losses_of(group, of, loss, ESTIMATE_OF)

    def convergence(self, fit: Fit) -> Convergence:
        """Only a real run of CD has any to check. Its yardstick is the estimates' own scatter."""
        group = fit.group.cell
        if (
            fit.of == "seconds"
            or not group.has("movement")
            or np.isnan(group.values("movement")).all()
        ):
            return Convergence.unchecked(group, "exact" if group.theory.get("sandwich") else "none")
        left = MEDIAN.of(group.values("unfinished"))
        check = "movement" if np.isnan(left).all() else "limit"
        has_diverged = np.isinf(MEDIAN.of(group.values("delta")))
        endless = np.isinf(left) & ~has_diverged
        with np.errstate(all="ignore"):
            left = np.where(np.isnan(left), MEDIAN.of(group.values("movement")), left)
            ratios = np.where(
                has_diverged, np.inf, left / scatter(estimates_in(group, "theta_hat"))[1]
            )
        ratios[endless | (np.isfinite(fit.values).sum(axis=1) < FEWEST_SEEDS) & ~has_diverged] = (
            np.nan
        )
        found = Convergence(check, ratios, endless)
        return (
            found._replace(remedy=f"its runs stop short of their limits; {NOT_YET}")
            if found.unconverged.any()
            else found
        )

    def prediction(self, fit: Fit) -> Prediction | None:
        theory = fit.group.theory
        if fit.of not in ESTIMATE_OF or "sandwich" not in theory:
            return None
        if fit.of == TO_TARGET and theory.get("follows_n"):
            return predicted_curve(fit, lambda entry: entry.get("to_target", entry))
        if fit.of != TO_TARGET and (theory["target_error"] or theory.get("follows_n")):
            return predicted_curve(fit, lambda entry: entry)
        sandwich = theory["sandwich"]
        law: ScaledLaw = {
            "covariance": sandwich["covariance"],
            "slope": ROOT_N,
            "norm": sandwich["sqrt_n_delta"],
        }
        return predicted_line(fit, law)

    def objection(self, fit: Fit, verdict: str) -> str:
        if verdict == FASTER or fit.of == "seconds":
            return ""
        if fit.convergence.check == "movement":
            return f"with no exact limit, a run that is stuck could give this slope; {NOT_YET}"
        is_about_the_bound = verdict in AGAINST_ROOT_N and fit.of in ESTIMATE_OF
        return group_doubt(fit.group) or (too_early(fit) if is_about_the_bound else "")

    def alerts(self, fit: Fit) -> list[str]:
        is_slow = fit.of == "delta" and slower_than_root_n(fit)
        alerts = [group_doubt(fit.group), off_target(fit.group.theory) if is_slow else ""]
        return [alert for alert in alerts if alert]

    def notes(self, fit: Fit) -> list[str]:
        group = fit.group.cell
        if not group.has("estimate_status"):
            return []
        counts = group.flag_counts("estimate_status", list(OUTCOMES))
        counts.pop("found", None)
        return [f"{OUTCOMES[key]} ({counted(count, 'run')})" for key, count in counts.items()]

    def guides(self, fit: Fit) -> dict[str, float]:
        usual = ROOT_N * (fit.loss.order if fit.loss else 1)
        others = {} if math.isnan(usual) or fit.along != "n" else {slope_text(usual): usual}
        return super().guides(fit) | others


ESTIMATORS_CLAIM = EstimatorsClaim(
    variables=("delta",),
    along="n",
    statistic="median",
    bound=THEOREM_BOUND,
    captions={
        "n": "sample size n",
        "delta": "delta: the estimate's distance from theta*",
        TO_TARGET: "delta_target: its distance from the estimator's own target",
    },
)
