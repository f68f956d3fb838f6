"""The NumPy back end of version 1 of the numerics, which older stores go on using."""

import numpy as np

from cdrate.boltzmann.backends.contract import Coins, Factor
from cdrate.boltzmann.backends.cpu import Cpu
from cdrate.boltzmann.backends.registers import WIDTH, add_rows
from cdrate.boltzmann.backends.units import LaneCoins
from cdrate.foundation.arrays import Array, Rng, aligned
from cdrate.foundation.compiling import compiled

HEIGHT = 96  # rows at once: HEIGHT x WIDTH floats stay in the first-level cache


class FirstCpu(Cpu):
    """It has one thread, rounds no weights, and never stops the mean field early."""

    block_rows = 2048
    settled = 0.0
    most_particles = None

    def factor(self, matrix: Array) -> Factor:
        return RowFactor(matrix)

    def chain_factors(self, matrix: Array, rows: int) -> None:
        return None

    def coins(self, rng: Rng) -> Coins:
        return LaneCoins(rng)


class RowFactor:
    """A matrix whose product with bits is the sum of the rows that the 1s select."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.strips = None
        if matrix.dtype == np.float32 and min(matrix.shape) >= WIDTH:
            self.strips = aligned((-(-matrix.shape[1] // WIDTH), len(matrix), WIDTH))
            if matrix.T.flags.c_contiguous:
                _pack_transposed(matrix.T, self.strips)
            else:
                _pack(np.ascontiguousarray(matrix), self.strips)

    def times(self, bits: Array, out: Array | None = None) -> Array:
        """Return bits @ matrix, for an array of 0s and 1s."""
        if self.strips is None:
            return np.matmul(bits, self.matrix, out=out)
        if out is None:
            out = np.empty((len(bits), self.matrix.shape[1]), np.float32)
        blocks = -(-len(self.matrix) // HEIGHT)
        chosen = np.empty((blocks, len(bits), HEIGHT), np.uint8)
        counts = np.empty((blocks, len(bits)), np.int64)
        _list_ones(bits, chosen, counts)
        _multiply(self.strips, chosen, counts, aligned((len(bits), WIDTH)), out)
        return out


@compiled
def _pack(matrix: Array, strips: Array) -> None:
    for row in range(len(matrix)):
        for strip in range(len(strips)):
            source = matrix[row, strip * WIDTH : (strip + 1) * WIDTH]
            target = strips[strip, row]
            for column in range(len(source)):
                target[column] = source[column]
            for column in range(len(source), WIDTH):
                target[column] = 0


@compiled
def _pack_transposed(transposed: Array, strips: Array) -> None:
    for strip in range(len(strips)):
        source = transposed[strip * WIDTH : (strip + 1) * WIDTH]
        for row in range(transposed.shape[1]):
            for column in range(len(source)):
                strips[strip, row, column] = source[column, row]
            for column in range(len(source), WIDTH):
                strips[strip, row, column] = 0


@compiled
def _list_ones(bits: Array, chosen: Array, counts: Array) -> None:
    for row in range(len(bits)):
        for block in range(len(chosen)):
            part = bits[row, block * HEIGHT : (block + 1) * HEIGHT]
            places = chosen[block, row]
            count = np.uint64(0)
            for at in range(len(part)):
                # Always written, sometimes kept: a branch on random bits would be mispredicted.
                places[count] = at
                count += np.uint64(part[at] > 0)
            counts[block, row] = count


@compiled
def _multiply(strips: Array, chosen: Array, counts: Array, sums: Array, out: Array) -> None:
    for strip in range(len(strips)):
        for row in range(len(out)):
            for column in range(WIDTH):
                sums[row, column] = 0
        for block in range(len(chosen)):
            rows = strips[strip, block * HEIGHT :]
            for row in range(len(out)):
                add_rows(sums[row], rows, chosen[block, row], counts[block, row])
        for row in range(len(out)):
            target = out[row, strip * WIDTH : (strip + 1) * WIDTH]
            for column in range(len(target)):
                target[column] = sums[row, column]
