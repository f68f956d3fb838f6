"""The entries of [methods]: each takes a training state through one epoch."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from cdrate.experiments.boltzmann.machines.objective import Objective
from cdrate.experiments.boltzmann.optimisers.dc import Iterates, Solver, proximal_step
from cdrate.experiments.boltzmann.optimisers.descent import adagrad_update, sgd_update
from cdrate.experiments.boltzmann.optimisers.inner import adagrad_solver, gradient_solver
from cdrate.foundation.arrays import Array, Rng
from cdrate.inputs.settings import Section, SettingError, Tables
from cdrate.inputs.values import NonNegative, Positive, one_of, real, whole


@dataclass
class State:
    epoch: int
    parameters: Array
    memory: Array  # the method's own: AdaGrad's sums of squares, or SPD's random iterate


class Method(Section):
    optimizer: ClassVar[str]
    eta: Positive
    importance_samples: Annotated[int, whole(0, 2048)] = 0

    @abstractmethod
    def advance(self, state: State, objective: Objective, batch: int, rng: Rng) -> None:
        """Run epoch number `state.epoch`."""

    def model(self, state: State) -> Array:
        """The parameters to evaluate and to hand to the user."""
        return state.parameters

    def identity(self) -> Tables:
        return {"optimizer": self.optimizer, **self.significant()}


class Sgd(Method):
    """The rate of update t is eta / (t + offset)^power."""

    optimizer = "sgd"
    always_stated = ("importance_samples", "sampler", "power", "offset")
    sampler: Annotated[str, one_of("pcd", "cd")] = "pcd"
    power: NonNegative = 0.0
    offset: Annotated[float, real(above=-1)] = 0.0

    def update(self, state: State, gradient: Array, eta: Any) -> None:
        sgd_update(state.parameters, gradient, eta)

    def advance(self, state: State, objective: Objective, batch: int, rng: Rng) -> None:
        order = rng.permutation(len(objective.data))
        starts = range(0, len(order), batch)
        t = (state.epoch - 1) * len(starts) + np.arange(1.0, len(starts) + 1)
        rates = (self.eta / (t + self.offset) ** self.power).astype(state.parameters.dtype)
        for at, eta in zip(starts, rates, strict=True):
            self.update(
                state,
                objective.batch_gradient(
                    state.parameters, order[at : at + batch], self.sampler == "pcd"
                ),
                eta,
            )


class AdaGrad(Sgd):
    optimizer = "adagrad"

    def update(self, state: State, gradient: Array, eta: Any) -> None:
        adagrad_update(state.parameters, state.memory, gradient, eta)


class Spd(Method):
    """One outer step an epoch, with ceil(N / batch) inner iterates."""

    optimizer = "spd"
    always_stated = ("importance_samples", "metric", "iterate")
    mu: NonNegative
    metric: Annotated[str, one_of("scalar", "hessian", "hessian-exact")] = "scalar"
    iterate: Annotated[str, one_of("last", "random")] = "last"
    restart_every: Annotated[int, whole(2, 10**6)] | None = None

    @model_validator(mode="after")
    def _exact_metric_is_for_mean_field(self) -> Self:
        if self.metric == "hessian-exact" and self.importance_samples:
            raise SettingError(
                "metric", 'importance sampling gives only the averaged form; use "hessian"'
            )
        return self

    def solver(self, iterations: int) -> Solver:
        return gradient_solver(self.eta, iterations)

    def advance(self, state: State, objective: Objective, batch: int, rng: Rng) -> None:
        step = partial(
            proximal_step,
            grad_g=objective.grad_g,
            grad_h=objective.grad_h,
            mu=self.mu,
            inner=self.solver(math.ceil(len(objective.data) / batch)),
            hessian=None
            if self.metric == "scalar"
            else partial(objective.hessian_diagonal, exact=self.metric != "hessian"),
        )
        iterates = Iterates(state.parameters, state.memory)
        iterates.step(state.epoch, self.restart_every, step, rng)
        state.parameters, state.memory = iterates.last, iterates.random

    def model(self, state: State) -> Array:
        return state.memory if self.iterate == "random" and state.epoch else state.parameters


class AdaSpd(Spd):
    optimizer = "adaspd"

    def solver(self, iterations: int) -> Solver:
        return adagrad_solver(self.eta, iterations)


OPTIMIZERS: dict[str, type[Method]] = {
    method.optimizer: method for method in (AdaSpd, Spd, Sgd, AdaGrad)
}
