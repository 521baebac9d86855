"""What threads need to work together in compiled code: atomic access, a clock, and ways to wait.

Shared state lies in arrays of int64. A *slot* is an index into one, and goes with the array's address.
"""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastkm.kernels.simd.vector import call_llvm, instruction

INT = ir.IntType(64)
_IS_WINDOWS = os.name == "nt"


def emit_slot(builder: Any, address: Any, slot: Any) -> Any:
    """A pointer to a slot."""
    return builder.gep(builder.inttoptr(address, INT.as_pointer()), [slot])


@instruction
def atomic_load(*_: Any) -> Any:
    """atomic_load(address, slot)"""
    return types.int64, lambda _, builder, *place: builder.load_atomic(emit_slot(builder, *place), "acquire", 8)


@instruction
def atomic_store(*_: Any) -> Any:
    """atomic_store(address, slot, value)"""
    return types.none, lambda _, b, address, slot, new: b.store_atomic(new, emit_slot(b, address, slot), "release", 8)


@instruction
def atomic_add(*_: Any) -> Any:
    """atomic_add(address, slot, amount)"""
    return types.none, lambda _, b, address, slot, more: b.atomic_rmw(
        "add", emit_slot(b, address, slot), more, "acq_rel"
    )


@instruction
def compare_and_swap(*_: Any) -> Any:
    """compare_and_swap(address, slot, expected, new): whether the slot held `expected`, and so was set."""

    def emit(_: Any, builder: Any, address: Any, slot: Any, expected: Any, new: Any) -> Any:
        outcome = builder.cmpxchg(emit_slot(builder, address, slot), expected, new, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean, emit


@instruction
def clock() -> Any:
    """The time in nanoseconds, from the one clock that the C library has on every system."""

    def emit(_: Any, builder: Any) -> Any:
        time = cgutils.alloca_once_value(builder, ir.LiteralStructType([INT, INT])(None))
        name = "_timespec64_get" if _IS_WINDOWS else "timespec_get"
        call_llvm(builder, name, cgutils.int32_t, time, cgutils.int32_t(1))
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(time), 2)
        return builder.add(builder.mul(seconds, INT(10**9)), nanoseconds)

    return types.int64, emit


@instruction
def yield_cpu() -> Any:
    """Let another thread have this core, if one wants it."""
    name = "SwitchToThread" if _IS_WINDOWS else "sched_yield"
    return types.none, lambda _, builder: call_llvm(builder, name, cgutils.int32_t)


@instruction
def acquire(_: Any) -> Any:
    """acquire(lock): sleep until one of Python's low-level locks is free, and take it. It needs no GIL."""
    return types.none, lambda _, b, lock: call_llvm(
        b, "PyThread_acquire_lock", cgutils.int32_t, lock, cgutils.int32_t(1)
    )


@instruction
def release(_: Any) -> Any:
    """release(lock): wake the thread that sleeps in `acquire`."""
    return types.none, lambda _, builder, lock: call_llvm(builder, "PyThread_release_lock", ir.VoidType(), lock)
