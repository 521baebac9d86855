"""Explicit SIMD vectors as a Numba type, with their lane-by-lane arithmetic.

LLVM splits a vector over as many of the host's registers as it needs, so a kernel is written
once for every instruction set. A *batch* is several vectors that move together, one per row of
data. Operands broadcast: a scalar fills every lane, and a vector every member of a batch.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from fastkm.kernels.runtime.host import HAS_AVX512
from fastkm.kernels.runtime.lowering import define_operator, numpy_dtype

#: In annotations: a vector or a batch, which exist only in compiled code.
Lanes = Any

LANES = 16
#: Rows in a batch: as many as the registers hold sums for.
BATCH = 8 if HAS_AVX512 else 4

#: Shuffles that interleave the low halves of each 128 bits of two vectors, by one lane or by two.
SINGLES = [quarter + lane for quarter in range(0, LANES, 4) for lane in (0, LANES, 1, LANES + 1)]
PAIRS = [quarter + lane for quarter in range(0, LANES, 4) for lane in (0, 1, LANES, LANES + 1)]


class Vector(types.Type):
    """The type of a vector, or of a batch of `batch` vectors if that is not 0."""

    def __init__(self, dtype: Any, lanes: int, batch: int = 0) -> None:
        self.dtype, self.lanes, self.batch = dtype, lanes, batch
        super().__init__(f"Vector({dtype}, {lanes}, {batch})")

    def of(self, dtype: Any) -> "Vector":
        return Vector(dtype, self.lanes, self.batch)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        one = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(one, vector.batch) if vector.batch else one)


def instruction(describe: Callable) -> Any:
    """Define an operation that kernels can call, by the LLVM code that it stands for.

    `describe` gets the Numba types of the operands. It returns the type of the result, and a function
    `emit(context, builder, *values)` that writes the code. An integer constant has its `literal_value`.
    """

    @functools.wraps(describe)
    def operation(*_: Any) -> Any:
        raise NotImplementedError(f"{describe.__name__} exists only in compiled code")

    def with_result(*operands: Any) -> Any:
        result, emit = describe(*operands)

        def lower(context: Any, builder: Any, *values: Any) -> Any:
            value = emit(context, builder, *values)
            return context.get_dummy_value() if result is types.none else value

        return result, lower

    define_operator(operation, [(types.VarArg(types.Any),)], with_result, literals=True)
    return operation


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Call an LLVM intrinsic or a C function by its name."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def suffix(kind: Any) -> str:
    """How LLVM spells a vector type in the name of an intrinsic."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def shuffle(builder: Any, a: Any, b: Any, picks: Sequence[int]) -> Any:
    """The chosen lanes of `a` followed by `b`."""
    return builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, len(picks))(list(picks)))


def spread(builder: Any, scalar: Any, lanes: int) -> Any:
    """`splat`, for use inside an instruction."""
    first = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, lanes)(None))


def lanewise(operands: Sequence[Any], apply: Callable, dtype: Any = None) -> tuple[Vector, Callable]:
    """Describe `apply(builder, *vectors)` with broadcasting. Scalars take the last vector's dtype."""
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    shape = Vector(vectors[-1].dtype, vectors[-1].lanes, max(vector.batch for vector in vectors))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        def member(kind: Any, value: Any, i: int) -> Any:
            if not isinstance(kind, Vector):
                return spread(builder, context.cast(builder, value, kind, shape.dtype), shape.lanes)
            return builder.extract_value(value, i) if kind.batch else value

        results = [
            apply(builder, *(member(kind, value, i) for kind, value in zip(operands, values, strict=True)))
            for i in range(shape.batch or 1)
        ]
        return cgutils.pack_array(builder, results) if shape.batch else results[0]

    return shape.of(dtype or shape.dtype), emit


def _is_integer(value: Any) -> bool:
    return isinstance(value.type.element, ir.IntType)


def _define_operator(function: Callable, apply: Callable, dtype: Any = None) -> None:
    def describe(*operands: Any) -> Any:
        dtypes = {operand.dtype for operand in operands if isinstance(operand, Vector)}
        return lanewise(operands, apply, dtype) if len(dtypes) == 1 else None

    define_operator(function, [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)], describe)


def _arithmetic(name: str) -> Callable:
    return lambda builder, a, b: getattr(builder, name if _is_integer(a) else "f" + name)(a, b)


def _comparison(symbol: str) -> Callable:
    return lambda builder, a, b: (builder.icmp_signed if _is_integer(a) else builder.fcmp_ordered)(symbol, a, b)


for _name in "add", "sub", "mul":
    _define_operator(getattr(operator, _name), _arithmetic(_name))
    _define_operator(getattr(operator, "i" + _name), _arithmetic(_name))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), types.boolean)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.xor, ir.IRBuilder.xor)
_define_operator(operator.lshift, ir.IRBuilder.shl)
_define_operator(operator.rshift, ir.IRBuilder.ashr)


def _llvm_function(name: str) -> Callable:
    return lambda builder, *v: call_llvm(builder, f"llvm.{name}.{suffix(v[0].type)}", v[0].type, *v)


def _pick(symbol: str) -> Callable:
    return lambda builder, a, b: builder.select(_comparison(symbol)(builder, a, b), a, b)


@instruction
def splat(scalar: Any, lanes: Any) -> Any:
    """A vector with `scalar` in every lane."""
    count = lanes.literal_value
    return Vector(types.unliteral(scalar), count), lambda _, builder, value, __: spread(builder, value, count)


@instruction
def zeros(like: Any, *shape: Any) -> Any:
    """zeros(dtype or array, lanes, batch=0)"""
    vector = Vector(like.dtype, *(size.literal_value for size in shape))
    return vector, lambda context, *_: context.get_constant_null(vector)


@instruction
def lane_numbers(lanes: Any) -> Any:
    """0, 1, 2, ... as int32."""
    count = lanes.literal_value
    return Vector(types.int32, count), lambda *_: ir.VectorType(cgutils.int32_t, count)(list(range(count)))


@instruction
def unpack(batch: Any) -> Any:
    """The members of a batch, as a tuple."""
    return types.UniTuple(Vector(batch.dtype, batch.lanes), batch.batch), lambda _, __, value: value


@instruction
def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once or twice, whichever the host does faster."""
    return lanewise((a, b, c), _llvm_function("fmuladd"))


@instruction
def product_error(a: Any, b: Any) -> Any:
    """Exactly what rounding takes from a * b."""

    def apply(builder: Any, x: Any, y: Any) -> Any:
        return _llvm_function("fma")(builder, x, y, builder.fneg(builder.fmul(x, y)))

    return lanewise((a, b), apply)


@instruction
def sqrt(a: Any) -> Any:
    return lanewise((a,), _llvm_function("sqrt"))


@instruction
def absolute(a: Any) -> Any:
    return lanewise((a,), _llvm_function("fabs"))


@instruction
def minimum(a: Any, b: Any) -> Any:
    """The smaller; `b` if either is NaN."""
    return lanewise((a, b), _pick("<"))


@instruction
def maximum(a: Any, b: Any) -> Any:
    """The larger; `b` if either is NaN."""
    return lanewise((a, b), _pick(">"))


@instruction
def where(mask: Any, then: Any, otherwise: Any) -> Any:
    """As `np.where`."""
    return lanewise((mask, then, otherwise), ir.IRBuilder.select)


def _llvm_type(dtype: Any) -> Any:
    if isinstance(dtype, types.Integer):
        return ir.IntType(dtype.bitwidth)
    return ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()


def _cast(a: Vector, dtype: Any, lanes: int, opcode: str) -> tuple[Vector, Callable]:
    result = ir.VectorType(_llvm_type(dtype), lanes)
    _, emit = lanewise((a,), lambda builder, value: getattr(builder, opcode)(value, result))
    return Vector(dtype, lanes, a.batch), lambda context, builder, value, _: emit(context, builder, value)


@instruction
def convert(a: Any, to: Any) -> Any:
    """The same numbers as another type, given by its NumPy class or by an array of it."""
    source, target = numpy_dtype(a.dtype), numpy_dtype(to.dtype)
    floats, integers = ("fpext", "sext") if target.itemsize > source.itemsize else ("fptrunc", "trunc")
    opcode = {"ff": floats, "ii": integers, "if": "sitofp", "fi": "fptosi"}[source.kind + target.kind]
    return _cast(a, to.dtype, a.lanes, "bitcast" if source == target else opcode)


@instruction
def reinterpret(a: Any, to: Any) -> Any:
    """The same bits as another type, in as many lanes as they fill."""
    return _cast(a, to.dtype, a.lanes * a.dtype.bitwidth // to.dtype.bitwidth, "bitcast")
