"""log Z exactly, where one side of the machine is small."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from cdrate.boltzmann.machines.network import Network
from cdrate.foundation.arrays import Array, Floats, Ints
from cdrate.foundation.compiling import vectorised

MAX_EXACT_UNITS = 25
LANE_UNITS = ROW_UNITS = 7
SEGMENT_UNITS = 24  # their factors stay in the first-level cache
SAFE_LOG = 690.0  # products stay below exp of this


def all_bits(units: int) -> Floats:
    return (np.arange(2**units)[:, None] >> np.arange(units) & 1).astype(float)


def bipartite(network: Network, lowest: int = 0) -> tuple[Floats, Floats, Floats]:
    """Return the layers from `lowest` up as one RBM: weights, then the biases of `lowest`'s side and of the other."""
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


class _States(NamedTuple):
    """For each state of some units: their input to the other side, and their biases' share of -E."""

    inputs: Floats
    energy: Floats


def _every_state(weights: Floats, bias: Floats) -> _States:
    bits = all_bits(len(bias))
    return _States(bits @ weights, bits @ bias)


def exact_log_partition(network: Network) -> float:
    """Return log Z, by enumerating the smaller side in blocks and summing the other out."""
    weights, small, large = bipartite(network)
    if len(small) > len(large):
        weights, small, large = weights.T, large, small
    # A state is a lane, a row and a block. Its exp(input) is the product of theirs, so few exps are taken.
    cuts = [LANE_UNITS, LANE_UNITS + ROW_UNITS]
    lanes, rows, blocks = map(_every_state, np.split(weights, cuts), np.split(small, cuts))
    overflows = (np.abs(weights).sum(axis=0) + np.abs(large)).max() + 1 >= SAFE_LOG
    ends = _segment_ends(np.logaddexp(0, weights.clip(min=0).sum(axis=0) + large))
    row_factors = np.exp(rows.inputs.clip(max=SAFE_LOG), order="C")
    lane_factors = np.exp(lanes.inputs.T.clip(max=SAFE_LOG), order="C")
    totals = []
    for inputs, energy in zip(blocks.inputs + large, blocks.energy, strict=True):
        if overflows:
            sums = np.array(
                [np.logaddexp(0, row + lanes.inputs).sum(axis=1) for row in rows.inputs + inputs]
            )
        else:
            sums = _softplus_sums(row_factors * np.exp(inputs), lane_factors, ends)
        terms = sums + energy + rows.energy[:, None] + lanes.energy
        totals.append(terms.max() + np.log(np.exp(terms - terms.max()).sum()))
    return float(logsumexp(totals))


def _segment_ends(reach: Floats) -> Ints:
    """Split the units into runs whose product cannot overflow, given a bound on each log-factor."""
    starts = [0]
    used = 0.0
    for unit, most in enumerate(reach):
        if used + most > SAFE_LOG or unit - starts[-1] == SEGMENT_UNITS:
            starts.append(unit)
            used = 0.0
        used += most
    return np.array([*starts[1:], len(reach)])


@vectorised
def _softplus_sums(row_factors: Floats, lane_factors: Floats, ends: Ints) -> Floats:
    """Return sum_i log(1 + a_i b_i) for each row a and lane b, as the log of a product: one log for each state."""
    rows, lanes = len(row_factors), lane_factors.shape[1]
    products = np.ones((rows, lanes))
    exponents = np.zeros((rows, lanes), dtype=np.int64)
    start = 0
    for end in ends:
        fours = end - (end - start) % 4
        for row in range(rows):
            product, exponent = products[row], exponents[row]
            a, b = row_factors[row], lane_factors
            # Four at once, since loads and stores cost more than the arithmetic.
            for i in range(start, fours, 4):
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
