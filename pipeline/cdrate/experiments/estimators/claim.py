"""What a fit of rival estimators tests, and what it says beside the slope."""

import numpy as np

from cdrate.cd.methods import OnePass
from cdrate.cd.theory.records import ScaledLaw
from cdrate.experiments.estimators.variables import OUTCOMES
from cdrate.experiments.parametric.claim import (
    SETTING_SYMBOLS,
    ParametricClaim,
    has_flag,
    is_declared_biased,
    sandwich_law,
)
from cdrate.experiments.parametric.losses import (
    TO_TARGET,
    estimates_in,
    off_target,
    predicted_curve,
    predicted_line,
    scatter,
)
from cdrate.experiments.parametric.mixing import group_doubt
from cdrate.experiments.parametric.stuck import shows_a_bias
from cdrate.experiments.parametric.theory import (
    AGAINST_ROOT_N,
    THEOREM_BOUND,
    slower_than_root_n,
    too_early,
)
from cdrate.foundation.arrays import Mask
from cdrate.foundation.wording import counted
from cdrate.rates.bootstrap import FEWEST_SEEDS, MEDIAN
from cdrate.rates.evidence import Convergence, Prediction
from cdrate.rates.fit import Fit
from cdrate.rates.groups import Group
from cdrate.rates.verdict import FASTER
from cdrate.store.attributes import Json

ESTIMATE_OF = {"delta": "theta_hat", TO_TARGET: "theta_hat"}


def definition_of(group: Group) -> Json:
    """Return a group's entry under [estimators]; empty where the attributes are gone."""
    layout, label = group.source.about.layout, group.labels.get("estimator", "")
    return layout.axis("estimator").definitions.get(label, {}) if layout else {}


def _advice(group: Group) -> str:
    has_schedule = definition_of(group).get("schedule") not in (None, {"auto": True})
    if definition_of(group).get("method") == OnePass.name:
        return "raise its burn_in_fraction, or lower its batch"
    return "raise its steps" + ", or leave its schedule to { auto = true }" * has_schedule


class EstimatorsClaim(ParametricClaim):
    estimates = ESTIMATE_OF

    def convergence(self, fit: Fit) -> Convergence:
        """Only a real run of CD has any to check. Its yardstick is the estimates' own scatter."""
        group = fit.group.cell
        definition = definition_of(group)
        has_runs = group.has("movement") and not all(
            np.isnan(group.values(name)).all() for name in ("movement", "unfinished")
        )
        if fit.of in ("seconds", "site_updates") or not has_runs:
            is_exact = "kind" in definition and (has_runs or "schedule" not in definition)
            return Convergence.unchecked(group, "exact" if is_exact else "none")
        if "unidentified" in group.theory:
            return Convergence.unchecked(group)
        # Runs in another basin have not merely been slow, so they are counted apart.
        elsewhere = self.other_basins(fit)
        left = MEDIAN.of(np.where(elsewhere, np.nan, group.values("unfinished")))
        left[elsewhere.any(axis=1) & np.isnan(left)] = 0
        check = "movement" if np.isnan(left).all() else "limit"
        has_diverged = np.isinf(MEDIAN.of(group.values("delta")))
        endless = np.isinf(left) & ~has_diverged
        estimates = np.where(elsewhere[..., None], np.nan, estimates_in(group, "theta_hat"))
        with np.errstate(all="ignore"):
            left = np.where(np.isnan(left), MEDIAN.of(group.values("movement")), left)
            ratios = np.where(has_diverged, np.inf, left / scatter(estimates)[1])
        ratios[endless | (np.isfinite(fit.values).sum(axis=1) < FEWEST_SEEDS) & ~has_diverged] = (
            np.nan
        )
        if definition.get("method") == OnePass.name and fit.along == "n":
            # Its horizon grows with n, so only the sizes that are ranked must have forgotten the start.
            ratios[: len(ratios) // 2] = np.nan
        found = Convergence(check, ratios, endless)
        if (
            check == "movement"
            and not found.unconverged.any()
            and not is_declared_biased(definition.get("kernel"))
        ):
            is_biased = shows_a_bias(group, "theta_hat")
            if is_biased.any():
                cause = "its estimates share a bias, so its runs are stuck or it has another limit than theta*"
                return found._replace(
                    ratios=np.where(is_biased, np.inf, ratios),
                    remedy=f"{cause}; {_advice(fit.group)}",
                )
        return (
            found._replace(remedy=f"its runs stop short of their limits; {_advice(fit.group)}")
            if found.unconverged.any()
            else found
        )

    def other_basins(self, fit: Fit) -> Mask:
        return has_flag(fit.group.cell, "estimate_status", OUTCOMES, "other_basin")

    def scaled_law(self, fit: Fit) -> ScaledLaw | None:
        theory = fit.group.theory
        is_curved = theory.get("follows_n") or (fit.of != TO_TARGET and theory["target_error"])
        return None if is_curved else sandwich_law(theory)

    def prediction(self, fit: Fit) -> Prediction | None:
        if fit.of not in ESTIMATE_OF or "sandwich" not in fit.group.theory:
            return None
        if law := self.scaled_law(fit):
            return predicted_line(fit, law)
        key = "to_target" if fit.of == TO_TARGET else ""
        return predicted_curve(fit, lambda entry: entry.get(key, entry))

    def objection(self, fit: Fit, verdict: str) -> str:
        if fit.of == "seconds":
            return ""
        if (objection := self.hidden_objection(fit, verdict)) or verdict == FASTER:
            return objection
        if fit.convergence.check == "movement":
            return f"with no exact limit, a run that is stuck could give this slope; {_advice(fit.group)}"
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
        group = fit.group.cell
        if not group.has("estimate_status"):
            return []
        counts = group.flag_counts("estimate_status", list(OUTCOMES))
        counts.pop("found", None)
        counts.pop("other_basin", None)  # which has an alert
        notes = [f"{OUTCOMES[key]} ({counted(count, 'run')})" for key, count in counts.items()]
        is_penalised = {"l1", "l2"} & set(definition_of(group))
        return notes + (group.theory.get("notes", []) if is_penalised else [])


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
