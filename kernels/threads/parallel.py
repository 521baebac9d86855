"""How a kernel shares its work between threads.

    worker = parallel_region(pool)
    for task in tasks(worker, n_tasks):
        ...

`parallel_region` runs the rest of the kernel on the calling thread, and on each worker of `workers.py` that
turns up in time. Each `tasks` loop is a phase: no thread leaves it until all its tasks are done. A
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

from fastkm.kernels.runtime.jit import helper, subroutine
from fastkm.kernels.simd.memory import emit_stack_array
from fastkm.kernels.simd.vector import instruction

from .sync import INT, add_to, clock, emit_slot, peek, poke, replace_if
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

# A worker is one thread's view of its pool. THREAD numbers the thread, to pick its scratch space.
THREAD, _POOL, _SIZE, _PHASE_START, _STRETCH, _FINISHED, _OWN_TASKS, _WORKER_SLOTS = range(8)

_FAILED = 1 << 62
# In place of a task: the phase is over, or the call has ended without this thread.
_PHASE_OVER, _CALL_OVER = -1, -2
# Numba passes an array field by field. A forked thread gets its number in place of the pool's count of items.
_N_ITEMS = 2


@register_jitable
def new_pool(size: int) -> np.ndarray:
    pool = np.zeros(MEMBERS + APART * size, np.int64)
    pool[SIZE] = size
    return pool


def _define_entry(function: Any, frame_type: Any) -> Any:
    """A function that calls the kernel again, with the arguments saved in a frame."""
    module = function.module
    entry = ir.Function(module, ENTRY_TYPE, module.get_unique_name("entry"))
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    frame = builder.inttoptr(entry.args[0], frame_type.as_pointer())
    pool, *saved = (builder.load(cgutils.gep_inbounds(builder, frame, 0, i)) for i in range(len(frame_type)))
    saved[_N_ITEMS] = entry.args[1]
    result_and_error = [builder.alloca(arg.type.pointee) for arg in function.args[:2]]
    status = builder.call(function, result_and_error + saved, attrs=("noinline",))
    # Numba returns 0 or -2 on success. After a failure, release the threads that wait for this one.
    is_ok = builder.or_(*(builder.icmp_signed("==", status, status.type(code)) for code in (0, -2)))
    with builder.if_then(builder.not_(is_ok), likely=False):
        builder.store_atomic(INT(_FAILED), emit_slot(builder, pool, INT(DONE)), "release", 8)
    builder.ret_void()
    return entry


def _launch(context: Any, builder: Any, pool: Any) -> None:
    """On the calling thread, run the kernel on the whole pool and then return from it."""

    def slot(number: int) -> Any:
        return emit_slot(builder, pool, INT(number))

    with builder.if_then(cgutils.is_null(builder, builder.load(slot(RUNNING)))):
        size = builder.load(slot(SIZE))
        cgutils.memset(builder, slot(DONE), builder.mul(builder.add(size, INT(1)), INT(8 * APART)), 0)
        with builder.if_then(builder.icmp_signed(">", size, INT(1))):
            saved = [pool, *builder.function.args[2:]]
            frame = cgutils.alloca_once(builder, ir.LiteralStructType([value.type for value in saved]))
            for i, value in enumerate(saved):
                builder.store(value, cgutils.gep_inbounds(builder, frame, 0, i))
            entry = _define_entry(builder.function, frame.type.pointee)
            launcher_type = ir.FunctionType(cgutils.voidptr_t, [INT] * 3).as_pointer()
            launcher = builder.inttoptr(builder.load(slot(LAUNCHER)), launcher_type)
            builder.store(INT(1), slot(RUNNING))
            addresses = [builder.ptrtoint(pointer, INT) for pointer in (entry, frame)]
            builder.call(launcher, [pool, *addresses])
            builder.store(INT(0), slot(RUNNING))
            with builder.if_then(builder.icmp_signed(">=", builder.load(slot(DONE)), INT(_FAILED))):
                context.call_conv.return_user_exc(builder, IndexError, ("a kernel failed on a thread",))
            context.call_conv.return_native_none(builder)


@instruction
def parallel_region(pool: Any) -> Any:
    """Must be a kernel's first statement. The pool must be its first argument, and it must return nothing."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        array = context.make_array(pool)(context, builder, value)
        address = builder.ptrtoint(array.data, INT)
        _launch(context, builder, address)
        size = builder.load(emit_slot(builder, address, INT(SIZE)))
        thread = builder.select(builder.icmp_signed(">", size, INT(1)), array.nitems, INT(0))
        worker = emit_stack_array(context, builder, pool, [_WORKER_SLOTS])
        data, known = (
            context.make_array(pool)(context, builder, worker).data,
            {THREAD: thread, _POOL: address, _SIZE: size},
        )
        for slot in range(_WORKER_SLOTS):
            builder.store(known.get(slot, INT(0)), builder.gep(data, [INT(slot)]))
        return worker

    return pool, emit


@helper
def _wait_as_caller(pool: int, goal: int, n_own: int, n_others: int) -> None:
    """Wait for the tasks that are running, and record how much time the other threads saved or cost."""
    began = clock()
    while peek(pool, DONE) < goal:
        pause(began)
    ended, at_own_pace = clock(), (began - peek(pool, RESUMED)) * n_others // max(n_own, 1)
    poke(pool, SAVED, peek(pool, SAVED) + at_own_pace - (ended - began))
    poke(pool, RESUMED, ended)


@helper
def _wait_as_worker(pool: int, goal: int, thread: int) -> bool:
    """Wait for the tasks that are running. False if the call has ended meanwhile."""
    began = clock()
    while peek(pool, DONE) < goal:
        poke(thread, STATE, pool + WAITING)
        pause(began)
        if not replace_if(thread, STATE, pool + WAITING, pool + WORKING):
            return False
    return True


@subroutine
def _claim(worker: Any, n_tasks: int) -> int:
    """The next task of this phase."""
    pool, size, start = worker[_POOL], worker[_SIZE], worker[_PHASE_START]
    # Tasks are numbered on from phase to phase, so no counter needs resetting.
    while worker[_STRETCH] < size and peek(pool, DONE) < start + n_tasks:
        owner = (worker[THREAD] + worker[_STRETCH]) % size
        first, end = ceil_div(n_tasks * owner, size), ceil_div(n_tasks * (owner + 1), size)
        slot = MEMBERS + APART * owner + NEXT_TASK
        seen = peek(pool, slot) if first < end else _FAILED
        task = max(seen - start, first)
        if task >= end:
            if worker[_FINISHED]:
                add_to(pool, DONE, worker[_FINISHED])
            worker[_OWN_TASKS] += worker[_FINISHED]
            worker[_STRETCH], worker[_FINISHED] = worker[_STRETCH] + 1, 0
        elif replace_if(pool, slot, seen, start + task + 1):
            worker[_FINISHED] += 1
            return task
    if worker[THREAD]:
        if not _wait_as_worker(pool, start + n_tasks, peek(pool, MEMBERS + APART * worker[THREAD] + WORKER_ADDRESS)):
            return _CALL_OVER
    elif worker[_OWN_TASKS] < n_tasks:
        _wait_as_caller(pool, start + n_tasks, worker[_OWN_TASKS], n_tasks - worker[_OWN_TASKS])
    elif size > 1:
        poke(pool, RESUMED, clock())
    worker[_STRETCH], worker[_OWN_TASKS], worker[_PHASE_START] = 0, 0, start + n_tasks
    return _PHASE_OVER


class _Share(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Share", types.int64)


@register_model(_Share)
class _ShareModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Share) -> None:
        super().__init__(manager, kind, [("worker", types.int64), ("n_tasks", types.int64)])


@instruction
def tasks(worker: Any, n_tasks: Any) -> Any:
    """Iterate over this thread's part of range(n_tasks), in the kernel's own body. Never leave the loop early."""

    def emit(context: Any, builder: Any, worker_value: Any, count: Any) -> Any:
        address = builder.ptrtoint(context.make_array(worker)(context, builder, worker_value).data, INT)
        return cgutils.make_anonymous_struct(builder, [address, context.cast(builder, count, n_tasks, types.int64)])

    return _Share(), emit


@lower_builtin("iternext", _Share)
@iternext_impl(RefType.BORROWED)
def _next_task(context: Any, builder: Any, _: Any, args: Any, result: Any) -> None:
    signature = types.int64(types.CPointer(types.int64), types.int64)
    compiled = _claim.get_compile_result(signature)
    context.add_linking_libs([compiled.library])
    worker, n_tasks = cgutils.unpack_tuple(builder, args[0], 2)
    task = context.call_internal(builder, compiled.fndesc, signature, [emit_slot(builder, worker, INT(0)), n_tasks])
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", task, INT(_CALL_OVER))):
        context.call_conv.return_native_none(builder)
    result.set_valid(builder.icmp_signed(">=", task, INT(0)))
    result.yield_(task)


@helper
def ceil_div(count: int, step: int) -> int:
    return (count + step - 1) // step
