"""The least few of a list of costs, in order. Equal costs go by their labels, which the list has in ascending order."""

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.across import bits, count_bits
from fastkm.kernels.simd.memory import at, load, on_stack, put, store
from fastkm.kernels.simd.vector import LANES, minimum, splat

# Up to this length, comparing all pairs is quicker than a heap, because it takes no unpredictable branch.
_SHORT = 3 * LANES


@helper
def _sort_by_counting(costs: np.ndarray, count: int, order: np.ndarray) -> None:
    """An item's rank is the number of those that precede it."""
    for i in range(count):
        lower, equal = int64(0), int64(0)
        for first in range(0, count, LANES):
            lower |= bits(load(costs, first) < at(costs, i)) << first
            equal |= bits(load(costs, first) == at(costs, i)) << first
        put(order, count_bits(lower | (equal & ((1 << i) - 1))), i)


@helper
def _follows(costs: np.ndarray, i: int, j: int) -> bool:
    return at(costs, i) > at(costs, j) or (at(costs, i) == at(costs, j) and i > j)


@subroutine
def _sift_down(costs: np.ndarray, heap: np.ndarray, size: int, place: int, item: int) -> None:
    """Put `item` at or below `place` in a heap whose root is the item that comes last."""
    while 2 * place + 1 < size:
        left, right = 2 * place + 1, min(2 * place + 2, size - 1)
        child = right if _follows(costs, at(heap, right), at(heap, left)) else left
        if not _follows(costs, at(heap, child), item):
            break
        put(heap, place, at(heap, child))
        place = child
    put(heap, place, item)


@helper
def _sort_by_heap(costs: np.ndarray, count: int, order: np.ndarray) -> None:
    """Only as many items as `order` holds."""
    m, root = len(order), int64(0)
    for i in range(m):
        _sift_down(costs, order, m, m - 1 - i, m - 1 - i)
    for i in range(m, count):
        if _follows(costs, at(order, 0), i):
            _sift_down(costs, order, m, root, i)
    for i in range(1, m):
        last = int64(at(order, m - i))
        put(order, m - i, at(order, 0))
        _sift_down(costs, order, m - i, root, last)


@subroutine
def write_least(
    costs: np.ndarray,  # in [count + LANES]: NaN becomes infinity.
    labels: np.ndarray,  # in [count]
    count: int,
    least_labels: np.ndarray,  # out [m], for an m of at most `count`.
    least_costs: np.ndarray,  # out [m]
) -> None:
    store(costs, count, splat(np.inf, LANES))
    for first in range(0, count, LANES):
        store(costs, first, minimum(load(costs, first), np.inf))
    if count <= _SHORT:
        order = on_stack(np.int32, _SHORT)
        _sort_by_counting(costs, count, order)
    else:
        order = least_labels
        _sort_by_heap(costs, count, order)
    for rank in range(len(least_labels)):
        put(least_costs, rank, at(costs, at(order, rank)))
        put(least_labels, rank, at(labels, at(order, rank)))
