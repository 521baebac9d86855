"""The pool of worker threads that help with kernels.

Numba's own parallel regions end only when every thread has arrived, so one thread without a core stalls
the call. Here the calling thread offers a kernel to idle workers and starts on it at once. When the tasks
are done, it takes back each offer that no worker is busy with.

A worker's state is one word: the address of the pool that it serves, or 0, plus one of the values below.
"""

import ctypes
import functools
from typing import Any

from llvmlite import ir
from numba import types

from fastkm.kernels.runtime.jit import cached, helper, int64
from fastkm.kernels.simd.vector import instruction

from .sync import INT, acquire, clock, peek, poke, release, replace_if, yield_cpu

# Without a pool. A worker is reserved while an offer is written, and dismissed until it has left the kernel.
_IDLE, _ASLEEP, _RESERVED, _DISMISSED = range(4)
# With a pool. A waiting worker holds no task and reads no memory of the kernel's, so the call may end without it.
_OFFERED, WORKING, WAITING = range(3)

#: Slots between things that different threads write, so that they share no cache line.
APART = 32
# The slots of a pool. Each of its threads then has a record of its own, from MEMBERS on.
LAUNCHER, SIZE, WORKERS, RUNNING, _ENTRY, _FRAME, DONE, MEMBERS = 0, 1, 2, 3, 4, 5, APART, 2 * APART
#: Only the calling thread writes these: when it last ended a wait, and the nanoseconds that workers have saved it.
RESUMED, SAVED = DONE + APART // 2, DONE + APART // 2 + 1
#: In a member's record: the next task of its stretch, and the address of its worker.
NEXT_TASK, WORKER_ADDRESS = 0, 1
# The slots of the pool, which its workers follow, and those of a worker.
_N_WORKERS, _CREDIT, _LIMIT, _LIMITED_AT, _LIMITED_FOR = range(5)
STATE, _MEMBER, _LOCK = range(3)

# In nanoseconds. A thread that has waited this long starts to yield its core, and an idle worker goes to sleep.
_SPIN, _LINGER = 50_000, 1_000_000
# Time saved earlier makes up for this much waiting, so that one interruption does not cost a quiet machine its threads.
_MOST_CREDIT = 10_000_000
# After a loss, fewer workers are used for this many times as long, which bounds the share of time that is lost.
_BACK_OFF, _LONGEST_BACK_OFF = 16, 1_000_000_000

ENTRY_TYPE = ir.FunctionType(ir.VoidType(), [INT, INT])


@instruction
def _call_entry(*_: Any) -> Any:
    """_call_entry(entry, frame, member): run a forked kernel on this thread."""

    def emit(_: Any, builder: Any, entry: Any, *arguments: Any) -> None:
        builder.call(builder.inttoptr(entry, ENTRY_TYPE.as_pointer()), arguments)

    return types.none, emit


@helper
def pause(since: int) -> None:
    """One turn of a loop that has been waiting since then."""
    if abs(clock() - since) > _SPIN:
        yield_cpu()


@functools.partial(cached, _nrt=False)
def _serve(worker: int) -> None:
    """The whole life of a worker's thread."""
    idle_since = clock()
    while worker:
        state = peek(worker, STATE)
        if state > _DISMISSED and replace_if(worker, STATE, state, state - _OFFERED + WORKING):
            pool = state - _OFFERED
            _call_entry(peek(pool, _ENTRY), peek(pool, _FRAME), peek(worker, _MEMBER))
            poke(worker, STATE, _IDLE)
            idle_since = clock()
        elif abs(clock() - idle_since) > _LINGER and replace_if(worker, STATE, _IDLE, _ASLEEP):
            acquire(peek(worker, _LOCK))
            idle_since = clock()
        else:
            pause(idle_since)


@helper
def _offer(workers: int, pool: int, most: int) -> int:
    """Offer the pool's kernel to up to `most` free workers, and count them."""
    count = int64(0)
    for place in range(peek(workers, _N_WORKERS)):
        worker = workers + 8 * APART * (1 + place)
        state = peek(worker, STATE)
        if count < most and state <= _ASLEEP and replace_if(worker, STATE, state, _RESERVED):
            count += 1
            poke(worker, _MEMBER, count)
            poke(pool, MEMBERS + APART * count + WORKER_ADDRESS, worker)
            poke(worker, STATE, pool + _OFFERED)
            if state == _ASLEEP:
                release(peek(worker, _LOCK))
    return count


@helper
def _take_back(pool: int, worker: int, since: int) -> None:
    """Return once the worker will not touch the kernel's memory again."""
    replace_if(worker, STATE, pool + _OFFERED, _IDLE)
    while pool + WORKING <= peek(worker, STATE) <= pool + WAITING:
        if not replace_if(worker, STATE, pool + WAITING, _DISMISSED):
            pause(since)


@helper
def _account(workers: int, saved: int, n_workers: int, now: int) -> None:
    """Halve the threads for a while if waiting for them has cost more than they have saved."""
    credit = min(peek(workers, _CREDIT) + saved, _MOST_CREDIT)
    poke(workers, _CREDIT, max(credit, 0))
    if credit < 0:
        poke(workers, _LIMIT, (n_workers - 1) // 2)
        poke(workers, _LIMITED_AT, now)
        poke(workers, _LIMITED_FOR, min(-credit * _BACK_OFF, _LONGEST_BACK_OFF))


@functools.partial(cached, _nrt=False)
def _launch(pool: int, entry: int, frame: int) -> None:
    """Run a forked kernel on this thread, and on the workers that turn up in time."""
    workers, most, now = peek(pool, WORKERS), peek(pool, SIZE) - 1, clock()
    if 0 <= now - peek(workers, _LIMITED_AT) < peek(workers, _LIMITED_FOR):
        most = min(most, peek(workers, _LIMIT))
    poke(pool, _ENTRY, entry)
    poke(pool, _FRAME, frame)
    poke(pool, RESUMED, now)
    n_workers = _offer(workers, pool, most)
    _call_entry(entry, frame, 0)
    if n_workers:
        finished = clock()
        for member in range(1, n_workers + 1):
            _take_back(pool, peek(pool, MEMBERS + APART * member + WORKER_ADDRESS), finished)
        now = clock()
        _account(workers, peek(pool, SAVED) - (now - finished), n_workers, now)


def _python_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _address(function: Any, n_arguments: int) -> int:
    compiled = function.get_compile_result(types.none(*[types.int64] * n_arguments))
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)


class Workers:
    """Up to `capacity` workers. They are native threads, which never take the GIL and do not delay the exit."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.launcher, self._serve = capacity, _address(_launch, 3), _address(_serve, 1)
        # Never freed, because workers outlive the interpreter's objects.
        allocate = _python_function("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
        self.address = allocate(APART * (1 + capacity), 8)
        self._slots = (ctypes.c_int64 * (APART * (1 + capacity))).from_address(self.address)
        self.forget_workers()

    @property
    def n_workers(self) -> int:
        return self._slots[_N_WORKERS]

    def forget_workers(self) -> None:
        """Start afresh, as a forked child must: it inherits no thread."""
        ctypes.memset(self.address, 0, ctypes.sizeof(self._slots))
        self._slots[_CREDIT] = _MOST_CREDIT // 4

    def grow(self, n_workers: int) -> None:
        """Start workers until there are that many, or the system refuses one. It needs the caller's lock."""
        pointer = ctypes.c_void_p
        while self.n_workers < min(n_workers, self.capacity):
            first = APART * (1 + self.n_workers)
            self._slots[first + _LOCK] = lock = _python_function("PyThread_allocate_lock", pointer)()
            _python_function("PyThread_acquire_lock", ctypes.c_int, pointer, ctypes.c_int)(lock, 1)
            start = _python_function("PyThread_start_new_thread", ctypes.c_long, pointer, pointer)
            if start(self._serve, self.address + 8 * first) == -1:
                self.capacity = self.n_workers
            else:
                self._slots[_N_WORKERS] += 1
