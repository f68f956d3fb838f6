"""A user's own kernel, given as a function that moves states."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cdrate.families import FamilyModel
from cdrate.families.sample import as_states, site_values
from cdrate.foundation.arrays import Floats, Rng, States
from cdrate.foundation.errors import InputError
from cdrate.inputs.code.callbacks import Callback, check_signature
from cdrate.inputs.settings import Tables, show, under
from cdrate.inputs.settings.values import as_array, as_flag, in_range
from cdrate.kernels.contract import MarkovKernel

SIGNATURE = "transition(theta, states, rng)"


@dataclass(frozen=True, eq=False)
class Kernel:
    """A Markov transition of your own, for a model of any size, discrete or continuous.

    Args:
        transition: `transition(theta, states, rng)` returns the states after one transition. States
            are site values, one row a datum, and each row moves independently of the others.
        invariant: Whether it leaves the model's law invariant. A study checks that claim by
            simulation. Pass False for a kernel that is biased on purpose.
        site_updates: The cost of one transition of one datum. By default, one update of each site.
    """

    __module__ = "cdrate"  # so that pickles and hashes hold its public name

    transition: Callable[[Any, Any, np.random.Generator], Any]
    _: KW_ONLY
    invariant: bool = True
    site_updates: float | None = None

    def __post_init__(self) -> None:
        if not callable(self.transition):
            raise InputError(f"{show(self.transition)} is not a function; pass {SIGNATURE}")
        check_signature(self.transition, self.__name__, SIGNATURE)
        with under("invariant"):
            as_flag(self.invariant)
        with under("site_updates"):
            in_range(1 if self.site_updates is None else self.site_updates, above=0)

    def __call__(self, theta: Any, states: Any, rng: np.random.Generator) -> Any:
        """Make one transition, so that a function under `@cdrate.Kernel` can still be called."""
        return self.transition(theta, states, rng)

    @property
    def __name__(self) -> str:
        return getattr(self.transition, "__name__", "custom")


class OwnKernel(MarkovKernel):
    kind = "own"
    definition: Any  # a Kernel
    callback: Callback | None = None  # the hashed copy of its transition, in a study

    @classmethod
    def read(cls, definition: Kernel, given: object, folder: Path) -> "OwnKernel":
        callback = Callback.of(given, folder, SIGNATURE, loaded=definition.transition)
        return cls(definition=replace(definition, transition=callback), callback=callback)

    @property
    def keeps_the_law(self) -> bool:  # type: ignore[override]
        return bool(self.definition.invariant)

    @property
    def callbacks(self) -> list[Callback]:
        return [self.callback] if self.callback else []

    @property
    def label(self) -> str:
        return self.definition.__name__

    def identity(self) -> Tables:
        assert self.callback is not None
        identity: Tables = {"code": self.callback.code.digest}
        if not self.keeps_the_law:
            identity["invariant"] = False
        if self.definition.site_updates is not None:
            identity["site_updates"] = float(self.definition.site_updates)
        return identity

    def site_updates(self, model: FamilyModel) -> float:
        return self.definition.site_updates or model.site_count

    def transition(self, model: FamilyModel, theta: Floats, states: States, rng: Rng) -> None:
        returned = self.definition.transition(theta.copy(), site_values(model, states), rng)
        with under(f"the states that {self.label} returned"):
            if model.continuous and not np.isfinite(as_array(returned)).all():
                states[:] = np.nan  # the run has diverged
                return
            moved = as_states(model, returned)
            if len(moved) != len(states):
                raise InputError(f"{len(moved):,} rows for {len(states):,}; return one for each")
        states[:] = moved
