"""Assignment by a full scan in fixed point, pruned by one bound for each row (Hamerly, 2010).

A row's *margin* is by how much, at least, every other centre is farther than its own. Rows whose margin has run
out are transposed into a tile, one row to a lane, and scored against every centre. A *score* is |c|^2 / 2 - x.c.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF
from fastkm.kernels.dense.rows import STRIDED, Rows, locate
from fastkm.kernels.runtime.host import HAS_AVX512
from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import bits, lowest_bit
from fastkm.kernels.simd.dots import short_dot
from fastkm.kernels.simd.lists import append
from fastkm.kernels.simd.memory import (
    CACHE_LINE,
    address_of,
    at,
    load,
    load_columns,
    load_tuple,
    on_stack,
    prefetch,
    put,
    splat_each,
    store,
    tail,
)
from fastkm.kernels.simd.shapes import with_width
from fastkm.kernels.simd.vector import (
    BATCH,
    LANES,
    Lanes,
    absolute,
    convert,
    fma,
    lane_numbers,
    maximum,
    minimum,
    splat,
    sqrt,
    unpack,
    where,
    zeros,
)
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .bounds import look_up
from .candidates import ACTIVE, CANDIDATES, DOUBTFUL, NOT_FINITE
from .fixed_point import (
    MAX_NORM,
    NO_SCORE,
    FixedCenters,
    encode_center,
    encode_rows,
    measure_center,
    rounding_error,
    update_zoom,
)
from .recheck import recheck

#: Rows in a tile: with a batch of centres, their sums fill half of the registers.
TILE_ROWS = 32 if HAS_AVX512 else 16
MAX_BLOCK = 1024
# A list ends with its last row repeated, to fill one tile and to stand for the next.
_PADDING = 2 * TILE_ROWS
_LIST = MAX_BLOCK + _PADDING
_CENTERS_PER_TASK = 32
# Of one row, that are fetched ahead.
_MOST_LINES = 128
_LINE_SLOTS = TILE_ROWS * _MOST_LINES + 4


class RowState(NamedTuple):
    """What lasts from one call to the next. An empty array is not kept."""

    words: np.ndarray  # [row, word]: the levels.
    zooms: np.ndarray  # [block]: that of its words, or -1.
    margins: np.ndarray  # [row]: in the frame, and 0 at first.


class Scratch(NamedTuple):
    """Each array has one more axis in front, for the thread."""

    words: np.ndarray  # [row of a tile, word]
    tile: np.ndarray  # [word, row of a tile]
    scores: np.ndarray  # [member and then batch, row of a tile]: the lowest among those centres.
    candidates: np.ndarray  # [3, centre]: the centres that some row lists, the rows that list each, and one row's list.
    floats: np.ndarray  # [2, feature or centre]
    counts: np.ndarray  # [count]: as in candidates.py.


@helper
def _list_open_rows(
    margins: np.ndarray, losses: np.ndarray, labels: np.ndarray, start: int, end: int, listed: np.ndarray
) -> int:
    """Charge the margins for the centres' drift, list the rows that have none left, and count them."""
    count = int64(0)
    for i in range(start, end, LANES):
        margin = zeros(np.float32, LANES)
        if len(margins):
            prefetch(address_of(margins, i) + 4 * MAX_BLOCK)
            prefetch(address_of(labels, i) + 4 * MAX_BLOCK)
            margin = load(margins, i) * (1 - 4 * ROUNDOFF) - look_up(losses, maximum(load(labels, i), 0))
            store(margins, i, margin)
        count = append(listed, count, i, where(margin > 0.0, LANES, lane_numbers(LANES)) < min(LANES, end - i))
    store(listed, count, splat(at(listed, max(count - 1, 0)), _PADDING))
    return count


@helper
def _fill_tile(words: np.ndarray, slots: np.ndarray, n_words: int, tile: np.ndarray) -> Lanes:
    """Transpose the rows words[slots] into the tile, and give their squared norms."""
    for part in range(0, TILE_ROWS, LANES):
        members = load_tuple(slots, part, LANES)
        for w in range(0, n_words, 4):
            store(tile, (w, part), load_columns(words, members, w))
    norms = zeros(np.float32, TILE_ROWS)
    for w in range(n_words):
        pairs = load(tile, (w, 0), TILE_ROWS)
        norms += absolute(convert(short_dot(pairs, pairs, zeros(np.int32, TILE_ROWS)), np.float32))  # 2^31 may wrap.
    return norms


@helper
def _ranked(score: Lanes, c: int, label: Lanes, best: Lanes, second: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return where(score < best, c, label), minimum(score, best), minimum(maximum(best, score), second)


@helper
def _lowest(batch: Lanes) -> Lanes:
    """Lane by lane. In a batch of four, the two halves are the same, and the compiler drops one."""
    m = unpack(batch)
    return minimum(
        minimum(minimum(m[0], m[1]), minimum(m[2], m[3])), minimum(minimum(m[-4], m[-3]), minimum(m[-2], m[-1]))
    )


@helper
def _list_lines(indices: np.ndarray, source: tuple[int, int, int], lines: np.ndarray) -> int:
    """List the cache lines of a tile's rows, given their address, stride and length in bytes. Gives the last place."""
    address, stride, length = source
    n_lines, offsets = (
        min(ceil_div(length, int64(CACHE_LINE)), _MOST_LINES),
        convert(lane_numbers(4), np.int64) * CACHE_LINE,
    )
    for lane in range(TILE_ROWS if length >= CACHE_LINE else 0):
        for line in range(0, n_lines, 4):
            store(lines, lane * n_lines + line, offsets + (address + at(indices, lane) * stride + line * CACHE_LINE))
    return TILE_ROWS * n_lines - 1 if length >= CACHE_LINE else 0


@helper
def _score_tile(
    tile: np.ndarray,  # in
    fixed: FixedCenters,  # in
    scores: np.ndarray,  # out [member and then batch, row]
    lines: np.ndarray,  # in: the next tile's cache lines. Fetching one at each step hides the wait for memory.
    last_line: int,
) -> tuple[Lanes, Lanes, Lanes]:
    """Each row's nearest centre, its score and the second lowest score.

    Only the minima by batch and by member are kept: the second centre differs from the first in one or the other.
    """
    words, (n_batches, n_words, _) = with_width(fixed.words, BATCH), fixed.words.shape
    line = int64(0)
    store(scores, (0, 0), zeros(np.int32, TILE_ROWS, BATCH) + NO_SCORE)
    best_batch, best, second = zeros(np.int32, TILE_ROWS), splat(NO_SCORE, TILE_ROWS), splat(NO_SCORE, TILE_ROWS)
    for batch in range(n_batches):
        sums = splat_each(fixed.half_norms, batch * BATCH, TILE_ROWS, BATCH)
        if n_words & 1:
            sums = short_dot(splat_each(words, (batch, 0, 0), TILE_ROWS, BATCH), load(tile, (0, 0), TILE_ROWS), sums)
        for w in range(n_words & 1, n_words, 2):
            sums = short_dot(splat_each(words, (batch, w, 0), TILE_ROWS, BATCH), load(tile, (w, 0), TILE_ROWS), sums)
            prefetch(at(lines, line))
            w, line = w + 1, min(line + 1, last_line)
            sums = short_dot(splat_each(words, (batch, w, 0), TILE_ROWS, BATCH), load(tile, (w, 0), TILE_ROWS), sums)
        store(scores, (0, 0), minimum(sums, load(scores, (0, 0), TILE_ROWS, BATCH)))
        lowest = _lowest(sums)
        store(scores, (BATCH + batch, 0), lowest)
        best_batch, best, second = _ranked(lowest, batch, best_batch, best, second)
    best_member, best, rest = zeros(np.int32, TILE_ROWS), splat(NO_SCORE, TILE_ROWS), second
    for member in range(BATCH):
        best_member, best, rest = _ranked(load(scores, (member, 0), TILE_ROWS), member, best_member, best, rest)
    return best_batch * BATCH + best_member, best, rest


@helper
def _margins(norms: Lanes, best: Lanes, second: Lanes, d: int) -> tuple[Lanes, Lanes]:
    """Each row's margin in levels, and the highest score of a centre that may be its nearest."""
    best, second, error = convert(best, np.float32), convert(second, np.float32), 2 * rounding_error(d)
    # Float32 rounds the norms, and then their sums with the scores. Halving a centre's norm dropped a bit.
    slack = fma(norms, (d + 32) * ROUNDOFF, fma(absolute(best), 32 * ROUNDOFF, 4.0))
    limit = sqrt(fma(best, 2.0, norms + slack)) + error
    margin = sqrt(maximum(fma(second, 2.0, norms - slack), 0.0)) * (1 - 8 * ROUNDOFF) - limit
    highest = (fma(limit, limit * (1 + 32 * ROUNDOFF), slack) - norms) * 0.5
    return margin, convert(minimum(highest, 2e9), np.int32)


@subroutine
def _recheck_rows(
    rows: Rows,  # in
    indices: np.ndarray,  # in: of the tile's rows.
    doubtful: int,  # A bit for each row to recheck.
    out_of_range: int,  # A bit for each row whose scores mean nothing.
    highest: np.ndarray,  # in [row]: from `_margins`.
    scores: np.ndarray,  # in: from `_score_tile`.
    centers: np.ndarray,  # in
    feature_weights: np.ndarray,  # in
    frame: np.ndarray,  # in
    center_values: np.ndarray,  # in
    lists: np.ndarray,  # Scratch
    floats: np.ndarray,  # Scratch
    labels: np.ndarray,  # out [row]
    counts: np.ndarray,  # in and out
) -> None:
    """Decide among the centres for which both their batch and their member have a score too close to the best."""
    prefetch(locate(rows, at(indices, lowest_bit(doubtful)))[0])
    n_listed, limits, candidates = int64(0), load(highest, 0, TILE_ROWS), lists[2]
    for first in range(0, len(centers), BATCH):
        by_batch = (bits(load(scores, (BATCH + first // BATCH, 0), TILE_ROWS) <= limits) | out_of_range) & doubtful
        for c in range(first, min(first + BATCH, len(centers)) if by_batch else first):
            put(lists, (0, n_listed), c)
            put(
                lists,
                (1, n_listed),
                (bits(load(scores, (c - first, 0), TILE_ROWS) <= limits) | out_of_range) & by_batch,
            )
            n_listed += 1
    while doubtful:
        lane, count = lowest_bit(doubtful), int64(0)
        doubtful &= doubtful - 1
        for place in range(n_listed):
            put(candidates, count, at(lists, (0, place)))
            count += at(lists, (1, place)) >> lane & 1
        row = locate(rows, at(indices, lane))
        label, _, _, finite = recheck(row, candidates, count, centers, feature_weights, frame, center_values, floats)
        put(labels, lane, label)
        counts[DOUBTFUL] += 1
        counts[CANDIDATES] += count
        counts[NOT_FINITE] += not finite


@helper
def _scatter(values: np.ndarray, indices: np.ndarray, count: int, out: np.ndarray) -> None:
    """out[indices[:count]] = values, for the rows of a tile. The indices ascend."""
    if count == TILE_ROWS and at(indices, TILE_ROWS - 1) - at(indices, 0) == TILE_ROWS - 1:
        store(out, at(indices, 0), load(values, 0, TILE_ROWS))
    else:
        for lane in range(count):
            put(out, at(indices, lane), at(values, lane))


@kernel
def label_by_margins(
    pool: np.ndarray,
    rows: Rows,  # in
    centers: np.ndarray,  # in
    previous: np.ndarray,  # in: the centres of the last call.
    feature_weights: np.ndarray,  # in
    frame: np.ndarray,  # in
    fixed: FixedCenters,  # out, but for the zoom, which lasts.
    state: RowState,  # in and out
    scratch: Scratch,
    labels: np.ndarray,  # in and out [row], padded to whole vectors. With margins, all must be below k.
    block_rows: int,
    first_block: int,
    end_block: int,
) -> None:
    """Bring labels and margins up to date for a range of blocks. The range that starts at 0 goes first."""
    worker = parallel_region(pool)
    thread, k, n_words = worker[THREAD], len(centers), fixed.words.shape[1]
    n_center_tasks = ceil_div(k, _CENTERS_PER_TASK) * (first_block == 0)
    for task in tasks(worker, n_center_tasks):
        for c in range(task * _CENTERS_PER_TASK, min(k, (task + 1) * _CENTERS_PER_TASK)):
            measure_center(fixed, c, centers, previous, rows.d, frame)
    for _ in tasks(worker, min(n_center_tasks, 1)):
        update_zoom(fixed, rows, frame, scratch.floats[thread])
    for task in tasks(worker, n_center_tasks):
        for c in range(task * _CENTERS_PER_TASK, min(k, (task + 1) * _CENTERS_PER_TASK)):
            encode_center(fixed, c)

    zoom, is_kept = at(fixed.zoom, 0), len(state.words) > 0
    tile, scores = with_width(scratch.tile[thread], TILE_ROWS), with_width(scratch.scores[thread], TILE_ROWS)
    words, counts = state.words if is_kept else scratch.words[thread], scratch.counts[thread]
    source = rows.address, rows.row_stride, rows.d * rows.column_stride * (rows.kind < STRIDED) * (rows.selection == 0)
    if is_kept:
        source = address_of(words, (0, 0)), 4 * words.shape[1], 4 * words.shape[1]
    listed, in_order = on_stack(np.int32, _LIST), on_stack(np.int32, TILE_ROWS)
    found, highest, margins = on_stack(np.int32, TILE_ROWS), on_stack(np.int32, TILE_ROWS), on_stack(tile, TILE_ROWS)
    lines = on_stack(np.int64, _LINE_SLOTS)
    put(lines, 0, rows.address)
    store(in_order, 0, lane_numbers(TILE_ROWS))
    for task in tasks(worker, end_block - first_block):
        block = first_block + task
        start, end = block * block_rows, min(rows.n, (block + 1) * block_rows)
        if is_kept and at(state.zooms, block) != zoom:
            for i in range(start, end, LANES):
                store(listed, i - start, lane_numbers(LANES) + i)
            encode_rows(rows, listed, end - start, frame, zoom, tail(words, start))
            put(state.zooms, block, zoom)
        n_open = _list_open_rows(state.margins, fixed.losses, labels, start, end, listed)
        counts[ACTIVE] += n_open
        for first in range(0, n_open, TILE_ROWS):
            indices, count = tail(listed, first), min(n_open - first, TILE_ROWS)
            if not is_kept:
                encode_rows(rows, indices, int64(TILE_ROWS), frame, zoom, words)
            norms = _fill_tile(words, indices if is_kept else in_order, n_words, tile)
            last_line = _list_lines(tail(indices, TILE_ROWS), source, lines)
            label, best, second = _score_tile(tile, fixed, scores, lines, last_line)
            margin, highest_score = _margins(norms, best, second, rows.d)
            in_range = norms < (MAX_NORM**2 if zoom else 0)
            margin = where(in_range, margin * ((1 - 4 * ROUNDOFF) / zoom), 0.0)
            store(found, 0, label)
            store(margins, 0, margin)
            doubtful = bits(lane_numbers(TILE_ROWS) < count) & ~bits(margin > 0.0)
            if doubtful:
                store(highest, 0, highest_score)
                _recheck_rows(
                    rows, indices, doubtful, ~bits(in_range), highest, scores, centers, feature_weights, frame,
                    fixed.values, scratch.candidates[thread], scratch.floats[thread], found, counts,
                )  # fmt: skip
            _scatter(found, indices, count, labels)
            if len(state.margins):
                _scatter(margins, indices, count, state.margins)
