"""Running the chunks of a kernel under Numba's `prange`, or one after another where that would be unsafe."""

import contextlib
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numba

from fastkm.kernels.runtime.jit import cached, helper

from .limits import WORK_PER_CALL, thread_count

# A `prange` loop waits for every thread, which can take milliseconds on a busy machine. Shorter work runs alone.
_LEAST_PARALLEL_WORK = 10_000_000

# The workqueue layer aborts the process if two threads start a loop at once.
_one_loop = threading.Lock()
_first_process = os.getpid()


class ChunkedKernel(NamedTuple):
    serial: Callable
    parallel: Callable

    def run(self, n_chunks: int, work: float, *arguments: Any) -> None:
        """Call the loop on all chunks, a few at a time so that Ctrl-C is heard. `work` is in rough cycles."""
        with _threads(min(thread_count(), n_chunks) if work >= _LEAST_PARALLEL_WORK else 1) as n_threads:
            loop = self.parallel if n_threads > 1 else self.serial
            step = n_threads * max(1, int(n_chunks * WORK_PER_CALL / work))
            for first in range(0, n_chunks, step):
                loop(first, min(first + step, n_chunks), *arguments)


def compile_chunked(loop_over: Callable, work: Callable, parts: Sequence[Callable]) -> ChunkedKernel:
    """Compile the `prange` loop that `loop_over` makes of `work` twice. `parts` are the functions that `work` calls."""
    inlined, versions = helper(work), []
    for name, parallel in ("serial", False), ("parallel", True):
        loop = loop_over(inlined)
        # The disk cache knows a function by its name, and notices changes only within the kernels' own folder.
        loop.__qualname__ = "_".join([name, *(function.__name__ for function in (work, *parts))])
        if all(part.__module__.startswith("fastkm.kernels.") for part in parts):
            versions.append(cached(loop, parallel=parallel))
        else:
            versions.append(numba.njit(loop, nogil=True, error_model="numpy", parallel=parallel))
    return ChunkedKernel(*versions)


@contextlib.contextmanager
def _threads(wanted: int) -> Iterator[int]:
    """How many threads a loop may have now."""
    if wanted == 1 or not _may_use_prange() or not _one_loop.acquire(blocking=False):
        yield 1
        return
    before = numba.get_num_threads()
    try:
        numba.set_num_threads(wanted)
        yield wanted
    finally:
        numba.set_num_threads(before)
        _one_loop.release()


def _may_use_prange() -> bool:
    """OpenMP does not survive a fork, and workqueue cannot share its threads with the program's own loops."""
    if os.getpid() != _first_process or multiprocessing.parent_process() is not None:
        return False
    start_method = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()  # This starts the threading layer, which also fixes the start method.
    multiprocessing.set_start_method(start_method, force=True)
    return numba.threading_layer() != "workqueue" or threading.active_count() == 1
