"""A trained machine out of a store, for sampling and scoring."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from cdrate.api.outputs import PathLike, open_lazily
from cdrate.experiments.boltzmann.machines.likelihood import Evaluator
from cdrate.experiments.boltzmann.machines.network import Network, marginal_logits
from cdrate.experiments.boltzmann.machines.units import Coins
from cdrate.experiments.boltzmann.training.reader import EvaluationSection
from cdrate.foundation.arrays import Array, Floats, Rng
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.inputs.observations import read_observations
from cdrate.inputs.settings import as_seed, as_whole, show, under


@dataclass(frozen=True, eq=False)
class Machine:
    _sizes: tuple[int, ...]
    _parameters: Array
    epochs: int

    def __repr__(self) -> str:
        return f"<cdrate.Machine with layers {list(self._sizes)}, after {self.epochs:,} epochs>"

    @property
    def _network(self) -> Network:
        return Network(self._sizes, self._parameters)

    @property
    def weights(self) -> list[Array]:
        """One (below, above) matrix for each pair of layers."""
        return self._network.weights

    @property
    def biases(self) -> list[Array]:
        """The visible layer's first."""
        return self._network.biases

    def sample(self, count: int, *, sweeps: int = 1000, seed: int = 0) -> Array:
        """The visible bits of independent Gibbs chains, each after `sweeps` sweeps from a random state."""
        with under("count"):
            count = as_whole(count, 1, 10**8)
        with under("sweeps"):
            sweeps = as_whole(sweeps, 1, 10**9)
        rng = _stream("sample", seed)
        chains = [rng.integers(2, size=(count, size)).astype(np.float32) for size in self._sizes]
        return self._network.gibbs(chains, sweeps, Coins(rng))[0].astype(np.uint8)

    def log_partition(
        self, *, particles: int | None = None, temperatures: int | None = None, seed: int = 0
    ) -> tuple[float, float]:
        """log Z and its standard error: exact where the machine is small enough, else by AIS."""
        effort = EvaluationSection.parse(
            {
                key: value
                for key, value in (("particles", particles), ("temperatures", temperatures))
                if value is not None
            }
        )
        evaluator = Evaluator(self._sizes, True, effort.particles, effort.temperatures)
        base = marginal_logits(self.sample(200, sweeps=200, seed=seed)) if evaluator.anneals else np.zeros(0)
        return evaluator.log_partition(self._network, base, _stream("ais", seed))

    def log_likelihood(
        self, data: Any, *, particles: int | None = None, temperatures: int | None = None, seed: int = 0
    ) -> Floats:
        """Of each row: exact where the machine is small enough, else by AIS and, for a DBM, the variational bound."""
        bits, sizes = read_observations(data).binary(), self._sizes
        if bits.shape == (sizes[0], 1):  # one datum, as a vector
            bits = bits.T
        if bits.shape[1] != sizes[0]:
            raise InputError(f"the data have {bits.shape[1]} columns, and the machine {sizes[0]} visible units")
        log_z, _ = self.log_partition(particles=particles, temperatures=temperatures, seed=seed)
        return Evaluator(sizes).unnormalised(self._network, bits) - log_z


def _stream(purpose: str, seed: int) -> Rng:
    with under("seed"):
        return stream(purpose, as_seed(seed))


def load_machine(store: PathLike | xr.Dataset, cell: Mapping[str, Any] | None = None, **labels: Any) -> Machine:
    """One cell's machine from a training store or its Dataset, as in `load_machine(ds, method="sgd", seed=0)`.

    The labels may also come as a dictionary.
    """
    dataset = store if isinstance(store, xr.Dataset) else open_lazily(store)
    if "parameters" not in dataset:
        raise InputError("there are no trained weights here; name the store of a training study")
    if not isinstance(cell, Mapping | None):
        raise InputError(f'{show(cell)} does not name a cell; write labels as in method="sgd", seed=0')
    cell = {**(cell or {}), **labels}
    selected = dataset["epoch"].item() if "epoch" in dataset.coords and not dataset["epoch"].ndim else None
    wanted_epoch = cell.pop("epoch", selected)
    for name, label in cell.items():
        if name not in dataset.indexes or np.ndim(label) or label not in dataset.indexes[name]:
            raise InputError(f"the store has no {name} = {show(label)}")
    chosen = dataset[["parameters", "epochs_done"]].sel(cell)
    if several := [str(name) for name, size in chosen["epochs_done"].sizes.items() if size > 1]:
        raise InputError(f"name the cell's {' and '.join(several)}")
    if not (epochs := int(chosen["epochs_done"].item())):
        raise InputError("this cell has not been trained yet; run the study")
    if wanted_epoch not in (None, epochs):
        raise InputError(f"a store keeps the weights of the last epoch only, here {epochs:,}; leave out epoch")
    fixed = json.loads(dataset.attrs["layout"])["fixed"]
    sizes = (fixed["data"]["width"], *fixed["model"]["hidden"])
    return Machine(sizes, chosen["parameters"].values.ravel().copy(), epochs)
