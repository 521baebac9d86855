"""The rows that changed cluster, put in order of cluster, so that sums can take them in runs.

A *move* is an int64: its key, 2 * cluster + (1 if the row arrives there, 0 if it leaves), above its row's number.
"""

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.memory import at, on_stack, put, store
from fastkm.kernels.simd.vector import LANES, zeros

MOST_ROWS = 1024
ROW_SLOTS = MOST_ROWS + 2 * LANES
MOVE_SLOTS = 2 * ROW_SLOTS
KEY_SHIFT, ROW_MASK = 32, (1 << 32) - 1

_BINS = 256
_BIN_SLOTS = 2 * _BINS + LANES


@helper
def bin_shift(k: int) -> int:
    """Clusters that are equal after this shift share a bin. Their moves keep the order of the rows."""
    shift = 0
    while (k - 1) >> shift >= _BINS:
        shift += 1
    return shift


@subroutine
def sort_moves(
    moved: np.ndarray,
    count: int,
    counted: np.ndarray,
    labels: np.ndarray,
    sample_weight: np.ndarray,
    low: int,
    high: int,
    shift: int,
    moves: np.ndarray,
) -> int:
    """List by bin the moves of the rows moved[:count] that have weight, for the clusters from low to high."""
    unsorted, bins = on_stack(np.int64, MOVE_SLOTS), on_stack(np.int32, MOVE_SLOTS)
    places, n_bins, n_moves = on_stack(np.int32, _BIN_SLOTS), 2 * ((high - 1) >> shift) + 2, int64(0)
    for b in range(0, n_bins, LANES):
        store(places, b, zeros(np.int32, LANES))
    for side in range(2):
        clusters = labels if side else counted
        for place in range(count):
            i = int64(at(moved, place))
            c = int64(at(clusters, i))
            put(unsorted, n_moves, (2 * c + side) << KEY_SHIFT | i)
            put(bins, n_moves, 2 * (c >> shift) + side)
            n_moves += (low <= c) & (c < high) & (len(sample_weight) == 0 or at(sample_weight, i) != 0)
    for place in range(n_moves):
        put(places, at(bins, place), at(places, at(bins, place)) + 1)
    start = int64(0)
    for b in range(n_bins):
        size = at(places, b)
        put(places, b, start)
        start += size
    for place in range(n_moves):
        b = at(bins, place)
        slot = at(places, b)
        put(places, b, slot + 1)
        put(moves, slot, at(unsorted, place))
    return n_moves
