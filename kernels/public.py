"""The kernels as plain functions of arrays, for Python and for a user's own `@njit` code."""

import functools
from typing import Any

import numpy as np
from numba import TypingError, njit, objmode, types

from fastkm.kernels.dense.frame import GAIN, ORIGIN
from fastkm.kernels.dense.pairwise import BLOCK, all_distances
from fastkm.kernels.dense.rows import EXACT_LANES, KINDS, STRIDED, Rows
from fastkm.kernels.narrow.scan import Tiled, label_tiles
from fastkm.kernels.narrow.tiles import BUNDLE_ROWS, TILE
from fastkm.kernels.runtime.jit import cached, int64
from fastkm.kernels.runtime.lowering import numpy_dtype
from fastkm.kernels.simd.vector import LANES, instruction
from fastkm.kernels.threads.limits import limit_threads, pool_for
from fastkm.kernels.threads.parallel import SIZE, ceil_div, new_pool

from .dense import reduce

# Not a literal, for which Numba would compile the kernels again.
_NO: Any = np.False_


@instruction
def _kind(X: Any) -> Any:
    if numpy_dtype(X.dtype) not in KINDS or X.ndim != 2:
        raise TypingError("Expected X to be a 2-D array of real numbers.")
    return types.int64, lambda context, *_: context.get_constant(types.int64, KINDS[numpy_dtype(X.dtype)])


def _python_pool(work: float, n_threads: int) -> np.ndarray:
    with limit_threads(n_threads):
        return pool_for(work)


@njit
def _pool(work: float, n_threads: int) -> np.ndarray:
    if n_threads < 0:
        raise ValueError("Expected n_threads to be positive, or 0 for all cores.")
    if n_threads == 1:
        return new_pool(1)
    with objmode(shared="int64[::1]"):  # Only Python knows the limits on threads, and can start them.
        shared = _python_pool(work, n_threads)
    return shared


@cached
def _view(X: np.ndarray) -> Rows:
    kind, n, d = _kind(X), X.shape[0], X.shape[1]
    if not 0 < n < 2**31 - TILE or d == 0:
        raise ValueError("Expected X to have at least one column, and from 1 to about 2**31 rows.")
    kind += 0 if X.strides[1] == X.itemsize else STRIDED
    return Rows(int64(X.ctypes.data), n, d, X.strides[0], X.strides[1], kind, 1.0, np.zeros(0), int64(0))


@cached
def _prepare(d: int, centers: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Padded centres and weights, and a frame about the centres."""
    k, width = len(centers), ceil_div(d, LANES) * LANES
    if k == 0 or centers.shape[1] != d or len(weights) != d:
        raise ValueError("Expected at least one centre, and one centre column and one weight for each column of X.")
    padded, padded_weights, frame = np.zeros((k, width)), np.zeros(width), np.zeros((2, width))
    for j in range(d):
        if not 0 <= weights[j] < np.inf:
            raise ValueError("Expected weights that are finite and not negative.")
        padded_weights[j] = weights[j]
        frame[GAIN, j] = np.sqrt(padded_weights[j])
        for c in range(k):
            padded[c, j] = centers[c, j]
            frame[ORIGIN, j] += padded[c, j] / k
        if not np.isfinite(frame[ORIGIN, j]):
            raise ValueError("Expected finite centres.")
    return padded, padded_weights, frame


# The GIL is held only to pick the threads, and Numba will not mix that with nogil.
_public: Any = functools.partial(cached, nogil=False)


@_public
def weighted_distances(X: np.ndarray, centers: np.ndarray, weights: np.ndarray, n_threads: int = 0) -> np.ndarray:
    """out[i, c] = sum over j of weights[j] * (X[i, j] - centers[c, j]) ** 2, in float64."""
    rows, k = _view(X), len(centers)
    padded, padded_weights, frame = _prepare(rows.d, centers, weights)
    pool, n_panels = _pool(rows.n * k * (rows.d + 16) / 8, n_threads), ceil_div(k, LANES)
    panels, norms = np.zeros((n_panels, rows.d, LANES)), np.zeros(n_panels * LANES)
    staged, out = np.zeros((pool[SIZE] * BLOCK, len(padded_weights))), np.empty((rows.n, k))
    not_finite = np.zeros(1, np.int64)
    all_distances(
        pool, rows, padded, padded_weights, frame, panels, norms, staged,
        _NO, 1.0, out, not_finite, int64(0), ceil_div(rows.n, BLOCK),
    )  # fmt: skip
    if not_finite[0]:
        raise ValueError("X holds NaN, infinity or a value whose square overflows.")
    return out


@_public
def assign(X: np.ndarray, centers: np.ndarray, weights: np.ndarray, n_threads: int = 0) -> np.ndarray:
    """Each row's nearest centre in the weighted distance, as int32: exact, and the lowest index on a tie."""
    rows, k = _view(X), len(centers)
    padded, padded_weights, frame = _prepare(rows.d, centers, weights)
    pool = _pool(rows.n * k * (rows.d + 2) / LANES, n_threads)
    size, nothing = pool[SIZE], np.zeros((0, 0, 0), np.float32)
    spare_tiles = np.zeros((size, 2, rows.d, TILE), np.float32)
    tiled = Tiled(nothing, np.zeros(0, np.int32), nothing)
    values, indices = np.zeros((size, 2, rows.d, k + LANES), np.float32), np.zeros((size, 2, k + LANES), np.int32)
    labels, not_finite = np.zeros(ceil_div(rows.n, TILE) * TILE, np.int32), np.zeros(1, np.int64)
    label_tiles(
        pool, rows, padded, padded_weights, frame, tiled, values, indices, spare_tiles,
        labels, labels, not_finite, int64(0), ceil_div(rows.n, BUNDLE_ROWS),
    )  # fmt: skip
    if not_finite[0]:
        raise ValueError("X holds NaN, infinity or a value whose square overflows.")
    return labels[: rows.n]


@_public
def reduce_centroids(
    X: np.ndarray, labels: np.ndarray, n_clusters: int, n_threads: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The float64 mean of each cluster's rows, and how many they are. A cluster without rows gets zeros."""
    rows, k = _view(X), n_clusters
    if len(labels) != rows.n:
        raise ValueError("Expected one label for each row of X.")
    padded_labels = np.full(ceil_div(rows.n, LANES) * LANES, -1, np.int32)
    for i in range(rows.n):
        if not 0 <= labels[i] < k or labels[i] != int(labels[i]):
            raise ValueError("Expected whole labels from 0 to n_clusters - 1.")
        padded_labels[i] = labels[i]
    pool, width = _pool(rows.n * (rows.d + 20.0), n_threads), ceil_div(rows.d, EXACT_LANES) * EXACT_LANES
    n_slabs, origin, unweighted = reduce.slab_count(rows.n, rows.d, k), np.zeros((k, width)), np.zeros(width)
    sums, statistics = np.zeros((n_slabs, k, 2, width)), np.zeros((n_slabs, k, reduce.N_STATISTICS))
    counted = np.full(len(padded_labels), -1, np.int32)
    running = reduce.RunningTotals(sums, statistics, np.zeros((k, width)), counted, np.zeros(k + 1, np.int32))
    reduce.update_totals(pool, rows, np.zeros(0), origin, unweighted, padded_labels, running)
    means, summary = np.zeros((k, width)), np.zeros(reduce.SHIFTS + k)
    reduce.move_centers(pool, sums[0], statistics[0], origin, unweighted, _NO, _NO, means, summary)
    if not np.isfinite(summary[0]):
        raise ValueError("X holds NaN or infinity.")
    return means[:, : rows.d].copy(), statistics[0, :, reduce.COUNT].astype(np.int64)
