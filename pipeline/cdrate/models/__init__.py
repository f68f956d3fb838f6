"""Exponential families, p(x) proportional to c(x) exp(theta . phi(x))."""

from cdrate.models.base import Model
from cdrate.models.ergm import Ergm
from cdrate.models.fvbm import Fvbm
from cdrate.models.gaussian import GaussianMean
from cdrate.models.ising import Ising
from cdrate.models.potts import Potts

FAMILIES: dict[str, type[Model]] = {model.family: model for model in (Fvbm, Ising, Potts, Ergm, GaussianMean)}
