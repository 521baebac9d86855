"""How a kernel shares its work between threads.

    crew = fork(team)
    for task in share(crew, n_tasks):
        ...

`fork` runs the rest of the kernel once on every thread of the team, inside the `prange` loop of
`threads.py`. Each `share` loop is a phase: no thread leaves it until all its tasks are done. A
kernel therefore compiles once for serial and parallel use, and needs one launch however many
phases it has. A task's result must not depend on the thread that runs it.
"""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from .jit import helper, subroutine
from .memory import emit_stack_array
from .vector import call_llvm, instruction

# A team is an int64 array. Its two busy counters have a cache line each.
LAUNCHER, SIZE, LOCK, _RUNNING, _JOINED, OWN_LOCK, _CLAIMED, _DONE, TEAM_SLOTS = 0, 1, 2, 3, 4, 5, 16, 32, 48
# A crew is one thread's view of its team. WORKER numbers the thread, to pick its scratch space.
WORKER, _TEAM, _PHASE_START, _HOLDING = range(4)

_FAILED = 1 << 62
_SPINS_BEFORE_YIELD = 2000
_INT = ir.IntType(64)


def _slot(builder: Any, address: Any, slot: Any) -> Any:
    return builder.gep(builder.inttoptr(address, _INT.as_pointer()), [slot])


@instruction
def _peek(*_: Any) -> Any:
    return types.int64, lambda _, builder, *place: builder.load_atomic(_slot(builder, *place), "acquire", 8)


@instruction
def _increment(*_: Any) -> Any:
    return types.int64, lambda _, b, *place: b.atomic_rmw("add", _slot(b, *place), _INT(1), "acq_rel")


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
    """call_entry(entry, frame): run a forked kernel on this thread."""

    def emit(_: Any, builder: Any, entry: Any, frame: Any) -> None:
        builder.call(builder.inttoptr(entry, ir.FunctionType(ir.VoidType(), [_INT]).as_pointer()), [frame])

    return types.none, emit


def _define_entry(function: Any, frame_type: Any) -> Any:
    """A function that calls the kernel again, with the arguments saved in a frame."""
    module = function.module
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [_INT]), module.get_unique_name("entry"))
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    frame = builder.inttoptr(entry.args[0], frame_type.as_pointer())
    team, *saved = (builder.load(cgutils.gep_inbounds(builder, frame, 0, i)) for i in range(len(frame_type)))
    result_and_error = [builder.alloca(arg.type.pointee) for arg in function.args[:2]]
    status = builder.call(function, result_and_error + saved, attrs=("noinline",))
    # Numba returns 0 or -2 on success. After a failure, release the threads that wait for this one.
    is_ok = builder.or_(*(builder.icmp_signed("==", status, status.type(code)) for code in (0, -2)))
    with builder.if_then(builder.not_(is_ok), likely=False):
        for slot in _CLAIMED, _DONE:
            builder.store_atomic(_INT(_FAILED), _slot(builder, team, _INT(slot)), "release", 8)
    builder.ret_void()
    return entry


def _launch(context: Any, builder: Any, team: Any) -> None:
    """On the calling thread, run the kernel on the whole team and then return from it."""

    def slot(number: int) -> Any:
        return _slot(builder, team, _INT(number))

    with builder.if_then(cgutils.is_null(builder, builder.load(slot(_RUNNING)))):
        for number in _JOINED, _CLAIMED, _DONE:
            builder.store(_INT(0), slot(number))
        size = builder.load(slot(SIZE))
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
    """Must be a kernel's first statement, and the kernel must return nothing."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        address = builder.ptrtoint(context.make_array(team)(context, builder, value).data, _INT)
        _launch(context, builder, address)
        crew = emit_stack_array(context, builder, team, [4])
        worker = builder.atomic_rmw("add", _slot(builder, address, _INT(_JOINED)), _INT(1), "acq_rel")
        data = context.make_array(team)(context, builder, crew).data
        for slot, item in {WORKER: worker, _TEAM: address, _PHASE_START: _INT(0), _HOLDING: _INT(0)}.items():
            builder.store(item, builder.gep(data, [_INT(slot)]))
        return crew

    return team, emit


@subroutine
def _claim(crew: Any, n_tasks: int) -> int:
    """The next task of this phase, or -1 once all of them are done."""
    team, start = crew[_TEAM], crew[_PHASE_START]
    if crew[_HOLDING]:
        _increment(team, _DONE)
    ticket = _peek(team, _CLAIMED)
    while ticket < start + n_tasks:
        if replace_if(team, _CLAIMED, ticket, ticket + 1):
            crew[_HOLDING] = 1
            return ticket - start
        ticket = _peek(team, _CLAIMED)
    # This waits only for tasks that are running, so it is safe however few threads turn up.
    spins = 0
    while _peek(team, _DONE) < start + n_tasks:
        spins += 1
        if spins > _SPINS_BEFORE_YIELD:
            _yield_cpu(spins)
    crew[_HOLDING], crew[_PHASE_START] = 0, start + n_tasks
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
