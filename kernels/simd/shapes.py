"""Telling the compiler an array's shape."""

from typing import Any

from numba.core import cgutils

from fastkm.kernels.runtime.lowering import emit_field, emit_with_fields

from .memory import check_index
from .vector import instruction


@instruction
def with_width(array: Any, width: Any) -> Any:
    """The same array, whose last axis is known to have that constant length. Its indices need no multiplication."""

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        shape, constant = emit_field(context, builder, array, value, "shape"), cgutils.intp_t(width.literal_value)
        difference = builder.xor(builder.extract_value(shape, array.ndim - 1), constant)
        check_index(context, builder, difference, cgutils.intp_t(1))
        return emit_with_fields(
            context, builder, array, value, shape=builder.insert_value(shape, constant, array.ndim - 1)
        )

    return array, emit
