"""Lloyd iterations on one problem's slots, with two savings.

While many rows still change cluster, centres run ahead of their means (momentum), which more than halves the
iterations. And with many clusters, rows are grouped by label and try only the centres around their own.
"""

import numpy as np

from fastkm.kernels.narrow.tiles import TILE
from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.simd.across import bits, count_bits, lowest_bit, total
from fastkm.kernels.simd.lists import append
from fastkm.kernels.simd.memory import at, load, on_stack, put, store
from fastkm.kernels.simd.vector import LANES, lane_numbers, reinterpret, where, zeros
from fastkm.kernels.threads.parallel import ceil_div

from .scan import find_nearest, index_mask, set_norm, squares_to
from .scratch import COST, LABEL, ROW, SQUARES, WEIGHT, Clusters, Plan, Slots
from .seeding import copy_row, copy_slot

# A centre runs ahead by this share of its mean's last step, while more than the second share of the rows moves.
_MOMENTUM, _LEAST_MOVED = 0.95, 0.002
# A cluster that a row leaves with less than this share of the row's weight has lost too many digits of its sums.
_LEAST_REMAINDER = 1e-6
_FIRST_REGROUPING, _INFINITY_BITS = 3, 0x7F800000


@helper
def _enter(slots: Slots, slot: int, clusters: Clusters, c: int, sign: int) -> None:
    tiles, sums, weight = slots.tiles, clusters.sums, sign * np.float64(at(slots.floats, (WEIGHT, slot)))
    for f in range(tiles.shape[1]):
        put(sums, (c, f), at(sums, (c, f)) + weight * at(tiles, (slot // TILE, f, slot % TILE)))
    put(clusters.weights, c, at(clusters.weights, c) + weight)
    put(clusters.counts, c, at(clusters.counts, c) + sign)


@subroutine
def _count(slots: Slots, n_tiles: int, clusters: Clusters, k: int) -> None:
    for c in range(k):
        put(clusters.weights, c, 0.0)
        put(clusters.counts, c, 0)
        for f in range(slots.tiles.shape[1]):
            put(clusters.sums, (c, f), 0.0)
    for slot in range(n_tiles * TILE):
        if at(slots.floats, (WEIGHT, slot)) > 0:
            _enter(slots, slot, clusters, int64(at(slots.integers, (LABEL, slot))), int64(1))


@helper
def _assign(slots: Slots, n_tiles: int, clusters: Clusters, k: int, by_dots: bool) -> tuple[float, int]:
    """Label the slots and update the sums. Gives the RSS and the number of rows that moved."""
    found, squares, mask = on_stack(np.int32, TILE), on_stack(np.float32, TILE), index_mask(k)
    floats, rss, n_moved, is_stale = slots.floats, 0.0, int64(0), False
    for t in range(n_tiles):
        first, end = at(clusters.lists, (t, 0)), at(clusters.lists, (t, 1))
        find_nearest(slots.tiles, t, clusters.centers, clusters.indices, first, end, mask, by_dots, found, squares)
        label, best, weights = load(found, 0, TILE), load(squares, 0, TILE), load(floats, (WEIGHT, t * TILE), TILE)
        costs = where(weights > 0.0, best * weights, 0.0)
        store(floats, (COST, t * TILE), costs)
        moved = bits(label != load(slots.integers, (LABEL, t * TILE), TILE)) & bits(weights > 0.0)
        rss, n_moved = rss + total(costs), n_moved + count_bits(moved)
        while moved:
            slot, moved = t * TILE + lowest_bit(moved), moved & (moved - 1)
            old, new = int64(at(slots.integers, (LABEL, slot))), int64(at(found, slot - t * TILE))
            _enter(slots, slot, clusters, old, int64(-1))
            _enter(slots, slot, clusters, new, int64(1))
            put(slots.integers, (LABEL, slot), new)
            is_stale |= at(clusters.weights, old) < _LEAST_REMAINDER * at(floats, (WEIGHT, slot))
    if is_stale:
        _count(slots, n_tiles, clusters, k)
    return rss, n_moved


@helper
def _fill_empty(slots: Slots, n_tiles: int, clusters: Clusters, k: int) -> bool:
    """Give each empty cluster the costliest row that is left. Says whether any has got one."""
    has_filled = False
    for c in range(k):
        if at(clusters.counts, c) == 0:
            worst, highest = int64(0), 0.0
            for slot in range(n_tiles * TILE):
                if at(slots.floats, (COST, slot)) > highest:
                    worst, highest = slot, at(slots.floats, (COST, slot))
            if highest == 0:
                break
            copy_row(slots.tiles, worst, clusters.centers, c)
            put(slots.floats, (COST, worst), 0.0)
            put(slots.integers, (LABEL, worst), c)
            has_filled = True
    if has_filled:
        _count(slots, n_tiles, clusters, k)
    return has_filled


@helper
def _move_centers(clusters: Clusters, k: int, momentum: float) -> None:
    centers, sums = clusters.centers, clusters.sums
    for c in range(k):
        for f in range(centers.shape[1] - 1 if at(clusters.counts, c) else 0):
            mean = at(sums, (c, f)) / at(clusters.weights, c)
            put(centers, (c, f), mean + momentum * (mean - at(sums, (k + c, f))) if momentum else mean)
            put(sums, (k + c, f), mean)
        set_norm(centers, c)


@helper
def _list_neighbours(spare: Slots, clusters: Clusters, k: int, c: int, most: int, start: int) -> int:
    """List c and up to `most` of the nearest centres from indices[start] on. `spare` holds all centres as tiles."""
    floats = spare.floats
    for t in range(ceil_div(k, TILE)):
        squares = squares_to(spare.tiles, t, clusters.centers, c)
        store(floats, (SQUARES, t * TILE), where(lane_numbers(TILE) < k - t * TILE, squares, np.inf))
    put(floats, (SQUARES, c), np.inf)
    # Bisect for the limit on the bits, which are ordered as the numbers are.
    low, high, count = int64(0), int64(_INFINITY_BITS), int64(0)
    while high - low > 1 and count != most:
        middle, count = (low + high) >> 1, int64(0)
        for first in range(0, k, TILE):
            count += count_bits(bits(reinterpret(load(floats, (SQUARES, first), TILE), np.int32) < middle))
        low, high = (middle, high) if count <= most else (low, middle)
    put(clusters.indices, start, c)
    end = start + 1
    for first in range(0, k, LANES):
        end = append(clusters.indices, end, first, reinterpret(load(floats, (SQUARES, first)), np.int32) < low)
    return end


@subroutine
def _regroup(slots: Slots, n_tiles: int, spare: Slots, clusters: Clusters, k: int, n_neighbours: int) -> int:
    """Copy the rows to `spare`, each cluster to tiles of its own with a list of neighbours. Counts those tiles."""
    for c in range(k):
        for f in range(spare.tiles.shape[1]):
            put(spare.tiles, (c // TILE, f, c % TILE), at(clusters.centers, (c, f)))
    n_filled, end, places = int64(0), k, clusters.places
    for c in range(k):
        start, end = end, _list_neighbours(spare, clusters, k, c, n_neighbours - 1, end)
        first, n_filled = n_filled, n_filled + ceil_div(at(clusters.counts, c), TILE)
        put(places, c, first * TILE)
        for t in range(first, n_filled):
            put(clusters.lists, (t, 0), start)
            put(clusters.lists, (t, 1), end)
            store(spare.floats, (WEIGHT, t * TILE), zeros(np.float32, TILE))
    for slot in range(n_tiles * TILE):
        if at(slots.floats, (WEIGHT, slot)) > 0:
            c = int64(at(slots.integers, (LABEL, slot)))
            place = at(places, c)
            put(places, c, place + 1)
            copy_slot(slots, slot, spare, place)
            put(spare.floats, (WEIGHT, place), at(slots.floats, (WEIGHT, slot)))
            put(spare.integers, (LABEL, place), c)
            put(spare.integers, (ROW, place), at(slots.integers, (ROW, slot)))
    return n_filled


@subroutine
def iterate(
    slots: Slots, n_tiles: int, spare: Slots, clusters: Clusters, plan: Plan, rss: float, dots_rss: float
) -> tuple[Slots, int]:
    """Improve seeded slots. Gives the slots that hold the last labels, and their number of tiles."""
    k, n_neighbours = len(plan.draws), plan.n_neighbours
    for t in range(n_tiles):
        put(clusters.lists, (t, 0), 0)
        put(clusters.lists, (t, 1), k)
    _count(slots, n_tiles, clusters, k)
    n_slots, previous, momentum, regrouping, has_filled = n_tiles * TILE, np.inf, 0.0, int64(0), False
    for iteration in range(plan.max_iter - 1):
        _move_centers(clusters, k, momentum)
        if n_neighbours and (iteration >= regrouping or has_filled):  # Ever more seldom, as the centres settle.
            n_tiles = _regroup(slots, n_tiles, spare, clusters, k, n_neighbours)
            slots, spare, regrouping = spare, slots, _FIRST_REGROUPING + 3 * iteration
        rss, n_moved = _assign(slots, n_tiles, clusters, k, rss > dots_rss)
        has_filled = _fill_empty(slots, n_tiles, clusters, k)
        gain, previous = previous - rss, rss
        has_stalled = n_moved == 0 or gain <= plan.least_gain * rss
        # A stall under momentum is confirmed by a plain step, unless the fit is large and did not overshoot.
        if has_stalled and not has_filled and (momentum == 0 or (n_neighbours and gain >= 0)):
            break
        momentum = 0.0 if has_stalled or has_filled or n_moved <= _LEAST_MOVED * n_slots else _MOMENTUM
    return slots, n_tiles
