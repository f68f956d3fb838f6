"""The entries of [methods]: each takes a training state through one epoch."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import model_validator

from cdrate.boltzmann.machines.centring import Centred
from cdrate.boltzmann.machines.objective import Objective
from cdrate.boltzmann.machines.pretraining import Stack
from cdrate.boltzmann.optimisers.dc import Iterates, Solver, proximal_step
from cdrate.boltzmann.optimisers.descent import adagrad_update, sgd_update
from cdrate.boltzmann.optimisers.inner import adagrad_solver, gradient_solver
from cdrate.foundation.arrays import Array, Rng
from cdrate.inputs.settings import (
    Flag,
    Positive,
    Section,
    SettingError,
    Tables,
    one_of,
    real,
    whole,
)
from cdrate.inputs.settings.values import NonNegative

STRETCH = 100  # updates of SGD or AdaGrad, between recentring and between additions to the average
RECENCY = 3  # the average weighs update t by t to this power, which forgets the start


@dataclass
class State:
    epoch: int
    parameters: Array
    # The method's own: AdaGrad's sums of squares, the iterate that it reports if that is not the
    # last, or pre-training's biases.
    memory: Array


class Method(Section):
    optimizer: ClassVar[str]
    eta: Positive
    importance_samples: Annotated[int, whole(0, 2048)] = 0
    centred: Flag = False
    pretrain: Annotated[int, whole(0, 10**5)] = 0  # epochs for each pair of layers
    pretrain_eta: Positive = 0.01

    @model_validator(mode="after")
    def _a_rate_needs_its_epochs(self) -> Self:
        if "pretrain_eta" in self.model_fields_set and not self.pretrain:
            raise SettingError("pretrain_eta", "it goes with pretrain; add that, or remove it")
        return self

    def advance(self, state: State, objective: Objective, batch: int, rng: Rng) -> None:
        """Run epoch number `state.epoch`. Pre-training takes the first ones."""
        depth = len(objective.sizes) - 1
        if state.epoch > self.pretrain * depth:
            self.optimise(state, state.epoch - self.pretrain * depth, objective, batch, rng)
            return
        pair, done = divmod(state.epoch - 1, self.pretrain)
        stack = Stack(objective, state.parameters, state.memory)
        if not done:
            stack.begin(pair, rng)
        stack.train(pair, self.pretrain_eta, batch, rng)
        if state.epoch == self.pretrain * depth:
            stack.assemble(rng)

    @abstractmethod
    def optimise(
        self, state: State, epoch: int, objective: Objective, batch: int, rng: Rng
    ) -> None:
        """Run the optimiser's own epoch 1, 2, ...."""

    def coordinates(self, objective: Objective, x: Array, rng: Rng) -> Centred | Objective:
        return Centred.at(objective, x, rng) if self.centred else objective

    def model(self, state: State, depth: int) -> Array:
        """Return the parameters to evaluate and to hand to the user."""
        has_stepped = state.epoch > self.pretrain * depth
        return state.memory if self.reports_memory() and has_stepped else state.parameters

    @abstractmethod
    def reports_memory(self) -> bool:
        """Return whether its result is another iterate than the last."""

    def identity(self) -> Tables:
        return {"optimizer": self.optimizer, **self.significant()}


class Sgd(Method):
    """The rate of update t is eta / (t + offset)^power."""

    optimizer = "sgd"
    always_stated = ("importance_samples", "sampler", "power", "offset")
    sampler: Annotated[str, one_of("pcd", "cd")] = "pcd"
    power: NonNegative = 0.0
    offset: Annotated[float, real(above=-1)] = 0.0
    iterate: Annotated[str, one_of("last", "average")] = "last"

    def reports_memory(self) -> bool:
        return self.iterate == "average"

    def update(self, x: Array, memory: Array, gradient: Array, eta: float) -> None:
        sgd_update(x, gradient, eta)

    def optimise(
        self, state: State, epoch: int, objective: Objective, batch: int, rng: Rng
    ) -> None:
        order = objective.shuffled(rng)
        batches = [order[first : first + batch] for first in range(0, len(order), batch)]
        done = (epoch - 1) * len(batches)
        t = done + np.arange(1.0, len(batches) + 1)
        rates = (self.eta / (t + self.offset) ** self.power).astype(np.float32)
        updates = list(zip(batches, rates, strict=True))
        for first in range(0, len(updates), STRETCH):
            stretch = updates[first : first + STRETCH]
            problem = self.coordinates(objective, state.parameters, rng)
            z = problem.of(state.parameters)
            total = objective.backend.xp.zeros_like(z)
            for rows, eta in stretch:
                gradient = problem.batch_gradient(z, rows, persistent=self.sampler == "pcd")
                self.update(z, state.memory, gradient, eta)
                if self.iterate == "average":
                    total += z
            state.parameters = problem.back(z)
            if self.iterate == "average":
                # One update's share would be lost to rounding in single precision.
                share = 1 - (done / (done + len(stretch))) ** (RECENCY + 1)
                state.memory += share * (problem.back(total / len(stretch)) - state.memory)
            done += len(stretch)


class AdaGrad(Sgd):
    optimizer = "adagrad"

    @model_validator(mode="after")
    def _its_memory_is_taken(self) -> Self:
        if self.iterate == "average":
            raise SettingError("iterate", 'only optimizer = "sgd" keeps an average; remove it')
        return self

    def update(self, x: Array, memory: Array, gradient: Array, eta: float) -> None:
        adagrad_update(x, memory, gradient, eta)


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

    def reports_memory(self) -> bool:
        return self.iterate == "random"

    def solver(self, iterations: int) -> Solver:
        return gradient_solver(self.eta, iterations)

    def optimise(
        self, state: State, epoch: int, objective: Objective, batch: int, rng: Rng
    ) -> None:
        inner = self.solver(math.ceil(len(objective.data) / batch))

        def step(x: Array) -> Array:
            problem = self.coordinates(objective, x, rng)
            hessian = None
            if self.metric != "scalar":
                hessian = partial(problem.hessian_diagonal, exact=self.metric == "hessian-exact")
            z = problem.of(x)
            z = proximal_step(z, problem.grad_g, problem.grad_h, self.mu, inner, hessian)
            return problem.back(z)

        iterates = Iterates(state.parameters, state.memory)
        iterates.step(epoch, self.restart_every, step, rng)
        state.parameters, state.memory = iterates.last, iterates.random


class AdaSpd(Spd):
    optimizer = "adaspd"

    def solver(self, iterations: int) -> Solver:
        return adagrad_solver(self.eta, iterations)


OPTIMIZERS: dict[str, type[Method]] = {
    method.optimizer: method for method in (AdaSpd, Spd, Sgd, AdaGrad)
}
