"""What `min`, `max` and `range` stand for in a kernel. Numba's own are more general, and slow to compile."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, registry, types
from numba.extending import models, register_model

from .lowering import define_iterator, define_operator


def _inlined_extreme(builtin: Callable, beats: Callable) -> Callable:
    """`min` or `max` of two or more numbers. Numba would compile a function for each combination of their types."""
    stand_in = functools.wraps(builtin)(lambda *numbers: builtin(numbers))

    def describe(*kinds: Any) -> Any:
        kind = registry.cpu_target.typing_context.unify_types(*kinds)

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            numbers = (context.cast(builder, *each, kind) for each in zip(values, kinds, strict=True))
            return functools.reduce(lambda best, new: builder.select(compare(builder, (new, best)), new, best), numbers)

        return kind, emit

    define_operator(stand_in, [(types.Any, types.Any, types.VarArg(types.Any))], describe)
    return stand_in


class _Range(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("KernelRange", types.int64)


@register_model(_Range)
class _RangeModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Range) -> None:
        fields = [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64), ("step", types.int64)]
        super().__init__(manager, kind, fields)


def _range(*limits: int) -> range:
    """For one `for` loop, over int64. The step must not be 0."""
    return range(*limits)


def _describe_range(*kinds: Any) -> Any:
    def emit(context: Any, builder: Any, *values: Any) -> Any:
        limits = [context.cast(builder, *each, types.int64) for each in zip(values, kinds, strict=True)]
        start, stop, step = [cgutils.intp_t(0)] * (len(limits) == 1) + limits + [cgutils.intp_t(1)] * (len(limits) < 3)
        return cgutils.make_anonymous_struct(builder, [cgutils.alloca_once_value(builder, start), stop, step])

    return (_Range(), emit) if all(isinstance(kind, types.Integer | types.Boolean) for kind in kinds) else None


def _emit_next(_: Any, builder: Any, iterator: Any) -> tuple[Any, Any]:
    slot, stop, step = cgutils.unpack_tuple(builder, iterator, 3)
    item, ascends = builder.load(slot), builder.icmp_signed(">", step, step.type(0))
    builder.store(builder.add(item, step, flags=["nsw"]), slot)
    return builder.select(ascends, builder.icmp_signed("<", item, stop), builder.icmp_signed(">", item, stop)), item


define_operator(_range, [(types.Any, types.VarArg(types.Any))], _describe_range)
define_iterator(_Range, _emit_next)
_STAND_INS = (min, _inlined_extreme(min, operator.lt)), (max, _inlined_extreme(max, operator.gt)), (range, _range)


def stand_in_for(value: Any) -> Callable | None:
    return next((stand_in for builtin, stand_in in _STAND_INS if value is builtin), None)
