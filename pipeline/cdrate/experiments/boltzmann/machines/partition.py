"""log Z, exactly where one side of the machine is small, and otherwise by annealed importance sampling."""

import itertools
import math

import numpy as np
from scipy.special import logsumexp

from cdrate.experiments.boltzmann.machines.network import Network
from cdrate.experiments.boltzmann.machines.units import Coins, logistic
from cdrate.foundation.arrays import Array, Floats, Ints, Rng
from cdrate.foundation.compiling import vectorised

MAX_EXACT_UNITS = 25
LANE_UNITS = ROW_UNITS = 7
SEGMENT_UNITS = 24  # their factors stay in the first-level cache
SAFE_LOG = 690.0  # products stay below exp of this


def all_bits(units: int) -> Floats:
    return (np.arange(2**units)[:, None] >> np.arange(units) & 1).astype(float)


def bipartite(network: Network, lowest: int = 0) -> tuple[Floats, Floats, Floats]:
    """The layers from `lowest` up as one RBM: weights, then the biases of `lowest`'s side and of the other."""
    sides = [range(lowest + shift, network.depth + 1, 2) for shift in (0, 1)]

    def block(row: int, column: int) -> Array:
        if abs(row - column) != 1:
            return np.zeros((network.sizes[row], network.sizes[column]))
        return network.weights[row] if row < column else network.weights[column].T

    weights = np.block([[block(row, column) for column in sides[1]] for row in sides[0]])
    first, second = (
        np.concatenate([network.biases[at] for at in side]).astype(float) for side in sides
    )
    return weights.astype(float), first, second


def smaller_side(sizes: tuple[int, ...]) -> int:
    return min(sum(sizes[::2]), sum(sizes[1::2]))


def exact_log_partition(network: Network) -> float:
    """Enumerates the smaller side in blocks, and sums the other out."""
    weights, small, large = bipartite(network)
    if len(small) > len(large):
        weights, small, large = weights.T, large, small
    # A state is a lane, a row and a block. Its exp(input) is the product of theirs, so few exps are taken.
    cuts = [LANE_UNITS, LANE_UNITS + ROW_UNITS]
    (lane_inputs, lane_energy), (row_inputs, row_energy), blocks = (
        (all_bits(len(bias)) @ part, all_bits(len(bias)) @ bias)
        for part, bias in zip(np.split(weights, cuts), np.split(small, cuts), strict=True)
    )
    overflows = (np.abs(weights).sum(axis=0) + np.abs(large)).max() + 1 >= SAFE_LOG
    ends, totals = _segment_ends(np.logaddexp(0, weights.clip(min=0).sum(axis=0) + large)), []
    row_factors, lane_factors = (
        np.exp(part.clip(max=SAFE_LOG), order="C") for part in (row_inputs, lane_inputs.T)
    )
    for inputs, energy in zip(blocks[0] + large, blocks[1], strict=True):
        if overflows:
            sums = np.array(
                [np.logaddexp(0, row + lane_inputs).sum(axis=1) for row in row_inputs + inputs]
            )
        else:
            sums = _softplus_sums(row_factors * np.exp(inputs), lane_factors, ends)
        terms = sums + energy + row_energy[:, None] + lane_energy
        totals.append(terms.max() + np.log(np.exp(terms - terms.max()).sum()))
    return float(logsumexp(totals))


def _segment_ends(reach: Floats) -> Ints:
    """Splits the units into runs whose product cannot overflow, given a bound on each log-factor."""
    starts, used = [0], 0.0
    for unit, most in enumerate(reach):
        if used + most > SAFE_LOG or unit - starts[-1] == SEGMENT_UNITS:
            starts.append(unit)
            used = 0.0
        used += most
    return np.array([*starts[1:], len(reach)])


@vectorised
def _softplus_sums(row_factors: Floats, lane_factors: Floats, ends: Ints) -> Floats:
    """sum_i log(1 + a_i b_i) for each row a and lane b, as the log of a product: one log for each state."""
    rows, lanes = len(row_factors), lane_factors.shape[1]
    products, exponents, start = np.ones((rows, lanes)), np.zeros((rows, lanes), dtype=np.int64), 0
    for end in ends:
        fours = end - (end - start) % 4
        for row in range(rows):
            product, exponent, a, b = products[row], exponents[row], row_factors[row], lane_factors
            for i in range(
                start, fours, 4
            ):  # four at once, since loads and stores cost more than the arithmetic
                a0, a1, a2, a3 = a[i], a[i + 1], a[i + 2], a[i + 3]
                b0, b1, b2, b3 = b[i], b[i + 1], b[i + 2], b[i + 3]
                for lane in range(lanes):
                    product[lane] *= (
                        (1 + a0 * b0[lane])
                        * (1 + a1 * b1[lane])
                        * (1 + a2 * b2[lane])
                        * (1 + a3 * b3[lane])
                    )
            for i in range(fours, end):
                for lane in range(lanes):
                    product[lane] *= 1 + a[i] * b[i, lane]
            for lane in range(lanes):  # move the exponent out of the product
                bits = np.float64(product[lane]).view(np.int64)
                exponent[lane] += (bits >> 52) - 1023
                product[lane] = np.int64((bits & (2**52 - 1)) | (1023 << 52)).view(np.float64)
        start = end
    return np.log(products) + exponents * math.log(2.0)


def temperatures(count: int, deep: bool) -> Floats:
    """Nitanda & Suzuki's: even for a DBM; for an RBM 1, 8 and 20 parts in 29 on [0, 0.5], [0.5, 0.9], [0.9, 1]."""
    even = np.linspace(0, 1, count + 1)
    return even if deep else np.interp(even, [0, 1 / 29, 9 / 29, 1], [0, 0.5, 0.9, 1])


def annealed_log_partition(
    network: Network, base: Floats, particles: int, betas: Floats, rng: Rng
) -> tuple[float, float]:
    """AIS (Neal, 2001) from independent visible units with logits `base`: log Z and its standard error.

    The odd layers are summed out. The error is the weights' own, so it misses modes that no particle found.
    """
    coins, dtype = Coins(rng), network.vector.dtype
    start = [base.astype(dtype), *(np.zeros(size, dtype=dtype) for size in network.sizes[1:])]
    layers = [
        coins.toss(logistic(np.zeros((particles, len(bias)), dtype=dtype), bias)) for bias in start
    ]
    even, odd = (range(first, network.depth + 1, 2) for first in (0, 1))
    log_weights = np.full(
        particles, sum(np.logaddexp(0, bias.astype(float)).sum() for bias in start)
    )
    for before, beta in itertools.pairwise(betas.tolist()):
        for at in even:
            log_weights += (beta - before) * (layers[at] @ (network.biases[at] - start[at]))
        for at in odd:
            inputs = network.inputs(layers, at) + network.biases[at]
            back = np.expm1((before - beta) * inputs)
            chances = logistic(inputs, start[at], beta)
            # softplus(beta a) - softplus(before a), without subtracting near-equal numbers
            log_weights -= np.log1p(chances * back).sum(axis=1, dtype=float)
            layers[at] = coins.toss(chances)
        for at in even:
            bias = beta * network.biases[at] + (1 - beta) * start[at]
            layers[at] = coins.toss(logistic(network.inputs(layers, at), bias, beta))
    weights = np.exp(log_weights - log_weights.max())
    error = weights.std(ddof=1) / weights.mean() / math.sqrt(particles)
    return float(log_weights.max() + math.log(weights.mean())), float(error)
