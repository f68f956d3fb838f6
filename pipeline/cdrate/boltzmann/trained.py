"""A trained machine, for sampling, scoring and features."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from cdrate.boltzmann.backends.devices import Device, backend_for
from cdrate.boltzmann.machines.layer_use import layer_use
from cdrate.boltzmann.machines.likelihood import (
    BOUND_ITERATIONS,
    SCORED_ROWS,
    Evaluator,
    ParticleCount,
    TemperatureCount,
)
from cdrate.boltzmann.machines.network import Network, marginal_logits
from cdrate.foundation.arrays import Array, Floats
from cdrate.foundation.errors import InputError
from cdrate.foundation.folders import PathLike, replacing
from cdrate.foundation.streams import stream
from cdrate.inputs.data.observations import read_observations
from cdrate.inputs.settings import Section, Seed, show, under, whole
from cdrate.inputs.settings.values import as_whole

MARGINAL_CHAINS = 200  # they give AIS its starting point
MARGINAL_SWEEPS = 200
FILE_FORMAT = 1


class SampleArguments(Section):
    count: Annotated[int, whole(1, 10**8)]
    sweeps: Annotated[int, whole(1, 10**9)]
    seed: Seed


class AnnealingArguments(Section):
    particles: ParticleCount
    temperatures: TemperatureCount
    seed: Seed
    device: Device


@dataclass(frozen=True, eq=False)
class Machine:
    """A restricted or deep Boltzmann machine. Get one from `load_machine` or `from_weights`.

    Attributes:
        epochs: How long it was trained; 0 if that is not known.
    """

    _sizes: tuple[int, ...]
    _parameters: Array
    epochs: int
    _numerics: int = 2  # part of the hash of a user's function that holds a machine

    @classmethod
    def from_weights(cls, weights: Any, biases: Sequence[Any]) -> Self:
        """Make a machine of 0/1 units with -E = sum_l x_l . b_l + sum_l x_l W_l x_(l+1).

        Args:
            weights: A (below, above) matrix for each pair of layers, or just one for an RBM.
            biases: A vector for each layer, the visible one first.

        Returns:
            The machine, with its own copy of the numbers.
        """
        if _is_one_matrix(weights):
            weights = [weights]
        matrices = _arrays("weights", weights, dimensions=2)
        vectors = _arrays("biases", biases, dimensions=1)
        if len(vectors) != len(matrices) + 1:
            raise InputError(
                f"biases: the weights join {len(matrices) + 1} layers, and there are {len(vectors)} "
                "vectors; give one for each layer, the visible one first"
            )
        sizes = tuple(len(vector) for vector in vectors)
        for at, matrix in enumerate(matrices):
            shape = sizes[at : at + 2]
            if matrix.shape != shape:
                fix = "transpose it" if matrix.T.shape == shape else "give matching sizes"
                raise InputError(
                    f"weights[{at}] has shape {matrix.shape}, and the biases need {shape}; {fix}"
                )
        parts = [part.ravel() for part in (*matrices, *vectors)]
        single = all(part.dtype == np.float32 for part in parts)
        return cls(sizes, np.concatenate(parts, dtype=np.float32 if single else float), 0)

    def __repr__(self) -> str:
        trained = f", after {self.epochs:,} epochs" if self.epochs else ""
        return f"<cdrate.Machine with layers {list(self._sizes)}{trained}>"

    @property
    def _network(self) -> Network:
        return Network(self._sizes, self._parameters, backend_for("cpu"))

    def _sampler(self, device: str = "cpu") -> Network:
        """Return the network in single precision, on that device."""
        backend = backend_for(device)
        return Network(self._sizes, backend.array(self._parameters), backend)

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
        network = self._sampler()
        return network.gibbs(chains, given.sweeps, network.backend.coins(rng))[0].astype(np.uint8)

    def log_partition(
        self,
        *,
        particles: int | None = None,
        temperatures: int | None = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> tuple[float, float]:
        """Compute log Z: exactly where the machine is small, else by annealed importance sampling.

        Args:
            particles: Of the annealing; by default as in a training study.
            temperatures: Likewise.
            seed: Of the annealing.
            device: Where to anneal, as in a training study.

        Returns:
            log Z, and its standard error, which is 0 if it is exact.
        """
        given = AnnealingArguments.of_arguments(
            particles=particles, temperatures=temperatures, seed=seed, device=device
        )
        rng = stream("ais", given.seed)
        evaluator = Evaluator(self._sizes, True, given.particles, given.temperatures)
        if not evaluator.anneals:
            return evaluator.log_partition(self._network, np.zeros(0), rng)
        base = marginal_logits(self.sample(MARGINAL_CHAINS, sweeps=MARGINAL_SWEEPS, seed=seed))
        return evaluator.log_partition(self._sampler(given.device), base, rng)

    def log_likelihood(
        self,
        data: Any,
        *,
        particles: int | None = None,
        temperatures: int | None = None,
        seed: int = 0,
        device: str = "cpu",
    ) -> Floats:
        """Score data: exactly where the machine is small, else by AIS and, for a DBM, the variational bound.

        Args:
            data: Bits, one row a datum, with columns in the order of training: an array, a
                DataFrame or a file.
            particles: As in `log_partition`.
            temperatures: As in `log_partition`.
            seed: As in `log_partition`.
            device: As in `log_partition`.

        Returns:
            The log-likelihood of each row, in nats.
        """
        bits = self._bits(data)
        log_z, _ = self.log_partition(
            particles=particles, temperatures=temperatures, seed=seed, device=device
        )
        return Evaluator(self._sizes).unnormalised(self._network, bits) - log_z

    def transform(self, bits: Any, *, layer: int | None = None) -> Floats:
        """Compute each hidden unit's chance of being on: exactly for an RBM, by mean field for a DBM.

        Args:
            bits: As the data of `log_likelihood`.
            layer: Which hidden layer, counting from 1 next to the data. By default the top one.

        Returns:
            One row a datum, one column a unit.
        """
        network = self._network
        with under("layer"):
            layer = network.depth if layer is None else as_whole(layer, 1, network.depth)
        rows = self._bits(bits)
        blocks = (rows[at : at + SCORED_ROWS] for at in range(0, len(rows), SCORED_ROWS))
        return np.concatenate([network.mean_field(b, BOUND_ITERATIONS)[layer] for b in blocks])

    def layer_use(self, bits: Any) -> pd.DataFrame:
        """Measure each hidden layer's information about the data, as a training study does.

        Args:
            bits: As the data of `log_likelihood`.

        Returns:
            For each layer its `units`, how many are `active_units`, and its `information` in nats.
        """
        use = layer_use(self._network, self._bits(bits))
        columns = {
            "units": self._sizes[1:],
            "active_units": use.active_units.astype(int),
            "information": use.information,
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(self._sizes), name="layer"))

    def save(self, path: PathLike) -> Path:
        """Write the machine to one file, which `load_machine` and `numpy.load` read.

        Args:
            path: The file, usually named .npz. An earlier one is replaced.

        Returns:
            Its path.
        """
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"path: {show(path)} is not a path; name a file such as machine.npz")
        arrays: dict[str, Any] = {"cdrate_machine": FILE_FORMAT, "epochs": self.epochs}
        arrays |= {f"weights_{at}": matrix for at, matrix in enumerate(self.weights)}
        arrays |= {f"biases_{at}": vector for at, vector in enumerate(self.biases)}
        target = Path(path).expanduser()
        with replacing(target) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)
        return target

    def _bits(self, data: Any) -> Array:
        bits = read_observations(data).binary()
        width = self._sizes[0]
        if bits.shape == (width, 1):  # one datum, as a vector
            bits = bits.T
        if bits.shape[1] != width:
            raise InputError(
                f"the data have {bits.shape[1]} columns, and the machine {width} visible units"
            )
        return bits


Machine.__module__ = "cdrate"  # pickles then hold the public name, which never moves


def _is_one_matrix(weights: Any) -> bool:
    try:
        return np.ndim(weights) == 2
    except ValueError:  # matrices of several shapes
        return False


def _arrays(name: str, given: Any, dimensions: int) -> list[Array]:
    what = "matrix" if dimensions == 2 else "vector"
    try:
        arrays = [np.asarray(part) for part in given]
    except (TypeError, ValueError):
        raise InputError(
            f"{name}: {show(given)} is not a list with a {what} in each place"
        ) from None
    if not arrays:
        raise InputError(f"{name}: the list is empty; give at least one {what}")
    for at, array in enumerate(arrays):
        if array.ndim != dimensions or not array.size or array.dtype.kind not in "iuf":
            raise InputError(f"{name}[{at}] is not a {what} of numbers")
        if not np.isfinite(array).all():
            raise InputError(f"{name}[{at}] holds a number that is not finite")
    return arrays
