"""A single scan of many centres, most of which are ruled out by a few principal axes.

A point's *projection* is its coordinates on orthonormal axes, and then the length of what they leave out.
Two projections are never farther apart than their points, and they are much cheaper to score. For each row:

1. Score its projection against those of all centres, in 8 bits.
2. Score a few of the best in full, and measure the winner. The nearest centre is within that distance, the *limit*.
3. Score in full the centres whose projections are within the limit, and recheck those that stay in doubt.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF, UNDERFLOW
from fastkm.kernels.dense.rows import Row, Rows, locate
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, largest, lowest_bit, pair_totals, smallest, total, total_of_each
from fastkm.kernels.simd.dots import SUMS_IN_16_BITS, byte_dot, byte_pairs
from fastkm.kernels.simd.lists import extend
from fastkm.kernels.simd.memory import (
    at,
    gather,
    load,
    load_rows,
    load_tuple,
    on_stack,
    put,
    splat_each,
    splat_rows,
    store,
)
from fastkm.kernels.simd.shapes import with_width
from fastkm.kernels.simd.vector import (
    BATCH,
    LANES,
    Lanes,
    absolute,
    fma,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    splat,
    where,
    zeros,
)
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .codes import (
    CENTER_LEVELS,
    ROUNDING_RATE,
    ROW_LEVELS,
    biased,
    encode,
    lower_bound,
    scale_of_levels,
    score_limit,
    stage_for_levels,
    upper_bound,
)
from .groups import ERROR, NORM, OFFSET, SCALE, STEP, Groups, pack_group
from .recheck import recheck
from .runs import widened
from .scores import score_of

#: Rows that are projected and scored together.
BLOCK = 16
#: The centres' projections must be right to this share of their norms.
CENTER_RATE = 1e-5
SPREAD = 2 * ROUNDING_RATE + 18 * ROUNDOFF
#: What a row's bounds allow for: the first two for its projection, and the others describe its codes in full.
SLACK, ROW_ERROR, _FULL_SLACK, _FULL_ERROR, _NORM, _SCALE, _OFFSET, N_ROW_TERMS = range(8)

_ALL_LANES, _PANELS_AT_ONCE = (1 << LANES) - 1, 62


class Projection(NamedTuple):
    """The axes, and the centres' projections in 8 bits."""

    axes: np.ndarray  # [panel of axes, feature, lane]. The last axis is zeros, and its place takes the length left out.
    shift: float  # Is taken from that length, so that it needs fewer levels.
    panels: np.ndarray  # [panel of centres, word, lane]: their levels. Here it is the rows that carry a bias.
    terms: np.ndarray  # [NORM, SCALE or OFFSET, centre]. The offset is where a sum starts, to undo that bias.
    errors: np.ndarray  # [panel of centres]: how far, at most, encoding moved them.
    #: With SUMS_IN_16_BITS all words form one run, and neither half of a row's levels may exceed this norm.
    run_norm: float


class Scratch(NamedTuple):
    """Each array has one more axis in front, for the thread."""

    staged: np.ndarray  # [row of a block, feature]
    projected: np.ndarray  # [row of a block, axis]
    tile: np.ndarray  # [word of its projection and then NORM and SCALE, row of a block]
    full_words: np.ndarray  # [row of a block, word]
    terms: np.ndarray  # [row of a block, SLACK and so on], float64
    scores: np.ndarray  # [row of a block, centre]: of the projections.
    floats: np.ndarray  # [3, feature or centre]
    lists: np.ndarray  # [2, centre]


@helper
def _project(staged: np.ndarray, d: int, axes: np.ndarray, projected: np.ndarray) -> None:
    axes, in_order = with_width(axes, LANES), on_stack(np.int32, BLOCK)
    store(in_order, 0, lane_numbers(BLOCK))
    for p in range(len(axes)):
        for first in range(0, BLOCK, BATCH):
            members, sums = load_tuple(in_order, first, BATCH), zeros(np.float32, LANES, BATCH)
            for f in range(0, d, 2):
                sums = fma(splat_rows(staged, members, f), load(axes, (p, f, 0)), sums)
                sums = fma(splat_rows(staged, members, f + 1), load(axes, (p, f + 1, 0)), sums)  # Zeros pad an odd d.
            store(projected, (first, p * LANES), sums)


@helper
def _encode_projection(
    projected: np.ndarray, r: int, norm: float, d: int, projection: Projection, tile: np.ndarray, terms: np.ndarray
) -> None:
    """Add the length left out of a row of that squared norm, and write it to the tile. That spoils projected[r]."""
    width, squares, peak = projected.shape[1], zeros(np.float32, LANES), zeros(np.float32, LANES)
    for j in range(0, width, LANES):
        values = load(projected, (r, j))
        squares, peak = fma(values, values, squares), maximum(absolute(values), peak)
    left_out, length = math.sqrt(max(norm - np.float64(total(squares)), 0.0)), math.sqrt(norm)
    shift, last = projection.shift, left_out - projection.shift
    put(projected, (r, width - 1), last)
    # Each coordinate is a float32 sum of d products. The difference of squares is then off by `rate` times the norm.
    coordinate_rate = 1.01 * (d + 8) * ROUNDOFF * math.sqrt(width)
    rate = 2.1 * coordinate_rate + 2 * (d + width) * ROUNDOFF
    error = rate * norm / (max(left_out, math.sqrt(rate) * length) + UNDERFLOW)
    error += (coordinate_rate + CENTER_RATE) * length + 2 * ROUNDOFF * shift + 2 * UNDERFLOW

    half = largest(pair_totals(where(lane_numbers(LANES) == LANES - 1, squares + last * last, squares)))
    peak_of_all = max(np.float64(largest(peak)), abs(last), ROW_LEVELS * math.sqrt(half) / projection.run_norm)
    scale = scale_of_levels(norm + shift * shift, peak_of_all, int64(ROW_LEVELS))
    encoded_norm, rounding, _, _, slack = encode(projected, r, width, scale, int64(ROW_LEVELS), projected, r)
    for w in range(width >> 2):
        store(tile, (w, r), biased(load(projected, (r, w), 1), ROW_LEVELS))
    put(tile, ((width >> 2) + NORM, r), encoded_norm)
    put(tile, ((width >> 2) + SCALE, r), scale)
    put(terms, (r, SLACK), slack)
    put(terms, (r, ROW_ERROR), 1.001 * (error + rounding))


@helper
def _add_word(tile: np.ndarray, first: int, panels: np.ndarray, p: int, w: int, sums: Lanes) -> Lanes:
    rows, centers = splat_each(tile, (w, first), LANES, BATCH), load(panels, (p, w, 0))
    return byte_pairs(rows, centers, sums) if SUMS_IN_16_BITS else byte_dot(rows, centers, sums)


@helper
def _score_projections(tile: np.ndarray, projection: Projection, scores: np.ndarray) -> None:
    tile, panels, terms = with_width(tile, BLOCK), with_width(projection.panels, LANES), projection.terms
    end = panels.shape[1]
    for p in range(len(panels)):
        for first in range(0, BLOCK, BATCH):
            sums = zeros(np.int32, LANES, BATCH) + reinterpret(load(terms, (OFFSET, p * LANES)), np.int32)
            for w in range(0, end, STEP):
                sums = _add_word(tile, first, panels, p, w, sums)
                sums = _add_word(tile, first, panels, p, w + 1, sums)
                sums = _add_word(tile, first, panels, p, w + 2, sums)
                sums = _add_word(tile, first, panels, p, w + 3, sums)
            if SUMS_IN_16_BITS:
                sums = widened(sums, zeros(np.int32, LANES))
            norms = splat_each(tile, (end + NORM, first), LANES, BATCH)
            scales = splat_each(tile, (end + SCALE, first), LANES, BATCH)
            center_norms, center_scales = load(terms, (NORM, p * LANES)), load(terms, (SCALE, p * LANES))
            store(scores, (first, p * LANES), score_of(sums, norms, scales, center_norms, center_scales))


@helper
def _encode_in_full(
    row: Row, frame: np.ndarray, staged: np.ndarray, words: np.ndarray, terms: np.ndarray, r: int
) -> float:
    """Write the row to staged[r], words[r] and terms[r], and give its squared norm."""
    scale = stage_for_levels(row, frame, int64(ROW_LEVELS), staged, r)
    norm, error, levels, _, slack = encode(staged, r, row.length, scale, int64(ROW_LEVELS), words, r)
    put(terms, (r, _FULL_SLACK), slack)
    put(terms, (r, _FULL_ERROR), error)
    put(terms, (r, _NORM), norm)
    put(terms, (r, _SCALE), scale)
    put(terms, (r, _OFFSET), -(CENTER_LEVELS + 1) * levels)
    squares = zeros(np.float32, LANES)
    for j in range(0, row.length, LANES):
        squares = fma(load(staged, (r, j)), load(staged, (r, j)), squares)
    return np.float64(total(squares))


@helper
def _list_guesses(scores: np.ndarray, r: int, k: int, listed: np.ndarray) -> None:
    """List the centre of row r's lowest score in each lane. The panel's number rides in the score's low bits."""
    mask, lowest = int64(1), splat(np.int32(0x7FFFFFFF), LANES)
    while mask * LANES < k:
        mask += mask + 1
    marks = zeros(np.int32, LANES)
    for c in range(0, k, LANES):
        lowest, marks = minimum(reinterpret(load(scores, (r, c)), np.int32) & ~mask | marks, lowest), marks + 1
    store(listed, 0, minimum(((lowest & mask) << 4) + lane_numbers(LANES), k - 1))


@helper
def _list_survivors(
    scores: np.ndarray,
    terms: np.ndarray,
    r: int,
    k: int,
    errors: np.ndarray,
    limit: float,
    highest: np.ndarray,
    listed: np.ndarray,
) -> int:
    """List the centres whose projections may be within the limit of row r, and count them. `highest` is scratch."""
    n_panels, count = ceil_div(k, int64(LANES)), int64(0)
    for p in range(0, n_panels, LANES):
        error = load(errors, p) + at(terms, (r, ROW_ERROR))
        store(highest, p, score_limit(limit * (1 + 3 * CENTER_RATE), at(terms, (r, SLACK)), error, SPREAD))
    for first in range(0, n_panels, _PANELS_AT_ONCE):
        end, is_open = min(n_panels, first + _PANELS_AT_ONCE), int64(0)
        for p in range(first, end):  # A bit for each panel, so that this loop needs no branch and no store.
            is_open += is_open + (bits(load(scores, (r, p * LANES)) > at(highest, p)) != _ALL_LANES)
        while is_open:
            p = end - 1 - lowest_bit(is_open)
            is_open &= is_open - 1
            indices = where(load(scores, (r, p * LANES)) > at(highest, p), k, lane_numbers(LANES) + p * LANES)
            count = extend(listed, count, indices, indices < k)
    return count


@helper
def _bound_listed(
    words: np.ndarray,
    terms: np.ndarray,
    r: int,
    full: Groups,
    lists: np.ndarray,
    count: int,
    is_last: bool,
    out: np.ndarray,
) -> float:
    """Score row r in full against lists[0, :count], and give the least upper bound.

    `out` gets each centre's lower bound if `is_last`, and else its upper bound.
    """
    listed, straight, least = lists[0], full.straight, splat(np.float32(np.inf), LANES)
    store(listed, count, zeros(np.int32, LANES))
    for first in range(0, count, BATCH):
        members, sums = load_tuple(listed, first, BATCH), zeros(np.int32, LANES, BATCH)
        for w in range(0, straight.shape[1], LANES):
            sums = byte_dot(load_rows(straight, members, w), load(words, (r, w)), sums)
        store(lists, (1, first), total_of_each(sums))
    for first in range(0, count, LANES):
        indices, dots = load(listed, first), load(lists, (1, first)) + at(terms, (r, _OFFSET))
        norms, scales = gather(full.terms[NORM], indices), gather(full.terms[SCALE], indices)
        score = score_of(dots, at(terms, (r, _NORM)), at(terms, (r, _SCALE)), norms, scales)
        slack, error = (
            at(terms, (r, _FULL_SLACK)),
            gather(full.statistics[ERROR], indices >> 4) + at(terms, (r, _FULL_ERROR)),
        )
        upper = where(lane_numbers(LANES) < count - first, upper_bound(score, slack, error, SPREAD), np.inf)
        store(out, first, lower_bound(score, slack, error, SPREAD) if is_last else upper)
        least = minimum(upper, least)
    return smallest(least)


@kernel
def label_by_projection(
    pool: np.ndarray,
    rows: Rows,  # in
    centers: np.ndarray,  # in
    feature_weights: np.ndarray,  # in
    frame: np.ndarray,  # in
    projection: Projection,  # in
    full: Groups,  # out: the centres in 8 bits, in their own order, with `straight`, and one panel to a group.
    scratch: Scratch,
    labels: np.ndarray,  # out [row]
    not_finite: np.ndarray,  # out [1]: is set if a row has no finite distance.
    first_block: int,
    end_block: int,
) -> None:
    """Label a range of blocks. The range that starts at 0 goes first."""
    worker = parallel_region(pool)
    thread, k = worker[THREAD], len(centers)
    staged, projected, tile = scratch.staged[thread], scratch.projected[thread], scratch.tile[thread]
    full_words, terms, scores = scratch.full_words[thread], scratch.terms[thread], scratch.scores[thread]
    floats, lists = scratch.floats[thread], scratch.lists[thread]
    for g in tasks(worker, len(full.panels) * (first_block == 0)):
        pack_group(full, g, centers, centers, rows.d, frame, floats)

    norms, listed, bounds = on_stack(np.float64, BLOCK), lists[0], floats[2]
    for task in tasks(worker, end_block - first_block):
        start = (first_block + task) * BLOCK
        size = min(rows.n - start, BLOCK)
        for r in range(size):
            put(norms, r, _encode_in_full(locate(rows, start + r), frame, staged, full_words, terms, r))
        _project(staged, rows.d, projection.axes, projected)
        for r in range(size):
            _encode_projection(projected, r, at(norms, r), rows.d, projection, tile, terms)
        _score_projections(tile, projection, scores)
        for r in range(size):
            _list_guesses(scores, r, k, listed)
            limit, count, label = np.inf, int64(LANES), int64(0)
            for step in range(2):
                if step:
                    count = _list_survivors(scores, terms, r, k, projection.errors, limit, bounds, listed)
                least, n_close = _bound_listed(full_words, terms, r, full, lists, count, step > 0, bounds), int64(0)
                limit = least if least < limit else limit
                for first in range(0, count, LANES):
                    is_close = where(load(bounds, first) > limit, count, lane_numbers(LANES) + first) < count
                    n_close = extend(listed, n_close, load(listed, first), is_close)
                label = int64(at(listed, 0))
                if step == 0 or n_close > 1 or limit == np.inf:
                    label, distance, _, finite = recheck(
                        locate(rows, start + r), listed, n_close, centers, feature_weights, frame, full.values, floats
                    )
                    limit = distance if distance < limit else limit
                    if step and not finite:
                        put(not_finite, 0, 1)
            put(labels, start + r, label)
