"""How a kernel divides its work between threads.

    worker = parallel_region(pool)
    for task in tasks(worker, n_tasks):
        ...  # worker[THREAD] is this worker's number, to pick its scratch space.

`parallel_region` runs the rest of the kernel on each worker of the pool that turns up in time. A `tasks` loop ends in a
barrier: no worker leaves it until all its tasks are done. A kernel therefore compiles once for serial and parallel
use, and needs one launch however many loops it has. A task's result must not depend on the worker that runs it, and
whatever a kernel leaves behind must be written inside a task.

Each worker starts on its own range of the tasks, so it meets the same rows in every iteration and finds them in its
cache. Then it steals tasks from the ranges of the others.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_jitable, register_model

from fastkm.kernels.runtime import lowering
from fastkm.kernels.runtime.jit import helper, subroutine
from fastkm.kernels.simd.memory import emit_stack_array
from fastkm.kernels.simd.vector import instruction

from .background import ENTRY_TYPE, STATE, WAITING, WORKING, pause
from .slots import APART, BACKGROUND, DONE, LAUNCHER, NEXT_TASK, RESUMED_AT, RUNNING, SIZE, TIME_SAVED, WORKERS
from .sync import INT, atomic_add, atomic_load, atomic_store, clock, compare_and_swap, emit_slot

# `worker` is an array on the thread's own stack. It holds the worker's number, the pool's address and size, and of the
# present loop: the tasks before it, the ranges used up, the tasks not yet added to DONE, and those already added.
THREAD, _POOL, _SIZE, _TASKS_BEFORE, _RANGES_DONE, _UNREPORTED, _REPORTED, _N_FIELDS = range(8)

# DONE takes this value after an exception, which releases every worker from its barrier.
_FAILED = 1 << 62
# In place of a task: the loop is over, or the whole call has ended without this worker.
_LOOP_OVER, _CALL_OVER = -1, -2


@register_jitable
def new_pool(size: int) -> np.ndarray:
    """A pool without background threads. Python code takes its pools from `pool_for`."""
    pool = np.zeros(WORKERS + APART * size, np.int64)
    pool[SIZE] = size
    return pool


@helper
def ceil_div(count: int, step: int) -> int:
    return (count + step - 1) // step


def _define_entry(kernel: Any, arguments_type: Any) -> Any:
    """A function of ENTRY_TYPE that calls the kernel again, with the saved arguments."""
    entry = ir.Function(kernel.module, ENTRY_TYPE, kernel.module.get_unique_name("entry"))
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    saved = builder.inttoptr(entry.args[0], arguments_type.as_pointer())
    pool, *arguments = (builder.load(cgutils.gep_inbounds(builder, saved, 0, i)) for i in range(len(arguments_type)))
    # The worker's number travels in place of the pool's count of items, which no kernel needs.
    arguments[lowering.FIRST_N_ITEMS] = entry.args[1]
    with builder.if_then(lowering.emit_call_again(builder, kernel, arguments), likely=False):
        builder.store_atomic(INT(_FAILED), emit_slot(builder, pool, INT(DONE)), "release", 8)
    builder.ret_void()
    return entry


def _emit_launch(context: Any, builder: Any, pool: Any) -> None:
    """In the call from Python, run the kernel again on the whole pool, and then return from it."""

    def slot(number: int) -> Any:
        return emit_slot(builder, pool, INT(number))

    with builder.if_then(cgutils.is_null(builder, builder.load(slot(RUNNING)))):
        size = builder.load(slot(SIZE))
        cgutils.memset(builder, slot(DONE), builder.mul(builder.add(size, INT(1)), INT(8 * APART)), 0)
        with builder.if_then(builder.icmp_signed(">", size, INT(1))):
            arguments = [pool, *lowering.own_arguments(builder)]
            saved = cgutils.alloca_once(builder, ir.LiteralStructType([value.type for value in arguments]))
            for i, value in enumerate(arguments):
                builder.store(value, cgutils.gep_inbounds(builder, saved, 0, i))
            entry = _define_entry(builder.function, saved.type.pointee)
            launcher_type = ir.FunctionType(cgutils.voidptr_t, [INT] * 3).as_pointer()
            launcher = builder.inttoptr(builder.load(slot(LAUNCHER)), launcher_type)
            builder.store(INT(1), slot(RUNNING))
            builder.call(launcher, [pool, builder.ptrtoint(entry, INT), builder.ptrtoint(saved, INT)])
            builder.store(INT(0), slot(RUNNING))
            with builder.if_then(builder.icmp_signed(">=", builder.load(slot(DONE)), INT(_FAILED))):
                context.call_conv.return_user_exc(builder, IndexError, ("a kernel failed on a thread",))
            context.call_conv.return_native_none(builder)


@instruction
def parallel_region(pool: Any) -> Any:
    """Must be a kernel's first statement. The pool must be its first argument, and it must return nothing."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        data, number = (lowering.emit_field(context, builder, pool, value, name) for name in ("data", "nitems"))
        address = builder.ptrtoint(data, INT)
        _emit_launch(context, builder, address)
        size = builder.load(emit_slot(builder, address, INT(SIZE)))
        number = builder.select(builder.icmp_signed(">", size, INT(1)), number, INT(0))
        worker = emit_stack_array(context, builder, pool, [_N_FIELDS])
        fields = lowering.emit_field(context, builder, pool, worker, "data")
        known = {THREAD: number, _POOL: address, _SIZE: size}
        for field in range(_N_FIELDS):
            builder.store(known.get(field, INT(0)), builder.gep(fields, [INT(field)]))
        return worker

    return pool, emit


@helper
def _wait_as_caller(pool: int, goal: int, n_own: int, n_others: int) -> None:
    """Wait for the tasks that are running, and record how much time the other workers saved or cost."""
    began = clock()
    while atomic_load(pool, DONE) < goal:
        pause(began)
    ended, at_own_pace = clock(), (began - atomic_load(pool, RESUMED_AT)) * n_others // (n_own if n_own else 1)
    atomic_store(pool, TIME_SAVED, atomic_load(pool, TIME_SAVED) + at_own_pace - (ended - began))
    atomic_store(pool, RESUMED_AT, ended)


@helper
def _wait_in_background(pool: int, goal: int, thread: int) -> bool:
    """Wait for the tasks that are running. False if the call has ended meanwhile."""
    began = clock()
    while atomic_load(pool, DONE) < goal:
        atomic_store(thread, STATE, pool + WAITING)
        pause(began)
        if not compare_and_swap(thread, STATE, pool + WAITING, pool + WORKING):
            return False
    return True


@subroutine
def _next_task(worker: Any, n_tasks: int) -> int:
    """Claim a task of this loop. If none is left, wait at the barrier."""
    number, pool, size, before = worker[THREAD], worker[_POOL], worker[_SIZE], worker[_TASKS_BEFORE]
    # The counters run on from loop to loop, so none needs resetting.
    goal = before + n_tasks
    while worker[_RANGES_DONE] < size and atomic_load(pool, DONE) < goal:
        owner = (number + worker[_RANGES_DONE]) % size
        first, end = ceil_div(n_tasks * owner, size), ceil_div(n_tasks * (owner + 1), size)
        slot = WORKERS + APART * owner + NEXT_TASK
        seen = atomic_load(pool, slot) if first < end else _FAILED
        task = max(seen - before, first)
        if task >= end:
            if worker[_UNREPORTED]:
                atomic_add(pool, DONE, worker[_UNREPORTED])
            worker[_REPORTED] += worker[_UNREPORTED]
            worker[_RANGES_DONE], worker[_UNREPORTED] = worker[_RANGES_DONE] + 1, 0
        elif compare_and_swap(pool, slot, seen, before + task + 1):
            worker[_UNREPORTED] += 1
            return task
    if number:
        if not _wait_in_background(pool, goal, atomic_load(pool, WORKERS + APART * number + BACKGROUND)):
            return _CALL_OVER
    elif worker[_REPORTED] < n_tasks:
        _wait_as_caller(pool, goal, worker[_REPORTED], n_tasks - worker[_REPORTED])
    elif size > 1:
        atomic_store(pool, RESUMED_AT, clock())
    worker[_RANGES_DONE], worker[_REPORTED], worker[_TASKS_BEFORE] = 0, 0, goal
    return _LOOP_OVER


class _Tasks(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Tasks", types.int64)


@register_model(_Tasks)
class _TasksModel(models.StructModel):
    def __init__(self, manager: Any, kind: _Tasks) -> None:
        super().__init__(manager, kind, [("worker", types.int64), ("n_tasks", types.int64)])


@instruction
def tasks(worker: Any, n_tasks: Any) -> Any:
    """Iterate over this worker's part of range(n_tasks), in the kernel's own body. Never leave the loop early."""

    def emit(context: Any, builder: Any, fields: Any, count: Any) -> Any:
        address = builder.ptrtoint(lowering.emit_field(context, builder, worker, fields, "data"), INT)
        return cgutils.make_anonymous_struct(builder, [address, context.cast(builder, count, n_tasks, types.int64)])

    return _Tasks(), emit


def _emit_next_task(context: Any, builder: Any, iterator: Any) -> tuple[Any, Any]:
    worker, n_tasks = cgutils.unpack_tuple(builder, iterator, 2)
    kinds, values = (types.CPointer(types.int64), types.int64), (emit_slot(builder, worker, INT(0)), n_tasks)
    task = lowering.emit_call(context, builder, _next_task, kinds, values)
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", task, INT(_CALL_OVER))):
        context.call_conv.return_native_none(builder)
    return builder.icmp_signed(">=", task, INT(0)), task


lowering.define_iterator(_Tasks, _emit_next_task)
