"""Convex estimators, whose loss may gain l1 |theta|_1 + l2 |theta|^2 / 2."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator

from cdrate.families import Dataset, FamilyModel, Sampler
from cdrate.foundation.normal import ROOT_N
from cdrate.inference.equation import Sandwich
from cdrate.inference.estimators.contract import NO_POPULATION_ROOT, Asymptotics, Estimator
from cdrate.inference.penalty import Penalty
from cdrate.inputs.settings import SettingError
from cdrate.inputs.settings.rules import Rule, at_size
from cdrate.inputs.settings.values import in_range


def _as_strength(given: object) -> float | Rule:
    return Rule.parse(given) if isinstance(given, Mapping) else in_range(given, least=0)


Strength = Annotated[Any, BeforeValidator(_as_strength)]


class PenalisedEstimator(Estimator):
    """Its loss is a mean over data, and a sum over sites where it has a term for each."""

    l1: Strength = 0.0
    l2: Strength = 0.0

    @property
    def follows_n(self) -> bool:
        return isinstance(self.l2, Rule) and _lasts(self.l2)

    def checked(self, model: FamilyModel, folder: Path) -> Self:
        if model.latent:
            self.refuse_a_penalty("with hidden units no estimator is convex")
        return self

    def refuse_a_penalty(self, reason: str) -> None:
        if self.l1 or self.l2:
            raise SettingError(
                "l1" if self.l1 else "l2", f"{reason}, so it takes no penalty; remove this"
            )

    def penalty(self, model: FamilyModel, n: int) -> Penalty:
        sized = at_size(self, n)
        return Penalty(sized.l2 * model.penalised, sized.l1 * model.penalised)

    def plain_asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        """Return the limit law with no penalty."""
        return super().asymptotics(sampler, law, n)

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        """A penalty that falls faster than n^(-1/2) leaves the limit law as it is (Knight & Fu, 2000)."""
        if _lasts(self.l1):
            return (
                "an l1 penalty that falls no faster than n^(-1/2) is outside the theory, as the "
                "estimate's law has exact zeros and is not normal"
            )
        if not _lasts(self.l2):
            return self.model_copy(update={"l1": 0.0, "l2": 0.0}).plain_asymptotics(sampler, law, n)
        return self.ridge_asymptotics(sampler, law, n)

    def ridge_asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        """Return the law about the penalised target of this n. The penalty's curvature adds to J."""
        model = sampler.model
        ridge = at_size(self, n).model_copy(update={"l1": 0.0})
        target = ridge.fit(model, law).theta
        if target is None:
            return NO_POPULATION_ROOT
        plain = self.equation(model, law).sandwich(target)
        curvature = np.diag(ridge.penalty(model, n).curvature(model.dimension))
        return Asymptotics.of(
            target, Sandwich(plain.jacobian + curvature, plain.variance).covariance
        )


def _lasts(strength: float | Rule) -> bool:
    """Return whether it does not fall faster than the sampling error."""
    if isinstance(strength, Rule):
        return (strength.n_power, strength.log_power) >= (ROOT_N, 0)
    return strength > 0
