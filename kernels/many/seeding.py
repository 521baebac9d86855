"""Greedy k-means++ in rounds, for about the cost of one pass over the rows.

A round draws a sample by the rows' costs, picks centres from it until most of its cost is gone, and then measures
all rows against those. A remote group stays costly until it has a centre, so some round is sure to draw it.
"""

import numpy as np

from fastkm.kernels.narrow.tiles import TILE
from fastkm.kernels.runtime.jit import helper, int64, subroutine
from fastkm.kernels.seeding.plusplus import passing
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.memory import at, load, on_stack, put, store
from fastkm.kernels.simd.vector import minimum, splat, where, zeros
from fastkm.kernels.threads.parallel import ceil_div

from .scan import find_nearest, index_mask, set_norm, squares_to
from .scratch import COST, LABEL, OWN_WEIGHT, SQUARES, WEIGHT, Clusters, Slots

# A round ends when this share of its sample's cost is left.
_STALE = 0.5


@subroutine
def copy_row(tiles: np.ndarray, slot: int, centers: np.ndarray, c: int) -> None:
    for f in range(tiles.shape[1]):
        put(centers, (c, f), at(tiles, (slot // TILE, f, slot % TILE)))
    set_norm(centers, c)


@helper
def copy_slot(source: Slots, slot: int, target: Slots, place: int) -> None:
    tiles, copies = source.tiles, target.tiles
    for f in range(tiles.shape[1]):
        put(copies, (place // TILE, f, place % TILE), at(tiles, (slot // TILE, f, slot % TILE)))


@helper
def _draw_sample(slots: Slots, n_tiles: int, cost: float, size: int, offset: float, sample: Slots) -> int:
    """Draw about `size` rows by their costs, or all if they are no more. Gives the number of tiles that they fill."""
    per_draw, count = cost / size if n_tiles * TILE > size else 0.0, int64(0)
    for slot in range(n_tiles * TILE):
        row_cost = at(slots.floats, (COST, slot))
        offset += min(row_cost / per_draw, 1.0) if row_cost > 0 else 0.0
        if offset >= 1 and count < size:
            copy_slot(slots, slot, sample, count)
            put(sample.floats, (WEIGHT, count), at(slots.floats, (WEIGHT, slot)) * max(per_draw / row_cost, 1.0))
            put(sample.floats, (SQUARES, count), at(slots.floats, (SQUARES, slot)))
            put(sample.floats, (OWN_WEIGHT, count), at(slots.floats, (WEIGHT, slot)))
            offset, count = offset - 1, count + 1
    store(sample.floats, (WEIGHT, count), zeros(np.float32, TILE))
    return ceil_div(count, TILE)


@subroutine
def _cost_with(sample: Slots, n_tiles: int, centers: np.ndarray, c: int, is_kept: np.bool_) -> float:
    """The sample's cost if centre c is added. If it is kept, the slots' costs are followed by those of the tiles."""
    tiles, floats, cost = sample.tiles, sample.floats, 0.0
    for t in range(n_tiles):
        squares = minimum(squares_to(tiles, t, centers, c), load(floats, (SQUARES, t * TILE), TILE))
        weights = load(floats, (WEIGHT, t * TILE), TILE)
        costs = where(weights > 0.0, squares * weights, 0.0)
        cost += total(costs)
        if is_kept:
            store(floats, (SQUARES, t * TILE), squares)
            store(floats, (COST, t * TILE), costs)
            put(floats, (COST, n_tiles * TILE + t), total(costs))
    return cost


@helper
def _add_center(sample: Slots, n_tiles: int, cost: float, draws: np.ndarray, centers: np.ndarray, c: int) -> float:
    """Make the best of a few rows centre c, and give the sample's cost with it."""
    costs, least, winner = sample.floats[COST], np.inf, int64(0)
    for trial in range(1, draws.shape[1]):
        place, rest = passing(costs, n_tiles * TILE, n_tiles * (TILE + 1), cost * at(draws, (c, trial)))
        start = (place - n_tiles * TILE) * TILE
        slot, _ = passing(costs, start, start + TILE, rest)
        copy_row(sample.tiles, slot, centers, c)
        trial_cost = _cost_with(sample, n_tiles, centers, c, np.bool_(False))
        # The row stands for others too, but they do not lie on it. To count their gain would favour outliers.
        trial_cost += at(costs, slot) - at(sample.floats, (OWN_WEIGHT, slot)) * at(sample.floats, (SQUARES, slot))
        if trial_cost < least:
            least, winner = trial_cost, slot
    copy_row(sample.tiles, winner, centers, c)
    return _cost_with(sample, n_tiles, centers, c, np.bool_(True))


@subroutine
def seed(
    slots: Slots, n_tiles: int, sample: Slots, size: int, draws: np.ndarray, clusters: Clusters, dots_rss: float
) -> float:
    """Choose a centre for each row of draws[cluster, 1 + trial] in [0, 1), label the slots, and give their RSS.

    Dot products are fine enough while the RSS is above `dots_rss`.
    """
    floats, centers, k, weight = slots.floats, clusters.centers, len(draws), 0.0
    for t in range(n_tiles):
        store(floats, (SQUARES, t * TILE), splat(np.float32(np.inf), TILE))
        weight += total(load(floats, (WEIGHT, t * TILE), TILE))
    first, _ = passing(floats[WEIGHT], int64(0), n_tiles * TILE, weight * at(draws, (0, 0)))
    copy_row(slots.tiles, first, centers, int64(0))
    n_measured, n_chosen, mask, cost = int64(0), int64(1), index_mask(k), 0.0
    found, squares = on_stack(np.int32, TILE), on_stack(np.float32, TILE)
    while n_measured < k:
        by_dots, cost = cost > dots_rss, 0.0
        for t in range(n_tiles):
            find_nearest(slots.tiles, t, centers, clusters.indices, n_measured, n_chosen, mask, by_dots, found, squares)
            label, best = load(found, 0, TILE), load(squares, 0, TILE)
            known, weights = load(floats, (SQUARES, t * TILE), TILE), load(floats, (WEIGHT, t * TILE), TILE)
            label = where(best < known, label, load(slots.integers, (LABEL, t * TILE), TILE))
            costs = where(weights > 0.0, minimum(best, known) * weights, 0.0)
            store(slots.integers, (LABEL, t * TILE), label)
            store(floats, (SQUARES, t * TILE), minimum(best, known))
            store(floats, (COST, t * TILE), costs)
            cost += total(costs)
        n_measured = n_chosen
        if n_chosen < k:
            n_drawn = _draw_sample(slots, n_tiles, cost, size, at(draws, (n_chosen, 0)), sample)
            cost = _cost_with(sample, n_drawn, centers, n_chosen - 1, np.bool_(True))
            least_cost = _STALE * cost if n_tiles * TILE > size else 0.0
            while n_chosen < k and cost > least_cost:
                cost, n_chosen = _add_center(sample, n_drawn, cost, draws, centers, n_chosen), n_chosen + 1
        if n_chosen == n_measured:  # Every row lies on a centre, so the others repeat the last.
            for c in range(n_chosen, k):
                for f in range(centers.shape[1]):
                    put(centers, (c, f), at(centers, (c - 1, f)))
            break
    return cost
