"""Assignment for narrow rows or few centres: one row per lane, float32 differences.

With bounding boxes, each bundle of tiles and then each tile first drops the centres that are too
far from it.
"""

from typing import NamedTuple

import numpy as np

from .across import bits, lowest_bit
from .boxes import keep_contenders
from .distance import nearest_of
from .frame import FAR, GAIN, ORIGIN, rival_limit
from .host import HAS_AVX512
from .jit import helper, int64, kernel
from .memory import CACHE_LINE, address_of, at, load, on_stack, prefetch, store
from .rows import Rows, locate
from .tasks import WORKER, ceil_div, fork, share
from .tiles import BUNDLE, TILE, fill_tile
from .vector import Lanes, fma, lane_numbers, maximum, minimum, splat, where, zeros

# Enough independent sums to keep the pipelines full, and few enough to stay in registers.
_WIDTH = 64 if HAS_AVX512 else 16


class Tiled(NamedTuple):
    tiles: np.ndarray
    order: np.ndarray  # The row in each lane. Empty if rows keep their order; then there are no boxes.
    boxes: np.ndarray  # One for each tile, then one for each bundle.
    kept: bool = True  # Otherwise `tiles` is scratch, two for each thread, and the scan fills it as it goes.


@helper
def _scan(
    tiles: np.ndarray, t: int, first: int, points: np.ndarray, names: np.ndarray, source: int, count: int
) -> tuple[Lanes, int]:
    """Each lane's nearest centre in a list, and a bit for each lane where that is certain."""
    d = tiles.shape[1]
    best, second = splat(np.float32(FAR), _WIDTH), splat(np.float32(FAR), _WIDTH)
    label = zeros(np.int32, _WIDTH)
    # Memory is asked for the next tile a little at a time, so that it arrives while this one is scanned.
    ahead = address_of(tiles, (t, 0, 0)) + d * TILE * 4
    for c in range(count):
        difference = load(tiles, (t, 0, first), _WIDTH) - at(points, (source, 0, c))
        squares = difference * difference
        for f in range(1, d):
            difference = load(tiles, (t, f, first), _WIDTH) - at(points, (source, f, c))
            squares = fma(difference, difference, squares)
            prefetch(ahead + (f * 4 + (c & 3)) * CACHE_LINE)
        label = where(squares < best, at(names, (source, c)), label)
        second, best = minimum(maximum(best, squares), second), minimum(squares, best)
    norm = zeros(np.float32, _WIDTH)
    for f in range(d):
        norm = fma(load(tiles, (t, f, first), _WIDTH), load(tiles, (t, f, first), _WIDTH), norm)
    return label, bits(second > rival_limit(best, norm, d))


@kernel
def label_tiles(
    team: np.ndarray,
    rows: Rows,
    centers: np.ndarray,
    weights: np.ndarray,
    frame: np.ndarray,
    tiled: Tiled,
    points: np.ndarray,
    names: np.ndarray,
    lane_labels: np.ndarray,
    labels: np.ndarray,
    not_finite: np.ndarray,
    first_bundle: int,
    end_bundle: int,
) -> None:
    """Set lane_labels, and where the tiles are in another order than the rows, carry changes to labels.

    `points` and `names` are scratch for lists of centres: one of all, and two for each thread.
    """
    crew = fork(team)
    tiles, order, boxes, kept = tiled
    k, n_tiles = len(centers), ceil_div(rows.n, TILE)
    rechecked = on_stack(np.int32, _WIDTH)
    for _ in share(crew, 1):
        for c in range(k):
            names[0, c] = c
            for f in range(rows.d):
                points[0, f, c] = (at(centers, (c, f)) - at(frame, (ORIGIN, f))) * at(frame, (GAIN, f))

    for task in share(crew, end_bundle - first_bundle):
        bundle = first_bundle + task
        outer, n_outer = int64(0), k
        if len(order):
            outer = 1 + 2 * crew[WORKER]
            n_outer = keep_contenders(boxes, n_tiles + bundle, points, names, int64(0), k, outer)
        for t in range(bundle * BUNDLE, min(n_tiles, (bundle + 1) * BUNDLE)):
            slot = t if kept else 2 * crew[WORKER]
            if not kept:
                fill_tile(rows, order, frame, t, tiles, slot)
            source, count = outer, n_outer
            if len(order) and count > 2:
                source, count = outer + 1, keep_contenders(boxes, t, points, names, outer, count, outer + 1)
            for first in range(0, TILE, _WIDTH):
                start = t * TILE + first
                used = bits(lane_numbers(_WIDTH) < rows.n - start)
                label = splat(at(names, (source, 0)), _WIDTH)
                if count > 1 or not len(order):
                    label, certain = _scan(tiles, slot, first, points, names, source, count)
                    doubtful = used & ~certain
                    if doubtful:
                        store(rechecked, 0, label)
                        while doubtful:
                            lane = lowest_bit(doubtful)
                            doubtful &= doubtful - 1
                            row = locate(rows, at(order, start + lane) if len(order) else start + lane)
                            rechecked[lane], finite = nearest_of(row, centers, weights, names[source], count)
                            if not finite:
                                not_finite[0] = 1
                        label = load(rechecked, 0, _WIDTH)
                changed = used & bits(label != load(lane_labels, start, _WIDTH))
                if changed:
                    store(lane_labels, start, label)
                    while changed and len(order):
                        lane = start + lowest_bit(changed)
                        changed &= changed - 1
                        labels[at(order, lane)] = at(lane_labels, lane)
