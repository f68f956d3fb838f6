"""The groups of abilities that a family may have, and the forms that they take."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from cdrate.families.dataset import Dataset
from cdrate.families.densities import Density
from cdrate.families.divergences import Classes
from cdrate.families.estimates import Estimate
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Array, Floats, Ints, Mask, Rng, States

# Replaces site `sites[i]` of datum i by a draw from its conditional: (theta, states, sites, rng).
Redraw = Callable[[Floats, States, Ints, Rng], None]
# The gradient of log p in x, one row a datum: (theta, states).
GradientInX = Callable[[Floats, States], Floats]
MAX_LUMPED_STATES = 2**21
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


class FiniteSites(ABC):
    """Sites that each hold one of a few levels. All else follows from their values, phi and log c."""

    if TYPE_CHECKING:  # the family has these

        @property
        def dimension(self) -> int: ...
        def statistics(self, states: States) -> Floats: ...
        def log_carrier(self, states: States) -> Floats: ...

    @property
    @abstractmethod
    def site_values(self) -> list[tuple[float, ...]]:
        """The values of each site. States hold indices into these."""

    @cached_property
    def levels(self) -> Ints:
        return np.array([len(values) for values in self.site_values])

    @property
    def site_count(self) -> int:
        return len(self.levels)

    @property
    def most_lumped_states(self) -> int:
        """Lumping computes phi at every state."""
        return MAX_LUMPED_STATES

    def tabulate(self, states: States) -> StateTable:
        """Return the table of all states, which are given in counting order."""
        phi = np.ascontiguousarray(self.statistics(states), dtype=float)
        return StateTable(self.levels, states, phi, self.log_carrier(states))

    @cached_property
    def _value_table(self) -> Array:
        """(site, level). A site repeats its first value in place of the levels that it lacks."""
        most = int(self.levels.max())
        return np.array([[*each, *each[:1] * (most - len(each))] for each in self.site_values])

    def values(self, states: States) -> Floats:
        """Return the site values that the levels stand for."""
        table = self._value_table
        return table.take(states + np.arange(0, table.size, table.shape[1]))

    def levels_of(self, values: Array) -> tuple[States, Mask]:
        """Return the levels that stand for site values, and which of the values a site can hold."""
        states = np.zeros(values.shape, dtype=np.uint8)
        known = values == self._value_table[:, 0]
        for level, column in enumerate(self._value_table.T[1:], 1):
            matches = (values == column) & ~known
            states += matches * np.uint8(level)
            known |= matches
        return states, known

    def alternatives(self, states: States, sites: Ints) -> tuple[Floats, Floats]:
        """Return phi (datum, level, param) and log c (datum, level) with one site at each level in turn.

        Only differences between levels matter. Levels that a site lacks have log c = -inf.
        """
        rows = np.arange(len(states))
        trial = states.copy()
        phi = []
        log_carrier = []
        for level in range(self.levels.max()):
            exists = level < self.levels[sites]
            trial[rows, sites] = np.where(exists, level, 0)
            phi.append(self.statistics(trial))
            log_carrier.append(np.where(exists, self.log_carrier(trial), -np.inf))
        return np.stack(phi, axis=1), np.stack(log_carrier, axis=1)

    def site_energies(self, theta: Floats, states: States, sites: Ints) -> Floats:
        """Return the unnormalised conditional log-probabilities (datum, level) of each datum's chosen site."""
        phi, log_carrier = self.alternatives(states, sites)
        return phi @ theta + log_carrier


class ContinuousSites(ABC):
    """Sites that each hold a real number. All but `sample` are optional, and None where they are lacking."""

    # Whether the pseudo-likelihood has the likelihood's maximum.
    mple_is_mle: ClassVar[bool] = False

    @abstractmethod
    def sample(self, theta: Floats, n: int, rng: Rng) -> States:
        """Draw n exact, independent data."""

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def admits(self, states: States) -> Mask:
        low, high = self.bounds
        return np.logical_and.reduce((states >= low) & (states <= high), axis=1)

    @property
    def gradient_in_x(self) -> GradientInX | None:
        return None

    @property
    def density(self) -> Density | None:
        """The form of the law that compiled kernels read."""
        return None

    def affine_score(self, theta: Floats) -> tuple[Floats, Floats] | None:
        """Return (matrix, shift), where phi is quadratic and the gradient in x is shift - matrix x."""
        return None

    @property
    def linear(self) -> LinearLaw | None:
        return None

    @property
    def known_mle(self) -> Callable[[Dataset], Estimate | None] | None:
        """What a formula says of a dataset's MLE. Where it says None, the MLE is sought on `nodes`."""
        return None

    @property
    def nodes(self) -> Classes | None:
        """phi and the log weights of one quadrature that serves every theta."""
        return None


class HiddenUnits(ABC):
    """A layer of 0/1 units that is summed out. Given either layer, the other's units are independent."""

    if TYPE_CHECKING:  # the family has these
        visible: int
        hidden: int

    @abstractmethod
    def layers(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the visible biases, the hidden biases, and the weights as (visible, hidden)."""

    @abstractmethod
    def block_walker(self, rng: Rng) -> Walker:
        """Return a walker whose transition redraws the hidden units, and then the visible ones."""
