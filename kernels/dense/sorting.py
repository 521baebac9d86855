"""The least few of a list of costs, in order. Equal costs go by their labels, which the list has in ascending order."""

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.memory import at, load, on_stack, put, store
from fastkm.kernels.simd.vector import LANES, where, zeros

# Up to this length, comparing all pairs is quicker than a heap, because it takes no unpredictable branch.
_SHORT = 3 * LANES


@helper
def _sort_by_counting(costs: np.ndarray, count: int, order: np.ndarray) -> bool:
    """An item's rank is the number of lower costs. False if some costs are equal, so that their ranks collide."""
    ranks, sum_of_ranks = on_stack(np.int64, _SHORT), int64(0)
    for first in range(0, count, LANES):
        values, n_lower = load(costs, first), zeros(np.int64, LANES)
        for i in range(count):
            n_lower = where(values > at(costs, i), n_lower + 1, n_lower)
        store(ranks, first, n_lower)
    for i in range(count):
        put(order, at(ranks, i), i)
        sum_of_ranks += at(ranks, i)
    return 2 * sum_of_ranks == count * (count - 1)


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


@subroutine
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


@helper
def write_least(
    costs: np.ndarray,  # in [count + LANES]: no NaN among the first `count`.
    labels: np.ndarray,  # in [count]
    count: int,
    least_labels: np.ndarray,  # out [m], for an m of at most `count`.
    least_costs: np.ndarray,  # out [m]
) -> None:
    order = on_stack(np.int32, _SHORT)
    if not (count <= _SHORT and _sort_by_counting(costs, count, order)):
        order = least_labels
        _sort_by_heap(costs, count, order)
    for rank in range(len(least_labels)):
        put(least_costs, rank, at(costs, at(order, rank)))
        put(least_labels, rank, at(labels, at(order, rank)))
