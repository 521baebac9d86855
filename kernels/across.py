"""Vector operations that work across lanes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .vector import LANES, Vector, call_llvm, instruction, shuffle, suffix


def _unzip(builder: Any, a: Any, b: Any) -> tuple[Any, Any]:
    end = 2 * a.type.count
    return shuffle(builder, a, b, range(0, end, 2)), shuffle(builder, a, b, range(1, end, 2))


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
    return _fold(vector, ir.IRBuilder.add if isinstance(vector.dtype, types.Integer) else ir.IRBuilder.fadd)


@instruction
def smallest(vector: Any) -> Any:
    return _fold(vector, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@instruction
def largest(vector: Any) -> Any:
    return _fold(vector, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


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
def compress(vector: Any, _: Any) -> Any:
    """compress(vector, mask): the selected lanes, moved to the front. Ignore the other lanes."""

    def emit(_: Any, builder: Any, value: Any, mask: Any) -> Any:
        name = f"llvm.experimental.vector.compress.{suffix(value.type)}"
        return call_llvm(builder, name, value.type, value, mask, value.type(ir.Undefined))

    return vector, emit


@instruction
def transpose(square: Any) -> Any:
    """Swap the members and the lanes of a batch of LANES vectors."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        members = cgutils.unpack_tuple(builder, value, LANES)
        for _ in range(LANES.bit_length() - 1):
            evens, odds = zip(*(_unzip(builder, *members[i : i + 2]) for i in range(0, LANES, 2)), strict=True)
            members = evens + odds
        return cgutils.pack_array(builder, members)

    return square, emit


@instruction
def two_smallest(batch: Any, _: Any) -> Any:
    """Given each lane's smallest and second smallest integer, those of each member of the batch.

    Lane i of the two results belongs to member i. The members play one tournament side by side,
    which costs a third of a reduction each.
    """

    def emit(_: Any, builder: Any, firsts: Any, seconds: Any) -> Any:
        def pick(symbol: str, a: Any, b: Any) -> Any:
            return builder.select(builder.icmp_signed(symbol, a, b), a, b)

        def play(left: Any, right: Any) -> tuple[Any, Any]:
            winners, runners_up = _unzip(builder, left[0], right[0]), _unzip(builder, left[1], right[1])
            return pick("<", *winners), pick("<", pick(">", *winners), pick("<", *runners_up))

        unpacked = (cgutils.unpack_tuple(builder, value, batch.batch) for value in (firsts, seconds))
        players = list(zip(*unpacked, strict=True))
        for _ in range(LANES.bit_length() - 1):
            players = [play(a, b) for a, b in zip(players[::2], players[1::2] or players, strict=True)]
        return cgutils.pack_array(builder, players[0])

    return types.UniTuple(Vector(batch.dtype, LANES), 2), emit
