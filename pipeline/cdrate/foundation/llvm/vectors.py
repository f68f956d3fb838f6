"""A cache line of numbers that compiled code handles as one, each in a lane of its own.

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
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from cdrate.foundation.arrays import Array, aligned
from cdrate.foundation.llvm.instructions import instruction, spread, vector_at

LINE_BYTES = 64
WIDTH = 8  # lanes of doubles, of 64-bit words, or of flags
Vector: TypeAlias = Any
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
    def __init__(self, element: Any) -> None:
        self.element = element
        self.lanes = WIDTH if element == types.boolean else 8 * LINE_BYTES // element.bitwidth
        super().__init__(f"Vector({element})")

    def can_convert_from(self, typing_context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number) else None


REALS = VectorType(types.float64)
WORDS = VectorType(types.uint64)
FLAGS = VectorType(types.boolean)
SINGLES = VectorType(types.float32)
SHORTS = VectorType(types.int16)
LANES_OF = {"double": 8, "i64": 8, "float": 16, "i16": 32}  # by LLVM's name for the number


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


@lower_cast(types.Number, VectorType)
def _in_every_lane(context: Any, builder: Any, given: Any, kind: VectorType, value: Any) -> Any:
    """Numba casts a number so wherever a signature asks for a vector."""
    return spread(builder, context.cast(builder, value, given, kind.element), kind.lanes)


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

    def signature_for(*given: Any) -> Any:
        kinds = {each for each in given if not isinstance(each, types.Number)}
        if len(kinds) != 1 or not kinds <= set(emit):
            return None
        kind = kinds.pop()
        return (result or kind)(*[kind] * operands)

    @lower_builtin(function, *[VectorType] * operands)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit[signature.args[0]](builder, *values)

    if operands == 1:
        type_callable(function)(lambda context: lambda x: signature_for(x))
    else:
        type_callable(function)(lambda context: lambda x, y: signature_for(x, y))


def _define_operators() -> None:
    code = ir.IRBuilder
    arithmetic = {
        "add": {REALS: code.fadd, WORDS: code.add, SINGLES: code.fadd, SHORTS: code.add},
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


def _lanes(array: Any) -> int:
    return LANES_OF[str(array.data.type.pointee)]


def line_at(builder: Any, array: Any, index: Any) -> Any:
    """A pointer to a row of lanes, or to the line that starts at that entry of a flat array."""
    lanes = _lanes(array)
    is_flat = array.shape.type.count == 1
    first = index if is_flat else builder.mul(index, index.type(lanes))
    return vector_at(builder, array, first, lanes)


@instruction(lambda array: types.intp(array))
def width_of(builder: Any, array: Any) -> Any:
    """The array's numbers in a line. It is a constant, so that loops over a line unroll."""
    return ir.IntType(64)(_lanes(array))


@instruction(lambda rows, index: VectorType(rows.dtype)(rows, types.intp))
def load(builder: Any, rows: Any, index: Any) -> Any:
    """rows[index]"""
    return builder.load(line_at(builder, rows, index), align=1)


@instruction(lambda rows, index, value: types.void(rows, types.intp, VectorType(rows.dtype)))
def store(builder: Any, rows: Any, index: Any, value: Any) -> None:
    """rows[index] = value"""
    builder.store(value, line_at(builder, rows, index), align=1)


@instruction(lambda number: REALS(REALS))
def everywhere(builder: Any, number: Any) -> Any:
    """The same float in every lane."""
    return number


@instruction(lambda flags, chosen, other: REALS(FLAGS, REALS, REALS))
def where(builder: Any, flags: Any, chosen: Any, other: Any) -> Any:
    """As NumPy's, on floats."""
    return builder.select(flags, chosen, other)


@instruction(lambda flags: types.boolean(FLAGS))
def any_of(builder: Any, flags: Any) -> Any:
    """Whether some lane's flag is set. Use it only to skip work that would change no lane."""
    return cgutils.is_true(builder, builder.bitcast(flags, ir.IntType(WIDTH)))


@instruction(lambda vector, lane: vector.element(vector, lane))
def lane_of(builder: Any, vector: Any, lane: Any) -> Any:
    """vector[lane]"""
    return builder.extract_element(vector, lane)


@instruction(lambda vector, lane, number: vector(vector, lane, vector.element))
def with_lane(builder: Any, vector: Any, lane: Any, number: Any) -> Any:
    """A copy with `number` in that lane."""
    return builder.insert_element(vector, number, lane)


@instruction(lambda vector: WORDS(REALS) if vector == REALS else REALS(WORDS))
def same_bits(builder: Any, vector: Any) -> Any:
    """Floats read as words, or words as floats."""
    other = ir.IntType(64) if vector.type.element == ir.DoubleType() else ir.DoubleType()
    return builder.bitcast(vector, ir.VectorType(other, WIDTH))


@instruction(lambda x, y, z: REALS(REALS, REALS, REALS))
def times_plus(builder: Any, x: Any, y: Any, z: Any) -> Any:
    """x y + z, in one instruction where the processor has one."""
    return _llvm(builder, "fmuladd", x, y, z)


@instruction(lambda x, coefficients: REALS(REALS, types.UniTuple(REALS, len(coefficients))))
def polynomial(builder: Any, x: Any, coefficients: Any) -> Any:
    """With a tuple of floats, the constant first. Terms are paired off, so few wait for others."""
    power = x
    terms = cgutils.unpack_tuple(builder, coefficients)
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        joined = [_llvm(builder, "fmuladd", high, power, low) for low, high in pairs]
        terms = joined + terms[2 * len(joined) :]
        power = builder.fmul(power, power)
    return terms[0]
