"""SPD, the stochastic proximal DC algorithm of Nitanda & Suzuki (2017), for f = g - h with g and h convex."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from cdrate.foundation.arrays import Array, Rng
from cdrate.foundation.errors import InputError, warn
from cdrate.foundation.streams import stream
from cdrate.inputs.settings import Section, Seed, show, whole
from cdrate.inputs.settings.values import NonNegative

Gradient = Callable[[Array], Array]


class Subproblem(NamedTuple):
    """Minimise g(y) - v . y + |y - centre|_H^2 / 2, with H = diag(metric)."""

    grad_g: Gradient
    v: Array
    centre: Array
    metric: Any  # a number, or one for each coordinate

    def gradient(self, y: Array) -> Array:
        return self.grad_g(y) - self.v + self.metric * (y - self.centre)


Solver = Callable[[Subproblem], Array]


@dataclass
class Iterates:
    """The last iterate, and one drawn uniformly from those at which the current loop has taken a step."""

    last: Array
    random: Array

    def step(self, k: int, loop: int | None, following: Callable[[Array], Array], rng: Rng) -> None:
        """Take outer step k = 1, 2, .... The double loop restarts from the random iterate every `loop` steps."""
        within = (k - 1) % loop + 1 if loop else k
        if within == 1 and k > 1:
            self.last = self.random
        if rng.random() * within < 1:
            self.random = self.last
        self.last = following(self.last)


def proximal_step(
    x: Array,
    grad_g: Gradient,
    grad_h: Gradient,
    mu: float,
    inner: Solver,
    hessian: Callable[[Array, Array], Array] | None,
) -> Array:
    """Return x_(k+1): h is replaced by its tangent at x_k. The metric is mu, plus |diag Hess h| if that is given."""
    v = grad_h(x)
    metric = mu if hessian is None else abs(hessian(x, v)) + mu
    return inner(Subproblem(grad_g, v, x, metric))


class SpdArguments(Section):
    mu: NonNegative
    steps: Annotated[int, whole(1, 10**12)]
    loops: Annotated[int, whole(1, 10**12)]
    seed: Seed


def spd(
    grad_g: Gradient,
    grad_h: Gradient,
    start: Any,
    *,
    mu: float,
    steps: int,
    inner: Solver,
    loops: int = 1,
    hessian: Callable[[Array, Array], Array] | None = None,
    seed: int = 0,
    callback: Callable[[Array], object] | None = None,
) -> Iterates:
    """Minimise g - h, for convex g and h, by the stochastic proximal DC algorithm of Nitanda & Suzuki (2017).

    Args:
        grad_g: A function from x to the gradient of g, which may be noisy. Every function returns the shape of `start`.
        grad_h: The same for h.
        start: The first iterate.
        mu: The weight of the proximal term; 0 gives EM.
        steps: Outer steps in each loop.
        inner: A function from a subproblem, with `gradient(y)`, `grad_g`, `v`, `centre` and `metric`, to its
            approximate minimiser. See `adagrad_solver` and `gradient_solver`.
        loops: Above 1, each loop restarts from the last one's random iterate.
        hessian: A function from x and the estimate v of h's gradient to the diagonal of h's Hessian, for the metric.
        seed: The seed that picks the random iterate.
        callback: It is called with the iterate at the start of each step.

    Returns:
        The `last` iterate, and the `random` one that the theory is about.
    """
    given = SpdArguments.of_arguments(mu=mu, steps=steps, loops=loops, seed=seed)
    rng = stream("spd", given.seed)
    try:
        x = np.array(start, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"start: {show(start)} is not an array of numbers") from None
    grad_g = _checked("grad_g", grad_g, x.shape)
    grad_h = _checked("grad_h", grad_h, x.shape)
    inner = _checked("inner", inner, x.shape)
    if hessian:
        hessian = _checked("hessian", hessian, x.shape)

    def following(x: Array) -> Array:
        if callback:
            callback(x)
        return proximal_step(x, grad_g, grad_h, mu, inner, hessian)

    iterates = Iterates(x, x)
    for k in range(1, given.steps * given.loops + 1):
        iterates.step(k, given.steps, following, rng)
    if not np.isfinite(iterates.last).all():
        warn(
            "SPD diverged: its last iterate is not finite; "
            "raise mu, or lower the inner solver's eta"
        )
    return iterates


def _checked(
    name: str, function: Callable[..., Any], shape: tuple[int, ...]
) -> Callable[..., Array]:
    """Wrap a user's function in a check of its result, as NumPy would broadcast a wrong shape."""
    if not callable(function):
        raise InputError(f"{name}: {show(function)} is not a function")

    def call(*arguments: Any) -> Array:
        given = function(*arguments)
        result = np.asarray(given)
        if result.shape != shape or result.dtype.kind not in "iuf":
            raise InputError(
                f"{name} returned {show(given)}; "
                f"it must return numbers in the shape of start, {shape}"
            )
        return result.astype(float, copy=False)

    return call
