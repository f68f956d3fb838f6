"""Sets as rows of 64-bit words, and the operations on them that Numba lacks. They suit any processor."""

from typing import Any

from llvmlite import ir
from numba import types

from cdrate.foundation.llvm.instructions import instruction, shuffled, vector_at

WORD = 64  # bits
FLAGS = ir.VectorType(ir.IntType(1), WORD)


def words_for(members: int) -> int:
    return -(-members // WORD)


@instruction(lambda word: types.int64(types.uint64))
def count_bits(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@instruction(lambda word: types.uint64(types.uint64))
def lowest_bit(builder: Any, word: Any) -> Any:
    """The position of the lowest bit that is set."""
    return builder.cttz(word, ir.IntType(1)(0))


@instruction(lambda values, first: types.uint64(values, types.int64))
def positives(builder: Any, values: Any, first: Any) -> Any:
    """The word whose bit k says whether values[first + k] > 0, for contiguous float32."""
    entries = builder.load(vector_at(builder, values, first, WORD), align=4)
    flags = builder.fcmp_ordered(">", entries, entries.type(None))
    return builder.bitcast(flags, ir.IntType(WORD))


@instruction(lambda values, first, word: types.float32(values, types.int64, types.uint64))
def sum_where(builder: Any, values: Any, first: Any, word: Any) -> Any:
    """The sum of values[first + k] over the bits k of the word, for contiguous float32."""
    entries = builder.load(vector_at(builder, values, first, WORD), align=4)
    terms = builder.select(builder.bitcast(word, FLAGS), entries, entries.type(None))
    while terms.type.count > 1:  # by halves, so that every processor rounds alike
        half = terms.type.count // 2
        low = shuffled(builder, terms, terms, range(half))
        high = shuffled(builder, terms, terms, range(half, 2 * half))
        terms = builder.fadd(low, high)
    return builder.extract_element(terms, ir.IntType(32)(0))


@instruction(lambda counts, first, word: types.void(counts, types.int64, types.uint64))
def count_where(builder: Any, counts: Any, first: Any, word: Any) -> None:
    """counts[first + k] += 1 for each bit k of the word, for contiguous int32."""
    place = vector_at(builder, counts, first, WORD)
    before = builder.load(place, align=4)
    raised = builder.add(before, before.type([1] * WORD))
    builder.store(builder.select(builder.bitcast(word, FLAGS), raised, before), place, align=4)
