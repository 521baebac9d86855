"""Dot products of sparse rows with a panel: up to WIDTH centres, stored column by column.

Each stored value then costs one vector multiply and add. A panel is small enough to stay in the cache
while all rows pass, and the same memory holds every panel in turn.
"""

import numpy as np

from fastkm.kernels.dense.rows import EXACT_LANES
from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.across import lowest_bit
from fastkm.kernels.simd.memory import address_of, at, load, on_stack, prefetch, put, store
from fastkm.kernels.simd.vector import LANES, Lanes, convert, zeros

from .rows import WORD_COLUMNS, Centers, SparseRows

WIDTH = 32
# The number of stored values between prefetching a column of the panel and using it.
_AHEAD = 32
# A panel of no more columns stays near enough without that.
_CACHED_COLUMNS = 2048


@helper
def _product(rows: SparseRows, e: int, factor: float, panel: np.ndarray, first: int, lanes: int) -> Lanes:
    if e + _AHEAD < (len(rows.columns) if len(panel) > _CACHED_COLUMNS else 0):
        prefetch(address_of(panel, (at(rows.columns, e + _AHEAD), first)))
        if lanes > LANES:
            prefetch(address_of(panel, (at(rows.columns, e + _AHEAD), first + LANES)))
    return load(panel, (at(rows.columns, e), first), lanes) * (at(rows.values, e) * factor)


@helper
def dot_products(rows: SparseRows, i: int, factor: float, panel: np.ndarray, first: int, lanes: int) -> Lanes:
    """The stored values of row i, times `factor`, against panel[:, first : first + lanes]. All CPUs round alike."""
    even = odd = zeros(panel, lanes)
    e, end = int64(at(rows.starts, i)), at(rows.starts, i + 1)
    while e + 1 < end:
        even += _product(rows, e, factor, panel, first, lanes)
        odd += _product(rows, e + 1, factor, panel, first, lanes)
        e += 2
    if e < end:
        even += _product(rows, e, factor, panel, first, lanes)
    return even + odd


@subroutine
def fill_panel(panel: np.ndarray, centers: Centers, first: int, word: int, scale: float) -> None:
    """Fill WORD_COLUMNS columns of the panel with the centres from `first` on, times feature weights and `scale`."""
    staged, start = on_stack(panel, EXACT_LANES), word * WORD_COLUMNS
    end = min(first + panel.shape[1], len(centers.values))
    for c in range(first, end):
        pending = at(centers.occupied, (c, word))
        while pending:
            prefetch(address_of(centers.values, (c, start + lowest_bit(pending) * EXACT_LANES)))
            pending &= pending - 1
    for j in range(start, min(start + WORD_COLUMNS, len(panel))):
        store(panel, (j, 0), zeros(panel, LANES))
        store(panel, (j, panel.shape[1] - LANES), zeros(panel, LANES))
    for c in range(first, end):
        pending = at(centers.occupied, (c, word))
        while pending:
            j = start + lowest_bit(pending) * EXACT_LANES
            pending &= pending - 1
            values = load(centers.values, (c, j), EXACT_LANES) * load(centers.weights, j, EXACT_LANES)
            store(staged, 0, convert(values * scale, panel))
            for step in range(EXACT_LANES):
                put(panel, (j + step, c - first), at(staged, step))
