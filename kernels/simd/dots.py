"""Integer dot products within each 32-bit lane, by the best instructions that the host has."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from fastkm.kernels.runtime.host import BYTE_DOT_LANES, HAS_VNNI

from .vector import LANES, Vector, call_llvm, instruction, lanewise, shuffle

#: Whether 8-bit products are best summed in 16 bits for a while, by `byte_pairs`: it halves the multiplications.
SUMS_IN_16_BITS = BYTE_DOT_LANES > 0 and not HAS_VNNI

_WIDTH = BYTE_DOT_LANES or LANES
_WORDS, _SHORTS, _BYTES = (ir.VectorType(ir.IntType(size), 32 * _WIDTH // size) for size in (32, 16, 8))
_BYTE_PAIRS = "llvm.x86.avx512.pmaddubs.w.512" if _WIDTH == 16 else "llvm.x86.avx2.pmadd.ub.sw"
_SHORT_PAIRS = "llvm.x86.avx512.pmaddw.d.512" if _WIDTH == 16 else "llvm.x86.avx2.pmadd.wd"


def _in_order(builder: Any, sums: Any) -> Any:
    """Hide `sums` from LLVM, which would regroup a loop's additions until they no longer fit in the registers."""
    return builder.asm(ir.FunctionType(_WORDS, [_WORDS]), "", "=v,0", [sums], side_effect=True)


def _add_shorts(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    if HAS_VNNI:  # The saturating form, because LLVM would split the plain one into two instructions.
        return call_llvm(builder, f"llvm.x86.avx512.vpdpwssds.{32 * _WIDTH}", _WORDS, sums, a, b)
    if BYTE_DOT_LANES:
        return _in_order(builder, builder.add(sums, call_llvm(builder, _SHORT_PAIRS, _WORDS, a, b)))
    evens, odds = (  # LLVM knows this pattern, for SSE2 and for Arm.
        builder.mul(*(builder.sext(shuffle(builder, v, v, range(first, 2 * _WIDTH, 2)), _WORDS) for v in (a, b)))
        for first in (0, 1)
    )
    return builder.add(sums, builder.add(evens, odds))


def _add_bytes(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    if HAS_VNNI:
        return call_llvm(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _WIDTH}", _WORDS, sums, a, b)
    if BYTE_DOT_LANES:
        return _add_shorts(builder, sums, call_llvm(builder, _BYTE_PAIRS, _SHORTS, a, b), _SHORTS([1] * _SHORTS.count))
    top = _WORDS([24] * _WIDTH)
    for shift in 24, 16, 8, 0:
        x, y = (builder.shl(builder.bitcast(v, _WORDS), _WORDS([shift] * _WIDTH)) for v in (a, b))
        sums = builder.add(sums, builder.mul(builder.lshr(x, top), builder.ashr(y, top)))
    return sums


def _add_byte_pairs(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    if not SUMS_IN_16_BITS:
        return sums  # Such a host compiles the call, but never makes it.
    added = builder.add(builder.bitcast(sums, _SHORTS), call_llvm(builder, _BYTE_PAIRS, _SHORTS, a, b))
    return _in_order(builder, builder.bitcast(added, _WORDS))


def _by_register(add: Callable, factors: Any) -> Callable:
    def apply(builder: Any, *operands: Any) -> Any:
        parts = []
        for first in range(0, operands[0].type.count, _WIDTH):
            a, b, sums = (shuffle(builder, v, v, range(first, first + _WIDTH)) for v in operands)
            parts.append(add(builder, sums, builder.bitcast(a, factors), builder.bitcast(b, factors)))
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return apply


@instruction
def byte_dot(unsigned: Any, signed: Any, total: Any) -> Any:
    """Add to each int32 lane of `total` the dot product of the four bytes in that lane of each operand.

    Without VNNI, pairs of products are summed in 16 bits, so no unsigned byte may exceed 128.
    """
    return lanewise((unsigned, signed, total), _by_register(_add_bytes, _BYTES))


@instruction
def byte_pairs(unsigned: Any, signed: Any, totals: Any) -> Any:
    """As `byte_dot`, but each half of a lane sums its own two products, modulo 2^16. It needs SUMS_IN_16_BITS."""
    return lanewise((unsigned, signed, totals), _by_register(_add_byte_pairs, _BYTES))


@instruction
def short_dot(a: Any, b: Any, total: Any) -> Any:
    """As `byte_dot`, for the two signed 16-bit numbers in each lane. A sum that overflows is undefined."""
    return lanewise((a, b, total), _by_register(_add_shorts, _SHORTS))


@instruction
def rounded_pairs(_: Any) -> Any:
    """LANES float32 values as the nearest 16-bit integers, two to a word. NaN and overflow give an end of the range."""
    half = LANES // 2
    pairs, shorts = ir.VectorType(ir.FloatType(), half), ir.VectorType(ir.IntType(16), LANES)

    def emit(_: Any, builder: Any, values: Any) -> Any:
        if not BYTE_DOT_LANES:
            whole = call_llvm(builder, f"llvm.rint.v{LANES}f32", values.type, values)
            whole = builder.select(builder.fcmp_ordered("ord", whole, whole), whole, values.type([1e9] * LANES))
            return builder.bitcast(call_llvm(builder, f"llvm.fptosi.sat.v{LANES}i16.v{LANES}f32", shorts, whole), pairs)
        words = ir.VectorType(ir.IntType(32), half)
        low, high = (
            call_llvm(builder, "llvm.x86.avx.cvt.ps2dq.256", words, shuffle(builder, values, values, lanes))
            for lanes in (range(half), range(half, LANES))
        )
        packed = builder.bitcast(call_llvm(builder, "llvm.x86.avx2.packssdw", shorts, low, high), pairs)
        return shuffle(builder, packed, packed, [0, 1, 4, 5, 2, 3, 6, 7])

    return Vector(types.float32, half), emit
