"""A trained machine, for sampling and scoring."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import xarray as xr

from cdrate.experiments.boltzmann.machines.likelihood import Evaluator
from cdrate.experiments.boltzmann.machines.network import Network, marginal_logits
from cdrate.experiments.boltzmann.machines.units import Coins
from cdrate.experiments.boltzmann.training.reader import EvaluationSection
from cdrate.foundation.arrays import Array, Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.streams import stream
from cdrate.inputs.observations import read_observations
from cdrate.inputs.settings import Section, under
from cdrate.inputs.values import Seed, show, whole
from cdrate.store.attributes import Description

MARGINAL_CHAINS = 200  # they give AIS its starting point
MARGINAL_SWEEPS = 200


class SampleArguments(Section):
    count: Annotated[int, whole(1, 10**8)]
    sweeps: Annotated[int, whole(1, 10**9)]
    seed: Seed


@dataclass(frozen=True, eq=False)
class Machine:
    """A restricted or deep Boltzmann machine. Get one from `load_machine`.

    Attributes:
        epochs: How long it was trained.
    """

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
        """One vector for each layer, the visible one first."""
        return self._network.biases

    def sample(self, count: int, *, sweeps: int = 1000, seed: int = 0) -> Array:
        """Run independent Gibbs chains from random states.

        Args:
            count: The number of chains.
            sweeps: Block Gibbs sweeps of each.
            seed: The same seed gives the same rows.

        Returns:
            The visible bits, one row a chain.
        """
        given = SampleArguments.of_arguments(count=count, sweeps=sweeps, seed=seed)
        rng = stream("sample", given.seed)
        chains = [
            rng.integers(2, size=(given.count, size)).astype(np.float32) for size in self._sizes
        ]
        return self._network.gibbs(chains, given.sweeps, Coins(rng))[0].astype(np.uint8)

    def log_partition(
        self, *, particles: int | None = None, temperatures: int | None = None, seed: int = 0
    ) -> tuple[float, float]:
        """Compute log Z: exactly where the machine is small enough, else by annealed importance sampling.

        Args:
            particles: Of the annealing; by default as in a training study.
            temperatures: Likewise.
            seed: Of the annealing.

        Returns:
            log Z, and its standard error, which is 0 if it is exact.
        """
        effort = EvaluationSection.of_arguments(particles=particles, temperatures=temperatures)
        with under("seed"):
            rng = stream("ais", SampleArguments.parse_value("seed", seed))
        evaluator = Evaluator(self._sizes, True, effort.particles, effort.temperatures)
        base = np.zeros(0)
        if evaluator.anneals:
            base = marginal_logits(self.sample(MARGINAL_CHAINS, sweeps=MARGINAL_SWEEPS, seed=seed))
        return evaluator.log_partition(self._network, base, rng)

    def log_likelihood(
        self,
        data: Any,
        *,
        particles: int | None = None,
        temperatures: int | None = None,
        seed: int = 0,
    ) -> Floats:
        """Score data: exactly where the machine is small enough, else by AIS and, for a DBM, the variational bound.

        Args:
            data: Bits, one row a datum, with columns in the order of training: an array, a DataFrame or a file.
            particles: As in `log_partition`.
            temperatures: As in `log_partition`.
            seed: As in `log_partition`.

        Returns:
            The log-likelihood of each row, in nats.
        """
        bits = read_observations(data).binary()
        width = self._sizes[0]
        if bits.shape == (width, 1):  # one datum, as a vector
            bits = bits.T
        if bits.shape[1] != width:
            raise InputError(
                f"the data have {bits.shape[1]} columns, and the machine {width} visible units"
            )
        log_z, _ = self.log_partition(particles=particles, temperatures=temperatures, seed=seed)
        return Evaluator(self._sizes).unnormalised(self._network, bits) - log_z


def stored_machine(dataset: xr.Dataset, labels: Mapping[str, Any]) -> Machine:
    """The machine of the one cell that the labels name."""
    if "parameters" not in dataset:
        raise InputError("there are no trained weights here; name the store of a training study")
    cell = dict(labels)
    one_epoch_selected = "epoch" in dataset.coords and dataset["epoch"].ndim == 0
    wanted_epoch = cell.pop("epoch", dataset["epoch"].item() if one_epoch_selected else None)
    for name, label in cell.items():
        if name not in dataset.indexes or np.ndim(label) or label not in dataset.indexes[name]:
            raise InputError(f"the store has no {name} = {show(label)}")
    chosen = dataset[["parameters", "epochs_done"]].sel(cell)
    unnamed = [str(name) for name, size in chosen["epochs_done"].sizes.items() if size > 1]
    if unnamed:
        raise InputError(f"name the cell's {' and '.join(unnamed)}")
    epochs = int(chosen["epochs_done"].item())
    if not epochs:
        raise InputError("this cell has not been trained yet; run the study")
    if wanted_epoch not in (None, epochs):
        raise InputError(
            f"a store keeps the weights of the last epoch only, here {epochs:,}; leave out epoch"
        )
    fixed = Description.of(dataset.attrs).fixed
    sizes = (fixed["data"]["width"], *fixed["model"]["hidden"])
    return Machine(sizes, chosen["parameters"].values.ravel().copy(), epochs)
