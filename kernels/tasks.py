"""How a kernel shares its work between threads.

    crew = fork(team)
    for task in share(crew, n_tasks):
        ...

`fork` runs the rest of the kernel once on every thread of the team, inside the `prange` loop of
`threads.py`. Each `share` loop is a phase: no thread leaves it until all its tasks are done. A
kernel therefore compiles once for serial and parallel use, and needs one launch however many
phases it has. A task's result must not depend on the thread that runs it.

Each thread starts on a stretch of the tasks that is its own, so it meets the same rows in every
iteration and finds them in its cache. Then it helps with the stretches of the others.
"""

import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_jitable, register_model

from .jit import helper, subroutine
from .memory import emit_stack_array
from .vector import call_llvm, instruction

# A team is an int64 array. Its counters lie _APART: tasks done, and then the next task of each stretch.
LAUNCHER, SIZE, LOCK, _RUNNING, OWN_LOCK, _APART, _DONE, _NEXT = 0, 1, 2, 3, 4, 32, 32, 64
# A crew is one thread's view of its team. WORKER numbers the thread, to pick its scratch space.
WORKER, _TEAM, _SIZE, _PHASE_START, _STRETCH, _FINISHED, _CREW_SLOTS = range(7)

_FAILED = 1 << 62
_SPINS_BEFORE_YIELD = 2000
_INT = ir.IntType(64)
_ENTRY = ir.FunctionType(ir.VoidType(), [_INT, _INT])
# Numba passes an array field by field. A forked thread gets its number in place of the team's count of items.
_N_ITEMS = 2


@register_jitable
def new_team(size: int) -> np.ndarray:
    team = np.zeros(_NEXT + _APART * size, np.int64)
    team[SIZE] = size
    return team


def _slot(builder: Any, address: Any, slot: Any) -> Any:
    return builder.gep(builder.inttoptr(address, _INT.as_pointer()), [slot])


@instruction
def _peek(*_: Any) -> Any:
    return types.int64, lambda _, builder, *place: builder.load_atomic(_slot(builder, *place), "acquire", 8)


@instruction
def _add(*_: Any) -> Any:
    return types.int64, lambda _, b, address, slot, more: b.atomic_rmw("add", _slot(b, address, slot), more, "acq_rel")


@instruction
def replace_if(*_: Any) -> Any:
    """replace_if(address, slot, expected, new): an atomic compare-and-swap that says whether it did."""

    def emit(_: Any, builder: Any, address: Any, slot: Any, expected: Any, new: Any) -> Any:
        outcome = builder.cmpxchg(_slot(builder, address, slot), expected, new, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean, emit


@instruction
def _yield_cpu(_: Any) -> Any:
    name = "SwitchToThread" if os.name == "nt" else "sched_yield"
    return types.int32, lambda _, builder, __: call_llvm(builder, name, cgutils.int32_t)


@instruction
def call_entry(*_: Any) -> Any:
    """call_entry(entry, frame, worker): run a forked kernel on this thread."""

    def emit(_: Any, builder: Any, entry: Any, *arguments: Any) -> None:
        builder.call(builder.inttoptr(entry, _ENTRY.as_pointer()), arguments)

    return types.none, emit


def _define_entry(function: Any, frame_type: Any) -> Any:
    """A function that calls the kernel again, with the arguments saved in a frame."""
    module = function.module
    entry = ir.Function(module, _ENTRY, module.get_unique_name("entry"))
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    frame = builder.inttoptr(entry.args[0], frame_type.as_pointer())
    team, *saved = (builder.load(cgutils.gep_inbounds(builder, frame, 0, i)) for i in range(len(frame_type)))
    saved[_N_ITEMS] = entry.args[1]
    result_and_error = [builder.alloca(arg.type.pointee) for arg in function.args[:2]]
    status = builder.call(function, result_and_error + saved, attrs=("noinline",))
    # Numba returns 0 or -2 on success. After a failure, release the threads that wait for this one.
    is_ok = builder.or_(*(builder.icmp_signed("==", status, status.type(code)) for code in (0, -2)))
    with builder.if_then(builder.not_(is_ok), likely=False):
        builder.store_atomic(_INT(_FAILED), _slot(builder, team, _INT(_DONE)), "release", 8)
    builder.ret_void()
    return entry


def _launch(context: Any, builder: Any, team: Any) -> None:
    """On the calling thread, run the kernel on the whole team and then return from it."""

    def slot(number: int) -> Any:
        return _slot(builder, team, _INT(number))

    with builder.if_then(cgutils.is_null(builder, builder.load(slot(_RUNNING)))):
        size = builder.load(slot(SIZE))
        cgutils.memset(builder, slot(_DONE), builder.mul(builder.add(size, _INT(1)), _INT(8 * _APART)), 0)
        with builder.if_then(builder.icmp_signed(">", size, _INT(1))):
            saved = [team, *builder.function.args[2:]]
            frame = cgutils.alloca_once(builder, ir.LiteralStructType([value.type for value in saved]))
            for i, value in enumerate(saved):
                builder.store(value, cgutils.gep_inbounds(builder, frame, 0, i))
            entry = _define_entry(builder.function, frame.type.pointee)
            launcher_type = ir.FunctionType(_INT, [_INT] * 4).as_pointer()
            launcher = builder.inttoptr(builder.load(slot(LAUNCHER)), launcher_type)
            builder.store(_INT(1), slot(_RUNNING))
            addresses = [builder.ptrtoint(pointer, _INT) for pointer in (entry, frame)]
            builder.call(launcher, [*addresses, size, builder.load(slot(LOCK))])
            builder.store(_INT(0), slot(_RUNNING))
            with builder.if_then(builder.icmp_signed(">=", builder.load(slot(_DONE)), _INT(_FAILED))):
                context.call_conv.return_user_exc(builder, IndexError, ("a kernel failed on a thread",))
            context.call_conv.return_native_none(builder)


@instruction
def fork(team: Any) -> Any:
    """Must be a kernel's first statement. The team must be its first argument, and it must return nothing."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        array = context.make_array(team)(context, builder, value)
        address = builder.ptrtoint(array.data, _INT)
        _launch(context, builder, address)
        size = builder.load(_slot(builder, address, _INT(SIZE)))
        worker = builder.select(builder.icmp_signed(">", size, _INT(1)), array.nitems, _INT(0))
        crew = emit_stack_array(context, builder, team, [_CREW_SLOTS])
        data, known = (
            context.make_array(team)(context, builder, crew).data,
            {WORKER: worker, _TEAM: address, _SIZE: size},
        )
        for slot in range(_CREW_SLOTS):
            builder.store(known.get(slot, _INT(0)), builder.gep(data, [_INT(slot)]))
        return crew

    return team, emit


@subroutine
def _claim(crew: Any, n_tasks: int) -> int:
    """The next task of this phase, or -1 once all of them are done."""
    team, size, start = crew[_TEAM], crew[_SIZE], crew[_PHASE_START]
    # Tasks are numbered on from phase to phase, so no counter needs resetting.
    while crew[_STRETCH] < size and _peek(team, _DONE) < start + n_tasks:
        owner = (crew[WORKER] + crew[_STRETCH]) % size
        first, end, slot = (
            ceil_div(n_tasks * owner, size),
            ceil_div(n_tasks * (owner + 1), size),
            _NEXT + _APART * owner,
        )
        seen = _peek(team, slot) if first < end else _FAILED
        task = max(seen - start, first)
        if task >= end:
            if crew[_FINISHED]:
                _add(team, _DONE, crew[_FINISHED])
            crew[_STRETCH], crew[_FINISHED] = crew[_STRETCH] + 1, 0
        elif replace_if(team, slot, seen, start + task + 1):
            crew[_FINISHED] += 1
            return task
    # This waits only for tasks that are running, so it is safe however few threads turn up.
    spins = 0
    while _peek(team, _DONE) < start + n_tasks:
        spins += 1
        if spins > _SPINS_BEFORE_YIELD:
            _yield_cpu(spins)
    crew[_STRETCH], crew[_PHASE_START] = 0, start + n_tasks
    return -1


class _Share(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Share", types.int64)


@register_model(_Share)
class _ShareModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Share) -> None:
        super().__init__(manager, kind, [("crew", types.int64), ("n_tasks", types.int64)])


@instruction
def share(crew: Any, n_tasks: Any) -> Any:
    """Iterate over this thread's part of range(n_tasks). Never leave the loop early."""

    def emit(context: Any, builder: Any, crew_value: Any, count: Any) -> Any:
        address = builder.ptrtoint(context.make_array(crew)(context, builder, crew_value).data, _INT)
        return cgutils.make_anonymous_struct(builder, [address, context.cast(builder, count, n_tasks, types.int64)])

    return _Share(), emit


@lower_builtin("iternext", _Share)
@iternext_impl(RefType.BORROWED)
def _next_task(context: Any, builder: Any, _: Any, args: Any, result: Any) -> None:
    signature = types.int64(types.CPointer(types.int64), types.int64)
    compiled = _claim.get_compile_result(signature)
    context.add_linking_libs([compiled.library])
    crew, n_tasks = cgutils.unpack_tuple(builder, args[0], 2)
    task = context.call_internal(builder, compiled.fndesc, signature, [_slot(builder, crew, _INT(0)), n_tasks])
    result.set_valid(builder.icmp_signed(">=", task, _INT(0)))
    result.yield_(task)


@helper
def ceil_div(count: int, step: int) -> int:
    return (count + step - 1) // step
