"""Column statistics and the check for NaN and infinity, in one pass."""

import numpy as np

from fastkm.kernels.runtime.jit import kernel
from fastkm.kernels.simd.memory import at, load, store
from fastkm.kernels.simd.vector import absolute, maximum, minimum
from fastkm.kernels.threads.parallel import parallel_region, tasks

from .rows import EXACT_LANES, Rows, locate, read, unswitched

LOW, HIGH, SUM, SQUARES, ABSOLUTE, N_MOMENTS = range(6)

_ROWS_AT_ONCE = 8


@unswitched
def _add_rows(
    rows: Rows, first: int, end: int, sample_weight: np.ndarray, origin: np.ndarray, moments: np.ndarray
) -> None:
    for j in range(0, rows.d, EXACT_LANES):
        low, high = load(moments, (LOW, j), EXACT_LANES), load(moments, (HIGH, j), EXACT_LANES)
        sums, squares = load(moments, (SUM, j), EXACT_LANES), load(moments, (SQUARES, j), EXACT_LANES)
        deviations = load(moments, (ABSOLUTE, j), EXACT_LANES)
        for i in range(first, end):
            x = read(locate(rows, i), j, EXACT_LANES)
            weight = at(sample_weight, i) if len(sample_weight) else 1.0
            offset = x - load(origin, j, EXACT_LANES)
            weighted = offset * weight
            sums += weighted
            if weight > 0:
                squares += weighted * offset
                deviations += absolute(weighted)
                low, high = minimum(x, low), maximum(x, high)
        store(moments, (LOW, j), low)
        store(moments, (HIGH, j), high)
        store(moments, (SUM, j), sums)
        store(moments, (SQUARES, j), squares)
        store(moments, (ABSOLUTE, j), deviations)


@kernel
def column_moments(
    pool: np.ndarray, rows: Rows, sample_weight: np.ndarray, origin: np.ndarray, out: np.ndarray
) -> None:
    """Add to out[slab] the extremes of a slab of rows, and their weighted moments about `origin`.

    Rows of weight 0 do not count, but a value that is not finite always spoils SUM.
    """
    worker = parallel_region(pool)
    n_slabs = len(out)
    for slab in tasks(worker, n_slabs):
        end, moments = rows.n * (slab + 1) // n_slabs, out[slab]
        for first in range(rows.n * slab // n_slabs, end, _ROWS_AT_ONCE):
            _add_rows(rows, first, min(first + _ROWS_AT_ONCE, end), sample_weight, origin, moments)
