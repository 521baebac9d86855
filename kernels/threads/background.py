"""The background threads, and how they join a pool.

Numba's own parallel regions end only when every thread has arrived, so one thread without a core stalls the call.
Here the calling thread offers a kernel to idle background threads and starts on it at once. When the tasks are done,
it withdraws each offer that no thread is busy with.

The *table* is an array of int64 with a header, and then a record for each background thread. In compiled code,
`thread` is the address of such a record.
"""

import ctypes
from typing import Any

from llvmlite import ir
from numba import types

from fastkm.kernels.runtime.jit import c_function, helper, int64
from fastkm.kernels.runtime.lowering import c_address
from fastkm.kernels.simd.vector import instruction

from .slots import APART, ARGUMENTS, BACKGROUND, ENTRY, RESUMED_AT, SIZE, TABLE, TIME_SAVED, WORKERS
from .sync import INT, acquire, atomic_load, atomic_store, clock, compare_and_swap, release, yield_cpu

# The header: the number of threads, the time that they have lately saved, and a passing limit on their use.
_COUNT, _CREDIT, _LIMIT, _LIMITED_AT, _LIMITED_FOR = range(5)
# A record: the thread's state, its number as a worker of its pool, and the lock that it sleeps on.
STATE, _NUMBER, _LOCK = range(3)

# The states outside a pool. A thread is reserved while an offer is written, and dismissed until it has left the kernel.
_IDLE, _ASLEEP, _RESERVED, _DISMISSED = range(4)
# In a pool, the state is the pool's address plus one of these. A waiting thread holds no task and reads none of the
# kernel's memory, so the call may end without it.
_OFFERED, WORKING, WAITING = range(3)

# In nanoseconds. A thread that has waited this long starts to yield its core, and an idle one goes to sleep.
_YIELD_AFTER, _SLEEP_AFTER = 50_000, 1_000_000
# Time saved earlier makes up for this much waiting, so that one interruption does not cost a quiet machine its threads.
_MOST_CREDIT = 10_000_000
# After a loss, fewer threads are used for this many times as long, which bounds the share of time that is lost.
_BACK_OFF, _LONGEST_BACK_OFF = 16, 1_000_000_000

#: entry(arguments, number) runs a kernel as the worker with that number.
ENTRY_TYPE = ir.FunctionType(ir.VoidType(), [INT, INT])


@instruction
def _call_entry(*_: Any) -> Any:
    """_call_entry(entry, arguments, number)"""
    return types.none, lambda _, b, entry, *values: b.call(b.inttoptr(entry, ENTRY_TYPE.as_pointer()), values)


@helper
def pause(since: int) -> None:
    """One turn of a loop that has been waiting since then."""
    if abs(clock() - since) > _YIELD_AFTER:
        yield_cpu()


@c_function
def _serve(thread: int) -> None:
    """The main loop of a background thread, which never ends."""
    idle_since = clock()
    while thread:
        state = atomic_load(thread, STATE)
        if state > _DISMISSED and compare_and_swap(thread, STATE, state, state - _OFFERED + WORKING):
            pool = state - _OFFERED
            _call_entry(atomic_load(pool, ENTRY), atomic_load(pool, ARGUMENTS), atomic_load(thread, _NUMBER))
            atomic_store(thread, STATE, _IDLE)
            idle_since = clock()
        elif abs(clock() - idle_since) > _SLEEP_AFTER and compare_and_swap(thread, STATE, _IDLE, _ASLEEP):
            acquire(atomic_load(thread, _LOCK))
            idle_since = clock()
        else:
            pause(idle_since)


@helper
def _offer(table: int, pool: int, most: int) -> int:
    """Offer the pool's kernel to up to `most` free threads, and count them."""
    count = int64(0)
    for i in range(atomic_load(table, _COUNT)):
        thread = table + 8 * APART * (1 + i)
        state = atomic_load(thread, STATE)
        if count < most and state <= _ASLEEP and compare_and_swap(thread, STATE, state, _RESERVED):
            count += 1
            atomic_store(thread, _NUMBER, count)
            atomic_store(pool, WORKERS + APART * count + BACKGROUND, thread)
            atomic_store(thread, STATE, pool + _OFFERED)
            if state == _ASLEEP:
                release(atomic_load(thread, _LOCK))
    return count


@helper
def _withdraw(pool: int, thread: int, since: int) -> None:
    """Withdraw an offer, and return once the thread will not touch the kernel's memory again."""
    compare_and_swap(thread, STATE, pool + _OFFERED, _IDLE)
    while pool + WORKING <= atomic_load(thread, STATE) <= pool + WAITING:
        if not compare_and_swap(thread, STATE, pool + WAITING, _DISMISSED):
            pause(since)


@helper
def _back_off_after_loss(table: int, time_saved: int, n_offers: int, now: int) -> None:
    """Halve the threads for a while if waiting for them has cost more than they have saved."""
    credit = min(atomic_load(table, _CREDIT) + time_saved, int64(_MOST_CREDIT))
    atomic_store(table, _CREDIT, credit if credit > 0 else 0)
    if credit < 0:
        atomic_store(table, _LIMIT, (n_offers - 1) // 2)
        atomic_store(table, _LIMITED_AT, now)
        atomic_store(table, _LIMITED_FOR, min(-credit * _BACK_OFF, int64(_LONGEST_BACK_OFF)))


@c_function
def _launch(pool: int, entry: int, arguments: int) -> None:
    """Run a kernel on this thread, and on the background threads that turn up in time."""
    table, most, now = atomic_load(pool, TABLE), atomic_load(pool, SIZE) - 1, clock()
    if 0 <= now - atomic_load(table, _LIMITED_AT) < atomic_load(table, _LIMITED_FOR):
        most = min(most, atomic_load(table, _LIMIT))
    atomic_store(pool, ENTRY, entry)
    atomic_store(pool, ARGUMENTS, arguments)
    atomic_store(pool, RESUMED_AT, now)
    n_offers = _offer(table, pool, most)
    _call_entry(entry, arguments, 0)
    if n_offers:
        finished = clock()
        for number in range(1, n_offers + 1):
            _withdraw(pool, atomic_load(pool, WORKERS + APART * number + BACKGROUND), finished)
        now = clock()
        _back_off_after_loss(table, atomic_load(pool, TIME_SAVED) - (now - finished), n_offers, now)


def _python_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


class BackgroundThreads:
    """Up to `capacity` native threads, which never take the GIL and do not delay the exit."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.launcher, self._serve = capacity, c_address(_launch, 3), c_address(_serve, 1)
        # The table is never freed, because the threads outlive the interpreter's objects.
        allocate = _python_api("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
        self.table = allocate(APART * (1 + capacity), 8)
        self._slots = (ctypes.c_int64 * (APART * (1 + capacity))).from_address(self.table)
        self.reset()

    @property
    def count(self) -> int:
        return self._slots[_COUNT]

    def reset(self) -> None:
        """Empty the table. No thread may be running."""
        ctypes.memset(self.table, 0, ctypes.sizeof(self._slots))
        self._slots[_CREDIT] = _MOST_CREDIT // 4

    def grow(self, count: int) -> None:
        """Start threads until there are that many, or the system refuses one. The caller must hold a lock."""
        pointer = ctypes.c_void_p
        while self.count < min(count, self.capacity):
            record = APART * (1 + self.count)
            self._slots[record + _LOCK] = lock = _python_api("PyThread_allocate_lock", pointer)()
            _python_api("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)(lock, 1)
            start = _python_api("PyThread_start_new_thread", ctypes.c_long, pointer, pointer)
            if start(self._serve, self.table + 8 * record) == -1:
                self.capacity = self.count
            else:
                self._slots[_COUNT] += 1
