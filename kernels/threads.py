"""The `prange` loop under every kernel, and the choice between it and the calling thread alone."""

import contextlib
import functools
import multiprocessing
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
from numba import prange, types
from numba.core.compiler_lock import global_compiler_lock
from numba.np.ufunc import parallel

from .jit import cached
from .tasks import LAUNCHER, LOCK, OWN_LOCK, SIZE, call_entry, new_team, replace_if

#: Work is counted in rough CPU cycles. Below this, waking threads costs more than it saves.
PARALLEL_WORK = 60_000
#: About a tenth of a second: Ctrl-C is only heard between kernel calls.
WORK_PER_CALL = 400_000_000

_PF_FORKNOEXEC = 0x40

_get_threads = types.ExternalFunction("get_num_threads", types.intp())
_set_threads = types.ExternalFunction("set_num_threads", types.void(types.intp))


@functools.partial(cached, parallel=True)
def _run_on_threads(entry: int, frame: int, size: int, lock: int) -> int:
    if not replace_if(lock, 0, 0, 1):
        call_entry(entry, frame, 0)
        return 0
    before = _get_threads()
    _set_threads(size)
    for worker in prange(size):
        call_entry(entry, frame, worker)
    _set_threads(before)
    replace_if(lock, 0, 1, 0)
    return 0


def _is_forked() -> bool:
    stat = Path("/proc/self/stat")
    return stat.exists() and bool(int(stat.read_text().rpartition(")")[2].split()[6]) & _PF_FORKNOEXEC)


class _Pool:
    """Numba's threading layer, started at the first job that is large enough."""

    def __init__(self) -> None:
        from joblib import cpu_count  # Knows container quotas, which Numba does not.

        # Job schedulers and users of scikit-learn limit threads with OpenMP's variable.
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        self.cores = min(cpu_count(), int(asked)) if asked.isdecimal() and int(asked) else cpu_count()
        # GNU OpenMP kills a forked child that uses its parent's threads.
        self.owner = None if parallel._is_initialized and _is_forked() else os.getpid()
        start_method = multiprocessing.get_start_method(allow_none=True)
        parallel._launch_threads()
        multiprocessing.set_start_method(start_method, force=True)  # Starting the layer fixes it.
        compiled = _run_on_threads.get_compile_result(types.int64(*[types.int64] * 4))
        self.launcher = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)
        # The workqueue layer aborts on two launches at once, so the second caller works alone.
        self.shared_lock = np.zeros(1, np.int64) if numba.threading_layer() == "workqueue" else None

    def team(self, size: int) -> np.ndarray:
        slots = new_team(size)
        lock = slots[OWN_LOCK:] if self.shared_lock is None else self.shared_lock
        slots[[LAUNCHER, LOCK]] = self.launcher, lock.ctypes.data
        return slots


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.limit: int | None = None
        self.teams = {1: new_team(1)}


_state = _ThreadState()
_pools: list[_Pool] = []
#: The threads that are inside a public call. Those without a limit of their own share the cores.
_callers: set[int] = set()

if hasattr(os, "register_at_fork"):
    # A child would wait forever for a thread that was compiling or loading a kernel, so a fork waits for that.
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock.release,
    )
    os.register_at_fork(after_in_child=_callers.clear)


def _pool() -> _Pool:
    if not _pools:
        with global_compiler_lock:
            if not _pools:
                _pools.append(_Pool())
    return _pools[0]


def thread_count() -> int:
    """How many threads a large job started from this thread may use."""
    if _state.limit == 1 or numba.config.NUMBA_NUM_THREADS == 1 or _pool().owner != os.getpid():
        return 1
    if _state.limit is None:
        return min(max(1, _pool().cores // max(1, len(_callers))), parallel._get_num_threads())
    return min(_state.limit, numba.config.NUMBA_NUM_THREADS)


def team_for(work: float) -> np.ndarray:
    """The team to pass to a kernel that has about `work` cycles of work. One kernel may use it at a time."""
    size = 1 if work < PARALLEL_WORK else min(thread_count(), 1 + int(work // PARALLEL_WORK))
    if size not in _state.teams:
        _state.teams[size] = _pool().team(size)
    return _state.teams[size].copy()


def spans(n_tasks: int, work: float, team: np.ndarray) -> list[tuple[int, int]]:
    """Split `work` cycles in `n_tasks` equal tasks into ranges, one for each kernel call."""
    if work <= WORK_PER_CALL:
        return [(0, n_tasks)]
    step = int(team[SIZE]) * max(1, int(n_tasks * WORK_PER_CALL / work))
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
