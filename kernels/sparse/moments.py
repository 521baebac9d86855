"""Column statistics of sparse rows."""

import numpy as np

from fastkm.kernels.dense.moments import ABSOLUTE, HIGH, LOW, N_MOMENTS, SQUARES, SUM
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.memory import address_of, at, load, prefetch, store
from fastkm.kernels.simd.vector import Lanes, lane_numbers, maximum, minimum, splat, where
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

from .rows import WORD_COLUMNS, SparseRows

#: A column's record has the moments of its stored values, and the weight and the number of the rows that store one.
_WEIGHT, _COUNT, RECORD = N_MOMENTS, N_MOMENTS + 1, 8
# The number of stored values between prefetching a record and updating it.
_AHEAD = 32
_EMPTY = np.zeros(RECORD)
_EMPTY[[LOW, HIGH]] = np.inf, -np.inf


@helper
def _merge(records: np.ndarray, slab: int, j: int, other: Lanes) -> None:
    field, record = lane_numbers(RECORD), load(records, (slab, j, 0), RECORD)
    merged = where(field == LOW, minimum(other, record), where(field == HIGH, maximum(other, record), record + other))
    store(records, (slab, j, 0), merged)


@helper
def _record(x: float, origin: float, weight: float, count: float) -> Lanes:
    """The record of `count` rows that all have the value x, and this weight in all."""
    field, offset = lane_numbers(RECORD), x - origin
    record = where(field == SUM, offset * weight, where(field == SQUARES, offset * weight * offset, splat(x, RECORD)))
    record = where(field == ABSOLUTE, abs(offset * weight), record)
    return where(field == _WEIGHT, weight, where(field == _COUNT, count, record))


@kernel
def column_moments(
    pool: np.ndarray,
    rows: SparseRows,  # in
    unit: float,
    sample_weight: np.ndarray,  # in [row], or empty for ones
    total_weight: float,
    n_positive: int,
    origin: np.ndarray,  # in [column]
    records: np.ndarray,  # scratch [slab of rows, column, RECORD]
    out: np.ndarray,  # out [N_MOMENTS, column]
) -> None:
    """The moments of rows * unit about `origin`, the implicit zeros included."""
    worker = parallel_region(pool)
    n, (n_slabs, d, _) = len(rows.starts) - 1, records.shape
    for slab in tasks(worker, n_slabs):
        for j in range(d):
            store(records, (slab, j, 0), load(_EMPTY, 0, RECORD))
        for i in range(n * slab // n_slabs, n * (slab + 1) // n_slabs):
            weight = at(sample_weight, i) if len(sample_weight) else 1.0
            for e in range(at(rows.starts, i), at(rows.starts, i + 1) if weight > 0 else 0):
                prefetch(address_of(records, (slab, at(rows.columns, min(e + _AHEAD, len(rows.columns) - 1)), 0)))
                j = int64(at(rows.columns, e))
                record = _record(at(rows.values, e) * unit, at(origin, j), weight, 1.0)
                _merge(records, slab, j, record)
    for task in tasks(worker, ceil_div(d, WORD_COLUMNS)):
        for j in range(task * WORD_COLUMNS, min(d, (task + 1) * WORD_COLUMNS)):
            for slab in range(1, n_slabs):
                _merge(records, int64(0), j, load(records, (slab, j, 0), RECORD))
            if at(records, (0, j, _COUNT)) < n_positive:
                of_zeros = _record(0.0, at(origin, j), max(total_weight - at(records, (0, j, _WEIGHT)), 0.0), 0.0)
                _merge(records, int64(0), j, of_zeros)
            for moment in range(N_MOMENTS):
                out[moment, j] = at(records, (0, j, moment))
