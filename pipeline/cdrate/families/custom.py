"""A user's own exponential family, from a plain Python function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cdrate.families.contract import INDEPENDENT
from cdrate.families.discrete import DiscreteModel
from cdrate.families.state_tables import all_states
from cdrate.families.table import StateTable
from cdrate.foundation.arrays import Array, Floats, States
from cdrate.foundation.errors import InputError, describe
from cdrate.foundation.streams import stream
from cdrate.inputs.code.callbacks import frozen
from cdrate.inputs.code.usercode import behaviour_digest, code_digest
from cdrate.inputs.settings import show, under
from cdrate.inputs.settings.values import as_label, as_list, as_real, as_whole, distinct, is_list

PROBES = 2048
MOST_CALLS = 2**18  # of a phi that takes one state at a time, for lumping
NOISE = 1e-14  # of a statistic's largest size


@dataclass(frozen=True, eq=False)
class Family:
    """The family p(x) proportional to carrier(x) exp(theta . phi(x)) on finitely many sites.

    Args:
        sites: How many sites there are.
        values: What a site can hold: one list for all sites, or one list for each.
        phi: A function from the sites' values, a 1-D array, to the sufficient statistics.
        carrier: A function from the same array to c(x), not its log. By default 1.
        names: Labels of the statistics.
        vectorized: Whether `phi` and `carrier` take and return one row for each state.
    """

    sites: int
    values: Sequence[Any]
    phi: Callable[[Any], Any]
    _: KW_ONLY
    carrier: Callable[[Any], Any] | None = None
    names: Sequence[str] | None = None
    vectorized: bool = False


class CustomModel(DiscreteModel):
    family = "custom"
    independence = f"{INDEPENDENT} on the states probed"
    definition: Any
    # Fields, so that workers receive them and never run the user's functions over the table again.
    checked_values: Any = None
    tabulated: Any = None

    @classmethod
    def checked(cls, definition: Family) -> "CustomModel":
        """Build the model, or raise an InputError that names what is wrong with the definition."""
        with under("names"):
            names = None if definition.names is None else tuple(as_list(definition.names))
        carrier = None if definition.carrier is None else frozen(definition.carrier)
        definition = replace(definition, phi=frozen(definition.phi), carrier=carrier, names=names)
        model = cls(definition=definition, checked_values=_site_values(definition))
        probes = all_states(model.levels) if model.tables.enumerable else model.probe_states()
        phi, log_carrier = model._phi(probes), model._log_carrier(probes)
        if not model.tables.enumerable and np.isinf(log_carrier).any():
            raise InputError(
                "the carrier is zero at some states; past enumeration it must be positive"
            )
        _check_independent(phi[np.isfinite(log_carrier)], model.param_names)
        return cls(
            definition=definition, checked_values=model.checked_values, tabulated=(phi, log_carrier)
        )

    @property
    def site_values(self) -> list[tuple[float, ...]]:
        return self.checked_values

    @cached_property
    def param_names(self) -> list[str]:
        phi = self.tabulated[0] if self.tabulated else self._call("phi", self.probe_states()[:3])
        return statistic_names(self.definition.names, phi.shape[1])

    @property
    def statistic_bound(self) -> float:
        if not self.tables.enumerable:
            return math.nan
        return float(np.abs(self.tables.states.possible_phi).max())

    @property
    def most_lumped_states(self) -> int:
        return super().most_lumped_states if self.definition.vectorized else MOST_CALLS

    @property
    def slowness(self) -> str:
        if self.tables.enumerable:
            return ""
        how = "" if self.definition.vectorized else "vectorized=True is far quicker, and "
        return (
            "your family has too many states for a table, so each update of one site of one datum calls its phi "
            f'for every value of that site ({how}family = "spins" has compiled updates for pairs of binary sites)'
        )

    def probe_states(self) -> States:
        """Return a fixed spread of states, from nearly all low to nearly all high."""
        rng = stream("probe states")
        return rng.binomial(self.levels - 1, np.linspace(0, 1, PROBES)[:, None]).astype(np.uint8)

    def tabulate(self, states: States) -> StateTable:
        return StateTable(self.levels, states, *self.tabulated)

    @property
    def _lookup(self) -> StateTable | None:
        return self.tables.states if self.tables.enumerable else None

    def statistics(self, states: States) -> Floats:
        table = self._lookup
        return table.phi[table.index(states)] if table else self._phi(states)

    def log_carrier(self, states: States) -> Floats:
        table = self._lookup
        return table.log_carrier[table.index(states)] if table else self._log_carrier(states)

    def identity(self) -> dict[str, Any]:
        """Return a hash of the whole table. Where there are only probes, the source is hashed too."""
        code = behaviour_digest(*map(_without_noise, self.tabulated))
        if not self.tables.enumerable:
            code += code_digest(self.definition.phi) + code_digest(self.definition.carrier)
        values = [[float(value) for value in site] for site in self.site_values]
        return {"family": "custom", "sites": self.site_count, "values": values, "code": code}

    def _phi(self, states: States) -> Floats:
        phi = self._call("phi", states)
        if phi.shape[1] != self.dimension:
            raise InputError(
                "phi returns vectors of different lengths; return the same number each time"
            )
        return phi

    def _log_carrier(self, states: States) -> Floats:
        if self.definition.carrier is None:
            return np.zeros(len(states))
        carrier = self._call("carrier", states)
        if carrier.shape[1] != 1 or (carrier < 0).any():
            raise InputError(
                "carrier must return one number, zero or more, for each state (not its log)"
            )
        with np.errstate(divide="ignore"):
            return np.log(carrier[:, 0])

    def _call(self, name: str, states: States) -> Floats:
        """Call one of the user's functions on states, and return a finite (state, output) array."""
        values = self.values(states)
        result = outputs_of(self.definition, name, values)
        if result.ndim > 2:
            raise InputError(
                f"{name} returns shape {result.shape[1:]} for a state; return one flat vector for each"
            )
        result = np.ascontiguousarray(result.reshape(len(states), -1))
        is_finite = np.isfinite(result).all(axis=1)
        if not np.all(is_finite):
            x = values[np.argmin(is_finite)].tolist()
            raise InputError(f"{name} is not finite at x = {show(x)}; return finite numbers")
        return result


def outputs_of(definition: Any, name: str, values: Array) -> Floats:
    """Call one of a family's functions on rows of site values, and return its output for each row."""
    function = getattr(definition, name)
    outputs = []
    with np.errstate(all="ignore"):
        for x in [values] if definition.vectorized else values:
            try:
                outputs.append(np.array(function(x.copy()), dtype=float, ndmin=1))
            except Exception as error:
                raise InputError(
                    f"{name} raised {describe(error)} at x = {show(x.tolist())}"
                ) from None
    if len({output.shape for output in outputs}) > 1:
        raise InputError(
            f"{name} returns vectors of different lengths; return the same number each time"
        )
    result = outputs[0] if definition.vectorized else np.array(outputs)
    if len(result) != len(values) or result.size == 0:
        raise InputError(f"{name} returns shape {outputs[0].shape}; return one row for each state")
    return result


def statistic_names(given: Sequence[str] | None, count: int) -> list[str]:
    if given is None:
        return [f"phi{j + 1}" for j in range(count)]
    with under("names"):
        names = distinct([as_label(name) for name in as_list(given)])
        if len(names) != count:
            raise InputError(f"{len(names)} names for {count} statistics; give one for each")
    return names


def _site_values(definition: Family) -> list[tuple[float, ...]]:
    with under("sites"):
        sites = as_whole(definition.sites, 1, 10_000)
    with under("values"):
        values = as_list(definition.values)
        per_site = values if is_list(values[0]) else [values] * sites
        if len(per_site) != sites:
            raise InputError(
                f"{len(per_site)} lists for {sites} sites; give one list, or one for each site"
            )
        checked = [distinct([as_real(value) for value in as_list(site)]) for site in per_site]
        if not all(2 <= len(site) <= 256 for site in checked):
            raise InputError("a site has too few or too many values; give each from 2 to 256")
    # Whole numbers stay integers, so that phi may index with them.
    return [
        tuple(int(v) if v.is_integer() and abs(v) < 2**31 else v for v in site) for site in checked
    ]


def _check_independent(phi: Floats, names: list[str]) -> None:
    """Check (A3), that no combination of the statistics is constant."""
    if len(phi) <= len(names):
        raise InputError(
            f"{len(names)} statistics on {len(phi)} possible states are linearly dependent; use fewer"
        )
    centred = phi - phi.mean(axis=0)
    # A statistic that varies by rounding alone is constant.
    scale = np.maximum(np.ptp(phi, axis=0), 1e-4 * np.abs(phi).max(axis=0))
    standard = centred / np.where(scale > 0, scale, 1)
    _, singular, directions = np.linalg.svd(standard, full_matrices=False)
    if singular[-1] < 1e-9 * math.sqrt(len(phi)):
        parts = zip(names, directions[-1], strict=True)
        involved = [name for name, part in parts if abs(part) > 1e-6]
        raise InputError(
            f"the statistics are linearly dependent: a combination of {', '.join(involved)} is constant, "
            "so theta cannot be identified; drop one of them"
        )


def _without_noise(values: Floats) -> Floats:
    """What rounding leaves of a zero, as in sin(pi), differs between processors."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    return np.where(np.abs(values) < NOISE * sizes.max(axis=0), 0, values)
