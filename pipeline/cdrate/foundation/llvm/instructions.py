"""Steps in LLVM's own instructions, which compiled code calls as functions."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

Writer = Callable[..., Any]  # from LLVM's builder and the operands to the result


def instruction(signature_for: Callable[..., Any]) -> Callable[[Writer], Callable[..., Any]]:
    """Make a step from a function that writes its code. Callers leave out the first argument.

    `signature_for` gets the arguments' types, and Numba casts them to those that it returns. An array
    arrives as a record with its `data` and `strides`.
    """

    def decorate(write: Writer) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = list(values)
            for at, kind in enumerate(signature.args):
                if isinstance(kind, types.Array):
                    operands[at] = context.make_array(kind)(context, builder, values[at])
            result = write(builder, *operands)
            return context.get_dummy_value() if result is None else result

        @functools.wraps(write)
        def definition(typing_context: Any, *kinds: Any) -> tuple[Any, Any]:
            return signature_for(*kinds), generate

        return intrinsic(definition)

    return decorate


def vector_at(builder: Any, array: Any, first: Any, count: int) -> Any:
    """Return a pointer to `count` entries of a contiguous array, from the entry `first`."""
    vector = ir.VectorType(array.data.type.pointee, count)
    return builder.bitcast(builder.gep(array.data, [first]), vector.as_pointer())


def shuffled(builder: Any, one: Any, other: Any, places: Any) -> Any:
    """Return the entries at these places of two vectors laid end to end."""
    order = ir.VectorType(ir.IntType(32), len(places))(list(places))
    return builder.shuffle_vector(one, other, order)


def spread(builder: Any, number: Any, count: int) -> Any:
    """Return a vector of `count` copies of the number."""
    blank = ir.VectorType(number.type, count)(ir.Undefined)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    return shuffled(builder, first, blank, [0] * count)
