"""Finding the rows that have missing cells, and column statistics of the cells that are present."""

import numpy as np

from fastkm.kernels.dense.moments import ABSOLUTE, HIGH, LOW, N_MOMENTS, SQUARES, SUM
from fastkm.kernels.dense.rows import EXACT_LANES, Rows, locate, read, unswitched
from fastkm.kernels.runtime.jit import int64, kernel
from fastkm.kernels.simd.across import bits
from fastkm.kernels.simd.memory import at, load, put, store
from fastkm.kernels.simd.vector import absolute, maximum, minimum, where
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

#: A row's flags. A cell is usable if it is present and its column has weight.
HAS_GAP, IS_UNUSABLE, HAS_INFINITY = 1, 2, 4
#: After the other moments: the weight of the cells that are present.
PRESENT = N_MOMENTS

_ALL_LANES = (1 << EXACT_LANES) - 1
_BLOCK, _ROWS_AT_ONCE = 1024, 8


@unswitched
def _flag_rows(rows: Rows, first: int, end: int, feature_weights: np.ndarray, flags: np.ndarray) -> None:
    for i in range(first, end):
        present, usable, infinite = int64(_ALL_LANES), int64(0), int64(0)
        for j in range(0, rows.d, EXACT_LANES):
            size = absolute(read(locate(rows, i), j, EXACT_LANES))
            is_present = bits(size >= 0.0)
            present &= is_present
            usable |= is_present & bits(load(feature_weights, j, EXACT_LANES) > 0.0)
            infinite |= bits(size == np.inf)
        put(flags, i, HAS_GAP * (present != _ALL_LANES) + IS_UNUSABLE * (usable == 0) + HAS_INFINITY * (infinite != 0))


@kernel
def flag_rows(
    pool: np.ndarray,
    rows: Rows,  # in
    feature_weights: np.ndarray,  # in [padded feature]
    flags: np.ndarray,  # out [row]
) -> None:
    """Tell the complete rows, whose flags are 0, from the others."""
    worker = parallel_region(pool)
    for block in tasks(worker, ceil_div(rows.n, _BLOCK)):
        _flag_rows(rows, block * _BLOCK, min(rows.n, (block + 1) * _BLOCK), feature_weights, flags)


@unswitched
def _add_rows(
    rows: Rows, first: int, end: int, sample_weight: np.ndarray, origin: np.ndarray, moments: np.ndarray
) -> None:
    for j in range(0, rows.d, EXACT_LANES):
        low, high = load(moments, (LOW, j), EXACT_LANES), load(moments, (HIGH, j), EXACT_LANES)
        sums, squares = load(moments, (SUM, j), EXACT_LANES), load(moments, (SQUARES, j), EXACT_LANES)
        deviations, present = load(moments, (ABSOLUTE, j), EXACT_LANES), load(moments, (PRESENT, j), EXACT_LANES)
        for i in range(first, end):
            x = read(locate(rows, i), j, EXACT_LANES)
            weight = at(sample_weight, i) if len(sample_weight) else 1.0
            offset = where(x == x, x - load(origin, j, EXACT_LANES), 0.0)
            weighted = offset * weight
            sums += weighted
            if weight > 0:
                squares += weighted * offset
                deviations += absolute(weighted)
                present = where(x == x, present + weight, present)
                low, high = minimum(x, low), maximum(x, high)
        store(moments, (LOW, j), low)
        store(moments, (HIGH, j), high)
        store(moments, (SUM, j), sums)
        store(moments, (SQUARES, j), squares)
        store(moments, (ABSOLUTE, j), deviations)
        store(moments, (PRESENT, j), present)


@kernel
def present_moments(
    pool: np.ndarray,
    rows: Rows,  # in
    sample_weight: np.ndarray,  # in [row]; empty means ones.
    origin: np.ndarray,  # in [padded feature]
    out: np.ndarray,  # in and out [slab, moment, padded feature]
) -> None:
    """As `column_moments`, of the cells that are present. Infinity spoils SUM."""
    worker = parallel_region(pool)
    n_slabs = len(out)
    for slab in tasks(worker, n_slabs):
        end, moments = rows.n * (slab + 1) // n_slabs, out[slab]
        for first in range(rows.n * slab // n_slabs, end, _ROWS_AT_ONCE):
            _add_rows(rows, first, min(first + _ROWS_AT_ONCE, end), sample_weight, origin, moments)
