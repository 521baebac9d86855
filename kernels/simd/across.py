"""Vector operations that work across lanes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .vector import LANES, PAIRS, SINGLES, Vector, call_llvm, instruction, shuffle


def _unzip(builder: Any, a: Any, b: Any) -> tuple[Any, Any]:
    end = 2 * a.type.count
    return shuffle(builder, a, b, range(0, end, 2)), shuffle(builder, a, b, range(1, end, 2))


def _adder(vector: Vector) -> Callable:
    return ir.IRBuilder.add if isinstance(vector.dtype, types.Integer) else ir.IRBuilder.fadd


def _fold(vector: Vector, combine: Callable) -> Any:
    # A fixed tree of halves, so that a sum rounds alike on every CPU.
    def emit(_: Any, builder: Any, value: Any) -> Any:
        while (count := value.type.count) > 1:
            halves = range(count // 2), range(count // 2, count)
            value = combine(builder, *(shuffle(builder, value, value, half) for half in halves))
        return builder.extract_element(value, cgutils.int32_t(0))

    return vector.dtype, emit


@instruction
def total(vector: Any) -> Any:
    return _fold(vector, _adder(vector))


@instruction
def pair_totals(vector: Any) -> Any:
    """Two lanes: the sum of the first two of every four lanes, and that of the other two."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        while (count := value.type.count) > 2:
            halves = (range(count // 2), range(count // 2, count)) if count > 4 else ([0, 2], [1, 3])
            value = _adder(vector)(builder, *(shuffle(builder, value, value, half) for half in halves))
        return value

    return Vector(vector.dtype, 2), emit


@instruction
def smallest(vector: Any) -> Any:
    return _fold(vector, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@instruction
def largest(vector: Any) -> Any:
    return _fold(vector, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@instruction
def first_lane(vector: Any) -> Any:
    return vector.dtype, lambda _, builder, value: builder.extract_element(value, cgutils.int32_t(0))


@instruction
def bits(mask: Any) -> Any:
    """A mask as an integer, lane 0 in the lowest bit."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64, emit


@instruction
def lowest_bit(_: Any) -> Any:
    return types.int64, lambda _, builder, value: builder.cttz(value, cgutils.true_bit)


@instruction
def count_bits(_: Any) -> Any:
    return types.int64, lambda _, builder, value: builder.ctpop(value)


@instruction
def transpose(batch: Any) -> Any:
    """Deal the lanes of a batch out to its members in turn. For LANES members, that swaps members and lanes."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        members = cgutils.unpack_tuple(builder, value, batch.batch)
        for _ in range(batch.batch.bit_length() - 1):
            evens, odds = zip(*(_unzip(builder, *members[i : i + 2]) for i in range(0, batch.batch, 2)), strict=True)
            members = evens + odds
        return cgutils.pack_array(builder, members)

    return batch, emit


def _tournament(batch: Vector, combine: Callable) -> Any:
    """Fold each member of a batch into one lane. Side by side, that takes three instructions a member."""
    fours = [2 * quarter + lane for quarter in range(0, LANES, 4) for lane in range(4)]

    def emit(_: Any, builder: Any, *values: Any) -> Any:
        players = [member for value in values for member in cgutils.unpack_tuple(builder, value, batch.batch)]
        for picks, gap in (SINGLES, 2), (PAIRS, 2), (fours, 4), (fours, 4):
            players = [
                combine(builder, shuffle(builder, a, b, picks), shuffle(builder, a, b, [pick + gap for pick in picks]))
                for a, b in zip(players[::2], players[1::2] or players, strict=True)
            ]
        return players[0]

    return Vector(batch.dtype, LANES), emit


@instruction
def smallest_of_each(batch: Any) -> Any:
    """Lane i is the smallest integer of member i. The results of a batch of 4 or 8 repeat."""
    return _tournament(batch, lambda builder, a, b: builder.select(builder.icmp_signed("<", a, b), a, b))


@instruction
def total_of_each(batch: Any, *_: Any) -> Any:
    """Lane i is the sum of member i of one or more batches. The results of 2, 4 or 8 members repeat."""
    return _tournament(batch, _adder(batch))


@instruction
def permute(table: Any, indices: Any) -> Any:
    """table[indices], for two vectors of LANES items of 32 bits. It needs AVX-512."""

    def emit(_: Any, builder: Any, items: Any, places: Any) -> Any:
        words = builder.bitcast(items, places.type)
        picked = call_llvm(builder, "llvm.x86.avx512.permvar.si.512", places.type, words, places)
        return builder.bitcast(picked, items.type)

    return table, emit
