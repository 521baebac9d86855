"""Assignment for narrow rows or few centres: one row per lane, float32 differences.

With bounding boxes, each bundle of tiles and then each tile first drops the centres that are too
far from it. With margins, a bundle in which few rows can have moved is scanned for those alone.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.distance import nearest_of
from fastkm.kernels.dense.frame import FAR, GAIN, ORIGIN, candidate_limit
from fastkm.kernels.dense.rows import AHEAD_BYTES, Rows, locate
from fastkm.kernels.runtime.host import HAS_AVX512
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, lowest_bit
from fastkm.kernels.simd.lists import extend
from fastkm.kernels.simd.memory import CACHE_LINE, address_of, at, load, on_stack, prefetch, store
from fastkm.kernels.simd.vector import LANES, Lanes, fma, lane_numbers, maximum, minimum, splat, where, zeros
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .boxes import keep_candidates
from .margins import OPEN_SLOTS, Margins, margin_loss, margin_of, spend_margins
from .tiles import BUNDLE_ROWS, TILE, fill_tile

# Enough independent sums to keep the pipelines full, and few enough to stay in registers.
_WIDTH = 64 if HAS_AVX512 else 16
_MOST_CANDIDATES, _CANDIDATE_SLOTS = 3 * LANES, 4 * LANES


class Tiled(NamedTuple):
    tiles: np.ndarray  # Empty if none are kept; the scan then fills one at a time.
    order: np.ndarray  # The row in each lane. Empty if rows keep their order; then there are no boxes.
    boxes: np.ndarray  # One for each tile, then one for each bundle.


@helper
def _ranked(squares: Lanes, name: int, label: Lanes, best: Lanes, second: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return where(squares < best, name, label), minimum(squares, best), minimum(maximum(best, squares), second)


@helper
def _scan(
    tiles: np.ndarray, t: int, first: int, points: np.ndarray, names: np.ndarray, source: int, count: int, ahead: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Each lane's nearest centre in a list, the squared distance that a rival must exceed, and that of the second."""
    d = tiles.shape[1]
    best, second = splat(np.float32(FAR), _WIDTH), splat(np.float32(FAR), _WIDTH)
    label = zeros(np.int32, _WIDTH)
    # Memory is asked for what lies `ahead` a little at a time, so that it arrives during the scan.
    for c in range(0, count, 2):  # Two centres share each load.
        values = load(tiles, (t, 0, first), _WIDTH)
        even, odd = values - at(points, (source, 0, c)), values - at(points, (source, 0, c + 1))
        evens, odds = even * even, odd * odd
        for f in range(1, d):
            values = load(tiles, (t, f, first), _WIDTH)
            even, odd = values - at(points, (source, f, c)), values - at(points, (source, f, c + 1))
            evens, odds = fma(even, even, evens), fma(odd, odd, odds)
            prefetch(ahead + (f * 4 + (c & 2)) * CACHE_LINE)
            prefetch(ahead + (f * 4 + (c & 2) + 1) * CACHE_LINE)
        label, best, second = _ranked(evens, at(names, (source, c)), label, best, second)
        if c + 1 < count:
            label, best, second = _ranked(odds, at(names, (source, c + 1)), label, best, second)
    norm = zeros(np.float32, _WIDTH)
    for f in range(d):
        norm = fma(load(tiles, (t, f, first), _WIDTH), load(tiles, (t, f, first), _WIDTH), norm)
    return label, candidate_limit(best, norm, d), second


@helper
def _list_candidates(
    tiles: np.ndarray,
    t: int,
    lane: int,
    limit: float,
    points: np.ndarray,
    names: np.ndarray,
    source: int,
    count: int,
    candidates: np.ndarray,
) -> int:
    """List the centres within `limit` of one row of a tile, and count them; 0 if they are many."""
    n_candidates = int64(0)
    for first in range(0, count, LANES):
        squares = zeros(np.float32, LANES)
        for f in range(tiles.shape[1]):
            difference = load(points, (source, f, first)) - at(tiles, (t, f, lane))
            squares = fma(difference, difference, squares)
        is_close = where(squares > limit, count, lane_numbers(LANES) + first) < count
        n_candidates = min(extend(candidates, n_candidates, load(names, (source, first)), is_close), _MOST_CANDIDATES)
    return n_candidates if n_candidates < _MOST_CANDIDATES else 0


@kernel
def label_tiles(
    pool: np.ndarray,
    rows: Rows,
    centers: np.ndarray,
    previous: np.ndarray,
    weights: np.ndarray,
    frame: np.ndarray,
    tiled: Tiled,
    margins: Margins,
    all_points: np.ndarray,
    all_names: np.ndarray,
    all_spare_tiles: np.ndarray,
    lane_labels: np.ndarray,
    labels: np.ndarray,
    not_finite: np.ndarray,
    first_bundle: int,
    end_bundle: int,
) -> None:
    """Set lane_labels, and where the tiles are in another order than the rows, carry changes to labels.

    Each thread has scratch for a tile, and for the padded lists of all centres, a bundle's and a tile's.
    """
    worker = parallel_region(pool)
    kept_tiles, order, boxes = tiled
    gaps, most_picked = margins
    loss = margin_loss(centers, previous, frame) if len(gaps) else 0.0
    k, n_tiles = len(centers), ceil_div(rows.n, TILE)
    found, floats = on_stack(np.int32, _WIDTH), on_stack(np.float32, _WIDTH)
    candidates, listed = on_stack(np.int32, _CANDIDATE_SLOTS), on_stack(np.int32, OPEN_SLOTS)
    points, names, spare_tiles = all_points[worker[THREAD]], all_names[worker[THREAD]], all_spare_tiles[worker[THREAD]]
    for c in range(k):
        names[0, c] = c
        for f in range(rows.d):
            points[0, f, c] = (at(centers, (c, f)) - at(frame, (ORIGIN, f))) * at(frame, (GAIN, f))

    for task in tasks(worker, end_bundle - first_bundle):
        bundle = first_bundle + task
        base, size = bundle * BUNDLE_ROWS, min(BUNDLE_ROWS, rows.n - bundle * BUNDLE_ROWS)
        outer, n_outer = int64(0), k
        if len(order):
            outer = int64(1)
            n_outer = keep_candidates(boxes, n_tiles + bundle, points, names, int64(0), k, outer)
        n_open = spend_margins(gaps, loss, base, size, listed) if len(gaps) else OPEN_SLOTS
        picks = n_open <= most_picked
        # A lane's place counts in `listed` if rows are picked, and else in the tiles.
        row_at, base, end = (listed, int64(0), n_open) if picks else (order, base, base + size)
        for t in range(base // TILE, ceil_div(end, TILE)):
            tiles, slot = kept_tiles, t
            if picks or not len(kept_tiles):
                tiles, slot = spare_tiles, int64(0)
                fill_tile(rows, row_at, frame, t, tiles, slot)
            ahead = address_of(tiles, (slot, 0, 0)) + 4 * TILE * rows.d * (not picks)
            if not (picks or len(kept_tiles)):
                ahead = rows.address + (t + 1) * TILE * rows.row_stride + AHEAD_BYTES
            source, count = outer, n_outer
            if len(order) and count > 2:
                source, count = outer + 1, keep_candidates(boxes, t, points, names, outer, count, outer + 1)
            for first in range(0, TILE, _WIDTH):
                start = t * TILE + first
                used = bits(lane_numbers(_WIDTH) < end - start)
                label = splat(at(names, (source, 0)), _WIDTH)
                if count > 1 or not len(order):
                    label, limit, second = _scan(tiles, slot, first, points, names, source, count, ahead)
                    doubtful = used & ~bits(second > limit)
                    if doubtful:
                        store(found, 0, label)
                        store(floats, 0, limit)
                        while doubtful:
                            lane = lowest_bit(doubtful)
                            doubtful &= doubtful - 1
                            n_candidates = _list_candidates(
                                tiles, slot, first + lane, at(floats, lane), points, names, source, count, candidates
                            )
                            row = locate(rows, at(row_at, start + lane) if len(row_at) else start + lane)
                            found[lane], finite = nearest_of(row, centers, weights, candidates, n_candidates)
                            if not finite:
                                not_finite[0] = 1
                        label = load(found, 0, _WIDTH)
                    if len(gaps):
                        margin = margin_of(limit, second, rows.d)
                        store(floats if picks else gaps, 0 if picks else start, margin)
                if picks:
                    store(found, 0, label)
                    for lane in range(min(_WIDTH, end - start)):
                        i = at(listed, start + lane)
                        store(labels, i, load(found, lane, 1))
                        store(gaps, i, load(floats, lane, 1))
                    continue
                changed = used & bits(label != load(lane_labels, start, _WIDTH))
                if changed:
                    store(lane_labels, start, label)
                    while changed and len(order):
                        lane = start + lowest_bit(changed)
                        changed &= changed - 1
                        labels[at(order, lane)] = at(lane_labels, lane)
