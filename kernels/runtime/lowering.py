"""What intrinsics need beyond `numba.extending`: array fields, operators, iterators and calls between kernels.

A function named `emit_...` writes LLVM instructions through `builder`. A `kind` is a Numba type.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin
from numba.np.numpy_support import as_dtype

#: Among `own_arguments`, the position of the first array's count of items.
FIRST_N_ITEMS = 2


def numpy_dtype(kind: Any) -> np.dtype:
    return as_dtype(kind)


def emit_field(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    """Read an array's `data`, `shape`, `strides`, `nitems` or `itemsize`."""
    return builder.extract_value(array, context.data_model_manager[kind].get_field_position(name))


def emit_with_fields(context: Any, builder: Any, kind: Any, array: Any, **fields: Any) -> Any:
    """The array with some of those fields replaced."""
    for name, value in fields.items():
        array = builder.insert_value(array, value, context.data_model_manager[kind].get_field_position(name))
    return array


def define_operator(
    function: Callable, operand_classes: Sequence[tuple], describe: Callable, literals: bool = False
) -> None:
    """Overload an operator or a function. `describe(*kinds)` gives (result kind, emit), or None if it does not apply.

    `numba.extending.overload` would compile a function for each combination of operands.
    With `literals`, the kind of an integer constant has its value.
    """
    describe = functools.cache(describe)

    class Template(templates.AbstractTemplate):
        key, prefer_literal = function, literals

        def generic(self, kinds: tuple, _: Any) -> Any:
            description = describe(*kinds)
            return description and description[0](*kinds)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return describe(*signature.args)[1](context, builder, *values)

    templates.infer_global(function, types.Function(Template))
    for classes in operand_classes:
        lower_builtin(function, *classes)(lower)


def define_iterator(iterator_class: type, emit_next: Callable) -> None:
    """Let a `for` loop run over a type. `emit_next(context, builder, iterator)` gives (is_valid, item)."""

    @lower_builtin("iternext", iterator_class)
    def _(context: Any, builder: Any, _: Any, values: Any) -> Any:
        is_valid, item = emit_next(context, builder, values[0])
        return cgutils.make_anonymous_struct(builder, [item, is_valid])


def _compiled(function: Any, kinds: Sequence) -> Any:
    return function.get_compile_result(types.none(*kinds).replace(return_type=None))


def result_kind(function: Any, kinds: Sequence) -> Any:
    """Compile a helper or subroutine for these arguments, and give what it returns."""
    return _compiled(function, kinds).signature.return_type


def emit_call(context: Any, builder: Any, function: Any, kinds: Sequence, values: Sequence) -> Any:
    """Call a helper or subroutine."""
    compiled = _compiled(function, kinds)
    context.add_linking_libs([compiled.library])
    return context.call_internal(builder, compiled.fndesc, compiled.signature, values)


def kernel_address(kernel: Any, kinds: Sequence) -> int:
    """Compile a kernel for these arguments, and give its address for `emit_call_at`."""
    compiled = _compiled(kernel, kinds)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def emit_call_at(context: Any, builder: Any, address: Any, kinds: Sequence, values: Sequence) -> None:
    """Call a kernel that returns nothing by its address, and pass on its exception. The values must have `kinds`."""
    convention = context.call_conv
    kernel = builder.inttoptr(address, convention.get_function_type(types.none, kinds).as_pointer())
    status, _ = convention.call_function(builder, kernel, types.none, kinds, values)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)


def c_address(function: Any, n_arguments: int) -> int:
    """Compile a `c_function` of so many int64, and give the address by which C can call it."""
    compiled = _compiled(function, [types.int64] * n_arguments)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)


def own_arguments(builder: Any) -> list:
    """The arguments of the function that is being compiled. Numba passes arrays and tuples field by field."""
    return list(builder.function.args[2:])


def emit_call_again(builder: Any, function: Any, arguments: list) -> Any:
    """Call an LLVM function with values like its `own_arguments`, and give whether it raised."""
    result_and_error = [builder.alloca(pointer.type.pointee) for pointer in function.args[:2]]
    status = builder.call(function, result_and_error + arguments, attrs=("noinline",))
    # Numba returns 0 on success, or -2 if the result is None.
    return builder.and_(*(builder.icmp_signed("!=", status, status.type(code)) for code in (0, -2)))
