"""Local search on few rows: swap one centre, repair nearby by Hartigan's moves, undo if no better.

Hartigan's rule moves a single row when that lowers the RSS once both centres have followed, which
gets past many points where Lloyd's stops (Hartigan and Wong, 1979). The swaps are Fränti's (2018).
This only proposes centres, so float32 will do; it is never fused, so that every CPU proposes the same.
"""

from typing import NamedTuple

import numpy as np

from .across import bits, lowest_bit, smallest
from .frame import FAR
from .jit import helper, int64, kernel, subroutine
from .memory import at, load, on_stack, store
from .vector import LANES, lane_numbers, minimum, splat, where, zeros

WEIGHT, COUNT = range(2)

# A swap is given up once its deficit is this many times what the last pass gained.
_PATIENCE = 2.5
_MOST_PASSES = 30
_ROUNDING = np.float32(1 - 1e-4)


class Clusters(NamedTuple):
    points: np.ndarray  # [row, feature]: float32, in the frame.
    weights: np.ndarray
    labels: np.ndarray
    sums: np.ndarray  # [cluster, feature]
    sizes: np.ndarray  # [cluster, WEIGHT or COUNT]
    centers: np.ndarray  # [feature, cluster], padded. Its last row holds the weights.


@helper
def _distance(points: np.ndarray, i: int, centers: np.ndarray, c: int) -> np.float32:
    squares = np.float32(0)
    for f in range(points.shape[1]):
        difference = at(points, (i, f)) - at(centers, (f, c))
        squares += difference * difference
    return squares


@subroutine
def _cheapest(points: np.ndarray, i: int, weight: float, centers: np.ndarray, k: int, barred: int) -> tuple[int, float]:
    """The cluster, other than `barred`, whose RSS row i would raise least, and by how much per unit of weight."""
    d, places = points.shape[1], on_stack(np.int32, LANES)
    least, place = splat(np.float32(FAR), LANES), zeros(np.int32, LANES)
    for first in range(0, k, LANES):
        squares = zeros(np.float32, LANES)
        for f in range(d):
            difference = load(centers, (f, first)) - at(points, (i, f))
            squares += difference * difference
        mass, numbers = load(centers, (d, first)), lane_numbers(LANES) + first
        cost = where((numbers < k) & (numbers != barred), squares * (mass / (mass + weight)), FAR)
        place, least = where(cost < least, numbers, place), minimum(cost, least)
    store(places, 0, place)
    return int64(at(places, lowest_bit(bits(least == smallest(least))))), smallest(least)


@subroutine
def _transfer(clusters: Clusters, i: int, c: int, sign: float) -> float:
    """Put row i into cluster c, or with sign -1 take it out, and give the change in RSS."""
    points, weights, labels, sums, sizes, centers = clusters
    weight, before = sign * at(weights, i), at(sizes, (c, WEIGHT))
    count = at(sizes, (c, COUNT)) + sign
    after = before + weight if count else 0.0
    inverse = 1 / after if after > 0 else 0.0
    change = _distance(points, i, centers, c) * weight * before * inverse
    for f in range(points.shape[1]):
        total = at(sums, (c, f)) + weight * at(points, (i, f)) if count else 0.0
        sums[c, f], centers[f, c] = total, total * inverse
    sizes[c, WEIGHT], sizes[c, COUNT], centers[points.shape[1], c], labels[i] = after, count, after, c
    return change


@kernel
def swap_centers(clusters: Clusters, draws: np.ndarray, budget: int, stamps: np.ndarray, log: np.ndarray) -> int:
    """Try a swap for each row of draws[trial, 3] in [0, 1), until `budget` cycles are spent; give the trials made.

    Only `points`, `weights` and `labels` need be set; the rest must be zero. `stamps` and `log` are scratch.
    """
    points, weights, labels, sums, sizes, centers = clusters
    (n, d), k = points.shape, len(sums)
    visit_cycles = 24 + 2 * d + (k + LANES - 1) // LANES * (2 * d + 8)
    for i in range(n):
        _transfer(clusters, i, int64(at(labels, i)), 1.0)
    clock = 0  # A pass visits the rows of each cluster that has been stamped since the pass before.
    for trial in range(-1, len(draws)):
        clock += 2
        removed, seed, change, n_logged = -1, -1, 0.0, 0
        if trial < 0:
            for c in range(k):
                stamps[c] = clock
        else:
            # The centre goes to the costlier of two rows.
            removed, seed, other = int(draws[trial, 0] * k), int(draws[trial, 1] * n), int(draws[trial, 2] * n)
            cost = at(weights, seed) * _distance(points, seed, centers, int64(at(labels, seed)))
            if cost < at(weights, other) * _distance(points, other, centers, int64(at(labels, other))):
                seed = other
            stamps[removed] = clock
        # Pass 0 empties the removed cluster and ends by moving the seed row into it.
        for step in range(0 if trial >= 0 else 1, _MOST_PASSES):
            before = change
            for place in range(n + (step == 0)):
                i = place if place < n else seed
                source = int64(at(labels, i))
                if place < n and (source != removed if step == 0 else at(stamps, source) < clock):
                    continue
                budget -= visit_cycles
                weight, mass = at(weights, i), at(sizes, (source, WEIGHT))
                target, cost = _cheapest(points, i, weight, centers, k, source)
                if place == n:
                    stamps[target], target = clock + 1, removed
                elif step and not (
                    at(sizes, (source, COUNT)) > 1
                    and cost * (mass - weight) < _distance(points, i, centers, source) * mass * _ROUNDING
                ):
                    continue
                change += _transfer(clusters, i, source, -1.0) + _transfer(clusters, i, target, 1.0)
                stamps[source] = stamps[target] = clock + 1
                log[n_logged, 0], log[n_logged, 1] = i, source
                n_logged += 1
                budget -= 8 * d + 80
            clock += 1
            if step and change < 0:
                n_logged = 0  # The swap has paid, and further passes can only gain.
            budget -= 2 * n
            hopeless = change > 0 and _PATIENCE * (before - change) < change
            if (step and (change == before or hopeless)) or n_logged + n + 1 > len(log):
                break
        for entry in range(n_logged - 1, -1, -1):
            i = int64(at(log, (entry, 0)))
            _transfer(clusters, i, int64(at(labels, i)), -1.0)
            _transfer(clusters, i, int64(at(log, (entry, 1))), 1.0)
            budget -= 8 * d + 80
        if budget < 0:
            return trial + 1
    return len(draws)
