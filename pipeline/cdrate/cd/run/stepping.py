"""Equation (2), in Python for any number of runs, and compiled for one."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from cdrate.cd.run.boundary import Boundary, freezes, project
from cdrate.cd.run.counts import CountedChains, counted_gradient
from cdrate.cd.run.diffusing import DiffusingChains, diffusion_gradient
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.step_rules import StepState, take_step
from cdrate.foundation.arrays import Floats, Ints, Mask, Rng
from cdrate.foundation.compiling import compiled

# From the runs' thetas, a block's row numbers (run, step, datum) and a step in it, to each run's g.
Gradients = Callable[[Floats, Ints, int], Floats]


class Steps(Protocol):
    def advance(self, thetas: Floats, etas: Floats, picks: Ints) -> tuple[Floats, Mask]:
        """Take one step for each eta, from one theta for each run.

        Return the iterates as (run, step, parameter), and which steps rule (11) skipped. Iterates
        may be NaN after the first that is not finite.
        """


def _empty_block(thetas: Floats, etas: Floats) -> tuple[Floats, Mask]:
    runs, dimension = thetas.shape
    return np.full((runs, len(etas), dimension), np.nan), np.zeros((runs, len(etas)), dtype=bool)


class PythonSteps:
    """Equation (2) with any optimizer, for any number of runs. A run that may freeze must be alone."""

    def __init__(self, gradients: Gradients, settings: RunSettings, runs: int) -> None:
        self.gradients = gradients
        self.boundary = settings.boundary
        self.take_step = settings.optimizer.stepper(runs, settings.model.dimension)

    def advance(self, thetas: Floats, etas: Floats, picks: Ints) -> tuple[Floats, Mask]:
        iterates, frozen = _empty_block(thetas, etas)
        weights, radius, reach, projects = self.boundary
        thetas = thetas.copy()
        for step, eta in enumerate(etas.tolist()):
            if reach > 0 and freezes(weights, radius, reach, thetas[0], eta):
                frozen[0, step] = True
            else:
                thetas = self.take_step(thetas, self.gradients(thetas, picks, step), eta)
                if projects:
                    _project_each(weights, radius, thetas)
            if not _record(thetas, iterates, step):
                break
        return iterates, frozen


@compiled
def _project_each(weights: Floats, radius: float, thetas: Floats) -> None:
    for run in range(len(thetas)):
        project(weights, radius, thetas[run])


@compiled
def _record(thetas: Floats, iterates: Floats, step: int) -> bool:
    """Record a step's iterates, and return whether any run is still finite."""
    is_any_finite = False
    for run in range(len(thetas)):
        is_finite = True
        for j in range(thetas.shape[1]):
            iterates[run, step, j] = thetas[run, j]
            is_finite &= math.isfinite(thetas[run, j])
        is_any_finite |= is_finite
    return is_any_finite


class CompiledSteps:
    """One run with a built-in optimizer."""

    def __init__(
        self, chains: CountedChains | DiffusingChains, settings: RunSettings, rng: Rng
    ) -> None:
        # Numba compiles only the gradient of those chains that are not None.
        counted = chains if isinstance(chains, CountedChains) else None
        diffusing = chains if isinstance(chains, DiffusingChains) else None
        persistent = settings.method.keeps_chains
        step_state = settings.optimizer.step_state(np.empty(settings.model.dimension))
        self.fixed = (rng, counted, diffusing, persistent, settings.boundary, step_state)

    def advance(self, thetas: Floats, etas: Floats, picks: Ints) -> tuple[Floats, Mask]:
        iterates, frozen = _empty_block(thetas, etas)
        _advance(*self.fixed, thetas.copy(), etas, picks[0], iterates, frozen[0])
        return iterates, frozen

    def gradient(self, theta: Floats, rows: Ints) -> Floats:
        """Return the step at eta = 1, which is g if steps are plain and have no boundary."""
        iterates, _ = self.advance(theta[None], np.ones(1), rows[None, None])
        return iterates[0, 0] - theta


@compiled
def _advance(
    rng: Rng,
    counted: CountedChains | None,
    diffusing: DiffusingChains | None,
    persistent: bool,
    boundary: Boundary,
    step_state: StepState,
    thetas: Floats,
    etas: Floats,
    picks: Ints,
    iterates: Floats,
    frozen: Mask,
) -> None:
    weights, radius, reach, projects = boundary
    theta, gradient = thetas[0], step_state.gradient
    for step in range(len(etas)):
        frozen[step] = reach > 0 and freezes(weights, radius, reach, theta, etas[step])
        if not frozen[step]:
            if counted is not None:
                counted_gradient(rng, counted, persistent, theta, picks[step], gradient)
            if diffusing is not None:
                diffusion_gradient(rng, diffusing, persistent, theta, picks[step], gradient)
            take_step(theta, etas[step], *step_state[:])
            if projects:
                project(weights, radius, theta)
        if not _record(thetas, iterates, step):
            return
