"""Sets as rows of 64-bit words, and the operations on them that Numba lacks. They suit any processor."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from cdrate.foundation.compiling import primitive

WORD = 64  # bits
Definition = tuple[Any, Callable[..., Any]]  # a signature, and what writes its LLVM code


def words_for(members: int) -> int:
    return -(-members // WORD)


@primitive
def count_bits(typing_context: Any, word: Any) -> Definition:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@primitive
def lowest_bit(typing_context: Any, word: Any) -> Definition:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), generate


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, first: Any) -> Any:
    """A pointer to WORD entries of a contiguous array."""
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [first])
    return builder.bitcast(
        start, ir.VectorType(context.get_data_type(kind.dtype), WORD).as_pointer()
    )


def _where(builder: Any, word: Any, chosen: Any, otherwise: Any) -> Any:
    mask = builder.bitcast(word, ir.VectorType(ir.IntType(1), WORD))
    return builder.select(mask, chosen, otherwise)


@primitive
def positives(typing_context: Any, values: Any, first: Any) -> Definition:
    """The word whose bit k says whether values[first + k] > 0, for contiguous float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = builder.load(_vector_at(context, builder, values, *arguments), align=4)
        flags = builder.fcmp_ordered(">", entries, entries.type(None))
        return builder.bitcast(flags, ir.IntType(WORD))

    return types.uint64(values, types.int64), generate


@primitive
def sum_where(typing_context: Any, values: Any, first: Any, word: Any) -> Definition:
    """The sum of values[first + k] over the bits k of the word, for contiguous float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = builder.load(_vector_at(context, builder, values, *arguments[:2]), align=4)
        terms = _where(builder, arguments[2], entries, entries.type(None))
        while terms.type.count > 1:  # by halves, so that every processor rounds alike
            half = terms.type.count // 2
            places = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(terms, terms, places(list(range(half))))
            high = builder.shuffle_vector(terms, terms, places(list(range(half, 2 * half))))
            terms = builder.fadd(low, high)
        return builder.extract_element(terms, ir.IntType(32)(0))

    return types.float32(values, types.int64, types.uint64), generate


@primitive
def count_where(typing_context: Any, counts: Any, first: Any, word: Any) -> Definition:
    """counts[first + k] += 1 for each bit k of the word, for contiguous int32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = _vector_at(context, builder, counts, *arguments[:2])
        before = builder.load(place, align=4)
        raised = builder.add(before, before.type([1] * WORD))
        builder.store(_where(builder, arguments[2], raised, before), place, align=4)
        return context.get_dummy_value()

    return types.void(counts, types.int64, types.uint64), generate
