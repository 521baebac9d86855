"""The exact distance, which defines every label: float64 arithmetic on differences.

Centres and weights are float64, padded with zeros to a multiple of LANES columns.
"""

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.memory import at, load, put
from fastkm.kernels.simd.vector import Lanes, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

from .rows import EXACT_LANES, Row, Rows, locate, read, unswitched

_BLOCK = 256


@helper
def weighted_squares(x: Lanes, centers: np.ndarray, c: int, weights: np.ndarray, j: int) -> Lanes:
    # Never fused with the add that follows, so that every CPU rounds alike and mirror images tie.
    difference = x - load(centers, (c, j), EXACT_LANES)
    return load(weights, j, EXACT_LANES) * difference * difference


@helper
def inlined_distance(row: Row, centers: np.ndarray, c: int, weights: np.ndarray) -> float:
    sums = zeros(np.float64, EXACT_LANES)
    for j in range(0, row[1], EXACT_LANES):
        sums += weighted_squares(read(row, j, EXACT_LANES), centers, c, weights, j)
    return total(sums)


@subroutine
def squared_distance(row: Row, centers: np.ndarray, c: int, weights: np.ndarray) -> float:
    return inlined_distance(row, centers, c, weights)


@subroutine
def nearest_of(row: Row, centers: np.ndarray, weights: np.ndarray, names: np.ndarray, count: int) -> tuple[int, bool]:
    """The nearest of the centres names[:count], or of all if `count` is 0, and whether its distance is finite.

    The lowest index wins a tie.
    """
    least, best = np.inf, int64(0)
    for place in range(count if count else len(centers)):
        c = int64(at(names, place) if count else place)
        distance = squared_distance(row, centers, c, weights)
        if distance < least or (distance == least and c < best):
            least, best = distance, c
    return best, least < np.inf


@unswitched
def _measure_rows(
    rows: Rows, first: int, end: int, centers: np.ndarray, weights: np.ndarray, labels: np.ndarray, out: np.ndarray
) -> None:
    for i in range(first, end):
        put(out, i, inlined_distance(locate(rows, i), centers, int64(at(labels, i)), weights))


@kernel
def own_distances(
    pool: np.ndarray,
    rows: Rows,
    centers: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[i] = the squared distance from row i to centre labels[i]."""
    worker = parallel_region(pool)
    for block in tasks(worker, ceil_div(rows.n, _BLOCK)):
        _measure_rows(rows, block * _BLOCK, min(rows.n, (block + 1) * _BLOCK), centers, weights, labels, out)


@kernel
def label_directly(rows: Rows, centers: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> bool:
    """Label a few rows, too few to repay any set-up. Says whether every row had a finite distance."""
    all_finite = True
    for i in range(rows.n):
        labels[i], finite = nearest_of(locate(rows, i), centers, weights, labels, int64(0))
        all_finite &= finite
    return all_finite
