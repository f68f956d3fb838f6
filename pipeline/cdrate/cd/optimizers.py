"""The rules that turn CD's gradient g, which points uphill, into a step."""

import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np

from cdrate.cd.run.step_rules import KINDS, StepState, take_step
from cdrate.cd.schedules import Power
from cdrate.cd.schedules.contract import Schedule
from cdrate.foundation.arrays import Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.inputs.code.callbacks import Callback, result_with
from cdrate.inputs.code.usercode import is_reference
from cdrate.inputs.settings import Positive, Tables, real, under
from cdrate.inputs.settings.section import Tagged, check_keys, parse_tagged
from cdrate.inputs.settings.values import as_flag, as_shaped

# From thetas and gradients, one row a run, and eta to the next thetas. It may write over those given.
Step = Callable[[Floats, Floats, float], Floats]
Decay = Annotated[float, real(least=0, below=1)]
TRIAL_RUNS = 3
TRIAL_STEPS = 3


class Optimizer(Tagged):
    """The contract of a step rule, whose fields are its parameters."""

    is_plain: ClassVar[bool] = False

    @property
    def is_compiled(self) -> bool:
        """Whether `take_step` knows it. If not, the compiled paths supply only the gradient."""
        return self.kind in KINDS

    @property
    def gain(self) -> float | None:
        """The multiple of eta with which plain steps follow the same path, as eta tends to zero.

        None where there is none, so that theory does not cover its runs.
        """
        return None

    @property
    def callbacks(self) -> list[Callback]:
        return [value for _, value in self if isinstance(value, Callback)]

    def reaches_the_root(self, schedule: Schedule) -> bool:
        """Return whether a run that converges is known to end at a root of the drift."""
        return self.gain is not None and bool(schedule.robbins_monro)

    def step_state(self, gradient: Floats) -> StepState:
        """Return what `take_step` needs, around this room for the gradient."""
        first, second = np.zeros(gradient.shape), np.zeros(gradient.shape)
        return StepState(KINDS.index(self.kind), np.zeros(1), gradient, first, second, **dict(self))

    def stepper(self, runs: int, dimension: int) -> Step:
        """Return the step of so many runs at once. It holds their memory."""
        state = self.step_state(np.empty((runs, dimension)))

        def step(thetas: Floats, gradients: Floats, eta: float) -> Floats:
            state.gradient[:] = gradients
            take_step(thetas, eta, *state)
            return thetas

        return step


class PlainStep(Optimizer):
    """Equation (2): theta = theta + eta g."""

    kind = "sgd"
    is_plain = True
    gain: ClassVar[float] = 1.0


class Momentum(Optimizer):
    """Polyak (1964): v = decay v + g and theta = theta + eta v, from v = 0."""

    kind = "momentum"
    decay: Decay = 0.9

    @property
    def gain(self) -> float:
        return 1 / (1 - self.decay)


class AdaGradStep(Optimizer):
    """Duchi, Hazan & Singer (2011): s = s + g^2 and theta = theta + eta g / sqrt(epsilon + s)."""

    kind = "adagrad"
    epsilon: Positive = 1e-8

    def reaches_the_root(self, schedule: Schedule) -> bool:
        """Its divisor grows like sqrt(t), which adds 1/2 to the schedule's power."""
        return isinstance(schedule, Power) and 0 < schedule.power <= 0.5


class AdamStep(Optimizer):
    """Kingma & Ba (2015): theta = theta + eta m / (sqrt(s) + epsilon).

    m and s are the means of g and g^2 so far, with weights that decay by `decay` and `square_decay`.
    The divisor is correlated with a skewed g, so runs need not end at a root of the drift.
    """

    kind = "adam"
    decay: Decay = 0.9
    square_decay: Decay = 0.999
    epsilon: Positive = 1e-8


class OwnOptimizer(Optimizer):
    """A user's `step(theta, gradient, eta, memory)`. If vectorized, it takes one row for each run."""

    kind = "own"
    function: Callback
    vectorized: bool

    @property
    def label(self) -> str:
        return self.function.__name__

    def identity(self) -> Tables:
        return {"code": self.function.code.digest}

    def stepper(self, runs: int, dimension: int) -> Step:
        step = self.function.function
        memories: list[dict[str, Any]] = [{} for _ in range(runs)]

        def checked(returned: object, *shape: int) -> Floats:
            return as_shaped(returned, shape, self.label, "the next theta")

        # Each step makes a new array, as the user may have kept the last one in memory.
        def together(thetas: Floats, gradients: Floats, eta: float) -> Floats:
            return checked(step(thetas, gradients, eta, memories[0]), runs, dimension)

        def in_turn(thetas: Floats, gradients: Floats, eta: float) -> Floats:
            is_alive: Any = np.isfinite(thetas).all(axis=1).tolist()
            moved = [
                step(theta, gradient, eta, memory) if alive else theta
                for theta, gradient, memory, alive in zip(
                    thetas, gradients, memories, is_alive, strict=True
                )
            ]
            # Checking each run apart would cost more than its step.
            with contextlib.suppress(ValueError):
                return checked(moved, runs, dimension)
            return np.array([checked(each, dimension) for each in moved])

        return together if self.vectorized else in_turn

    def check(self, dimension: int) -> None:
        """Refuse a vectorized step whose runs depend on one another, as through a norm over all rows."""
        gradients = stream("trial steps").normal(size=(TRIAL_STEPS, TRIAL_RUNS, dimension))
        gradients *= np.geomspace(0.01, 100, TRIAL_RUNS)[:, None]

        def end_of(runs: slice) -> Floats:
            thetas = gradients[0, runs] / 100
            step = self.stepper(*thetas.shape)
            for gradient in gradients:
                thetas = step(thetas, gradient[runs].copy(), 0.01)
            return thetas

        together, *alone = (
            result_with(self.callbacks, partial(end_of, runs))
            for runs in (slice(None), *(slice(at, at + 1) for at in range(TRIAL_RUNS)))
        )
        # One that is not pure gets one run at a time.
        if self.function.is_pure and not np.allclose(together, np.vstack(alone), 1e-9, 0, True):
            raise InputError(
                f"{self.label} lets one run's step depend on the others; theta and the gradient have "
                "one row for each run, so take norms and sums with axis=-1, keepdims=True"
            )


PLAIN_STEP = PlainStep()
OPTIMIZERS: dict[str, type[Optimizer]] = {
    optimizer.kind: optimizer for optimizer in (PlainStep, Momentum, AdaGradStep, AdamStep)
}


def parse_optimizer(given: Any, dimension: int, folder: Path) -> Optimizer:
    """Read a name, a table with a kind, the user's function, or { step = ..., vectorized = true }."""
    if is_reference(given) or callable(given):
        given = {"step": given}
    if not (isinstance(given, Mapping) and "step" in given and "kind" not in given):
        return parse_tagged(given, "kind", OPTIMIZERS, 'kind = "momentum"')
    check_keys(given, ["step", "vectorized"])
    with under("vectorized"):
        vectorized = as_flag(given.get("vectorized", False))
    function = Callback.of(given["step"], folder, "step(theta, gradient, eta, memory)")
    optimizer = OwnOptimizer(function=function, vectorized=vectorized)
    if vectorized:
        optimizer.check(dimension)
    return optimizer
