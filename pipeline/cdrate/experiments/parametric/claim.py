"""What the claims about an estimate of theta have in common."""

import math
from collections.abc import Mapping

import xarray as xr

from cdrate.cd.theory.records import ScaledLaw
from cdrate.experiments.parametric.convergence import Runs
from cdrate.experiments.parametric.losses import (
    BETWEEN_LAWS,
    OF_PARAMETERS,
    TO_TARGET,
    losses_of,
    predicted_curve,
    predicted_line,
    read_loss,
)
from cdrate.experiments.parametric.mixing import group_doubt
from cdrate.foundation.arrays import Floats
from cdrate.foundation.normal import ROOT_N
from cdrate.foundation.wording import counted
from cdrate.rates.evidence import Loss, Prediction
from cdrate.rates.fit import Claim, Fit
from cdrate.rates.groups import Group
from cdrate.rates.options import LossArgument
from cdrate.rates.statistics import Bias
from cdrate.rates.verdict import FASTER, MATCHES, SLOWER
from cdrate.store.attributes import Description, Json

THEOREM_BOUND = -1 / 3
AGAINST_ROOT_N = (SLOWER, MATCHES)  # verdicts that would be read as evidence about the theorem
OFF_THE_LINE = 0.05
OTHER_ESTIMATORS = ("delta_mle", "delta_mple")
EXACT_ERRORS = ("delta_limit", *OTHER_ESTIMATORS)
UNCHECKED = (
    "these values alone cannot show whether their runs converged; pass the whole Dataset, as in "
    'fit_rate(ds) or fit_rate(ds.assign(mine=...), "mine")'
)
SETTING_SYMBOLS = {
    "site_updates": "budget in site updates",
    "n": "sample size $n$",
    "m": "$m$",
    "beta": r"inverse temperature $\beta$",
}
ESTIMATE_SYMBOLS = {
    "theta_hat": r"\hat\theta_n",
    "theta_bar": r"\bar\theta_T",
    "theta_last": r"\theta_T",
    "theta_limit": r"\theta_\infty",
    "theta_mle": r"\hat\theta_\mathrm{MLE}",
    "theta_mple": r"\hat\theta_\mathrm{MPLE}",
}
LOSS_SYMBOLS = {
    "euclidean": r"$\Vert %(estimate)s - %(truth)s\Vert$",
    "sup": r"$\Vert %(estimate)s - %(truth)s\Vert_\infty$",
    "squared": r"$\Vert %(estimate)s - %(truth)s\Vert^2$",
    "kl": r"$\mathrm{KL}(%(truth)s, %(estimate)s)$",
    "tv": r"$\mathrm{TV}(%(truth)s, %(estimate)s)$",
}


class ParametricClaim(Claim):
    loss_names = (*OF_PARAMETERS, *BETWEEN_LAWS)

    def has_bound(self, of: str, dataset: xr.Dataset) -> bool:
        """It is one on errors. A user's own variable within a store's Dataset is taken for one."""
        layout = Description.of(dataset.attrs).layout
        is_users_own = layout is not None and not layout.has_variable(of)
        return self.has_estimate(of) or of.endswith("distance") or is_users_own

    def loss(self, given: LossArgument, dataset: xr.Dataset) -> Loss:
        return read_loss(given, dataset)

    def losses(self, group: Group, of: str, loss: Loss) -> Floats:
        return losses_of(group, of, loss, self.estimates)

    def loss_symbol(self, of: str, loss: Loss) -> str | None:
        if loss.name not in LOSS_SYMBOLS:
            return None
        truth = r"\theta_\mathrm{target}" if of == TO_TARGET else r"\theta^*"
        return LOSS_SYMBOLS[loss.name] % {
            "estimate": ESTIMATE_SYMBOLS[self.estimates[of]],
            "truth": truth,
        }

    def prediction(self, fit: Fit) -> Prediction | None:
        """Return the limit law's line; or else the curve that a bias, or what is left of the start, makes."""
        runs, theory = Runs(fit.group), fit.group.theory
        if not self.has_estimate(fit.of) or (fit.of not in EXACT_ERRORS and runs.has_steady_noise):
            return None
        law = theory.get("laws", {}).get(self.estimates[fit.of])
        if fit.of in OTHER_ESTIMATORS:
            return predicted_line(fit, law) if law else None
        # Theory predicts the end of one pass, and not the largest error over its second half.
        is_a_maximum = fit.of == "delta" and self.estimates["delta"] == "theta_bar" and not fit.loss
        if is_a_maximum and runs.method.is_one_pass:
            return None
        if _is_biased(fit) or (runs.method.is_one_pass and law and not _lies_on(law, fit)):
            return predicted_curve(fit, _predicted_errors(fit))
        if not runs.method.is_one_pass:
            law = _sandwich_law(theory)
        return predicted_line(fit, law) if law else None

    def _of_other_basins(self, fit: Fit) -> str:
        count = int(Runs(fit.group).in_other_basins.sum())
        if not count or fit.of in OTHER_ESTIMATORS or "unidentified" in fit.group.theory:
            return ""
        return (
            f"{count:,} of {counted(int(fit.group.cell.done.sum()), 'run')} ended in another basin than that of "
            "theta*, which more steps would not change; try another start, or larger early steps"
        )

    def may_be_of_runs(self, fit: Fit) -> bool:
        """Whether the values may come from runs of CD, and were taken out of their store's Dataset."""
        return fit.of not in EXACT_ERRORS and not fit.group.has("movement")

    def objection(self, fit: Fit, verdict: str) -> str:
        objection = _unidentified(fit) or self._of_the_runs(fit, verdict) or _obstacle(fit)
        if objection or verdict == FASTER:
            return objection
        has_limit_law = self.has_estimate(fit.of) and not Runs(fit.group).method.is_one_pass
        is_about_the_bound = has_limit_law and verdict in AGAINST_ROOT_N
        return group_doubt(fit.group) or (_too_early(fit) if is_about_the_bound else "")

    def _of_the_runs(self, fit: Fit, verdict: str) -> str:
        """Return why unseen runs or hidden units stand in the way of a verdict, if they do."""
        if fit.convergence.check == "none" and self.may_be_of_runs(fit):
            return UNCHECKED
        runs = Runs(fit.group)
        if verdict == FASTER or runs.is_along_a_budget:  # nothing here could feign the first
            return ""
        may_be_stuck = runs.is_an_estimator or runs.setting("init") == "truth"
        if fit.convergence.check == "movement" and may_be_stuck and not runs.has_a_forecast:
            return "with no exact limit and no forecast, a run that is stuck could give this slope"
        if "unidentified" in fit.group.theory and fit.convergence.check == "none":
            return "with no identified limit to compare with, a run that is stuck could give this slope"
        return self._of_other_basins(fit)

    def notes(self, fit: Fit) -> list[str]:
        if fit.of in EXACT_ERRORS or not (fit.converged and Runs(fit.group).has_steady_noise):
            return []
        return [
            "the noise of the chains or the batches falls with n like the sampling error, so it raises "
            "the constant and leaves the rate"
        ]

    def alerts(self, fit: Fit) -> list[str]:
        alerts = [group_doubt(fit.group), self._of_other_basins(fit), _obstacle(fit)]
        if slower_than_root_n(fit) and not math.isnan(fit.bound):
            alerts.append(_off_target(fit))
        alerts.append(_unidentified(fit))
        if isinstance(fit.statistic, Bias) and self.has_estimate(fit.of):
            alerts.append(
                f"`{fit.of}` is a distance, so this is its mean and not the estimator's bias, "
                "which the table `bias` has"
            )
        return alerts


def reasons_for_no_estimate(fit: Fit, status: str, reasons: Mapping[str, str]) -> list[str]:
    """Count the runs by the flag `status`. Those in another basin have an alert instead."""
    group = fit.group.cell
    keys = [key for key in group.meanings(status) if key not in ("found", "other_basin")]
    counts = {key: int(group.flagged(status, key).sum()) for key in keys}
    return [f"{reasons[key]} ({counted(count, 'run')})" for key, count in counts.items() if count]


def _unidentified(fit: Fit) -> str:
    """Why an error in the parameters says nothing, where they are not identified."""
    if not fit.claim.has_estimate(fit.of) or (fit.loss and fit.loss.name not in OF_PARAMETERS):
        return ""
    return fit.group.theory.get("unidentified", "")


def _obstacle(fit: Fit) -> str:
    """Why no run can estimate theta*. The MLE and the pseudo-likelihood estimate need no run."""
    return "" if fit.of in OTHER_ESTIMATORS else fit.group.theory.get("obstacle", "")


def _sandwich_law(theory: Json) -> ScaledLaw | None:
    if "sandwich" not in theory or "obstacle" in theory:
        return None
    sandwich = theory["sandwich"]
    return {"covariance": sandwich["covariance"], "slope": ROOT_N, "norm": sandwich["sqrt_n_delta"]}


def _is_biased(fit: Fit) -> bool:
    """Whether its errors lie off the limit law's line, as the target is not theta* or moves with n."""
    theory = fit.group.theory
    return bool(theory.get("follows_n") or (theory.get("target_error") and fit.of != TO_TARGET))


def _predicted_errors(fit: Fit) -> dict[int, Json]:
    """Return theory's statistics of the fit's error, by n."""
    by_n = fit.group.theory.get("by_n", [])
    if fit.of == "delta_last" and Runs(fit.group).method.is_one_pass:
        return {entry["n"]: entry.get("last", {}) for entry in by_n}
    if fit.of == TO_TARGET:
        return {entry["n"]: entry.get("to_target", entry) for entry in by_n}
    return {entry["n"]: entry for entry in by_n}


def _lies_on(law: ScaledLaw, fit: Fit) -> bool:
    return all(
        math.isclose(errors["rms"], law["norm"]["rms"] * n ** law["slope"], rel_tol=OFF_THE_LINE)
        for n, errors in _predicted_errors(fit).items()
        if errors.get("rms")
    )


def _off_target(fit: Fit) -> str:
    """For a reader of an error from theta*, where the estimator does not tend to it."""
    theory = fit.group.theory
    if fit.of in (TO_TARGET, "delta_mle") or theory.get("target_error", 0) == 0:
        return ""
    if theory["target_error"] is None:
        return "the estimator's target is not known, and need not be theta*"
    if theory.get("follows_n"):
        return "the estimator is biased at every n, which the theorem does not cover"
    return "the estimator tends to a target of its own, not to theta*, so its error has a floor"


def slower_than_root_n(fit: Fit) -> bool:
    return fit.along == "n" and fit.scale.is_power and fit.slope.side(fit.order * ROOT_N) > 0


def _too_early(fit: Fit) -> str:
    """Where the rate is known to be n^(-1/2), a slower slope says nothing about the theorem's bound."""
    theory = fit.group.theory
    is_known = not _off_target(fit) and "sandwich" in theory and not theory.get("follows_n")
    if is_known and fit.bound == fit.order * THEOREM_BOUND and slower_than_root_n(fit):
        return (
            "the limit law has the rate n^(-1/2), so these values of n are too small to show the rate, "
            "as when a boundary caps the errors; use larger ones"
        )
    return ""
