"""Local search on few rows: swap one centre, repair nearby by Hartigan's moves, undo if no better.

Hartigan's rule moves a single row when that lowers the RSS once both centres have followed, which
gets past many points where Lloyd's stops (Hartigan and Wong, 1979). The swaps are Fränti's (2018).
The last trials shift a border instead, which reaches the optima that differ by a handful of rows.
This only proposes centres, so float32 will do; it is never fused, so that every CPU proposes the same.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import bits, lowest_bit, smallest, total
from fastkm.kernels.simd.memory import at, gather, load, on_stack, store
from fastkm.kernels.simd.vector import LANES, convert, lane_numbers, minimum, splat, where, zeros

# Each part of the state stands twice: as it is, and as it was before the swap.
NOW, BEFORE = range(2)

# A swap is given up once its deficit is this many times what the last pass gained.
_PATIENCE = 5.0
_SHARE_OF_SWAPS = 0.65
_MOST_PASSES = 30
_SCATTER = 2654435761
_ROUNDING = np.float32(1 - 1e-4)


class Clusters(NamedTuple):
    """Rows and features are padded to LANES. Rows of one cluster should lie together."""

    points: np.ndarray  # [row, feature]: float32, in the frame.
    tiles: np.ndarray  # [vector, feature, lane]: the same, unpadded and transposed.
    weights: np.ndarray  # At most 1.
    labels: np.ndarray  # [NOW or BEFORE, row]
    sums: np.ndarray  # [NOW or BEFORE, cluster, feature], and then the weight and the count.
    means: np.ndarray  # [cluster, feature]
    centers: np.ndarray  # The means transposed. Its last row holds the weights.


@helper
def _distance(points: np.ndarray, i: int, means: np.ndarray, c: int) -> np.float32:
    squares = zeros(np.float32, LANES)
    for j in range(0, points.shape[1], LANES):
        difference = load(points, (i, j)) - load(means, (c, j))
        squares += difference * difference
    return total(squares)


@helper
def _may_move(clusters: Clusters, first: int, tolerance: float) -> int:
    """A bit for each of LANES rows that Hartigan's rule may move."""
    _, tiles, weights, labels, _, means, centers = clusters
    d, label = tiles.shape[1], load(labels, (NOW, first))
    least, own, own_mass = splat(np.float32(np.inf), LANES), zeros(np.float32, LANES), zeros(np.float32, LANES)
    for c in range(len(means)):
        squares, mass = zeros(np.float32, LANES), at(centers, (d, c))
        for f in range(d):
            difference = load(tiles, (first // LANES, f, 0)) - at(means, (c, f))
            squares += difference * difference
        own, own_mass = where(label == c, squares, own), where(label == c, mass, own_mass)
        least = minimum(where(label == c, np.inf, squares * (mass / (mass + np.float32(1)))), least)
    return bits(least * (own_mass - load(weights, first)) < own * own_mass * tolerance)


@helper
def _cheapest(clusters: Clusters, i: int, barred: int) -> tuple[int, float]:
    """The cluster, other than `barred`, whose RSS row i would raise least, and by how much per unit of weight."""
    points, _, weights, _, _, means, centers = clusters
    k, d, places = len(means), len(centers) - 1, on_stack(np.int32, LANES)
    least, place = splat(np.float32(np.inf), LANES), zeros(np.int32, LANES)
    for first in range(0, k, LANES):
        squares = zeros(np.float32, LANES)
        for f in range(d):
            difference = load(centers, (f, first)) - at(points, (i, f))
            squares += difference * difference
        mass, numbers = load(centers, (d, first)), lane_numbers(LANES) + first
        cost = where((numbers < k) & (numbers != barred), squares * (mass / (mass + at(weights, i))), np.inf)
        place, least = where(cost < least, numbers, place), minimum(cost, least)
    store(places, 0, place)
    return int64(at(places, lowest_bit(bits(least == smallest(least))))), smallest(least)


@helper
def _publish(means: np.ndarray, centers: np.ndarray, c: int, mass: float) -> None:
    for f in range(len(centers) - 1):
        store(centers, (f, c), load(means, (c, f), 1))
    centers[len(centers) - 1, c] = mass


@helper
def _transfer(clusters: Clusters, i: int, c: int, sign: float) -> float:
    """Put row i into cluster c, or with sign -1 take it out, and give the change in RSS. With 0, only divide."""
    points, _, weights, _, sums, means, _ = clusters
    width = points.shape[1]
    weight, before = sign * at(weights, i), at(sums, (NOW, c, width))
    count = at(sums, (NOW, c, width + 1)) + sign
    after = before + weight if count else 0.0
    inverse = 1 / after if after > 0 else 0.0
    change = _distance(points, i, means, c) * weight * before * inverse
    for j in range(0, width, LANES):
        summed = (load(sums, (NOW, c, j)) + convert(load(points, (i, j)), np.float64) * weight) * min(count, 1.0)
        store(sums, (NOW, c, j), summed)
        store(means, (c, j), convert(summed * inverse, np.float32))
    sums[NOW, c, width], sums[NOW, c, width + 1] = after, count
    return change


@subroutine
def _copy(clusters: Clusters, stamps: np.ndarray, since: int, source: int) -> None:
    """Make the other state equal to `source`, for the clusters stamped `since`."""
    points, _, _, labels, sums, means, centers = clusters
    for first in range(0, len(points), LANES):
        store(labels, (1 - source, first), load(labels, (source, first)))
    for c in range(len(means)):
        if at(stamps, c) >= since:
            for j in range(0, sums.shape[2], LANES):
                store(sums, (1 - source, c, j), load(sums, (source, c, j)))
            _transfer(clusters, int64(0), c, 0.0)
            _publish(means, centers, c, at(sums, (NOW, c, points.shape[1])))


@kernel
def swap_centers(clusters: Clusters, n: int, draws: np.ndarray, budget: int, stamps: np.ndarray) -> int:
    """Try a swap for each row of draws[trial, 3] in [0, 1), until `budget` cycles are spent; give the trials made.

    `sums`, `means`, `centers` and `stamps` must be zero.
    """
    points, tiles, weights, labels, sums, means, centers = clusters
    k, d, width = len(means), tiles.shape[1], points.shape[1]
    screen_cycles, move_cycles = k * (2 * d + 8), 160 + 4 * d + (k + LANES - 1) // LANES * (2 * d + 12)
    for i in range(n):
        _transfer(clusters, i, int64(at(labels, (NOW, i))), 1.0)
    _copy(clusters, stamps, int64(0), int64(NOW))
    clock = int64(0)  # A pass visits the rows of each cluster that has been stamped since the pass before.
    for trial in range(-1, len(draws)):
        removed, seed, change, started = -1, -1, 0.0, clock + 2
        clock = started
        if trial < 0:
            for c in range(k):
                stamps[c] = clock
        else:
            # The centre goes to the costlier of two rows.
            removed, highest = int(draws[trial, 0] * k), -1.0
            for column in range(1, 3):
                i = int(draws[trial, column] * n)
                cost = at(weights, i) * _distance(points, i, means, int64(at(labels, (NOW, i))))
                if seed < 0 or cost > highest:
                    seed, highest = i, cost
            stamps[removed] = clock
        # Pass 0 of a swap empties the removed cluster, and ends by moving the seed row into it.
        # That of a shift only drives out the rows near its border.
        is_shift = trial >= len(draws) * _SHARE_OF_SWAPS
        for step in range(0 if trial >= 0 else 1, _MOST_PASSES):
            # Where the moves end depends on the order of the rows, so each pass starts somewhere else.
            before, offset = change, (clock * _SCATTER >> 16) % len(tiles) * LANES
            empties = step == 0 and not is_shift
            tolerance = 1 + draws[trial, 1] if step == 0 else _ROUNDING
            for start in range(0, len(points) + empties, LANES):
                first, chosen = seed, 1
                if start < n:
                    first = start + offset - (len(points) if start + offset >= len(points) else 0)
                    label, chosen = load(labels, (NOW, first)), bits(lane_numbers(LANES) < n - first)
                    chosen &= bits(gather(stamps, label) >= clock) if step else bits(label == removed)
                    if chosen and not empties:
                        chosen &= _may_move(clusters, first, tolerance)
                        budget -= screen_cycles
                while chosen:
                    i = first + lowest_bit(chosen)
                    chosen &= chosen - 1
                    budget -= move_cycles
                    source = int64(at(labels, (NOW, i)))
                    target, cost = _cheapest(clusters, i, source)
                    mass = at(sums, (NOW, source, width))
                    if start >= n:
                        stamps[target], target = clock + 1, removed
                    elif not empties and not (
                        at(sums, (NOW, source, width + 1)) > 1
                        and cost * (mass - at(weights, i)) < _distance(points, i, means, source) * mass * tolerance
                    ):
                        continue
                    for side in range(2):
                        c = target if side else source
                        change += _transfer(clusters, i, c, 2.0 * side - 1)
                        _publish(means, centers, c, at(sums, (NOW, c, width)))
                        stamps[c] = clock + 1
                    labels[NOW, i] = target
            clock += 1
            budget -= 2 * n
            if step and (change == before or (change > 0 and _PATIENCE * (before - change) < change)):
                break
        _copy(clusters, stamps, started, int64(NOW if change < 0 else BEFORE))
        if budget < 0:
            return trial + 1
    return len(draws)
