"""Whether two stretches of memory hold the same bytes, on all threads."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from fastkm.kernels.runtime.jit import kernel
from fastkm.kernels.simd.vector import call_llvm, instruction
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

_TASK_BYTES = 1 << 16


@instruction
def _memcmp(*_: Any) -> Any:
    """_memcmp(address, other address, number of bytes)"""

    def emit(_: Any, builder: Any, first: Any, second: Any, n_bytes: Any) -> Any:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in (first, second))
        return call_llvm(builder, "memcmp", cgutils.int32_t, *pointers, n_bytes)

    return types.int32, emit


@kernel
def compare_bytes(
    pool: np.ndarray,
    first: int,  # in: an address.
    second: int,  # in: an address.
    n_bytes: int,
    differs: np.ndarray,  # out [1]: set if any byte differs.
) -> None:
    worker = parallel_region(pool)
    for task in tasks(worker, ceil_div(n_bytes, _TASK_BYTES)):
        start = task * _TASK_BYTES
        if _memcmp(first + start, second + start, min(_TASK_BYTES, n_bytes - start)):
            differs[0] = 1
