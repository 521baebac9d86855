"""Vector loads and stores.

An index, one integer per axis of a C-ordered array, names the first lane. With
NUMBA_BOUNDSCHECK=1 every access is checked, as Numba's own are.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastkm.kernels.runtime.host import HAS_AVX2, HAS_AVX512, checks_bounds
from fastkm.kernels.runtime.lowering import emit_field, emit_with_fields

from .vector import LANES, PAIRS, SINGLES, Vector, call_llvm, instruction, shuffle, spread, suffix

CACHE_LINE = 64
_APART_BYTES = 4096
_HALF = LANES // 2
# For each byte, the places of its set bits.
_SET_BITS = b"".join(bytes(i for i in range(_HALF) if code >> i & 1).ljust(_HALF, b"\0") for code in range(256))


def round_up(count: int, step: int = LANES) -> int:
    return -(-count // step) * step


def aligned(shape: tuple[int, ...], dtype: Any, make: Callable = np.zeros) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    count = math.prod(shape)
    if count < 4096 and shape[-1] <= 4 * LANES:  # Too small to repay the microseconds that this takes.
        return make(shape, dtype)
    raw = make(count + CACHE_LINE, dtype)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw)) % CACHE_LINE)


def apart(n_threads: int, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Scratch of `shape` for each thread. Spare rows keep the threads from fetching each other's cache lines."""
    spare = -(-_APART_BYTES // (math.prod(shape[1:]) * np.dtype(dtype).itemsize)) if n_threads > 1 else 0
    return aligned((n_threads, shape[0] + spare, *shape[1:]), dtype)


def check_index(context: Any, builder: Any, index: Any, size: Any) -> None:
    """Under NUMBA_BOUNDSCHECK, emit a test that 0 <= index < size."""
    if checks_bounds():
        with builder.if_then(builder.icmp_unsigned(">=", index, size), likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("vector access out of bounds",))


def _indices(context: Any, builder: Any, kind: Any, value: Any) -> list:
    """An integer or a tuple of integers, as a list of intp."""
    if not isinstance(kind, types.BaseTuple):
        return [context.cast(builder, value, kind, types.intp)]
    parts = zip(cgutils.unpack_tuple(builder, value), kind, strict=True)
    return [context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts]


def _element(context: Any, builder: Any, kind: Any, value: Any, indices: list, lanes: int = 1) -> Any:
    """A pointer to the first of `lanes` elements."""
    assert kind.layout == "C" and kind.ndim == len(indices)
    shape = cgutils.unpack_tuple(builder, emit_field(context, builder, kind, value, "shape"))
    offset = indices[0]
    for index, size in zip(indices[1:], shape[1:], strict=True):
        offset = builder.add(builder.mul(offset, size), index)
    if checks_bounds():
        last = builder.add(indices[-1], cgutils.intp_t(lanes - 1))
        for index, size in zip([*indices, last], [*shape, shape[-1]], strict=True):
            check_index(context, builder, index, size)
    return builder.gep(emit_field(context, builder, kind, value, "data"), [offset])


def _members(context: Any, builder: Any, kinds: tuple, values: tuple, vector: Vector) -> list:
    """Pointers to the members of a batch, which follow each other along the last axis but one."""
    indices = _indices(context, builder, kinds[1], values[1])
    places = [indices]
    for i in range(1, vector.batch):
        places.append([*indices[:-2], builder.add(indices[-2], cgutils.intp_t(i)), indices[-1]])
    firsts = [_element(context, builder, kinds[0], values[0], place, vector.lanes) for place in places]
    return [builder.bitcast(p, ir.VectorType(p.type.pointee, vector.lanes).as_pointer()) for p in firsts]


@instruction
def load(array: Any, index: Any, *shape: Any) -> Any:
    """load(array, index, lanes=LANES, batch=0): a vector, or a batch from rows that follow each other."""
    vector = Vector(array.dtype, *([size.literal_value for size in shape] or [LANES]))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        members = [builder.load(p, align=1) for p in _members(context, builder, (array, index), values, vector)]
        return cgutils.pack_array(builder, members) if vector.batch else members[0]

    return vector, emit


@instruction
def store(array: Any, index: Any, vector: Any) -> Any:
    """Write a vector or a batch where `load` would read it."""
    assert array.dtype == vector.dtype

    def emit(context: Any, builder: Any, *values: Any) -> None:
        members = cgutils.unpack_tuple(builder, values[2], vector.batch) if vector.batch else [values[2]]
        pointers = _members(context, builder, (array, index), values, vector)
        for member, pointer in zip(members, pointers, strict=True):
            if vector.dtype == types.float32 and vector.lanes > 1:
                # Or LLVM would turn a select into a masked store, which is far slower on AMD's processors.
                member = call_llvm(builder, f"llvm.arithmetic.fence.{suffix(member.type)}", member.type, member)
            builder.store(member, pointer, align=1)

    return types.none, emit


def _selected_halves(context: Any, builder: Any, value: Any, mask: Any) -> Iterator[tuple[Any, Any]]:
    """For AVX2, where LLVM would select lane by lane: each half's selected lanes by table, and their number."""
    words, octets = ir.VectorType(cgutils.int32_t, _HALF), ir.VectorType(cgutils.int8_t, _HALF)
    table = builder.bitcast(context.insert_const_bytes(builder.module, _SET_BITS), octets.as_pointer())
    for lanes in range(_HALF), range(_HALF, LANES):
        half = shuffle(builder, value, value, lanes)
        code = builder.zext(builder.bitcast(shuffle(builder, mask, mask, lanes), cgutils.int8_t), cgutils.intp_t)
        picks = builder.zext(builder.load(builder.gep(table, [code]), align=1), words)
        moved = call_llvm(builder, "llvm.x86.avx2.permd", words, builder.bitcast(half, words), picks)
        yield builder.bitcast(moved, half.type), builder.ctpop(code)


@instruction
def store_selected(array: Any, index: Any, vector: Any, _: Any) -> Any:
    """store_selected(array, index, vector, mask): the lanes in the mask, packed. It writes up to LANES items."""
    assert array.dtype == vector.dtype and vector.dtype.bitwidth == 32 and vector.lanes == LANES

    def emit(context: Any, builder: Any, values: Any, place: Any, value: Any, mask: Any) -> None:
        pointer = _element(context, builder, array, values, _indices(context, builder, index, place), LANES)
        if HAS_AVX2 and not HAS_AVX512:
            parts = list(_selected_halves(context, builder, value, mask))
        else:
            name = f"llvm.experimental.vector.compress.{suffix(value.type)}"
            parts = [(call_llvm(builder, name, value.type, value, mask, value.type(ir.Undefined)), cgutils.intp_t(0))]
        for part, count in parts:
            builder.store(part, builder.bitcast(pointer, part.type.as_pointer()), align=1)
            pointer = builder.gep(pointer, [count])

    return types.none, emit


@instruction
def at(array: Any, index: Any) -> Any:
    """array[index], without Numba's test for a negative index, which slows a tight loop."""

    def emit(context: Any, builder: Any, values: Any, place: Any) -> Any:
        return builder.load(_element(context, builder, array, values, _indices(context, builder, index, place)))

    return array.dtype, emit


@instruction
def put(array: Any, index: Any, item: Any) -> Any:
    """array[index] = item, as `at` reads it."""

    def emit(context: Any, builder: Any, values: Any, place: Any, value: Any) -> None:
        pointer = _element(context, builder, array, values, _indices(context, builder, index, place))
        builder.store(context.cast(builder, value, item, array.dtype), pointer)

    return types.none, emit


@instruction
def load_tuple(array: Any, index: Any, count: Any) -> Any:
    """array[index : index + count] as a tuple of integers, which stays in registers."""

    def emit(context: Any, builder: Any, values: Any, first: Any, _: Any) -> Any:
        (start,) = _indices(context, builder, index, first)
        places = [builder.add(start, cgutils.intp_t(i)) for i in range(count.literal_value)]
        items = [builder.load(_element(context, builder, array, values, [place])) for place in places]
        return cgutils.pack_array(builder, [context.cast(builder, i, array.dtype, types.intp) for i in items])

    return types.UniTuple(types.intp, count.literal_value), emit


@instruction
def splat_rows(array: Any, rows: Any, column: Any) -> Any:
    """A batch whose member i has array[rows[i], column] in every lane."""

    def emit(context: Any, builder: Any, values: Any, row_values: Any, column_value: Any) -> Any:
        (j,) = _indices(context, builder, column, column_value)
        items = [_element(context, builder, array, values, [i, j]) for i in cgutils.unpack_tuple(builder, row_values)]
        return cgutils.pack_array(builder, [spread(builder, builder.load(item), LANES) for item in items])

    return Vector(array.dtype, LANES, rows.count), emit


@instruction
def load_rows(array: Any, rows: Any, column: Any) -> Any:
    """A batch whose member i is load(array, (rows[i], column)), which may run on into the next row."""
    one = Vector(array.dtype, LANES)

    def emit(context: Any, builder: Any, values: Any, row_values: Any, column_value: Any) -> Any:
        (j,), kind = _indices(context, builder, column, column_value), context.get_value_type(one).as_pointer()
        places = [[i, j] for i in cgutils.unpack_tuple(builder, row_values)]
        firsts = [_element(context, builder, array, values, place) for place in places]
        if checks_bounds():
            n, width = cgutils.unpack_tuple(builder, emit_field(context, builder, array, values, "shape"))
            for i, _ in places:
                last = builder.add(builder.mul(i, width), builder.add(j, cgutils.intp_t(LANES - 1)))
                check_index(context, builder, last, builder.mul(n, width))
        return cgutils.pack_array(builder, [builder.load(builder.bitcast(first, kind), align=1) for first in firsts])

    return Vector(array.dtype, LANES, rows.count), emit


@instruction
def splat_each(array: Any, index: Any, lanes: Any, batch: Any) -> Any:
    """A batch whose member i has, in every lane, the item i places after array[index]."""
    vector = Vector(array.dtype, lanes.literal_value, batch.literal_value)

    def emit(context: Any, builder: Any, values: Any, place: Any, *_: Any) -> Any:
        first = _element(context, builder, array, values, _indices(context, builder, index, place), vector.batch)
        items = [builder.load(builder.gep(first, [cgutils.intp_t(i)])) for i in range(vector.batch)]
        return cgutils.pack_array(builder, [spread(builder, item, vector.lanes) for item in items])

    return vector, emit


@instruction
def load_columns(array: Any, rows: Any, column: Any) -> Any:
    """A batch of four whose member i is array[rows, column + i]. Fewer than LANES rows repeat."""

    def emit(context: Any, builder: Any, values: Any, row_values: Any, column_value: Any) -> Any:
        (j,), places = _indices(context, builder, column, column_value), cgutils.unpack_tuple(builder, row_values)
        kind = context.get_value_type(Vector(array.dtype, 4)).as_pointer()
        firsts = [_element(context, builder, array, values, [i, j], 4) for i in places]
        parts = [builder.load(builder.bitcast(first, kind), align=1) for first in firsts] * (LANES // rows.count)
        while len(parts) > 4:  # Rows i, i + 4, i + 8 and i + 12 come to share a vector.
            pairs = [(parts[i], parts[i + 4]) for i in range(len(parts)) if not i & 4]
            parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        for picks, gap in (SINGLES, 2), (PAIRS, 2):
            pairs = [(parts[0], parts[1]), (parts[2], parts[3])]
            parts = [shuffle(builder, a, b, [pick + half for pick in picks]) for half in (0, gap) for a, b in pairs]
        return cgutils.pack_array(builder, [parts[i] for i in (0, 2, 1, 3)])

    return Vector(array.dtype, LANES, 4), emit


@instruction
def gather(array: Any, indices: Any) -> Any:
    """array[indices], for a vector of indices."""
    vector = indices.of(array.dtype)

    def emit(context: Any, builder: Any, values: Any, places: Any) -> Any:
        result = context.get_value_type(vector)(None)
        for lane in map(cgutils.int32_t, range(vector.lanes)):
            place = builder.sext(builder.extract_element(places, lane), cgutils.intp_t)
            item = builder.load(_element(context, builder, array, values, [place]))
            result = builder.insert_element(result, item, lane)
        return result

    return vector, emit


def emit_prefetch(builder: Any, address: Any) -> None:
    read, keep_in_l2, data = map(cgutils.int32_t, (0, 2, 1))
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep_in_l2, data)


@instruction
def prefetch(_: Any) -> Any:
    """Ask for the cache line at an address, which need not be valid."""
    return types.none, lambda _, builder, address: emit_prefetch(builder, address)


@instruction
def address_of(array: Any, index: Any) -> Any:
    """The address of array[index], as an integer."""

    def emit(context: Any, builder: Any, values: Any, place: Any) -> Any:
        pointer = _element(context, builder, array, values, _indices(context, builder, index, place))
        return builder.ptrtoint(pointer, ir.IntType(64))

    return types.int64, emit


def emit_stack_array(context: Any, builder: Any, kind: Any, sizes: list[int]) -> Any:
    """`on_stack`, for use inside an instruction."""
    item, itemsize = context.get_data_type(kind.dtype), kind.dtype.bitwidth // 8
    with builder.goto_entry_block():  # Numba's own helper would zero it, which is slow to compile and to run.
        space = builder.alloca(ir.ArrayType(item, math.prod(sizes)))
    space.align = CACHE_LINE
    strides = [itemsize * math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    per_axis = ir.ArrayType(cgutils.intp_t, len(sizes))
    fields = {
        "data": builder.bitcast(space, item.as_pointer()),
        "shape": per_axis(sizes),
        "strides": per_axis(strides),
        "nitems": cgutils.intp_t(math.prod(sizes)),
        "itemsize": cgutils.intp_t(itemsize),
    }
    return emit_with_fields(context, builder, kind, context.get_constant_null(kind), **fields)


@instruction
def on_stack(like: Any, *shape: Any) -> Any:
    """on_stack(dtype or array, *shape): scratch space, not cleared, that lives as long as the calling function."""
    sizes = [size.literal_value for size in shape]
    kind = types.Array(like.dtype, len(sizes), "C")
    return kind, lambda context, builder, *_: emit_stack_array(context, builder, kind, sizes)


@instruction
def tail(array: Any, start: Any) -> Any:
    """array[start:], for a start within it. Numba's slicing takes far longer to compile."""

    def emit(context: Any, builder: Any, values: Any, first: Any) -> Any:
        zero = [cgutils.intp_t(0)] * (array.ndim - 1)
        data = _element(context, builder, array, values, _indices(context, builder, start, first) + zero)
        shape = emit_field(context, builder, array, values, "shape")
        shape = builder.insert_value(shape, builder.sub(builder.extract_value(shape, 0), first), 0)
        return emit_with_fields(context, builder, array, values, data=data, shape=shape)

    return array, emit
