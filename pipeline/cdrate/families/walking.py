"""Moving every datum, in plain NumPy. This is the twin of all compiled paths."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdrate.families.abilities import Scan, Walker
from cdrate.families.contract import FamilyModel
from cdrate.foundation.arrays import Floats, Rng, States, row_blocks

# Moves every datum once, in place: (model, theta, states, rng).
Transition = Callable[[FamilyModel, Floats, States, Rng], None]
GIBBS_SWEEP = Scan(sweep=True, metropolis=False)


@dataclass(frozen=True)
class PlainWalker:
    model: FamilyModel
    transition: Transition
    rng: Rng

    def arrange(self, states: States) -> States:
        return states.copy()

    def walk(self, theta: Floats, states: States, m: int) -> Floats:
        change = np.zeros(self.model.dimension)
        for rows in row_blocks(len(states), self.model.site_count):
            block = states[rows]
            change -= self.model.total_features(theta, block)
            for _ in range(m):
                self.transition(self.model, theta, block, self.rng)
            change += self.model.total_features(theta, block)
        return change


def fastest_walker(
    model: FamilyModel, transition: Transition, scan: Scan | None, rng: Rng
) -> Walker:
    """Return the compiled walker if the transition is a scan that the family compiles, or else a plain one."""
    if scan is not None and model.updates.compiled is not None:
        return model.updates.compiled.walker(scan, rng)
    return PlainWalker(model, transition, rng)


def gibbs_sweep(model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
    assert model.updates.redraw is not None
    for site in range(model.site_count):
        model.updates.redraw(theta, states, np.full(len(states), site), rng)
