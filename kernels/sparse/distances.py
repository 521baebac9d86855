"""Distances from sparse rows to all centres, or to the m nearest, by way of float64 panels."""

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, lowest_bit
from fastkm.kernels.simd.memory import at, load, on_stack, store
from fastkm.kernels.simd.vector import sqrt
from fastkm.kernels.threads.parallel import parallel_region, tasks

from .panel import WIDTH, dot_products, fill_panel
from .rows import BLOCK, CANCELLATION, Centers, SparseRows, exact_distance, expansion_error, row_factor


@helper
def _measure(rows: SparseRows, i: int, centers: Centers, panel: np.ndarray, first: int, out: np.ndarray) -> None:
    """The squared distances from row i to the panel's centres, to about 12 digits."""
    norms = load(centers.squares, first, WIDTH) + rows.squares[i]
    distances = norms - dot_products(rows, i, row_factor(rows, i), panel, int64(0), WIDTH) * 2.0
    store(out, 0, distances)
    cancelled = ~bits(distances > norms * CANCELLATION) & ((1 << min(WIDTH, len(centers.values) - first)) - 1)
    while cancelled:
        out[lowest_bit(cancelled)] = exact_distance(rows, i, centers, first + lowest_bit(cancelled))
        cancelled &= cancelled - 1


@kernel
def all_distances(
    pool: np.ndarray,
    rows: SparseRows,  # in
    centers: Centers,  # in
    panel: np.ndarray,  # scratch [column, WIDTH]
    root: bool,
    scale: float,
    out: np.ndarray,  # out [row, centre]
    first_block: int,
    end_block: int,
) -> None:
    """`scale` times each squared distance, or times its root, for a range of blocks of rows."""
    worker = parallel_region(pool)
    n, k = out.shape
    distances = on_stack(np.float64, WIDTH)
    for first in range(0, k, WIDTH):
        for word in tasks(worker, centers.occupied.shape[1]):
            fill_panel(panel, centers, first, word, 1.0)
        for task in tasks(worker, end_block - first_block):
            for i in range((first_block + task) * BLOCK, min(n, (first_block + task + 1) * BLOCK)):
                _measure(rows, i, centers, panel, first, distances)
                squares = load(distances, 0, WIDTH)
                store(distances, 0, (sqrt(squares) if root else squares) * scale)
                for lane in range(min(WIDTH, k - first)):
                    out[i, first + lane] = at(distances, lane)


@helper
def _insert(
    rows: SparseRows, i: int, centers: Centers, c: int, distance: float, labels: np.ndarray, distances: np.ndarray
) -> None:
    """Insert centre c in row i's sorted list. Near ties are measured exactly, and such an entry is labelled ~c."""
    m, label = labels.shape[1], c
    place, error = min(c, m), expansion_error(rows, i, centers, centers.squares[c])
    while place > 0:
        other = int64(at(labels, (i, place - 1)))
        gap = abs(at(distances, (i, place - 1)) - distance)
        if not gap > error + expansion_error(rows, i, centers, at(centers.squares, max(other, ~other))):
            if label >= 0:
                label, distance = ~c, exact_distance(rows, i, centers, c)
            if other >= 0:
                labels[i, place - 1], distances[i, place - 1] = ~other, exact_distance(rows, i, centers, other)
        if not distance < at(distances, (i, place - 1)):
            break
        if place < m:
            labels[i, place], distances[i, place] = at(labels, (i, place - 1)), at(distances, (i, place - 1))
        place -= 1
    if place < m:
        labels[i, place], distances[i, place] = label, distance


@kernel
def nearest_centers(
    pool: np.ndarray,
    rows: SparseRows,  # in
    centers: Centers,  # in
    panel: np.ndarray,  # scratch [column, WIDTH]
    labels: np.ndarray,  # out [row, m]
    distances: np.ndarray,  # out [row, m], squared
    first_block: int,
    end_block: int,
) -> None:
    """Each row's m nearest centres, in the order of a stable sort of the exact distances, for a range of blocks."""
    worker = parallel_region(pool)
    (n, m), k = labels.shape, len(centers.values)
    measured = on_stack(np.float64, WIDTH)
    for first in range(0, k, WIDTH):
        for word in tasks(worker, centers.occupied.shape[1]):
            fill_panel(panel, centers, first, word, 1.0)
        for task in tasks(worker, end_block - first_block):
            for i in range((first_block + task) * BLOCK, min(n, (first_block + task + 1) * BLOCK)):
                _measure(rows, i, centers, panel, first, measured)
                pending = (1 << min(WIDTH, k - first)) - 1
                while pending:
                    lane = lowest_bit(pending)
                    if first + lane >= m:  # The list is full. Skip the centres that lie surely beyond its last.
                        last = distances[i, m - 1]
                        # A centre at squared distance `last` has a squared norm of at most 2 * (row's + last).
                        limit = last + 2 * expansion_error(rows, i, centers, 2 * (rows.squares[i] + last))
                        pending &= ~bits(load(measured, 0, WIDTH) > limit)
                    if pending >> lane & 1:
                        _insert(rows, i, centers, first + lane, at(measured, lane), labels, distances)
                        pending &= pending - 1
                for place in range(m if first + WIDTH >= k else 0):
                    labels[i, place] = max(labels[i, place], ~labels[i, place])
