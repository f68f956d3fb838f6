"""log Z, exactly where one side of the machine is small, and otherwise by annealed importance sampling."""

import itertools
import math

import numpy as np
from scipy.special import logsumexp

from cdrate.arrays import Array, Floats, Mask, Rng
from cdrate.boltzmann.network import Network
from cdrate.boltzmann.units import Coins, logistic
from cdrate.compiling import vectorised

MAX_EXACT_UNITS = 25
LANE_UNITS = 7
SAFE_LOG = 690.0  # products stay below exp of this


def all_bits(units: int, first: int = 0, count: int | None = None) -> Floats:
    numbers = np.arange(first, min(2**units, first + (count or 2**units)))
    return (numbers[:, None] >> np.arange(units) & 1).astype(float)


def bipartite(network: Network, lowest: int = 0) -> tuple[Floats, Floats, Floats]:
    """The layers from `lowest` up as one RBM: weights, then the biases of `lowest`'s side and of the other."""
    sides = [range(lowest + shift, network.depth + 1, 2) for shift in (0, 1)]

    def block(row: int, column: int) -> Array:
        if abs(row - column) != 1:
            return np.zeros((network.sizes[row], network.sizes[column]))
        return network.weights[row] if row < column else network.weights[column].T

    weights = np.block([[block(row, column) for column in sides[1]] for row in sides[0]])
    first, second = (np.concatenate([network.biases[at] for at in side]).astype(float) for side in sides)
    return weights.astype(float), first, second


def smaller_side(sizes: tuple[int, ...]) -> int:
    return min(sum(sizes[::2]), sum(sizes[1::2]))


def exact_log_partition(network: Network) -> float:
    """Enumerates the smaller side in blocks, and sums the other out."""
    weights, small, large = bipartite(network)
    if len(small) > len(large):
        weights, small, large = weights.T, large, small
    low = min(LANE_UNITS, len(small))
    lanes = all_bits(low)
    lane_inputs, reach = (
        np.ascontiguousarray((lanes @ weights[:low]).T),
        np.abs(weights).sum(axis=0) + np.abs(large) + 1,
    )
    rescale, totals = _rescale_points(reach), []
    for first in range(0, 2 ** (len(small) - low), 512):
        rest = all_bits(len(small) - low, first, 512)
        inputs = rest @ weights[low:] + large
        if reach.max() < SAFE_LOG:
            sums = _softplus_sums(np.exp(inputs), np.exp(lane_inputs), rescale)
        else:
            sums = np.array([np.logaddexp(0, row[:, None] + lane_inputs).sum(axis=0) for row in inputs])
        totals.append(logsumexp(sums + (rest @ small[low:])[:, None] + lanes @ small[:low]))
    return float(logsumexp(totals))


def _rescale_points(reach: Floats) -> Mask:
    """The units before which a running product must shed its exponent, given a bound on each log-factor."""
    points, used = np.zeros(len(reach), dtype=bool), 0.0
    for unit, most in enumerate(reach):
        points[unit] = used + most > SAFE_LOG
        used = most if points[unit] else used + most
    return points


@vectorised
def _softplus_sums(row_factors: Floats, lane_factors: Floats, rescale: Mask) -> Floats:
    """sum_i log(1 + a_i b_i) for each row a and lane b, as the log of a product: one log for each state."""
    lanes = lane_factors.shape[1]
    sums, product, exponent = np.empty((len(row_factors), lanes)), np.empty(lanes), np.empty(lanes, dtype=np.int64)
    for row in range(len(row_factors)):
        for lane in range(lanes):
            product[lane], exponent[lane] = 1.0, 0
        for unit in range(len(lane_factors)):
            if rescale[unit]:
                for lane in range(lanes):
                    bits = np.float64(product[lane]).view(np.int64)
                    exponent[lane] += (bits >> 52) - 1023
                    product[lane] = np.int64((bits & (2**52 - 1)) | (1023 << 52)).view(np.float64)
            factor = row_factors[row, unit]
            for lane in range(lanes):
                product[lane] *= 1.0 + factor * lane_factors[unit, lane]
        for lane in range(lanes):
            sums[row, lane] = math.log(product[lane]) + exponent[lane] * math.log(2.0)
    return sums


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
    layers = [coins.toss(logistic(np.zeros((particles, len(bias)), dtype=dtype), bias)) for bias in start]
    even, odd = (range(first, network.depth + 1, 2) for first in (0, 1))
    log_weights = np.full(particles, sum(np.logaddexp(0, bias.astype(float)).sum() for bias in start))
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
