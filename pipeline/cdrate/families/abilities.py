"""The forms that a family's abilities take."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

import numpy as np

from cdrate.foundation.arrays import Array, Floats, Ints, Rng, States

# Replaces site `sites[i]` of datum i by a draw from its conditional: (theta, states, sites, rng).
Redraw = Callable[[Floats, States, Ints, Rng], None]
# The gradient of log p in x, one row a datum: (theta, states).
GradientInX = Callable[[Floats, States], Floats]
STEP_NANOSECONDS = 20_000  # of Python, around one compiled walk


class Scan(NamedTuple):
    """A transition made of visits to single sites, which compiled code knows how to make."""

    sweep: bool  # all sites in order, or else one site of each datum's own choosing
    metropolis: bool  # a visit proposes another value, or else redraws from the conditional


class Walker(Protocol):
    """Moves many data at once."""

    def arrange(self, states: States) -> States:
        """Return a copy in the memory order that `walk` needs."""

    def walk(self, theta: Floats, states: States, m: int) -> Floats:
        """Move every datum m times in place, and return the change in the sum of phi."""


class CompiledUpdates(ABC):
    """Compiled code that moves data in a form of its own, one entry of the first axis a datum."""

    sweep_order: Literal["C", "F"] = "C"  # the memory order that its sweeps need

    @abstractmethod
    def walk(self, theta: Floats, packed: Array, scan: Scan, m: int, words: Array) -> Floats:
        """Move every packed datum m times, and return the change in the sum of phi. `words` are the generators."""

    @abstractmethod
    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float:
        """Return the rough cost of one walk. It decides a run's path, so it is part of the numerics."""

    def pack(self, states: States) -> Array:
        """Return the states in the compiled code's form, which may share their memory."""
        return np.require(states, np.uint8, ["C_CONTIGUOUS", "WRITEABLE"])

    def unpack(self, packed: Array) -> States:
        return packed


class Tilts(NamedTuple):
    """What each datum adds to the model's energy, site by site."""

    energies: Floats  # (origin, site, level)
    origins: Ints  # of each datum


# One Gibbs sweep in place, under the model's energy plus the tilts: (theta, tilts, states, rng).
TiltedSweep = Callable[[Floats, Tilts, States, Rng], None]
# Sweeps the least and the greatest state that a Gibbs chain can be in, whatever its start, in place:
# (theta, low, high, rng). The noise depends on the generator and on the number of data alone.
BoundingSweep = Callable[[Floats, Array, Array, Rng], None]


class PairEnergies(NamedTuple):
    """An unnormalised log-probability that is a sum over sites and over pairs of sites."""

    singles: Floats  # (site, level)
    edges: Ints  # (edge, end)
    pairs: Floats  # (edge, the first end's level, the second's)


class LinearLaw(NamedTuple):
    """Closed forms of a Gaussian location family, in which every mean is linear in theta.

    The likelihood's gradient is fisher (MLE - theta). One Gibbs transition takes E[x] - theta to
    A (E[x] - theta), so CD's drift is fisher (I - A^m) (MLE - theta), whose root is the MLE for every m.
    """

    fisher: Floats
    inverse_fisher: Floats
    random_scan: Floats  # A, for each of the two orders of visits
    sweep: Floats


class Updates(NamedTuple):
    """The compiled ways of updating single sites. Each is None where the family lacks it."""

    sweeps: CompiledUpdates | None = None
    visits: CompiledUpdates | None = None  # to one site of each datum
    tilted_sweep: TiltedSweep | None = None  # for tempering
    bounding_sweep: BoundingSweep | None = None  # for perfect sampling, on what `sweeps` packs

    def compiled(self, scan: Scan | None) -> CompiledUpdates | None:
        """Return the compiled code that makes this scan, if there is any."""
        if scan is None:
            return None
        return self.sweeps if scan.sweep else self.visits
