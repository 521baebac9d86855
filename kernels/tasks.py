"""How a kernel shares its work between threads.

    crew = fork(team)
    for task in share(crew, n_tasks):
        ...

`fork` runs the rest of the kernel on the calling thread, and on each worker of `workers.py` that
turns up in time. Each `share` loop is a phase: no thread leaves it until all its tasks are done. A
kernel therefore compiles once for serial and parallel use, and needs one launch however many
phases it has. A task's result must not depend on the thread that runs it, and whatever a kernel
leaves behind must be written inside a task.

Each thread starts on a stretch of the tasks that is its own, so it meets the same rows in every
iteration and finds them in its cache. Then it helps with the stretches of the others.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_jitable, register_model

from .jit import helper, subroutine
from .memory import emit_stack_array
from .sync import INT, add_to, clock, emit_slot, peek, poke, replace_if
from .vector import instruction
from .workers import (
    APART,
    DONE,
    ENTRY_TYPE,
    LAUNCHER,
    MEMBERS,
    NEXT_TASK,
    RESUMED,
    RUNNING,
    SAVED,
    SIZE,
    STATE,
    WAITING,
    WORKER_ADDRESS,
    WORKING,
    pause,
)

# A crew is one thread's view of its team. WORKER numbers the thread, to pick its scratch space.
WORKER, _TEAM, _SIZE, _PHASE_START, _STRETCH, _FINISHED, _OWN_TASKS, _CREW_SLOTS = range(8)

_FAILED = 1 << 62
# In place of a task: the phase is over, or the call has ended without this thread.
_PHASE_OVER, _CALL_OVER = -1, -2
# Numba passes an array field by field. A forked thread gets its number in place of the team's count of items.
_N_ITEMS = 2


@register_jitable
def new_team(size: int) -> np.ndarray:
    team = np.zeros(MEMBERS + APART * size, np.int64)
    team[SIZE] = size
    return team


def _define_entry(function: Any, frame_type: Any) -> Any:
    """A function that calls the kernel again, with the arguments saved in a frame."""
    module = function.module
    entry = ir.Function(module, ENTRY_TYPE, module.get_unique_name("entry"))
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
        builder.store_atomic(INT(_FAILED), emit_slot(builder, team, INT(DONE)), "release", 8)
    builder.ret_void()
    return entry


def _launch(context: Any, builder: Any, team: Any) -> None:
    """On the calling thread, run the kernel on the whole team and then return from it."""

    def slot(number: int) -> Any:
        return emit_slot(builder, team, INT(number))

    with builder.if_then(cgutils.is_null(builder, builder.load(slot(RUNNING)))):
        size = builder.load(slot(SIZE))
        cgutils.memset(builder, slot(DONE), builder.mul(builder.add(size, INT(1)), INT(8 * APART)), 0)
        with builder.if_then(builder.icmp_signed(">", size, INT(1))):
            saved = [team, *builder.function.args[2:]]
            frame = cgutils.alloca_once(builder, ir.LiteralStructType([value.type for value in saved]))
            for i, value in enumerate(saved):
                builder.store(value, cgutils.gep_inbounds(builder, frame, 0, i))
            entry = _define_entry(builder.function, frame.type.pointee)
            launcher_type = ir.FunctionType(cgutils.voidptr_t, [INT] * 3).as_pointer()
            launcher = builder.inttoptr(builder.load(slot(LAUNCHER)), launcher_type)
            builder.store(INT(1), slot(RUNNING))
            addresses = [builder.ptrtoint(pointer, INT) for pointer in (entry, frame)]
            builder.call(launcher, [team, *addresses])
            builder.store(INT(0), slot(RUNNING))
            with builder.if_then(builder.icmp_signed(">=", builder.load(slot(DONE)), INT(_FAILED))):
                context.call_conv.return_user_exc(builder, IndexError, ("a kernel failed on a thread",))
            context.call_conv.return_native_none(builder)


@instruction
def fork(team: Any) -> Any:
    """Must be a kernel's first statement. The team must be its first argument, and it must return nothing."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        array = context.make_array(team)(context, builder, value)
        address = builder.ptrtoint(array.data, INT)
        _launch(context, builder, address)
        size = builder.load(emit_slot(builder, address, INT(SIZE)))
        worker = builder.select(builder.icmp_signed(">", size, INT(1)), array.nitems, INT(0))
        crew = emit_stack_array(context, builder, team, [_CREW_SLOTS])
        data, known = (
            context.make_array(team)(context, builder, crew).data,
            {WORKER: worker, _TEAM: address, _SIZE: size},
        )
        for slot in range(_CREW_SLOTS):
            builder.store(known.get(slot, INT(0)), builder.gep(data, [INT(slot)]))
        return crew

    return team, emit


@helper
def _wait_as_caller(team: int, goal: int, n_own: int, n_others: int) -> None:
    """Wait for the tasks that are running, and record how much time the other threads saved or cost."""
    began = clock()
    while peek(team, DONE) < goal:
        pause(began)
    ended, at_own_pace = clock(), (began - peek(team, RESUMED)) * n_others // max(n_own, 1)
    poke(team, SAVED, peek(team, SAVED) + at_own_pace - (ended - began))
    poke(team, RESUMED, ended)


@helper
def _wait_as_worker(team: int, goal: int, worker: int) -> bool:
    """Wait for the tasks that are running. False if the call has ended meanwhile."""
    began = clock()
    while peek(team, DONE) < goal:
        poke(worker, STATE, team + WAITING)
        pause(began)
        if not replace_if(worker, STATE, team + WAITING, team + WORKING):
            return False
    return True


@subroutine
def _claim(crew: Any, n_tasks: int) -> int:
    """The next task of this phase."""
    team, size, start = crew[_TEAM], crew[_SIZE], crew[_PHASE_START]
    # Tasks are numbered on from phase to phase, so no counter needs resetting.
    while crew[_STRETCH] < size and peek(team, DONE) < start + n_tasks:
        owner = (crew[WORKER] + crew[_STRETCH]) % size
        first, end = ceil_div(n_tasks * owner, size), ceil_div(n_tasks * (owner + 1), size)
        slot = MEMBERS + APART * owner + NEXT_TASK
        seen = peek(team, slot) if first < end else _FAILED
        task = max(seen - start, first)
        if task >= end:
            if crew[_FINISHED]:
                add_to(team, DONE, crew[_FINISHED])
            crew[_OWN_TASKS] += crew[_FINISHED]
            crew[_STRETCH], crew[_FINISHED] = crew[_STRETCH] + 1, 0
        elif replace_if(team, slot, seen, start + task + 1):
            crew[_FINISHED] += 1
            return task
    if crew[WORKER]:
        if not _wait_as_worker(team, start + n_tasks, peek(team, MEMBERS + APART * crew[WORKER] + WORKER_ADDRESS)):
            return _CALL_OVER
    elif crew[_OWN_TASKS] < n_tasks:
        _wait_as_caller(team, start + n_tasks, crew[_OWN_TASKS], n_tasks - crew[_OWN_TASKS])
    elif size > 1:
        poke(team, RESUMED, clock())
    crew[_STRETCH], crew[_OWN_TASKS], crew[_PHASE_START] = 0, 0, start + n_tasks
    return _PHASE_OVER


class _Share(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Share", types.int64)


@register_model(_Share)
class _ShareModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Share) -> None:
        super().__init__(manager, kind, [("crew", types.int64), ("n_tasks", types.int64)])


@instruction
def share(crew: Any, n_tasks: Any) -> Any:
    """Iterate over this thread's part of range(n_tasks), in the kernel's own body. Never leave the loop early."""

    def emit(context: Any, builder: Any, crew_value: Any, count: Any) -> Any:
        address = builder.ptrtoint(context.make_array(crew)(context, builder, crew_value).data, INT)
        return cgutils.make_anonymous_struct(builder, [address, context.cast(builder, count, n_tasks, types.int64)])

    return _Share(), emit


@lower_builtin("iternext", _Share)
@iternext_impl(RefType.BORROWED)
def _next_task(context: Any, builder: Any, _: Any, args: Any, result: Any) -> None:
    signature = types.int64(types.CPointer(types.int64), types.int64)
    compiled = _claim.get_compile_result(signature)
    context.add_linking_libs([compiled.library])
    crew, n_tasks = cgutils.unpack_tuple(builder, args[0], 2)
    task = context.call_internal(builder, compiled.fndesc, signature, [emit_slot(builder, crew, INT(0)), n_tasks])
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", task, INT(_CALL_OVER))):
        context.call_conv.return_native_none(builder)
    result.set_valid(builder.icmp_signed(">=", task, INT(0)))
    result.yield_(task)


@helper
def ceil_div(count: int, step: int) -> int:
    return (count + step - 1) // step
