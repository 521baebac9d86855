"""The exact distance over the cells that a row has.

Each kernel works on the rows that `listed` names. Its other arrays have an item for each place in that list.
"""

import numpy as np

from fastkm.kernels.dense.distance import weighted_squares
from fastkm.kernels.dense.rows import EXACT_LANES, Row, Rows, locate, read, rows_ahead, unswitched
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.memory import at, put
from fastkm.kernels.simd.vector import where, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

_BLOCK = 64


@helper
def locate_listed(rows: Rows, listed: np.ndarray, place: int, ahead: int) -> Row:
    return locate(rows, at(listed, place), at(listed, min(place + ahead, len(listed) - 1)))


@helper
def present_distance(row: Row, centers: np.ndarray, c: int, feature_weights: np.ndarray) -> float:
    """For a complete row, it has the very bits of the ordinary squared distance."""
    sums = zeros(np.float64, EXACT_LANES)
    for j in range(0, row.length, EXACT_LANES):
        x = read(row, j, EXACT_LANES)
        sums += where(x == x, weighted_squares(x, centers, c, feature_weights, j), 0.0)
    return total(sums)


@unswitched
def _measure(
    rows: Rows,
    listed: np.ndarray,
    first: int,
    end: int,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    chosen: np.ndarray,
    out: np.ndarray,
) -> None:
    ahead = rows_ahead(rows.d)
    for place in range(first, end):
        row = locate_listed(rows, listed, place, ahead)
        for choice in range(out.shape[1]):
            c = int64(at(chosen, (place, choice))) if len(chosen) else choice
            put(out, (place, choice), present_distance(row, centers, c, feature_weights))


@kernel
def measure_rows(
    pool: np.ndarray,
    rows: Rows,  # in
    listed: np.ndarray,  # in [place]
    centers: np.ndarray,  # in [cluster, padded feature]
    feature_weights: np.ndarray,  # in [padded feature]
    chosen: np.ndarray,  # in [place, choice]: indices of centres. Empty means all, in order.
    out: np.ndarray,  # out [place, choice]
) -> None:
    """The squared distance from each row to the centres that are chosen for it."""
    worker = parallel_region(pool)
    for block in tasks(worker, ceil_div(len(listed), _BLOCK)):
        end = min(len(listed), (block + 1) * _BLOCK)
        _measure(rows, listed, block * _BLOCK, end, centers, feature_weights, chosen, out)
