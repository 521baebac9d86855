"""Reading the caller's array where it lies, whatever its dtype and strides.

The element type is a number, the *kind*, that is tested at run time, so no kernel compiles twice for it.
Contiguous float32, float64 and uint8 rows are vector loads; the rest go through one small loop.
The hottest loops are `unswitched`, which takes that test out of them.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastkm.kernels.runtime.jit import helper, int64
from fastkm.kernels.runtime.lowering import emit_call, emit_field, emit_with_fields, result_kind
from fastkm.kernels.simd.memory import address_of, check_index, emit_prefetch
from fastkm.kernels.simd.vector import LANES, Vector, call_llvm, instruction, shuffle, spread, suffix

DTYPES = [np.dtype(code) for code in ("f4", "f8", "u1", "f2", "i1", "i2", "i4", "i8", "u2", "u4", "u8", "?")]
KINDS = {dtype: kind for kind, dtype in enumerate(DTYPES)}
_FLOAT32, _FLOAT64 = KINDS[np.dtype(np.float32)], KINDS[np.dtype(np.float64)]
_ITEM_SIZES = np.array([dtype.itemsize for dtype in DTYPES])
# The first three kinds are read by vector loads.
_VECTOR_KINDS = 3
#: Added to the kind if the elements of a row are not adjacent.
STRIDED = 16

#: Lanes of a float64 vector in the exact arithmetic; the same on every CPU, so that sums are.
EXACT_LANES = 8
NO_VALUES = np.zeros(0)

#: How far before its use to ask for memory.
AHEAD_BYTES = 4096
# A masked load waits even for the cache lines that it leaves out, so the short end of a row gets a short one.
_SHORT_BYTES = 32
_INT, _DOUBLE = ir.IntType(64), ir.DoubleType()


class Rows(NamedTuple):
    """A view of a matrix, whose owner must keep it alive. Row i reads as X[i] * unit * factors[i]."""

    address: int
    n: int
    d: int
    row_stride: int
    column_stride: int
    kind: int
    unit: float
    factors: np.ndarray  # Empty means ones.
    #: If not 0, the address of n int32 row numbers, and the view has only those rows. `locate` follows it.
    selection: int


class SelectedRows:
    """Some rows of a matrix, which the kernels read where they lie. Indexing it copies them, but for a slice."""

    def __init__(self, X: np.ndarray, indices: np.ndarray) -> None:
        self.X, self.indices = X, np.ascontiguousarray(indices, np.int32)
        self.shape, self.size = (len(indices), X.shape[1]), len(indices) * X.shape[1]
        self.dtype, self.itemsize, self.strides = X.dtype, X.itemsize, X.strides

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Any) -> Any:
        indices = self.indices[rows]
        return SelectedRows(self.X, indices) if isinstance(rows, slice) and rows.step is None else self.X[indices]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.X[self.indices], dtype)


class Row(NamedTuple):
    """A view of one row, for `read`. It exists only in compiled code."""

    address: int
    length: int
    stride: int
    kind: int
    factor: float
    ahead: int  # Reading prefetches the memory this many bytes further on.


_ROW_TYPE = types.NamedTuple([types.int64] * 4 + [types.float64, types.int64], Row)


def view_rows(X: np.ndarray, unit: float = 1.0, factors: np.ndarray = NO_VALUES) -> Rows:
    """X as kernels take it. Nothing is copied."""
    if isinstance(X, SelectedRows):
        return view_rows(X.X, unit, factors)._replace(n=len(X), selection=X.indices.__array_interface__["data"][0])
    kind = KINDS[X.dtype] + (0 if X.strides[1] == X.itemsize else STRIDED)
    (n, d), (row_stride, column_stride) = X.shape, X.strides
    return Rows(X.__array_interface__["data"][0], n, d, row_stride, column_stride, kind, unit, factors, 0)


def _stored_type(dtype: np.dtype) -> Any:
    floats = {"f": ir.FloatType(), "d": _DOUBLE}
    return floats.get(dtype.char) or ir.IntType(8 * dtype.itemsize)


def _widen(builder: Any, value: Any, dtype: np.dtype, result: Any) -> Any:
    """Convert a stored value, or a vector of them, to float64."""
    if dtype == np.float16:  # By hand, because CPUs without F16C would call a missing library.
        half = builder.zext(value, _INT)
        magnitude, sign = builder.and_(half, _INT(0x7FFF)), builder.and_(half, _INT(0x8000))
        finite = builder.icmp_unsigned("<", magnitude, _INT(0x7C00))
        pattern = builder.select(finite, builder.shl(magnitude, _INT(42)), _INT(0x7FF8 << 48))
        pattern = builder.or_(pattern, builder.shl(sign, _INT(48)))
        return builder.fmul(builder.bitcast(pattern, _DOUBLE), _DOUBLE(2.0**1008))
    if dtype.kind == "f":
        return value if dtype.itemsize == 8 else builder.fpext(value, result)
    return (builder.sitofp if dtype.kind == "i" else builder.uitofp)(value, result)


def _element_reader(module: Any) -> Any:
    """The LLVM function (address, stride, count, kind, ahead, out) that converts elements of any kind one by one."""
    signature = ir.FunctionType(ir.VoidType(), [_INT] * 5 + [_DOUBLE.as_pointer()])
    function = cgutils.get_or_insert_function(module, signature, "fastkm_read_elements")
    if not function.is_declaration:
        return function
    function.linkage = "linkonce_odr"
    function.attributes.add("noinline")
    function.attributes.add("optsize")
    builder = ir.IRBuilder(function.append_basic_block())
    address, stride, count, kind, ahead, out = function.args
    done = function.append_basic_block()
    switch = builder.switch(builder.and_(kind, _INT(STRIDED - 1)), done)
    for number, dtype in enumerate(DTYPES):
        builder.position_at_end(function.append_basic_block())
        switch.add_case(number, builder.block)
        with cgutils.for_range(builder, count) as loop:
            place = builder.add(address, builder.mul(loop.index, stride))
            emit_prefetch(builder, builder.add(place, ahead))
            value = builder.load(builder.inttoptr(place, _stored_type(dtype).as_pointer()), align=1)
            builder.store(_widen(builder, value, dtype, _DOUBLE), builder.gep(out, [loop.index]))
        builder.branch(done)
    builder.position_at_end(done)
    builder.ret_void()
    return function


def _at_most(builder: Any, count: Any, most: int) -> Any:
    return builder.select(builder.icmp_signed("<", count, _INT(most)), count, _INT(most))


def _load_masked(builder: Any, place: Any, vector: Any, count: Any) -> Any:
    lanes = vector.count
    numbers = ir.VectorType(cgutils.int32_t, lanes)(list(range(lanes)))
    present = builder.trunc(_at_most(builder, count, lanes), cgutils.int32_t)
    mask = builder.icmp_signed("<", numbers, spread(builder, present, lanes))
    pointer = builder.inttoptr(place, vector.as_pointer())
    return call_llvm(builder, f"llvm.masked.load.{suffix(vector)}.p0", vector, pointer, mask, vector(None))


def _load_first(builder: Any, place: Any, dtype: np.dtype, lanes: int, count: Any) -> Any:
    """Load `count` lanes, or all if there are more; never touch the memory behind the others."""
    vector, few = ir.VectorType(_stored_type(dtype), lanes), _SHORT_BYTES // dtype.itemsize
    result = cgutils.alloca_once(builder, vector)
    with builder.if_else(builder.icmp_signed(">=", count, _INT(lanes)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(builder.inttoptr(place, vector.as_pointer()), align=1), result)
        with part:
            if few >= lanes:
                builder.store(_load_masked(builder, place, vector, count), result)
            else:
                with builder.if_else(builder.icmp_signed(">", count, _INT(few))) as (long, short):
                    with long:
                        builder.store(_load_masked(builder, place, vector, count), result)
                    with short:
                        start = _load_masked(builder, place, ir.VectorType(vector.element, few), count)
                        picks = [min(lane, few) for lane in range(lanes)]
                        builder.store(shuffle(builder, start, start.type(None), picks), result)
    return builder.load(result)


def _followed(builder: Any, selection: Any, n: Any, indices: list) -> list:
    """The rows of the matrix that these rows of a view are. One that is only prefetched may lie past the end."""
    results = [cgutils.alloca_once_value(builder, i) for i in indices]
    with builder.if_then(cgutils.is_not_null(builder, selection), likely=False):
        numbers = builder.inttoptr(selection, cgutils.int32_t.as_pointer())
        for i, result in zip(indices, results, strict=True):
            place = builder.select(builder.icmp_unsigned("<", i, n), i, _INT(0))
            builder.store(builder.zext(builder.load(builder.gep(numbers, [place])), _INT), result)
    return [builder.load(result) for result in results]


@instruction
def locate(rows: Any, index: Any, *later_index: Any) -> Any:
    """locate(rows, i, later=the rows that follow): row i, as a Row.

    Reading it also asks memory for the later row, because the CPU's own prefetcher stops at each page.
    """

    def emit(context: Any, builder: Any, view: Any, i: Any, *later: Any) -> Any:
        address, n, d, row_stride, column_stride, kind, unit, factors, selection = cgutils.unpack_tuple(builder, view)
        i = context.cast(builder, i, index, types.int64)
        check_index(context, builder, i, n)
        factors = context.make_array(rows[rows.fields.index("factors")])(context, builder, factors)
        factor = cgutils.alloca_once_value(builder, unit)
        with builder.if_then(cgutils.is_not_null(builder, factors.nitems)):
            check_index(context, builder, i, factors.nitems)
            builder.store(builder.fmul(unit, builder.load(builder.gep(factors.data, [i]))), factor)
        others = (context.cast(builder, *each, types.int64) for each in zip(later, later_index, strict=True))
        i, *coming = _followed(builder, selection, n, [i, *others])
        start = builder.add(address, builder.mul(i, row_stride))
        ahead = _INT(AHEAD_BYTES)
        if coming:
            ahead = builder.mul(builder.sub(coming[0], i), row_stride)
            # A row that starts inside a cache line ends in one more than `read` asks for.
            last = builder.mul(builder.sub(d, _INT(1)), column_stride)
            emit_prefetch(builder, builder.add(builder.add(start, ahead), last))
        return context.make_tuple(builder, _ROW_TYPE, [start, d, column_stride, kind, builder.load(factor), ahead])

    return _ROW_TYPE, emit


def unswitched(function: Callable) -> Any:
    """A `helper` whose first argument is a Rows or a Row, with the test of the element type moved out of its loops.

    It is inlined three times: for contiguous float32 without a factor, for such float64, and for the rest.
    """
    body = helper(function)

    def describe(*operands: Any) -> Any:
        kinds, at = [types.unliteral(operand) for operand in operands], operands[0].fields.index
        is_matrix, returned = operands[0].instance_class is Rows, result_kind(body, kinds)
        stride_at, factor_at = map(at, ("column_stride", "unit") if is_matrix else ("stride", "factor"))

        def emit(context: Any, builder: Any, rows: Any, *others: Any) -> Any:
            others = tuple(map(functools.partial(context.cast, builder), others, operands[1:], kinds[1:]))
            is_plain = builder.fcmp_ordered("==", builder.extract_value(rows, factor_at), _DOUBLE(1))
            plain = builder.insert_value(rows, _DOUBLE(1), factor_at)
            if is_matrix:
                array, factors = kinds[0][at("factors")], builder.extract_value(rows, at("factors"))
                n_factors = emit_field(context, builder, array, factors, "nitems")
                is_plain = builder.and_(is_plain, cgutils.is_null(builder, n_factors))
                no_factors = emit_with_fields(context, builder, array, factors, nitems=_INT(0))
                plain = builder.insert_value(plain, no_factors, at("factors"))
                selection = builder.extract_value(rows, at("selection"))
                is_plain = builder.and_(is_plain, cgutils.is_null(builder, selection))
                plain = builder.insert_value(plain, _INT(0), at("selection"))
            result = cgutils.alloca_once(builder, context.get_value_type(returned))
            general, done = builder.append_basic_block(), builder.append_basic_block()
            plain_kind = builder.select(is_plain, builder.extract_value(rows, at("kind")), _INT(-1))
            switch = builder.switch(plain_kind, general)
            for kind in _FLOAT32, _FLOAT64, None:
                builder.position_at_end(general if kind is None else builder.append_basic_block())
                known = rows
                if kind is not None:  # With constants in these fields, LLVM drops the other cases from the body.
                    switch.add_case(kind, builder.block)
                    known = builder.insert_value(plain, _INT(kind), at("kind"))
                    known = builder.insert_value(known, _INT(DTYPES[kind].itemsize), stride_at)
                builder.store(emit_call(context, builder, body, kinds, [known, *others]), result)
                builder.branch(done)
            builder.position_at_end(done)
            return builder.load(result)

        return returned, emit

    return instruction(functools.wraps(function)(describe))


@helper
def locate_center(centers: np.ndarray, c: int, d: int) -> Row:
    """Centre c, as a Row of length d."""
    return Row(address_of(centers, (c, 0)), d, int64(8), int64(_FLOAT64), 1.0, int64(0))


@helper
def locate_column(rows: Rows, i: int, f: int) -> Row:
    """Column f from row i on, as a Row. It knows neither the rows' own factors nor their selection."""
    kind = rows.kind & (STRIDED - 1)
    kind += 0 if rows.row_stride == _ITEM_SIZES[kind] else STRIDED
    address = rows.address + i * rows.row_stride + f * rows.column_stride
    return Row(address, min(rows.n - i, AHEAD_BYTES), rows.row_stride, kind, rows.unit, int64(AHEAD_BYTES // 4))


@instruction
def read(_: Any, column: Any, lanes: Any) -> Any:
    """read(row, j, lanes): float64 values from column j on, and zeros past the row's end."""
    width = lanes.literal_value
    doubles = ir.VectorType(_DOUBLE, width)

    def emit(context: Any, builder: Any, row: Any, j: Any, _: Any) -> Any:
        start, d, stride, kind, factor, ahead = cgutils.unpack_tuple(builder, row)
        j = context.cast(builder, j, column, types.int64)
        check_index(context, builder, j, d)
        place, count = builder.add(start, builder.mul(j, stride)), builder.sub(d, j)
        for lane in range(0, width, EXACT_LANES):
            emit_prefetch(builder, builder.add(builder.add(place, ahead), builder.mul(stride, _INT(lane))))
        result, buffer = cgutils.alloca_once(builder, doubles), cgutils.alloca_once(builder, doubles)
        other, done = builder.append_basic_block(), builder.append_basic_block()
        switch = builder.switch(kind, other)
        switch.set_weights([1, 1000, 500, 50])
        for number, dtype in enumerate(DTYPES[:_VECTOR_KINDS]):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(number, builder.block)
            stored = _load_first(builder, place, dtype, width, count)
            builder.store(_widen(builder, stored, dtype, doubles), result)
            builder.branch(done)
        builder.position_at_end(other)
        builder.store(doubles(None), buffer)
        out = builder.bitcast(buffer, _DOUBLE.as_pointer())
        builder.call(
            _element_reader(builder.module), [place, stride, _at_most(builder, count, width), kind, ahead, out]
        )
        builder.store(builder.load(buffer), result)
        builder.branch(done)
        builder.position_at_end(done)
        return builder.fmul(builder.load(result), spread(builder, factor, width))

    return Vector(types.float64, width), emit


@helper
def is_plain_single(row: Row) -> bool:
    """Whether `read_single` may read the row: contiguous float32, with no factor."""
    return (row.kind == _FLOAT32) & (row.factor == 1)


@instruction
def read_single(_: Any, column: Any) -> Any:
    """read_single(row, j): as `read`, but LANES float32 values."""
    vector = Vector(types.float32, LANES)

    def emit(context: Any, builder: Any, row: Any, j: Any) -> Any:
        start, d, _, _, _, ahead = cgutils.unpack_tuple(builder, row)
        j = context.cast(builder, j, column, types.int64)
        check_index(context, builder, j, d)
        place = builder.add(start, builder.mul(j, _INT(4)))
        emit_prefetch(builder, builder.add(place, ahead))
        return _load_first(builder, place, DTYPES[_FLOAT32], LANES, builder.sub(d, j))

    return vector, emit


@helper
def rows_ahead(d: int) -> int:
    """How many places down a list of scattered rows to look for `locate`'s later row."""
    return 2 + 512 // (d + 32)
