"""Moving every datum: by a family's compiled updates, or by their twin in plain NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cdrate.families.abilities import CompiledUpdates, Scan, Walker
from cdrate.families.contract import FamilyModel
from cdrate.foundation.arrays import Array, Floats, Rng, States, row_blocks
from cdrate.foundation.llvm.float32 import lane_generators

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


@dataclass(frozen=True, eq=False)
class CompiledWalker:
    updates: CompiledUpdates
    scan: Scan
    words: Array  # the lanes' generators
    keeps_packed: bool

    def arrange(self, states: States) -> States:
        held = self.updates.pack(states) if self.keeps_packed else np.asarray(states, np.uint8)
        return held.copy(order=self.updates.sweep_order if self.scan.sweep else "C")

    def walk(self, theta: Floats, states: States, m: int) -> Floats:
        if self.keeps_packed:
            return self.updates.walk(theta, states, self.scan, m, self.words)
        packed = self.updates.pack(states)
        change = self.updates.walk(theta, packed, self.scan, m, self.words)
        states[...] = self.updates.unpack(packed)
        return change


def fastest_walker(
    model: FamilyModel,
    transition: Transition,
    scan: Scan | None,
    rng: Rng,
    keeps_packed: bool = False,
) -> Walker:
    """Return the compiled walker if the transition is a scan that the family compiles, or else a plain one."""
    compiled = model.updates.compiled(scan)
    if scan is None or compiled is None:
        return PlainWalker(model, transition, rng)
    return CompiledWalker(compiled, scan, lane_generators(rng), keeps_packed)


def gibbs_sweep(model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
    assert model.redraw is not None
    for site in range(model.site_count):
        model.redraw(theta, states, np.full(len(states), site), rng)
