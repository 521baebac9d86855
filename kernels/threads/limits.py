"""How many threads a kernel may use."""

import contextlib
import os
import threading
from collections.abc import Iterator

import numpy as np

from fastkm.kernels.runtime.host import numba_max_threads, numba_thread_limit
from fastkm.kernels.runtime.jit import compiler_lock

from .background import BackgroundThreads
from .cores import threadpoolctl_limit, usable_cores
from .parallel import new_pool
from .slots import LAUNCHER, SIZE, TABLE

#: Work is counted in rough CPU cycles. Below this, waking threads costs more than it saves.
PARALLEL_WORK = 60_000
#: About a tenth of a second: Ctrl-C is only heard between kernel calls.
WORK_PER_CALL = 400_000_000


class _ThreadState(threading.local):
    limit: int | None = None


_state = _ThreadState()
_started: list[BackgroundThreads] = []
#: The threads that are inside a public call. Those without a limit of their own share the cores.
_callers: set[int] = set()


def _forget_threads() -> None:
    """A forked child inherits no thread."""
    _callers.clear()
    for threads in _started:
        threads.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def _background_threads(count: int) -> BackgroundThreads:
    """The process's background threads, after starting enough of them to have `count`."""
    if not _started or _started[0].count < min(count, _started[0].capacity):
        with compiler_lock:  # A fork waits for this lock.
            if not _started:
                _started.append(BackgroundThreads(numba_max_threads() - 1))
            _started[0].grow(count)
    return _started[0]


def thread_count() -> int:
    """How many threads a large job started from this thread may use."""
    most = min(numba_max_threads(), threadpoolctl_limit())
    if _state.limit is not None or most == 1:
        return min(_state.limit or 1, most)
    return min(max(1, usable_cores() // max(1, len(_callers))), numba_thread_limit(), most)


def pool_for(work: float) -> np.ndarray:
    """The pool to pass to a kernel that has about `work` cycles of work. One kernel may use it at a time."""
    size = 1 if work < PARALLEL_WORK else min(thread_count(), 1 + int(work // PARALLEL_WORK))
    pool = new_pool(size)
    if size > 1:
        threads = _background_threads((size - 1) * max(1, len(_callers)))
        pool[LAUNCHER], pool[TABLE] = threads.launcher, threads.table
    return pool


def spans(n_tasks: int, work: float, pool: np.ndarray) -> list[tuple[int, int]]:
    """Split `work` cycles in `n_tasks` equal tasks into ranges, one for each kernel call."""
    if work <= WORK_PER_CALL:
        return [(0, n_tasks)]
    step = int(pool[SIZE]) * max(1, int(n_tasks * WORK_PER_CALL / work))
    return [(first, min(first + step, n_tasks)) for first in range(0, n_tasks, step)]


@contextlib.contextmanager
def limit_threads(n_threads: int | None) -> Iterator[None]:
    """Cap the kernels called from this thread. None keeps the present cap."""
    before, caller = _state.limit, threading.get_ident()
    is_outermost = caller not in _callers
    try:
        _state.limit = n_threads or before
        _callers.add(caller)
        yield
    finally:
        _state.limit = before
        if is_outermost:
            _callers.discard(caller)
