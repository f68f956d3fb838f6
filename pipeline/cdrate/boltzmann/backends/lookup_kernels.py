"""The compiled loops of `lookups`, for float32 and int16 alike.

A line is the 64 bytes of a matrix's row that one strip holds. Whole lines are handled as vectors,
because Numba keeps no array in registers. They suit any processor, and add in the same order on each.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from cdrate.foundation.arrays import Array
from cdrate.foundation.compiling import compiled, helper, vectorised
from cdrate.foundation.llvm.instructions import instruction, shuffled, spread, vector_at
from cdrate.foundation.llvm.vectors import LINE_BYTES, line_at, load, store, width_of

GROUP = 4  # rows that share a table
ENTRIES = 2**GROUP
TABLES = 16  # at once: they stay in the first-level cache
HEIGHT = GROUP * TABLES
CHUNK = 400  # data that share the making of the tables
ROOM_LINES = TABLES * ENTRIES + CHUNK
CODE_BYTES = 8  # a code is an entry's offset in units of this, the most that an address can scale
# A product with this gathers the lowest bits of a word's four bytes, as a code, in its top byte.
GATHER = 0x01020408 * LINE_BYTES // CODE_BYTES
PARTIAL_SUMS = 4  # additions that do not wait for each other


@instruction(lambda target, source: types.void(target, source))
def _transpose_square(builder: Any, target: Any, source: Any) -> None:
    """Set the lines of `target` to the first columns of the first rows of `source`, a line long."""
    stride = builder.extract_value(source.strides, 0)
    line = line_at(builder, target, stride.type(0)).type
    width = line.pointee.count
    half = width // 2
    corner = builder.bitcast(source.data, ir.IntType(8).as_pointer())
    starts = [builder.gep(corner, [builder.mul(stride, stride.type(at))]) for at in range(width)]
    rows = [builder.load(builder.bitcast(start, line), align=1) for start in starts]
    riffles = [[start + at // 2 + width * (at % 2) for at in range(width)] for start in (0, half)]
    for _ in range(width.bit_length() - 1):  # log2(width) perfect shuffles are a transposition
        rows = [
            shuffled(builder, rows[at], rows[at + half], riffle)
            for at in range(half)
            for riffle in riffles
        ]
    for at, row in enumerate(rows):
        builder.store(row, line_at(builder, target, stride.type(at)), align=1)


@instruction(lambda source, unit, target: types.void(source, unit, target))
def _write_line(builder: Any, source: Any, unit: Any, target: Any) -> None:
    """Set the start of the float32 `target` to unit * source."""
    start = ir.IntType(64)(0)
    values = builder.load(line_at(builder, source, start), align=1)
    lanes = values.type.count
    floats = ir.VectorType(ir.FloatType(), lanes)
    if values.type != floats:
        values = builder.sitofp(values, floats)
    values = builder.fmul(values, spread(builder, unit, lanes))
    builder.store(values, vector_at(builder, target, start, lanes), align=4)


@compiled
def pack(matrix: Array, strips: Array) -> None:
    """Copy the matrix into (strip, row, column)."""
    width = width_of(strips)
    rows, columns = matrix.shape
    whole = columns // width
    for top in range(0, rows, width):
        for strip in range(whole):
            for row in range(top, min(top + width, rows)):
                store(strips[strip], row, load(matrix[row], strip * width))
    for row in range(rows):
        for column in range(whole * width, columns):
            strips[whole, row, column - whole * width] = matrix[row, column]


@compiled
def pack_transposed(transposed: Array, strips: Array) -> None:
    width = width_of(strips)
    rows = transposed.shape[1]
    for strip in range(len(strips)):
        source = transposed[strip * width : (strip + 1) * width]
        squared = rows - rows % width if len(source) == width else 0
        for top in range(0, squared, width):
            _transpose_square(strips[strip, top:], source[:, top:])
        for column in range(len(source)):
            for row in range(squared, rows):
                strips[strip, row, column] = source[column, row]


@vectorised
def largest_sum(matrix: Array, columns: Array) -> np.float32:
    """Return the largest |sum| of any entries within one row or one column. `columns` is zeroed room."""
    largest = np.float32(0)
    sizes, totals = columns[0], columns[1]
    # Written as `for row in matrix` with one inner loop, it takes five times as long.
    for index in range(len(matrix)):
        row = matrix[index]
        size = total = np.float32(0)
        for at in range(len(row)):
            size += abs(row[at])
            total += row[at]
        for at in range(len(row)):
            sizes[at] += abs(row[at])
            totals[at] += row[at]
        largest = np.maximum(largest, size + abs(total))  # which keeps a NaN
    for at in range(len(sizes)):
        largest = np.maximum(largest, sizes[at] + abs(totals[at]))
    return largest / 2


@vectorised
def round_to(values: Array, scale: np.float32, entries: Array) -> None:
    for at in range(len(values)):
        entries[at] = np.int32(np.floor(values[at] * scale + np.float32(0.5)))


@compiled
def encode(bits: Array, room: Array, codes: Array) -> None:
    """Each GROUP bits as one code, in (block, datum, table). `room` is zeroed, and holds a datum."""
    words = room.view(np.uint32)
    for row in range(len(bits)):
        for at in range(bits.shape[1]):
            room[at] = bits[row, at] > 0
        for block in range(len(codes)):
            for table in range(TABLES):
                word = words[np.uint64(block * TABLES + table)]
                codes[block, row, table] = np.uint32(word * np.uint32(GATHER)) >> 24


@compiled
def encode_transposed(transposed: Array, room: Array, codes: Array) -> None:
    """The same codes, from a column for each datum. `room` has a byte for each datum."""
    for group in range(len(codes) * TABLES):
        room[:] = 0
        for at in range(min(GROUP, len(transposed) - group * GROUP)):
            bits = transposed[group * GROUP + at]
            value = np.uint8((LINE_BYTES // CODE_BYTES) << at)
            for row in range(len(room)):
                room[row] |= value * np.uint8(bits[row] > 0)
        for row in range(len(room)):
            codes[group // TABLES, row, group % TABLES] = room[row]


@helper
def _tabulate(tables: Array, start: int, strip: Array, top: int) -> None:
    """Set entry i of a table to the sum of those of GROUP rows that the bits of i select.

    The table begins at `start`, and the rows at `top`. Entry 0 is left alone.
    """
    for bit in range(GROUP):
        row = load(strip, top + bit)
        known = 1 << bit
        store(tables, start + known, row)
        for entry in range(1, known):
            store(tables, start + known + entry, load(tables, start + entry) + row)


@helper
def _entry(tables: Array, table: int, codes: Array) -> Any:
    """Return the line of a table that its code names."""
    width = width_of(tables)
    offset = codes[table] * (width * CODE_BYTES // LINE_BYTES)
    return load(tables[0], table * ENTRIES * width + offset)


@helper
def _plus_entries(total: Any, tables: Array, codes: Array) -> Any:
    for first in range(PARTIAL_SUMS):
        part = _entry(tables, first, codes)
        for later in range(1, TABLES // PARTIAL_SUMS):
            part += _entry(tables, first + later * PARTIAL_SUMS, codes)
        total += part
    return total


@compiled
def multiply(strips: Array, unit: np.float32, codes: Array, room: Array, out: Array) -> None:
    width = width_of(strips)
    tables, sums = room[: TABLES * ENTRIES], room[TABLES * ENTRIES :]
    for table in range(TABLES):
        store(tables, table * ENTRIES, 0)
    chunks = -(-len(out) // CHUNK)
    for strip in range(len(strips)):
        for chunk in range(chunks):
            first = chunk * len(out) // chunks
            count = (chunk + 1) * len(out) // chunks - first
            for row in range(count):
                store(sums, row, 0)
            for block in range(len(codes)):
                for table in range(TABLES):
                    top = block * HEIGHT + table * GROUP
                    _tabulate(tables, table * ENTRIES, strips[strip], top)
                for row in range(count):
                    own = codes[block, np.uint64(first + row)]
                    store(sums, row, _plus_entries(load(sums, row), tables, own))
            for row in range(count):
                target = out[np.uint64(first + row), strip * width :]
                if len(target) >= width:
                    _write_line(sums[row], unit, target)
                else:
                    for column in range(len(target)):
                        target[column] = unit * np.float32(sums[row, column])
