"""One loop written as LLVM vectors, because Numba keeps no array in registers. It suits any processor."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WIDTH = 64  # floats summed at once: eight AVX2 registers


def _add_rows(
    typing_context: Any, total: Any, rows: Any, chosen: Any, count: Any
) -> tuple[Any, Any]:
    """total += rows[chosen[:count]].sum(axis=0), for contiguous float32 rows of WIDTH and uint8 choices."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), WIDTH)
        target, source, places = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        target, source = (
            builder.bitcast(pointer, vector.as_pointer()) for pointer in (target, source)
        )
        running = cgutils.alloca_once_value(builder, builder.load(target, align=4))
        with cgutils.for_range(builder, arguments[3]) as loop:
            place = builder.zext(builder.load(builder.gep(places, [loop.index])), loop.index.type)
            row = builder.load(builder.gep(source, [place]), align=4)
            builder.store(builder.fadd(builder.load(running), row), running)
        builder.store(builder.load(running), target, align=4)
        return context.get_dummy_value()

    return types.void(total, rows, chosen, count), generate


add_rows: Callable[..., None] = intrinsic(_add_rows)
