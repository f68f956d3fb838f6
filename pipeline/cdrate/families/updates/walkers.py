"""From a family's compiled walk to the walkers that runs, samplers and fits take."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from cdrate.families.abilities import CompiledUpdates, Scan, Walker
from cdrate.foundation.arrays import Array, Floats, Rng, States
from cdrate.foundation.llvm.float32 import lane_generators

STEP_NANOSECONDS = 20_000  # of Python, around one walk


class SiteUpdates(ABC):
    """Compiled code that moves data in a form of its own, one entry of the first axis a datum."""

    @abstractmethod
    def walk(self, theta: Floats, packed: Array, scan: Scan, m: int, words: Array) -> Floats:
        """Move every packed datum m times, and return the change in the sum of phi. `words` are the generators."""

    @abstractmethod
    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float: ...

    def pack(self, states: States) -> Array:
        """Return the states in the compiled code's form, which may share their memory."""
        return np.require(states, np.uint8, ["C_CONTIGUOUS", "WRITEABLE"])

    def unpack(self, packed: Array) -> States:
        return packed

    def walker(self, scan: Scan, rng: Rng) -> Walker:
        return CompiledWalker(self, scan, lane_generators(rng), keeps_packed=False)

    def packed_walker(self, scan: Scan, rng: Rng) -> Walker:
        return CompiledWalker(self, scan, lane_generators(rng), keeps_packed=True)


@dataclass(frozen=True, eq=False)
class CompiledWalker:
    updates: SiteUpdates
    scan: Scan
    words: Array
    keeps_packed: bool  # between walks, for callers that never read the states

    def arrange(self, states: States) -> States:
        return (
            np.array(self.updates.pack(states), order="C")
            if self.keeps_packed
            else np.array(states, np.uint8, order="C")
        )

    def walk(self, theta: Floats, states: States, m: int) -> Floats:
        if self.keeps_packed:
            return self.updates.walk(theta, states, self.scan, m, self.words)
        packed = self.updates.pack(states)
        change = self.updates.walk(theta, packed, self.scan, m, self.words)
        states[...] = self.updates.unpack(packed)
        return change


@dataclass(frozen=True, eq=False)
class ByScan:
    """Sweeps from one implementation, and single visits from another."""

    sweeps: CompiledUpdates
    visits: CompiledUpdates

    def _for(self, scan: Scan) -> CompiledUpdates:
        return self.sweeps if scan.sweep else self.visits

    def walker(self, scan: Scan, rng: Rng) -> Walker:
        return self._for(scan).walker(scan, rng)

    def packed_walker(self, scan: Scan, rng: Rng) -> Walker:
        return self._for(scan).packed_walker(scan, rng)

    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float:
        return self._for(scan).nanoseconds(scan, m, chains)
