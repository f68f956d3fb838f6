"""The contract of a kernel: its parameters, one plain transition, and the abilities that it may add."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

from cdrate.families import Dataset, FamilyModel, Scan, StateTable
from cdrate.families.abilities import LinearLaw, Walker
from cdrate.families.walking import fastest_walker
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.inputs.code.callbacks import Callback
from cdrate.inputs.settings.section import Tagged
from cdrate.kernels.moves import site_factors

# Dense or sparse matrices whose product, in order, is the transition matrix at theta.
Factors = Callable[[StateTable, Floats], list[Any]]
# Whether an assumption holds (None where that is unknown), and why.
Judgement = tuple[bool | None, str]
NOT_ENUMERATED = "the model has too many states to enumerate"
BY_BLOCKS = 'a machine with hidden units is sampled a layer at a time; use "gibbs-block"'
ABILITIES = ("scan", "proposal", "factors", "expectations", "contraction", "gap")


class Proposal(NamedTuple):
    """x + step gradient + sqrt(2 step) z, which compiled code knows how to make."""

    step: float
    follows_gradient: bool
    adjusted: bool  # by the rule of Metropolis and Hastings


class Expectations(NamedTuple):
    """Exact means after m transitions, from each of some weighted points."""

    points: Dataset
    # From theta and a function of states, one row a state, to one row for each point.
    after: Callable[[Floats, Callable[[States], Floats]], Floats]


class MarkovKernel(Tagged):
    """Its fields are the keys of its table in a study. With `transition` alone it runs correctly, slowly."""

    keeps_the_law: ClassVar[bool] = True  # false for one that is only approximately invariant

    def __init_subclass__(cls, **options: Any) -> None:
        """A variation on a finished kernel keeps none of its shortcuts, which would run the parent's law."""
        super().__init_subclass__(**options)
        if any("kind" in vars(base) for base in cls.__mro__[1:]):
            for name in ABILITIES:
                if name not in vars(cls):
                    setattr(cls, name, vars(MarkovKernel)[name])

    def model_post_init(self, context: Any) -> None:
        # Not a check on the class: one that is sent to a worker is first built empty.
        if "kind" not in vars(type(self)):
            raise TypeError(
                f"{type(self).__name__} needs a `kind` of its own, or stores would take it for another"
            )

    @abstractmethod
    def transition(self, model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
        """Move every datum once, in place."""

    def for_model(self, model: FamilyModel) -> "MarkovKernel":
        """Return the kernel in the form that suits this family, or raise an InputError."""
        return self

    # Optional abilities.

    @property
    def scan(self) -> Scan | None:
        """The compiled form, where the transition is one of those that compiled code makes."""
        return None

    @property
    def factors(self) -> Factors | None:
        """With a state table, these give exact limits and theory, and steps at a cost free of n."""
        return None if self.scan is None else partial(site_factors, self.scan)

    @property
    def proposal(self) -> Proposal | None:
        """The compiled form on continuous sites."""
        return None

    def expectations(
        self, model: FamilyModel, points: Dataset, m: int, of_phi_alone: bool = False
    ) -> Expectations | None:
        """Return exact means after m transitions on continuous sites, which give exact limits and theory.

        Its points may be others that stand in for those given: fewer, if only phi's mean is wanted.
        """
        return None

    def contraction(self, law: LinearLaw) -> Floats | None:
        """Return the matrix A for which one transition takes E[x] - theta to A (E[x] - theta)."""
        return None

    def gap(self, model: FamilyModel, includes_zero: bool) -> Judgement:
        """Judge (A5), the spectral gap, where alpha cannot be computed. `includes_zero` is whether 0 is in Theta."""
        return None, "nothing is known of this kernel's spectral gap"

    @property
    def callbacks(self) -> list[Callback]:
        """The user's functions that a transition calls."""
        return []

    def site_updates(self, model: FamilyModel) -> float:
        """Return the cost of one transition of one datum, in updates of a single site."""
        return 1 if self.scan is not None and not self.scan.sweep else model.site_count

    # What follows from the above.

    def walker(self, model: FamilyModel, rng: Rng, keeps_packed: bool = False) -> Walker:
        """A caller that never reads the states may leave them packed, in the compiled code's form."""
        return fastest_walker(model, self.transition, self.scan, rng, keeps_packed)
