"""SPD's own rate: E|grad f(x_R)|^2 against the number of outer steps M, on an RBM with exact gradients."""

import math
import time
import warnings
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from cdrate.boltzmann.machines.enumerated import ExactRbm
from cdrate.boltzmann.machines.network import parameter_count
from cdrate.boltzmann.optimisers.dc import Gradient, spd
from cdrate.boltzmann.optimisers.inner import gradient_solver
from cdrate.engine.experiment import Experiment, Outcome
from cdrate.foundation.arrays import Array, Floats
from cdrate.foundation.errors import CdrateWarning
from cdrate.foundation.streams import stream
from cdrate.inputs.data.bits import Bits
from cdrate.inputs.settings import Positive, Section, whole
from cdrate.inputs.settings.values import NonNegative
from cdrate.store.layout import DIVERGED, OK, Axis, Layout, Point, Values, Variable

SECONDS_A_GRADIENT = 4e-5
SECONDS_AN_ENTRY = 3e-9
PILOT_STEPS = 200
NUMERICS = 1
VARIABLES = (
    Variable("squared_gradient", "E|grad f(x_R)|^2 with R uniform on 1..M, given the run", ("M",)),
    Variable("objective", "f(x_M)", ("M",)),
)


class NoisySpd(Section):
    """`noise` is sigma_h. `inner_noise`, the same for g's gradient, limits the inner accuracy delta."""

    always_stated = ("eta", "inner_steps", "noise", "inner_noise")
    mu: NonNegative
    eta: Positive = 0.5
    inner_steps: Annotated[int, whole(2, 10**6)] = 4
    noise: NonNegative = 0.0
    inner_noise: NonNegative = 0.0


@dataclass(eq=False)
class SpdRateExperiment(Experiment):
    root_seed: int
    data: Bits
    sizes: tuple[int, ...]
    l2: float
    methods: dict[str, NoisySpd]
    axes: tuple[Axis, ...]
    horizons: list[int]

    def __post_init__(self) -> None:
        fixed = {
            "root_seed": self.root_seed,
            "data": self.data.identity(),
            "model": {"hidden": list(self.sizes[1:])},
            "training": {"l2": self.l2, "M": self.horizons},
        }
        self.note = self.data.summary
        self.layout = Layout(
            "spd-rate",
            NUMERICS,
            fixed,
            self.axes,
            (Axis("M", "outer steps", self.horizons),),
            VARIABLES,
        )

    def cost(self, point: Point) -> float:
        size = (2 ** self.sizes[1] + self.data.rows("train")) * self.sizes[0]
        gradients = self.methods[point["method"]].inner_steps + 3  # a step, with its observation
        return self.horizons[-1] * gradients * (SECONDS_A_GRADIENT + SECONDS_AN_ENTRY * size)

    def compute(self, point: Point, earlier: Values | None = None) -> Outcome:
        return self.trajectory(point)[0]

    def trajectory(self, point: Point) -> tuple[Outcome, dict[str, Array]]:
        method = self.methods[point["method"]]
        problem = ExactRbm(self.sizes, self.data.train.astype(float), self.l2)
        key = self.root_seed, self.layout.fixed["data"], self.sizes, point["seed"]
        # A wide start: near zero the weights sit on a saddle, where the gradient is small for the wrong reason.
        start = stream("start", *key).normal(size=parameter_count(self.sizes))
        rng = stream("noise", *key, method.significant())
        squares: list[float] = []
        objective: list[float] = []

        def noisy(gradient: Gradient, sigma: float) -> Gradient:
            return lambda x: gradient(x) + rng.normal(0, sigma / math.sqrt(len(x)), len(x))

        def observe(x: Floats) -> None:
            squares.append(float(np.sum((problem.grad_g(x) - problem.grad_h(x)) ** 2)))
            if len(squares) in self.horizons:
                objective.append(problem.g(x) - problem.h(x))

        gradients = noisy(problem.grad_g, method.inner_noise), noisy(problem.grad_h, method.noise)
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="ignore", category=CdrateWarning),
        ):
            inner = gradient_solver(method.eta, method.inner_steps)
            spd(
                *gradients,
                start,
                mu=method.mu,
                steps=self.horizons[-1],
                inner=inner,
                callback=observe,
            )
        k = np.arange(1, len(squares) + 1)
        running = np.nan_to_num(np.cumsum(squares) / k, nan=np.inf, posinf=np.inf)
        means = running[np.array(self.horizons) - 1]
        outcome = Outcome(
            {"squared_gradient": means, "objective": objective},
            OK if np.isfinite(means[-1]) else DIVERGED,
        )
        return outcome, {"k": k, "squared_gradient_at_k": np.array(squares)}

    def pilot(self, point: Point) -> float:
        steps = min(self.horizons[-1], PILOT_STEPS)
        replace(self, horizons=[1]).compute(point)  # compiles
        started = time.process_time()
        replace(self, horizons=[steps]).compute(point)
        return (time.process_time() - started) * self.horizons[-1] / steps
