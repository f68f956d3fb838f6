"""The exponential of a polynomial, on an interval."""

from functools import cached_property
from typing import Annotated, ClassVar, Self

import numpy as np
from numpy.polynomial import Polynomial as Series
from pydantic import model_validator
from scipy.special import softmax

from cdrate.families.continuous import ContinuousModel
from cdrate.families.dataset import Dataset
from cdrate.families.densities import POLYNOMIAL, Density
from cdrate.families.divergences import Classes
from cdrate.families.estimates import NONEXISTENT, Estimate
from cdrate.families.quadrature import interval_rule
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.inputs.settings import SettingError, real, whole

MAX_DEGREE = 8
ENVELOPE_CELLS = 1024
HEAVIEST_NODE = 0.1  # a law with more on one node is too narrow for the quadrature


class Polynomial(ContinuousModel):
    """phi = (x, x^2, ..., x^degree) for x from low to high."""

    family = "polynomial"
    always_stated = ("low", "high")
    mple_is_mle = True  # it has one site
    site_count: ClassVar[int] = 1
    degree: Annotated[int, whole(1, MAX_DEGREE)]
    low: Annotated[float, real(least=-1e3, most=1e3)] = -1.0
    high: Annotated[float, real(least=-1e3, most=1e3)] = 1.0

    @model_validator(mode="after")
    def _has_a_length(self) -> Self:
        if self.low >= self.high:
            raise SettingError("high", f"it must be above low, which is {self.low:g}")
        return self

    @property
    def param_names(self) -> list[str]:
        return ["x", *(f"x^{power}" for power in range(2, self.degree + 1))]

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def statistic_bound(self) -> float:
        return float(np.abs(self.statistics(np.array([[self.low], [self.high]]))).max())

    @property
    def density(self) -> Density:
        return Density(POLYNOMIAL, self.low, self.high, np.empty((0, 0)))

    @cached_property
    def nodes(self) -> Classes:
        rule = interval_rule(self.low, self.high)
        return Classes(self.statistics(rule.states), np.log(rule.counts))

    def statistics(self, states: States) -> Floats:
        return np.cumprod(np.repeat(states, self.degree, axis=1), axis=1)

    def gradient_in_x(self, theta: Floats, states: States) -> Floats:
        return Series([0, *theta]).deriv()(states)

    def law(self, theta: Floats) -> Dataset:
        weights = softmax(self.nodes.phi @ theta + self.nodes.log_carrier)
        return Dataset(interval_rule(self.low, self.high).states, weights)

    def check_parameter(self, theta: Floats) -> None:
        if self.law(theta).counts.max() > HEAVIEST_NODE:
            raise InputError("the law is too narrow for its interval; use a shorter interval")

    def sample(self, theta: Floats, n: int, rng: Rng) -> States:
        """Draw by rejection, under the density's largest value in each of many cells."""
        energy = Series([0, *theta])
        edges = np.linspace(self.low, self.high, ENVELOPE_CELLS + 1)
        tops = np.maximum(energy(edges[:-1]), energy(edges[1:]))
        for turn in energy.deriv().trim().roots().real:
            if self.low < turn < self.high:
                cell = np.searchsorted(edges, turn) - 1
                tops[cell] = max(tops[cell], energy(turn))
        kept = np.empty(0)
        while len(kept) < n:
            cells = rng.choice(ENVELOPE_CELLS, size=n - len(kept), p=softmax(tops))
            x = rng.uniform(edges[cells], edges[cells + 1])
            kept = np.concatenate(
                [kept, x[rng.exponential(size=len(x)) >= tops[cells] - energy(x)]]
            )
        return kept[:, None]

    def known_mle(self, dataset: Dataset) -> Estimate | None:
        """Say that no MLE exists if the distinct values are at most half the degree. An end counts half."""
        x = dataset.states[dataset.counts > 0, 0]
        is_few = len(np.unique(x[: 8 * self.degree])) <= self.degree
        if is_few and np.where(np.isin(np.unique(x), self.bounds), 1, 2).sum() <= self.degree:
            return NONEXISTENT
        return None
