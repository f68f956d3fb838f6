"""The learning methods: which data a step reads, and where its chains start."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cdrate.foundation.arrays import Ints, Rng

if TYPE_CHECKING:  # results are read with these classes, and that must not load Numba
    from cdrate.families import Dataset
    from cdrate.inputs.code.callbacks import Callback
    from cdrate.kernels import MarkovKernel

MOST_SHUFFLED = 10**9 - 1  # the limit of NumPy's hypergeometric sampler
# From a number of steps to their row numbers (step, datum).
Batches = Callable[[int], Ints]


def whole_dataset(steps: int) -> Ints:
    """Return no row numbers, which means that every step reads all the data."""
    return np.empty((steps, 0), dtype=np.int64)


def in_order(size: int) -> Batches:
    """Read independent draws in the order of drawing, which is one pass that needs no shuffle."""
    taken = 0

    def following(steps: int) -> Ints:
        nonlocal taken
        taken += steps * size
        return np.arange(taken - steps * size, taken).reshape(steps, size)

    return following


class LearningMethod:
    """The contract of a method, whose defaults are full-batch CD: equation (5).

    Every simulation path and the theory read a method through these members alone.
    """

    name: str
    uses_kernel = True  # false where the model's own law stands in for the chains
    keeps_chains = False  # whether a step's chains go on from where the last step left them
    reads_batches = (
        False  # whether a step reads the rows that `batches` names, and not all the data
    )
    is_one_pass = False  # whether the run ends with the data, and so has no limit in t
    is_in_the_theorem = False
    has_known_drift = True  # false where a user's gradient replaces CD's
    callbacks: Sequence["Callback"] = ()
    most_data = math.inf  # that `batches` can draw from

    def batches(self, dataset: "Dataset", size: int, rng: Rng) -> Batches:
        """Return the source of each step's row numbers, for one run."""
        return whole_dataset

    def horizon(self, steps: float, steps_power: float, batch: int, n: int) -> int:
        """Return the number of steps of a run, T = steps n^steps_power."""
        return max(math.ceil(round(steps * n**steps_power, 6)), 1)

    def share_of_batch_noise(self, data_read: float, n: int) -> float:
        """Return the variance that the choice of so many data leaves in their mean, over that of independent draws."""
        return 1.0

    def identity(self) -> str | dict[str, str]:
        return self.name

    @property
    def label(self) -> str:
        return self.name

    # What follows from the above.

    @property
    def resamples(self) -> bool:
        """Whether it reads batches for ever, so that their noise does not shrink with n."""
        return self.reads_batches and not self.is_one_pass

    @property
    def tends_to_mle(self) -> bool:
        return self.keeps_chains or not self.uses_kernel

    def drift_kernel(self, kernel: "MarkovKernel") -> "MarkovKernel | None":
        """Return the kernel of its drift. Persistent chains are taken to have mixed, which is None."""
        return None if self.tends_to_mle else kernel

    def is_biased_by(self, kernel: "MarkovKernel") -> bool:
        """Return whether its runs may tend to another point than theta*, though the model is right."""
        return self.uses_kernel and not (kernel.keeps_the_law and self.has_known_drift)


class FullBatch(LearningMethod):
    name = "cd"
    is_in_the_theorem = True


class Persistent(LearningMethod):
    """Persistent CD (Tieleman, 2008) has one chain for each datum, which is never restarted."""

    name = "persistent"
    keeps_chains = True


class MiniBatch(LearningMethod):
    """Each step draws its batch with replacement."""

    name = "minibatch"
    reads_batches = True

    def batches(self, dataset: "Dataset", size: int, rng: Rng) -> Batches:
        def with_replacement(steps: int) -> Ints:
            data = rng.integers(dataset.n, size=(steps, size))
            return np.searchsorted(np.cumsum(dataset.counts), data, "right")

        return with_replacement


class Epochs(LearningMethod):
    """Each epoch reads every datum once, in a new random order. A batch may span two epochs."""

    name = "epochs"
    reads_batches = True
    most_data = MOST_SHUFFLED

    def batches(self, dataset: "Dataset", size: int, rng: Rng) -> Batches:
        remaining = dataset.counts.copy()
        rows = np.arange(len(remaining))

        def part_of_an_epoch(count: int) -> Ints:
            taken = rng.multivariate_hypergeometric(remaining, count)
            remaining[:] -= taken
            return rng.permutation(np.repeat(rows, taken))

        def without_replacement(steps: int) -> Ints:
            parts = [part_of_an_epoch(min(steps * size, int(remaining.sum())))]
            epochs, rest = divmod(steps * size - len(parts[0]), dataset.n)
            if epochs:
                whole = np.tile(np.repeat(rows, dataset.counts), (epochs, 1))
                parts.append(rng.permuted(whole, axis=1).ravel())
            if rest:
                remaining[:] = dataset.counts
                parts.append(part_of_an_epoch(rest))
            return np.concatenate(parts).reshape(steps, size)

        return without_replacement

    def share_of_batch_noise(self, data_read: float, n: int) -> float:
        """Whole epochs leave none, and the part of an epoch at either end leaves little."""
        return min(1.0, n / data_read)


class OnePass(Epochs):
    """Each datum is read once, in a random order."""

    name = "online"
    is_one_pass = True

    def horizon(self, steps: float, steps_power: float, batch: int, n: int) -> int:
        return n // batch


class ExactGradient(LearningMethod):
    """Gradient ascent on the likelihood itself: equation (1)."""

    name = "exact"
    uses_kernel = False


FULL_BATCH = FullBatch()
METHODS: dict[str, LearningMethod] = {
    method.name: method
    for method in (FULL_BATCH, Persistent(), MiniBatch(), Epochs(), OnePass(), ExactGradient())
}
