"""The step loop in Python, and the contract that it shares with the compiled loops."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from cdrate.cd.run.boundary import freezes, project
from cdrate.cd.run.gradients import Gradient
from cdrate.cd.run.settings import RunSettings
from cdrate.cd.run.step_rules import record
from cdrate.foundation.arrays import Floats, Ints, Mask
from cdrate.foundation.compiling import compiled

# From the runs' thetas, a block's row numbers (run, step, datum) and a step in it, to each run's g.
Gradients = Callable[[Floats, Ints, int], Floats]


class Steps(Protocol):
    def advance(self, thetas: Floats, etas: Floats, picks: Ints) -> tuple[Floats, Mask]:
        """Take one step for each eta, from one theta for each run.

        Return the iterates as (run, step, parameter), and which steps rule (11) skipped. Iterates
        may be NaN after the first that is not finite.
        """


def empty_block(thetas: Floats, etas: Floats) -> tuple[Floats, Mask]:
    runs, dimension = thetas.shape
    return np.full((runs, len(etas), dimension), np.nan), np.zeros((runs, len(etas)), dtype=bool)


class PythonSteps:
    """Equation (2) with any optimizer, for any number of runs. A run that may freeze must be alone."""

    def __init__(self, gradients: Gradients, settings: RunSettings, runs: int) -> None:
        self.gradients = gradients
        self.boundary = settings.boundary
        self.take_step = settings.optimizer.stepper(runs, settings.model.dimension)

    @classmethod
    def of_one_run(cls, gradient: Gradient, settings: RunSettings) -> "PythonSteps":
        return cls(
            lambda thetas, picks, step: gradient(thetas[0], picks[0, step])[None], settings, 1
        )

    def advance(self, thetas: Floats, etas: Floats, picks: Ints) -> tuple[Floats, Mask]:
        iterates, frozen = empty_block(thetas, etas)
        weights, radius, reach, projects = self.boundary
        thetas = thetas.copy()
        for step, eta in enumerate(etas.tolist()):
            if reach > 0 and freezes(weights, radius, reach, thetas[0], eta):
                frozen[0, step] = True
            else:
                thetas = self.take_step(thetas, self.gradients(thetas, picks, step), eta)
                if projects:
                    _project_each(weights, radius, thetas)
            if not _record_each(thetas, iterates, step):
                break
        return iterates, frozen


@compiled
def _project_each(weights: Floats, radius: float, thetas: Floats) -> None:
    for run in range(len(thetas)):
        project(weights, radius, thetas[run])


@compiled
def _record_each(thetas: Floats, iterates: Floats, step: int) -> bool:
    """Record a step's iterates, and return whether any run is still finite."""
    is_any_finite = False
    for run in range(len(thetas)):
        is_any_finite |= record(thetas[run], iterates[run, step])
    return is_any_finite


def gradient_of(plain: Steps) -> Gradient:
    """Return the gradient of a loop that takes plain steps with no boundary: its step at eta = 1."""

    def gradient(theta: Floats, rows: Ints) -> Floats:
        iterates, _ = plain.advance(theta[None], np.ones(1), rows[None, None])
        return iterates[0, 0] - theta

    return gradient
