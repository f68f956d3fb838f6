"""Exponential families, p(x) proportional to c(x) exp(theta . phi(x))."""

from cdrate.families.abilities import Scan
from cdrate.families.contract import FamilyModel
from cdrate.families.dataset import Dataset
from cdrate.families.ergm import Ergm
from cdrate.families.estimates import NO_FORMULA, NONEXISTENT, TOO_LARGE, UNDETERMINED, Estimate
from cdrate.families.fvbm import Fvbm
from cdrate.families.gaussian import GaussianMean
from cdrate.families.ising import Ising
from cdrate.families.lumping import ClassTable
from cdrate.families.polynomial import Polynomial
from cdrate.families.potts import Potts
from cdrate.families.precision import GaussianPrecision
from cdrate.families.rbm import Rbm
from cdrate.families.sampling import Sampler
from cdrate.families.spins import Spins
from cdrate.families.table import StateTable

FAMILIES: dict[str, type[FamilyModel]] = {
    model.family: model
    for model in (Fvbm, Ising, Spins, Potts, Ergm, Rbm, GaussianMean, GaussianPrecision, Polynomial)
}
