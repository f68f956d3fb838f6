"""The compiled loops of `lookups`, for float32 and int16 alike.

A line is the 64 bytes of a matrix's row that one strip holds. The steps on whole lines are written
as LLVM vectors, because Numba keeps no array in registers. They suit any processor, and add in the
same order on each.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload

from cdrate.foundation.arrays import Array
from cdrate.foundation.compiling import compiled, primitive, vectorised

LINE_BYTES = 64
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


class _Lines:
    """Writes the LLVM code that loads, adds and stores lines of an intrinsic's array arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = arguments
        self.arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
            if isinstance(kind, types.Array)
        ]
        self.starts = [array.data for array in self.arrays]
        number = signature.args[0].dtype
        self.vector = ir.VectorType(context.get_value_type(number), _width_of(number))
        self.add = builder.fadd if isinstance(number, types.Float) else builder.add

    def _at(self, start: Any, line: int) -> Any:
        lines = self.builder.bitcast(start, self.vector.as_pointer())
        return self.builder.gep(lines, [ir.IntType(64)(line)])

    def load(self, start: Any, line: int = 0) -> Any:
        return self.builder.load(self._at(start, line), align=2)

    def store(self, value: Any, start: Any, line: int = 0) -> None:
        self.builder.store(value, self._at(start, line), align=2)


def _typed(write: Callable[[_Lines, Any], None], *kinds: Any) -> tuple[Any, Any]:
    """Return a signature and a code generator, as Numba asks of an intrinsic."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        write(_Lines(context, builder, signature, arguments), builder)
        return context.get_dummy_value()

    return types.void(*kinds), generate


def _width_of(number: Any) -> int:
    return 8 * LINE_BYTES // number.bitwidth


def _width(array: Array) -> int:
    """Return the numbers in a line. In compiled code it is a constant, so loops over a line unroll."""
    return LINE_BYTES // array.itemsize


@overload(_width, inline="always")
def _constant_width(array: Any) -> Any:
    width = _width_of(array.dtype)

    def constant(array: Any) -> Any:
        return width

    return constant


@primitive
def _tabulate(typing_context: Any, table: Any, rows: Any) -> tuple[Any, Any]:
    """table[i] = the sum of those of GROUP lines that the bits of i select. table[0] is left alone."""

    def write(lines: _Lines, builder: Any) -> None:
        target, source = lines.starts
        sums: list[Any] = []
        for at in range(GROUP):
            row = lines.load(source, at)
            sums += [row, *[lines.add(earlier, row) for earlier in sums]]
        for at, entry in enumerate(sums, start=1):
            lines.store(entry, target, at)

    return _typed(write, table, rows)


@primitive
def _add_entries(typing_context: Any, total: Any, tables: Any, codes: Any) -> tuple[Any, Any]:
    """total += the entry of each table that its code names."""

    def write(lines: _Lines, builder: Any) -> None:
        target, source, places = lines.starts
        source = builder.bitcast(source, ir.IntType(8 * CODE_BYTES).as_pointer())
        entries = []
        for at in range(TABLES):
            code = builder.load(builder.gep(places, [ir.IntType(64)(at)]))
            shifted = builder.gep(source, [builder.zext(code, ir.IntType(64))])
            entries.append(lines.load(shifted, at * ENTRIES))
        running = lines.load(target)
        for first in range(PARTIAL_SUMS):
            part = entries[first]
            for entry in entries[first + PARTIAL_SUMS :: PARTIAL_SUMS]:
                part = lines.add(part, entry)
            running = lines.add(running, part)
        lines.store(running, target)

    return _typed(write, total, tables, codes)


@primitive
def _copy_line(typing_context: Any, target: Any, source: Any) -> tuple[Any, Any]:
    def write(lines: _Lines, builder: Any) -> None:
        lines.store(lines.load(lines.starts[1]), lines.starts[0])

    return _typed(write, target, source)


@primitive
def _write_line(typing_context: Any, source: Any, unit: Any, target: Any) -> tuple[Any, Any]:
    """Set the start of the float32 `target` to unit * source."""

    def write(lines: _Lines, builder: Any) -> None:
        floats = ir.VectorType(ir.FloatType(), lines.vector.count)
        values = lines.load(lines.starts[0])
        if values.type != floats:
            values = builder.sitofp(values, floats)
        single = builder.insert_element(floats(None), lines.arguments[1], ir.IntType(32)(0))
        everywhere = ir.VectorType(ir.IntType(32), floats.count)(None)
        values = builder.fmul(values, builder.shuffle_vector(single, single, everywhere))
        builder.store(values, builder.bitcast(lines.starts[1], floats.as_pointer()), align=4)

    return _typed(write, source, unit, target)


@primitive
def _transpose_square(typing_context: Any, target: Any, source: Any) -> tuple[Any, Any]:
    """Set the lines of `target` to the first columns of the first rows of `source`, a line long."""

    def write(lines: _Lines, builder: Any) -> None:
        width = lines.vector.count
        half = width // 2
        stride = builder.extract_value(lines.arrays[1].strides, 0)
        corner = builder.bitcast(lines.starts[1], ir.IntType(8).as_pointer())
        rows = [
            lines.load(builder.gep(corner, [builder.mul(stride, stride.type(at))]))
            for at in range(width)
        ]
        riffles = [
            ir.Constant(
                ir.VectorType(ir.IntType(32), width),
                [start + at // 2 + width * (at % 2) for at in range(width)],
            )
            for start in (0, half)
        ]
        for _ in range(width.bit_length() - 1):  # log2(width) perfect shuffles are a transposition
            rows = [
                builder.shuffle_vector(rows[at], rows[at + half], riffle)
                for at in range(half)
                for riffle in riffles
            ]
        for at, row in enumerate(rows):
            lines.store(row, lines.starts[0], at)

    return _typed(write, target, source)


@compiled
def pack(matrix: Array, strips: Array) -> None:
    """Copy the matrix into (strip, row, column)."""
    width = _width(matrix)
    rows, columns = matrix.shape
    whole = columns // width
    for top in range(0, rows, width):
        for strip in range(whole):
            for row in range(top, min(top + width, rows)):
                _copy_line(strips[strip, row], matrix[row, strip * width :])
    for row in range(rows):
        for column in range(whole * width, columns):
            strips[whole, row, column - whole * width] = matrix[row, column]


@compiled
def pack_transposed(transposed: Array, strips: Array) -> None:
    width = _width(transposed)
    rows = transposed.shape[1]
    for strip in range(len(strips)):
        source = transposed[strip * width : (strip + 1) * width]
        squared = rows - rows % width if len(source) == width else 0
        for top in range(0, squared, width):
            _transpose_square(strips[strip, top], source[:, top:])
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


@compiled
def multiply(strips: Array, unit: np.float32, codes: Array, room: Array, out: Array) -> None:
    width = _width(strips)
    tables, sums = room[: TABLES * ENTRIES], room[TABLES * ENTRIES :]
    for table in range(TABLES):
        for column in range(width):
            tables[table * ENTRIES, column] = 0
    chunks = -(-len(out) // CHUNK)
    for strip in range(len(strips)):
        for chunk in range(chunks):
            first = chunk * len(out) // chunks
            count = (chunk + 1) * len(out) // chunks - first
            for row in range(count):
                _copy_line(sums[row], tables[0])
            for block in range(len(codes)):
                for table in range(TABLES):
                    top = block * HEIGHT + table * GROUP
                    _tabulate(tables[table * ENTRIES], strips[strip, top])
                for row in range(count):
                    _add_entries(sums[row], tables, codes[block, np.uint64(first + row)])
            for row in range(count):
                target = out[np.uint64(first + row), strip * width :]
                if len(target) >= width:
                    _write_line(sums[row], unit, target)
                else:
                    for column in range(len(target)):
                        target[column] = unit * np.float32(sums[row, column])
