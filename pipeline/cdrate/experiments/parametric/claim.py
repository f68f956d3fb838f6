"""What the claims about an estimate of theta have in common."""

from collections.abc import Mapping
from typing import ClassVar

import xarray as xr

from cdrate.cd.theory.records import ScaledLaw
from cdrate.experiments.parametric.convergence import Runs
from cdrate.experiments.parametric.losses import (
    BETWEEN_LAWS,
    OF_PARAMETERS,
    TO_TARGET,
    limit_sample,
    losses_of,
    read_loss,
)
from cdrate.experiments.parametric.mixing import group_doubt
from cdrate.foundation.arrays import Floats
from cdrate.foundation.normal import ROOT_N
from cdrate.foundation.wording import counted
from cdrate.rates.evidence import LimitSample
from cdrate.rates.fit import Claim, Fit
from cdrate.rates.groups import Group
from cdrate.rates.loss import Loss
from cdrate.rates.options import LossArgument
from cdrate.rates.statistics import Bias
from cdrate.rates.verdict import FASTER
from cdrate.store.attributes import Description, Json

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
    estimates: ClassVar[Mapping[str, str]]  # the variable behind each error
    loss_names = (*OF_PARAMETERS, *BETWEEN_LAWS)

    def has_estimate(self, of: str) -> bool:
        return of in self.estimates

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

    def scaled_law(self, fit: Fit) -> ScaledLaw | None:
        """Return the limit law of the estimate behind a fit, where no bias stands in its way."""
        raise NotImplementedError

    def limit_law(self, fit: Fit) -> LimitSample | None:
        law = self.scaled_law(fit) if fit.prediction else None
        return limit_sample(fit, law) if law else None

    def _of_other_basins(self, fit: Fit) -> str:
        count = int(Runs(fit.group).in_other_basins.sum())
        if not count or fit.of in OTHER_ESTIMATORS or "unidentified" in fit.group.theory:
            return ""
        return (
            f"{count:,} of {counted(int(fit.group.cell.done.sum()), 'run')} ended in another basin than that of "
            "theta*, which more steps would not change; try another start, or larger early steps"
        )

    def reasons_for_no_estimate(
        self, fit: Fit, status: str, reasons: Mapping[str, str]
    ) -> list[str]:
        counts = fit.group.cell.flag_counts(status)
        unremarkable = ("found", "other_basin")  # the second has an alert
        return [
            f"{reasons[key]} ({counted(count, 'run')})"
            for key, count in counts.items()
            if key not in unremarkable
        ]

    def may_be_of_runs(self, fit: Fit) -> bool:
        """Whether the values may come from runs of CD, and were taken out of their store's Dataset."""
        return fit.of not in EXACT_ERRORS and not fit.group.has("movement")

    def shared_objection(self, fit: Fit, verdict: str) -> str:
        """Return why unseen runs or hidden units stand in the way of a verdict, if they do."""
        if _is_about_lost_parameters(self, fit):
            return fit.group.theory["unidentified"]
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
        alerts = [group_doubt(fit.group), self._of_other_basins(fit)]
        if _is_about_lost_parameters(self, fit):
            alerts.append(fit.group.theory["unidentified"])
        if isinstance(fit.statistic, Bias) and self.has_estimate(fit.of):
            alerts.append(
                f"`{fit.of}` is a distance, so this is its mean and not the estimator's bias, "
                "which the table `bias` has"
            )
        return alerts


def _is_about_lost_parameters(claim: ParametricClaim, fit: Fit) -> bool:
    is_of_parameters = claim.has_estimate(fit.of) and (
        fit.loss is None or fit.loss.name in OF_PARAMETERS
    )
    return is_of_parameters and "unidentified" in fit.group.theory


def is_declared_biased(kernel: object) -> bool:
    """Return whether a kernel, as a store records it, does not leave the model's law invariant."""
    return isinstance(kernel, dict) and (
        kernel.get("invariant") is False or kernel.get("kind") == "langevin"
    )


def sandwich_law(theory: Json) -> ScaledLaw:
    sandwich = theory["sandwich"]
    return {"covariance": sandwich["covariance"], "slope": ROOT_N, "norm": sandwich["sqrt_n_delta"]}
