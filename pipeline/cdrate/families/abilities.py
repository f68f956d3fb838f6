"""The groups of abilities that a family may have, and the forms that they take."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

from cdrate.families.dataset import Dataset
from cdrate.families.densities import Density
from cdrate.families.divergences import Classes, Divergences
from cdrate.families.estimates import Estimate
from cdrate.foundation.arrays import Array, Floats, Ints, Mask, Rng, States

# Replaces site `sites[i]` of datum i by a draw from its conditional: (theta, states, sites, rng).
Redraw = Callable[[Floats, States, Ints, Rng], None]
# The gradient of log p in x, one row a datum: (theta, states).
GradientInX = Callable[[Floats, States], Floats]


class Scan(NamedTuple):
    """A transition made of visits to single sites, which compiled code knows how to make."""

    sweep: bool  # all sites in order, or else one site of each datum's own choosing
    metropolis: bool  # a visit proposes another value, or else redraws from the conditional


class Walker(Protocol):
    """Moves many data at once."""

    def arrange(self, states: States) -> States:
        """A copy in the memory order that `walk` needs."""

    def walk(self, theta: Floats, states: States, m: int) -> Floats:
        """Move every datum m times in place, and return the change in the sum of phi."""


class CompiledUpdates(Protocol):
    def walker(self, scan: Scan, rng: Rng) -> Walker: ...

    def packed_walker(self, scan: Scan, rng: Rng) -> Walker:
        """One for callers that never read the states: `arrange` may give any form with a row a datum."""

    def nanoseconds(self, scan: Scan, m: int, chains: int) -> float:
        """The rough cost of one walk. It decides a run's path, so it is part of the numerics."""


class Tilts(NamedTuple):
    """What each datum adds to the model's energy, site by site."""

    energies: Floats  # (origin, site, level)
    origins: Ints  # of each datum


# One Gibbs sweep in place, under the model's energy plus the tilts: (theta, tilts, states, rng).
TiltedSweep = Callable[[Floats, Tilts, States, Rng], None]


class BoundingChains(Protocol):
    """The least and the greatest state that a Gibbs chain can be in, whatever its start."""

    def pack(self, states: States) -> Array: ...

    def unpack(self, packed: Array) -> States: ...

    def bounding_sweep(self, theta: Floats, low: Array, high: Array, rng: Rng) -> None:
        """In place. Its noise depends on the generator and on the number of data alone."""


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
    """The ways of updating single sites. Each is None where the family lacks it."""

    redraw: Redraw | None = None
    compiled: CompiledUpdates | None = None


class FiniteSites(Protocol):
    """Sites that each hold one of a few levels."""

    @property
    def levels(self) -> Ints:
        """The number of levels of each site."""

    @property
    def uniform_at_zero(self) -> bool:
        """Whether all states are known to be equally likely at theta = 0."""

    def site_energies(self, theta: Floats, states: States, sites: Ints) -> Floats:
        """Return the unnormalised conditional log-probabilities (datum, level) of each datum's site."""

    def alternatives(self, states: States, sites: Ints) -> tuple[Floats, Floats]:
        """Return phi (datum, level, param) and log c (datum, level) with that site at each level."""

    def values(self, states: States) -> Floats:
        """Return the site values that the levels stand for."""


class ContinuousSites(Protocol):
    """Sites that each hold a real number. A member is None where the family lacks it."""

    mple_is_mle: ClassVar[bool]  # whether the pseudo-likelihood has the likelihood's maximum

    @property
    def bounds(self) -> tuple[float, float]: ...

    def admits(self, states: States) -> Mask:
        """Return whether each datum lies within the bounds."""

    def sample(self, theta: Floats, n: int, rng: Rng) -> States:
        """Draw n exact, independent data."""

    @property
    def gradient_in_x(self) -> GradientInX | None: ...

    @property
    def density(self) -> Density | None:
        """The form of the law that compiled kernels read."""

    def affine_score(self, theta: Floats) -> tuple[Floats, Floats] | None:
        """Return (matrix, shift), where phi is quadratic and the gradient in x is shift - matrix x."""

    @property
    def linear(self) -> LinearLaw | None: ...

    @property
    def known_mle(self) -> Callable[[Dataset], Estimate | None] | None:
        """What a formula says of a dataset's MLE. Where it says None, the MLE is sought on `nodes`."""

    @property
    def nodes(self) -> Classes | None:
        """phi and the log weights of one quadrature that serves every theta."""


class ExactMeans(Protocol):
    """Means under the model that need no simulation. Each is None where it cannot be had."""

    def law(self, theta: Floats) -> Dataset | None:
        """Return weighted states whose means are the law's: all states, or a quadrature's nodes."""

    def fisher(self, theta: Floats) -> Floats | None:
        """Return the Fisher information, which is the covariance of phi."""

    @property
    def divergences(self) -> Divergences | None: ...
