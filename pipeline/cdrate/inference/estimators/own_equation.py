"""A user's own estimating equation. Its root, its target and its limit law follow from psi alone."""

import math
from pathlib import Path
from typing import Any, Self

import numpy as np

from cdrate.families import NONEXISTENT, UNDETERMINED, Dataset, Estimate, FamilyModel, Sampler
from cdrate.families.reading import parse_vector
from cdrate.families.sample import site_values
from cdrate.foundation.arrays import Floats, States
from cdrate.foundation.streams import stream
from cdrate.inference.drift import units_of
from cdrate.inference.equation import Equation, PlainEquation, Sandwich, drift_jacobian, flat_names
from cdrate.inference.estimators.contract import Asymptotics, Estimator, Fitter
from cdrate.inference.estimators.score_matching import ScoreMatching
from cdrate.inference.likelihood import has_mle, maximum_likelihood, maximum_pseudo_likelihood
from cdrate.inference.roots import INFINITE_DATA, nearby_root
from cdrate.inputs.code.callbacks import Callback
from cdrate.inputs.settings import Tables, under
from cdrate.inputs.settings.section import check_keys, take
from cdrate.inputs.settings.values import as_shaped

ROUNDING = 1e-8  # of a mean of psi, over its root mean square
CLEAR_Z = 5.5  # standard errors, past which a simulated mean is not zero
SIMULATED_NUMBERS = 2**21
FEWEST_SIMULATED = 2000
MOST_SIMULATED = 2**18
MOST_SIMULATING_NANOSECONDS = 2e10
# J is found at both widths. Where the two differ by this share of it, psi is not smooth.
WIDTHS = (1e-5, 1e-3)
ROUGH = 0.02
NO_ROOT = "psi has no root near theta*, even with infinitely many data"


class OwnEquation(Estimator):
    kind = "equation"
    function: Callback
    start: Any = None

    @classmethod
    def read(cls, entries: Tables, model: FamilyModel, folder: Path) -> Self:
        check_keys(entries, ["kind", "psi", "start"])
        given = take(dict(entries), "psi", 'psi = "file.py:name"')
        with under("psi"):
            function = Callback.of(given, folder, "psi(theta, states)")
        with under("start"):
            start = parse_vector(entries["start"], model).tolist() if "start" in entries else None
        return cls(function=function, start=start)

    def identity(self) -> Tables:
        start = {} if self.start is None else {"start": self.start}
        return {"kind": self.kind, "code": self.function.code.digest, **start}

    def equation(self, model: FamilyModel, points: Dataset) -> Equation:
        seen = points.occupied()

        def psi(theta: Floats, values: States) -> Floats:
            with np.errstate(all="ignore"):  # a search may try a theta at which psi overflows
                returned = self.function(theta.copy(), values.copy())
            wanted = "a row for each state and a column for each parameter"
            return as_shaped(returned, (len(values), len(theta)), self.function.__name__, wanted)

        return PlainEquation(psi, Dataset(site_values(model, seen.states), seen.counts))

    def fit(self, model: FamilyModel, dataset: Dataset) -> Estimate:
        """Find the root nearest a consistent estimate, as psi may have several; or else the start's."""
        equation = self.equation(model, dataset)
        starts = (
            [self.start] if self.start else [pilot_estimate(model, dataset), model.default_start]
        )
        reasons = set()
        for start in (np.array(each) for each in starts if each is not None):
            found = _root(model, equation, start, dataset.n)
            if found.theta is not None:
                return found
            reasons.add(found.reason)
        return NONEXISTENT if reasons == {NONEXISTENT.reason} else UNDETERMINED

    def fitter(self, sampler: Sampler, n: int) -> Fitter:
        if sampler.model.latent and not self.start:
            return self.model_copy(update={"start": sampler.theta.tolist()}).fitter(sampler, n)
        return lambda dataset, rng: self.fit(sampler.model, dataset)

    def law_for(self, sampler: Sampler) -> Dataset | None:
        """Return all states, or else a large sample: a quadrature need not suit an unknown psi."""
        model = sampler.model
        if model.tables.enumerable:
            return sampler.law
        size = min(
            SIMULATED_NUMBERS / max(model.dimension, model.site_count),
            MOST_SIMULATED,
            MOST_SIMULATING_NANOSECONDS / sampler.nanoseconds_a_datum,
        )
        if size < FEWEST_SIMULATED or sampler.in_doubt:
            return None
        return sampler.draw(int(size), stream("simulated law"))

    def asymptotics(self, sampler: Sampler, law: Dataset, n: int) -> Asymptotics | str:
        model, truth = sampler.model, sampler.theta
        equation = self.equation(model, law)
        psi = equation.psi(truth)
        if not np.isfinite(psi).all():
            return "psi is not finite at theta* for some states"
        sizes = np.sqrt(equation.weights @ psi**2)
        is_exact = model.tables.enumerable
        allowed = sizes * (ROUNDING if is_exact else CLEAR_Z / math.sqrt(law.n))
        mean = equation.weights @ psi
        is_centred = bool((np.abs(mean) <= allowed).all())
        if not is_exact and sampler.law is not None:
            # The family's quadrature serves where it agrees with the sample.
            on_nodes = self.equation(model, sampler.law)
            squares = on_nodes.weights @ on_nodes.psi(truth) ** 2
            spreads = np.sqrt(law.occupied().covariance(psi**2).diagonal() / law.n)
            is_exact = bool(
                (np.abs(on_nodes.means(truth[None])[0] - mean) <= allowed).all()
                and (np.abs(squares - sizes**2) <= CLEAR_Z * spreads).all()
                and not _is_rough(model, on_nodes, truth)
            )
            equation = on_nodes if is_exact else equation
            is_centred &= not (is_exact and sampler.is_outside)
        if _is_rough(model, equation, truth):
            return "psi is not smooth in theta, so neither its root nor its sandwich can be found"
        target = truth if is_centred else _root(model, equation, truth, INFINITE_DATA).theta
        sandwich = _oriented(equation.sandwich(truth if target is None else target))
        if sandwich.flat_direction is not None:
            return f"psi does not identify theta: its mean does not change with {flat_names(model, sandwich)}"
        if target is None:
            return NO_ROOT
        warning = ""
        if not (is_centred or sampler.is_outside):
            warning = (
                f"psi is not centred at theta*: its root tends to a point {np.linalg.norm(target - truth):.3g} "
                "away, so the estimator is not consistent"
            )
        if not (is_exact or is_centred):
            return warning or "the data's law has no exact means to find psi's target from"
        return Asymptotics(target, sandwich.covariance, warning)


def pilot_estimate(model: FamilyModel, dataset: Dataset) -> Floats | None:
    """Return a consistent estimate that costs little, if the family has one."""
    if model.finite:
        return maximum_pseudo_likelihood(model, dataset, model.default_start).theta
    if has_mle(model):
        return maximum_likelihood(model, dataset, model.default_start).theta
    has_gradient = model.continuous and model.continuous.gradient_in_x
    return ScoreMatching().fit(model, dataset).theta if has_gradient else None


def _units(model: FamilyModel, theta: Floats) -> Floats:
    return units_of(model) if model.finite else 1 / np.maximum(np.abs(theta), 1)


def _root(model: FamilyModel, equation: Equation, start: Floats, n: int) -> Estimate:
    """Search for a root, and accept it only if the mean of psi there is zero but for rounding."""
    found = nearby_root(equation.means, start, _units(model, start), max(n, 1))
    if found.theta is None:
        return found
    psi = equation.psi(found.theta)
    sizes = np.sqrt(equation.weights @ np.maximum(psi**2, equation.psi(start) ** 2))
    is_a_root = (np.abs(equation.weights @ psi) <= ROUNDING * sizes).all()
    is_isolated = is_a_root and _oriented(equation.sandwich(found.theta)).flat_direction is None
    return found if is_isolated else UNDETERMINED


def _is_rough(model: FamilyModel, equation: Equation, theta: Floats) -> bool:
    units = _units(model, theta)
    narrow, wide = (
        drift_jacobian(equation.means, theta, width / units) / units for width in WIDTHS
    )
    sizes = np.abs(wide).max(axis=1) + ROUNDING * np.sqrt(equation.variance(theta).diagonal())
    return not (np.abs(narrow - wide).max(axis=1) <= ROUGH * sizes).all()


def _oriented(sandwich: Sandwich) -> Sandwich:
    """Return the sandwich of J' D psi, with D = 1 / diag(V). It has the same root, and a symmetric J."""
    spreads = sandwich.variance.diagonal()
    turn = sandwich.jacobian.T / np.where(spreads > 0, spreads, 1.0)
    return Sandwich(turn @ sandwich.jacobian, turn @ sandwich.variance @ turn.T)
