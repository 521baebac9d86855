"""Assignment for narrow rows or few centres: one row per lane, float32 differences.

With bounding boxes, each bundle of tiles and then each tile first drops the centres that are too far from it.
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
from .tiles import BUNDLE, TILE, fill_tile

# Enough independent sums to keep the pipelines full, and few enough to stay in registers.
_WIDTH = 64 if HAS_AVX512 else 16
_MOST_CANDIDATES, _CANDIDATE_SLOTS = 3 * LANES, 4 * LANES


class Tiled(NamedTuple):
    tiles: np.ndarray  # Empty if none are kept; the scan then fills one at a time.
    order: np.ndarray  # The row in each lane. Empty if rows keep their order; then there are no boxes.
    boxes: np.ndarray  # One for each tile, then one for each bundle.


class _Part(NamedTuple):
    """_WIDTH lanes of a tile, and the list of centres that they are scanned against."""

    tiles: np.ndarray
    tile: int
    first_lane: int
    center_values: np.ndarray  # [list, feature, place]
    center_indices: np.ndarray  # [list, place]
    source: int  # Which list.
    length: int


@helper
def _ranked(squares: Lanes, c: int, label: Lanes, best: Lanes, second: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return where(squares < best, c, label), minimum(squares, best), minimum(maximum(best, squares), second)


@helper
def _scan(part: _Part, ahead: int) -> tuple[Lanes, Lanes, Lanes]:
    """Each lane's nearest centre, the squared distance that any other must exceed, and that of the second."""
    tiles, t, first, center_values, indices, source, count = part
    d = tiles.shape[1]
    best, second = splat(np.float32(FAR), _WIDTH), splat(np.float32(FAR), _WIDTH)
    label = zeros(np.int32, _WIDTH)
    # Memory is asked for what lies `ahead` a little at a time, so that it arrives during the scan.
    for c in range(0, count, 2):  # Two centres share each load.
        values = load(tiles, (t, 0, first), _WIDTH)
        even, odd = values - at(center_values, (source, 0, c)), values - at(center_values, (source, 0, c + 1))
        evens, odds = even * even, odd * odd
        for f in range(1, d):
            values = load(tiles, (t, f, first), _WIDTH)
            even, odd = values - at(center_values, (source, f, c)), values - at(center_values, (source, f, c + 1))
            evens, odds = fma(even, even, evens), fma(odd, odd, odds)
            prefetch(ahead + (f * 4 + (c & 2)) * CACHE_LINE)
            prefetch(ahead + (f * 4 + (c & 2) + 1) * CACHE_LINE)
        label, best, second = _ranked(evens, at(indices, (source, c)), label, best, second)
        if c + 1 < count:
            label, best, second = _ranked(odds, at(indices, (source, c + 1)), label, best, second)
    norm = zeros(np.float32, _WIDTH)
    for f in range(d):
        norm = fma(load(tiles, (t, f, first), _WIDTH), load(tiles, (t, f, first), _WIDTH), norm)
    return label, candidate_limit(best, norm, d), second


@helper
def _list_candidates(part: _Part, lane: int, limit: float, candidates: np.ndarray) -> int:
    """List the centres within `limit` of the row in one lane, and count them; 0 if they are many."""
    tiles, t, first_lane, center_values, indices, source, count = part
    n_candidates = int64(0)
    for first in range(0, count, LANES):
        squares = zeros(np.float32, LANES)
        for f in range(tiles.shape[1]):
            difference = load(center_values, (source, f, first)) - at(tiles, (t, f, first_lane + lane))
            squares = fma(difference, difference, squares)
        is_close = where(squares > limit, count, lane_numbers(LANES) + first) < count
        n_candidates = min(extend(candidates, n_candidates, load(indices, (source, first)), is_close), _MOST_CANDIDATES)
    return n_candidates if n_candidates < _MOST_CANDIDATES else 0


@helper
def _recheck_lanes(
    rows: Rows,
    order: np.ndarray,  # in: the row in each place, or empty if the rows keep their order.
    start: int,  # The place of the first lane.
    doubtful: int,  # A bit for each lane to recheck.
    limits: np.ndarray,  # in [lane]: from `_scan`.
    part: _Part,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    found: np.ndarray,  # out [lane]
) -> bool:
    """Decide by the exact distance. Says whether all distances were finite."""
    candidates, all_finite = on_stack(np.int32, _CANDIDATE_SLOTS), True
    while doubtful:
        lane = lowest_bit(doubtful)
        doubtful &= doubtful - 1
        n_candidates = _list_candidates(part, lane, at(limits, lane), candidates)
        row = locate(rows, at(order, start + lane) if len(order) else start + lane)
        found[lane], finite = nearest_of(row, centers, feature_weights, candidates, n_candidates)
        all_finite &= finite
    return all_finite


@helper
def _store_labels(
    label: Lanes, used: int, start: int, order: np.ndarray, lane_labels: np.ndarray, labels: np.ndarray
) -> None:
    """Only changes are written, since sorted tiles scatter theirs."""
    changed = used & bits(label != load(lane_labels, start, _WIDTH))
    if changed:
        store(lane_labels, start, label)
        while changed and len(order):
            place = start + lowest_bit(changed)
            changed &= changed - 1
            labels[at(order, place)] = at(lane_labels, place)


@helper
def _list_all_centers(centers: np.ndarray, frame: np.ndarray, values: np.ndarray, indices: np.ndarray) -> None:
    for c in range(len(centers)):
        indices[0, c] = c
        for f in range(values.shape[1]):
            values[0, f, c] = (at(centers, (c, f)) - at(frame, (ORIGIN, f))) * at(frame, (GAIN, f))


@kernel
def label_tiles(
    pool: np.ndarray,
    rows: Rows,  # in
    centers: np.ndarray,  # in [centre, feature]
    feature_weights: np.ndarray,  # in
    frame: np.ndarray,  # in
    tiled: Tiled,  # in
    all_values: np.ndarray,  # Scratch [thread, list, feature, place]: all centres, a bundle's and a tile's.
    all_indices: np.ndarray,  # Scratch [thread, list, place]: which centres those are.
    all_spare_tiles: np.ndarray,  # Scratch [thread, 1, feature, lane]
    lane_labels: np.ndarray,  # in and out: in the order of the tiles. Without an order, this is `labels`.
    labels: np.ndarray,  # in and out [row]
    not_finite: np.ndarray,  # out [1]: set if some row has no finite distance.
    first_bundle: int,
    end_bundle: int,
) -> None:
    """Bring the labels of a range of bundles up to date."""
    worker = parallel_region(pool)
    thread, (kept_tiles, order, boxes), n_tiles = worker[THREAD], tiled, ceil_div(rows.n, TILE)
    values, indices, spare_tiles = all_values[thread], all_indices[thread], all_spare_tiles[thread]
    found, limits = on_stack(np.int32, _WIDTH), on_stack(np.float32, _WIDTH)
    _list_all_centers(centers, frame, values, indices)

    for task in tasks(worker, end_bundle - first_bundle):
        bundle, outer, n_outer = first_bundle + task, int64(len(order) > 0), len(centers)
        if len(order):
            n_outer = keep_candidates(boxes, n_tiles + bundle, values, indices, int64(0), n_outer, outer)
        for t in range(bundle * BUNDLE, min(n_tiles, (bundle + 1) * BUNDLE)):
            if len(kept_tiles):
                tiles, slot, ahead = kept_tiles, t, address_of(kept_tiles, (t, 0, 0)) + 4 * TILE * rows.d
            else:
                tiles, slot, ahead = (
                    spare_tiles,
                    int64(0),
                    rows.address + (t + 1) * TILE * rows.row_stride + AHEAD_BYTES,
                )
                fill_tile(rows, order, frame, t, tiles, slot)
            source, count = outer, n_outer
            if len(order) and count > 2:
                source, count = outer + 1, keep_candidates(boxes, t, values, indices, outer, count, outer + 1)
            for first in range(0, TILE, _WIDTH):
                start, part = t * TILE + first, _Part(tiles, slot, first, values, indices, source, count)
                used, label = bits(lane_numbers(_WIDTH) < rows.n - start), splat(at(indices, (source, 0)), _WIDTH)
                if count > 1 or not len(order):
                    label, limit, second = _scan(part, ahead)
                    doubtful = used & ~bits(second > limit)
                    if doubtful:
                        store(found, 0, label)
                        store(limits, 0, limit)
                        if not _recheck_lanes(
                            rows, order, start, doubtful, limits, part, centers, feature_weights, found
                        ):
                            not_finite[0] = 1
                        label = load(found, 0, _WIDTH)
                _store_labels(label, used, start, order, lane_labels, labels)
