"""The best partition of weighted points on a line (*atoms*), when each cluster costs a penalty.

Cut i lies before atom i, so a partition is a path from cut 0 to the last. The RSS of a run of atoms is a Monge
cost: a later cut never has an earlier predecessor. That lets blocks of cuts be solved by divide and conquer,
as in Wilber's algorithm (1988).

Prefix sums would cancel on tight groups that lie far apart. Here atoms are known only by the gaps between them,
and a cluster is joined from two runs that grow away from a cut inside it. Every term is then positive.
"""

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.across import smallest
from fastkm.kernels.simd.memory import at, load, put, store
from fastkm.kernels.simd.vector import convert, lane_numbers, minimum, splat, where

from .scratch import COST, GAP, INVERSE, LEFT_RUNS, OFFSET, PREVIOUS, RIGHT_RUNS, RSS, WEIGHT, WIDTH


@subroutine
def grow_run(floats: np.ndarray, cut: int, step: int, most: int, most_rss: float, table: int) -> tuple[int, float]:
    """Fill items 1 to `most` of a table with the runs of so many atoms after a cut, or before it if `step` is -1.

    Offsets count from the atom after the cut. It stops before a run whose RSS exceeds `most_rss`. The result
    is the length of the last run, and the distance from its mean to its far end.
    """
    total = inverse = position = moment = lag = rss = 0.0
    is_leftward = int64(step < 0)
    for length in range(1, most + 1):
        weight = at(floats, (WEIGHT, cut - is_leftward))
        gap = at(floats, (GAP, cut)) if length + is_leftward > 1 else 0.0
        position, lag, total = position + gap, lag + total * gap, total + weight
        distance, inverse = lag * inverse, 1 / total
        moment, rss = moment + weight * position, rss + distance * (lag * (weight * inverse))
        if rss > most_rss:
            return length - 1, 0.0
        put(floats, (table + INVERSE, length), inverse)
        put(floats, (table + OFFSET, length), moment * inverse)
        put(floats, (table + RSS, length), rss)
        cut += step
    return most, lag * inverse


@helper
def _best_left_run(floats: np.ndarray, shortest: int, longest: int, right: int) -> tuple[int, float]:
    """The left run that is cheapest to join to a right run, and the cost up to the end of that."""
    inverse, offset = at(floats, (RIGHT_RUNS + INVERSE, right)), at(floats, (RIGHT_RUNS + OFFSET, right))
    least = best = splat(np.inf, WIDTH)
    lengths = convert(lane_numbers(WIDTH), np.float64) + shortest
    first = shortest
    while first <= longest:
        distance = load(floats, (LEFT_RUNS + OFFSET, first), WIDTH) + offset
        cost = distance * distance / (load(floats, (LEFT_RUNS + INVERSE, first), WIDTH) + inverse)
        cost += load(floats, (LEFT_RUNS + RSS, first), WIDTH)
        best, least = where(cost < least, lengths, best), minimum(cost, least)
        first, lengths = first + WIDTH, lengths + WIDTH
    lowest = smallest(least)
    length = min(smallest(where(least == lowest, best, np.inf)), float(longest))
    return int64(length), lowest + at(floats, (RIGHT_RUNS + RSS, right))


@helper
def _solve_block(floats: np.ndarray, integers: np.ndarray, known: int, size: int, penalty: float) -> None:
    """Give the `size` cuts after `known` their best predecessors among the cuts up to it."""
    reach = known - at(integers, (PREVIOUS, known))
    grow_run(floats, known, int64(-1), reach, np.inf, int64(LEFT_RUNS))
    store(floats, (LEFT_RUNS + INVERSE, reach + 1), splat(1.0, WIDTH))
    store(floats, (LEFT_RUNS + OFFSET, reach + 1), splat(0.0, WIDTH))
    store(floats, (LEFT_RUNS + RSS, reach + 1), splat(np.inf, WIDTH))
    put(floats, (LEFT_RUNS + INVERSE, 0), np.inf)
    put(floats, (LEFT_RUNS + OFFSET, 0), 0.0)
    put(floats, (LEFT_RUNS + RSS, 0), 0.0)
    for length in range(reach + 1):  # From here on, a left run's RSS includes the cost of all before it.
        put(
            floats,
            (LEFT_RUNS + RSS, length),
            at(floats, (LEFT_RUNS + RSS, length)) + at(floats, (COST, known - length)),
        )
    stride = int64(1)
    while 2 * stride <= size:
        stride *= 2
    while stride:
        right = stride
        while right <= size:
            shortest = known - at(integers, (PREVIOUS, known + right + stride)) if right + stride <= size else int64(0)
            longest = known - at(integers, (PREVIOUS, known + right - stride))
            length, cost = _best_left_run(floats, shortest, longest, right)
            put(integers, (PREVIOUS, known + right), known - length)
            put(floats, (COST, known + right), cost + penalty)
            right += 2 * stride
        stride >>= 1


@helper
def _has_inner_predecessor(floats: np.ndarray, end: int, size: int, penalty: float) -> bool:
    """Whether a block's last cut is reached more cheaply from inside the block. If not, then none of its cuts is."""
    grow_run(floats, end, int64(-1), size - 1, np.inf, int64(LEFT_RUNS))
    limit = at(floats, (COST, end)) - penalty
    for length in range(1, size):
        if at(floats, (COST, end - length)) + at(floats, (LEFT_RUNS + RSS, length)) < limit:
            return True
    return False


@subroutine
def cheapest_paths(floats: np.ndarray, integers: np.ndarray, n_atoms: int, penalty: float) -> None:
    """Fill COST and PREVIOUS for every cut."""
    put(floats, (COST, 0), 0.0)
    put(integers, (PREVIOUS, 0), 0)
    known = int64(0)
    while known < n_atoms:
        # A block should be a little shorter than a cluster. The limit on its RSS also keeps its costs
        # of one magnitude, so that the rounding of a large one cannot mislead the search for the others.
        size = min(1 + 3 * (known - at(integers, (PREVIOUS, known))) // 4, n_atoms - known)
        size, _ = grow_run(floats, known, int64(1), size, penalty, int64(RIGHT_RUNS))
        _solve_block(floats, integers, known, size, penalty)
        while size > 1 and _has_inner_predecessor(floats, known + size, size, penalty):
            size = 2 * size // 3
        known += size
