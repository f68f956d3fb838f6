"""Eight numbers that compiled code handles as one, each in a lane of its own.

Arithmetic, comparisons, `abs`, `math.sqrt` and `np.floor` work lane by lane, and a plain number
stands for itself in every lane. No operation mixes lanes, so what one lane computes never depends
on the others. LLVM fits the vectors to whatever registers the processor has.
"""

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from cdrate.foundation.arrays import Array, aligned
from cdrate.foundation.compiling import primitive

WIDTH = 8
Vector: TypeAlias = Any  # of floats, of 64-bit words, or of flags
Rows: TypeAlias = Array  # (row, lane), from `rows_of_lanes`


def rows_of_lanes(count: int, dtype: type = float) -> Rows:
    """Zeros, each row on a cache line of its own."""
    rows = aligned((count, WIDTH), dtype)
    rows[:] = 0
    return rows


def in_lanes(vectors: Array) -> Rows:
    """Give each vector a lane. The rows of each further WIDTH vectors follow those of the first.

    Spare lanes repeat the first of their group, which adds no work.
    """
    length = vectors.shape[1]
    rows = rows_of_lanes(length * -(-len(vectors) // WIDTH), vectors.dtype.type)
    for first, group in zip(
        range(0, len(vectors), WIDTH), rows.reshape(-1, length, WIDTH), strict=True
    ):
        own = vectors[first : first + WIDTH]
        group[:] = own[0][:, None]
        group[:, : len(own)] = own.T
    return rows


class VectorType(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


REALS = VectorType(types.float64)
WORDS = VectorType(types.uint64)
FLAGS = VectorType(types.boolean)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    blank = ir.Constant(context.get_value_type(kind), ir.Undefined)
    number = context.cast(builder, value, given, kind.element)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    """One of LLVM's own functions on vectors of floats."""
    kind = values[0].type
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, values)


def _define(
    function: Any, operands: int, result: VectorType | None, emit: dict[VectorType, Any]
) -> None:
    """Extend an operator to vectors. `emit` has its code for each kind; None returns that kind."""

    def kind_among(given: tuple[Any, ...]) -> Any:
        kinds = {each for each in given if not isinstance(each, types.Number)}
        return kinds.pop() if len(kinds) == 1 and kinds <= set(emit) else None

    def result_type(*given: Any) -> Any:
        kind = kind_among(given)
        return kind and (result or kind)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = kind_among(signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit[kind](builder, *(_spread(context, builder, *pair, kind) for pair in pairs))

    if operands == 1:
        type_callable(function)(lambda context: lambda x: result_type(x))
        lower_builtin(function, VectorType)(lower)
    else:
        type_callable(function)(lambda context: lambda x, y: result_type(x, y))
        lower_builtin(function, VectorType, VectorType)(lower)
        lower_builtin(function, VectorType, types.Number)(lower)
        lower_builtin(function, types.Number, VectorType)(lower)


def _define_operators() -> None:
    code = ir.IRBuilder
    arithmetic = {
        "add": {REALS: code.fadd, WORDS: code.add},
        "sub": {REALS: code.fsub},
        "mul": {REALS: code.fmul, WORDS: code.mul},
        "truediv": {REALS: code.fdiv},
        "and": {WORDS: code.and_, FLAGS: code.and_},
        "or": {WORDS: code.or_, FLAGS: code.or_},
        "xor": {WORDS: code.xor},
        "lshift": {WORDS: code.shl},
        "rshift": {WORDS: code.lshr},
    }
    for name, emit in arithmetic.items():
        _define(getattr(operator, f"__{name}__"), 2, None, emit)
        _define(getattr(operator, f"__i{name}__"), 2, None, emit)
    for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        compare = {REALS: lambda builder, x, y, sign=sign: builder.fcmp_ordered(sign, x, y)}
        _define(getattr(operator, name), 2, FLAGS, compare)
    for function, name in ((abs, "fabs"), (math.sqrt, "sqrt"), (np.floor, "floor")):
        _define(function, 1, None, {REALS: lambda builder, x, name=name: _llvm(builder, name, x)})
    _define(operator.neg, 1, None, {REALS: code.fneg})
    _define(operator.invert, 1, None, {FLAGS: code.not_})


_define_operators()


def _row_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    rows, index = signature.args[:2]
    data = context.make_array(rows)(context, builder, values[0]).data
    pointer = builder.bitcast(data, context.get_value_type(VectorType(rows.dtype)).as_pointer())
    return builder.gep(pointer, [context.cast(builder, values[1], index, types.intp)])


@primitive
def load(typing: Any, rows: Any, index: Any) -> Any:
    """rows[index]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, values), align=8)

    return VectorType(rows.dtype)(rows, index), emit


@primitive
def store(typing: Any, rows: Any, index: Any, value: Any) -> Any:
    """rows[index] = value"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _spread(context, builder, values[2], value, VectorType(rows.dtype))
        builder.store(vector, _row_pointer(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.void(rows, index, value), emit


@primitive
def everywhere(typing: Any, number: Any) -> Any:
    """The same float in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[0], number, REALS)

    return REALS(number), emit


@primitive
def where(typing: Any, flags: Any, chosen: Any, other: Any) -> Any:
    """As NumPy's, on floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if_set = _spread(context, builder, values[1], chosen, REALS)
        if_clear = _spread(context, builder, values[2], other, REALS)
        return builder.select(values[0], if_set, if_clear)

    return REALS(flags, chosen, other), emit


@primitive
def any_of(typing: Any, flags: Any) -> Any:
    """Whether some lane's flag is set. Use it only to skip work that would change no lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.is_true(builder, builder.bitcast(values[0], ir.IntType(WIDTH)))

    return types.boolean(flags), emit


@primitive
def lane_of(typing: Any, vector: Any, lane: Any) -> Any:
    """vector[lane]"""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.element(vector, lane), emit


@primitive
def with_lane(typing: Any, vector: Any, lane: Any, number: Any) -> Any:
    """A copy with `number` in that lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.insert_element(values[0], values[2], values[1])

    return vector(vector, lane, vector.element), emit


@primitive
def same_bits(typing: Any, vector: Any) -> Any:
    """Floats read as words, or words as floats."""
    other = WORDS if vector == REALS else REALS

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(other))

    return other(vector), emit


@primitive
def times_plus(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """x y + z, in one instruction where the processor has one."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return _llvm(
            builder, "fmuladd", *(_spread(context, builder, *pair, REALS) for pair in pairs)
        )

    return REALS(x, y, z), emit


@primitive
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """With a tuple of floats, the constant first. Terms are paired off, so few wait for others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        power = values[0]
        numbers = cgutils.unpack_tuple(builder, values[1])
        terms = [_spread(context, builder, number, types.float64, REALS) for number in numbers]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            joined = [_llvm(builder, "fmuladd", high, power, low) for low, high in pairs]
            terms = joined + terms[2 * len(joined) :]
            power = builder.fmul(power, power)
        return terms[0]

    return REALS(x, coefficients), emit
