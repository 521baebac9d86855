"""The m nearest centres of each row, from centres that were encoded beforehand.

A row's *cost* at a centre is the exact squared distance plus the centre's price, which is 0 unless one is given.
Its *score* is |c|^2 + price - 2 x.c in the frame, from integer codes. Scores order the centres as costs do, but for
an error of at most the row's *rate* times the centre's *length*. A block of rows goes through five stages:

1. Encode the rows.
2. Score them against every centre.
3. For each row, find a limit that m scores are certain to be within, and list the centres that may be within it.
4. Measure the exact costs of those candidates.
5. Sort them.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.distance import weighted_squares
from fastkm.kernels.dense.frame import GAIN, ORIGIN, ROUNDOFF, UNDERFLOW
from fastkm.kernels.dense.rows import EXACT_LANES, Row, Rows, locate, locate_center, read, unswitched
from fastkm.kernels.dense.sorting import write_least
from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import bits, largest, smallest, total
from fastkm.kernels.simd.dots import SUMS_IN_16_BITS
from fastkm.kernels.simd.lists import append, extend
from fastkm.kernels.simd.memory import at, gather, load, load_tuple, on_stack, put, store
from fastkm.kernels.simd.vector import BATCH, LANES, Lanes, fma, lane_numbers, minimum, splat, where, zeros
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .codes import CENTER_LEVELS, FINE_LEVELS, ROW_LEVELS, biased, encode, stage_for_levels
from .groups import NORM, SCALE, STEP
from .row_codes import encode_staged
from .runs import CENTER_RUN_NORM, ROW_RUN_NORM, scale_for_runs
from .scores import panel_scores

MAX_ROWS = 64
#: Beside NORM and SCALE, the terms of a centre.
LENGTH, ERROR = 2, 3
#: What a search counts.
NOT_FINITE, MEASURED = range(2)

# Beyond this, a price in the frame could overflow float32, so its centre is always measured.
_MOST_PRICE = 2.0**100
# Of 2 |x| |c|, and of a score itself: more than all float32 roundings of the coordinates, the score and its bounds.
_ROUNDING = 32 * ROUNDOFF
# Of |x|^2: more than the rounding of the exact distance, which can tie or swap two centres.
_EXACT_ROUNDING = 2.0**-32
_MEASURED_AT_ONCE = 4
# From this many features on, measuring a few candidates more costs more than ruling them out.
_SHORTENING_PAYS = 3 * LANES
# `panel_scores` looks past the end of its list of rows.
_LISTED = MAX_ROWS + 2 * LANES


class EncodedCenters(NamedTuple):
    panels: np.ndarray  # [panel, word, lane]: LANES centres, transposed.
    terms: np.ndarray  # [NORM (with the price), SCALE, LENGTH or ERROR, centre]. A NaN NORM keeps the padding out.
    frame: np.ndarray
    centers: np.ndarray  # [centre, feature]: float64, for the exact distance.
    weights: np.ndarray  # [feature]
    prices: np.ndarray  # [centre]: none is negative.
    in_bytes: bool  # Whether levels have 8 bits, not 16.
    relative_error: (
        float  # A centre's LENGTH is at least its norm, and encoding moved it by at most this share of that.
    )


@helper
def _rate(norm: float, error: float, relative_error: float) -> float:
    """For a row that encoding moved by `error`: x.c changes by at most error |c| + |x| (the centre's error)."""
    return 2.001 * (error + (relative_error + _ROUNDING) * (math.sqrt(norm) + error))


@kernel
def encode_centers(
    pool: np.ndarray,
    encoded: EncodedCenters,  # out: the panels and the terms, which start as zeros. LENGTH is just the norm.
    d: int,
    price_gain: float,  # Turns a price into the frame's units.
    all_scratch: np.ndarray,  # [thread, 2, feature]: zeros.
) -> None:
    worker = parallel_region(pool)
    scratch, centers, frame, terms = all_scratch[worker[THREAD]], encoded.centers, encoded.frame, encoded.terms
    n_levels, n_words = int64(CENTER_LEVELS if encoded.in_bytes else FINE_LEVELS), encoded.panels.shape[1]
    for p in tasks(worker, len(encoded.panels)):
        store(terms, (NORM, p * LANES), splat(np.float32(np.nan), LANES))
        for c in range(p * LANES, min((p + 1) * LANES, len(centers))):
            scale = stage_for_levels(locate_center(centers, c, d), frame, n_levels, scratch, int64(0))
            if SUMS_IN_16_BITS and encoded.in_bytes:
                scale = scale_for_runs(scratch, int64(0), d, scale, CENTER_RUN_NORM)
            _, error, _, _, _ = encode(scratch, int64(0), d, scale, n_levels, scratch, int64(1))
            for w in range(0, n_words * encoded.in_bytes, STEP):
                store(scratch, (1, w), biased(load(scratch, (1, w), STEP), n_levels))
            for w in range(n_words):
                store(encoded.panels, (p, w, c - p * LANES), load(scratch, (1, w), 1))
            squares = zeros(np.float64, LANES)
            for j in range(0, d, LANES):
                values = (load(centers, (c, j)) - load(frame, (ORIGIN, j))) * load(frame, (GAIN, j))
                squares = fma(values, values, squares)
            norm, price = total(squares), at(encoded.prices, c) * price_gain
            can_score = error < np.inf and price < _MOST_PRICE
            put(terms, (NORM, c), norm + price if can_score else 0.0)
            put(terms, (SCALE, c), -2 * scale)
            put(terms, (LENGTH, c), math.sqrt(norm) + UNDERFLOW if can_score else np.inf)
            put(terms, (ERROR, c), error if can_score else 0.0)


@helper
def _encode_row(row: Row, encoded: EncodedCenters, words: np.ndarray, r: int) -> tuple[float, float]:
    """Write the row to words[r], by way of the last row of `words`. Gives its rate and its squared norm."""
    staged, n_words, in_bytes = len(words) - 1, encoded.panels.shape[1], encoded.in_bytes
    scale = stage_for_levels(row, encoded.frame, int64(ROW_LEVELS if in_bytes else FINE_LEVELS), words, staged)
    if SUMS_IN_16_BITS and in_bytes:
        scale = scale_for_runs(words, staged, row.length, scale, ROW_RUN_NORM)
    error, _, _ = encode_staged(words, staged, row.length, scale, in_bytes, words, r, n_words)
    norm = np.float64(at(words, (r, n_words + NORM)))
    put(words, (r, n_words + NORM), 0.0)  # The same for every centre, so it would only cost precision.
    return _rate(norm, error, encoded.relative_error), norm


@subroutine
def _score_block(
    words: np.ndarray, size: int, encoded: EncodedCenters, first: int, end: int, scores: np.ndarray
) -> None:
    """scores[r, c - first], for the rows words[:size] and the centres from `first` to `end`."""
    listed, panels, terms = on_stack(np.int32, _LISTED), encoded.panels, encoded.terms
    for r in range(0, size + LANES + 1, LANES):
        store(listed, r, minimum(lane_numbers(LANES) + r, size - 1))
    for c in range(first, end, LANES):
        for r in range(0, size, BATCH):
            store(scores, (r, c - first), panel_scores(words, listed, r, panels, terms, c // LANES, encoded.in_bytes))


@helper
def _ranked(values: Lanes, rank: int) -> float:
    """The value that is `rank`th from the lowest, counting from 1."""
    if rank == 1:
        return smallest(values)
    stored, n_below = on_stack(np.float32, LANES), zeros(np.int32, LANES)
    store(stored, 0, values)
    for lane in range(LANES):
        n_below = where(values > at(stored, lane), n_below + 1, n_below)
    return largest(where(n_below < rank, values, -np.inf))


@helper
def _score_limit(scores: np.ndarray, r: int, terms: np.ndarray, first: int, end: int, rate: float, m: int) -> float:
    """A score that m centres are certain to be within.

    The centres are dealt into 2 m or more sets, one to a lane. The m-th lowest of the sets' minima is such a score.
    """
    n_vectors, limit = ceil_div(2 * m, int64(LANES)), np.float32(-np.inf)
    for vector in range(n_vectors):
        minima, c = splat(np.float32(np.inf), LANES), first + vector * LANES
        while c < end:
            minima = minimum(fma(load(terms, (LENGTH, c)), rate, load(scores, (r, c - first))), minima)
            c += n_vectors * LANES
        limit = max(limit, _ranked(minima, ceil_div(m, n_vectors)))
    return np.float64(limit)


@helper
def _widened(limit: float, norm: float) -> float:
    """A centre's NORM is at most its score plus 2 |x| |c|, so the rate and a share of the limit cover its rounding."""
    return limit + _ROUNDING * abs(limit) + _EXACT_ROUNDING * norm + UNDERFLOW * UNDERFLOW


@helper
def _list_within(
    scores: np.ndarray,
    r: int,
    terms: np.ndarray,
    first: int,
    end: int,
    rate: float,
    limit: float,
    m: int,
    out: np.ndarray,
) -> int:
    """Write to `out` the centres whose scores may be within the limit, in ascending order. Gives their number."""
    count = int64(0)
    for c in range(first, end, LANES):
        may_be_within = fma(load(terms, (LENGTH, c)), -rate, load(scores, (r, c - first))) <= limit
        # With few candidates among many centres, the branch is predictable and spares most of the work.
        if end - first < 8 * LANES * m or bits(may_be_within):
            count = append(out, count, c, may_be_within)
    return count


@helper
def _shorten(
    scores: np.ndarray, terms: np.ndarray, first: int, rate: float, norm: float, m: int, listed: np.ndarray, count: int
) -> int:
    """Shorten a list of at most LANES candidates by the tightest limit: the m-th lowest of their own upper bounds."""
    is_listed = lane_numbers(LANES) < count
    candidates = where(is_listed, load(listed, 0), first)
    lengths, own_scores = gather(terms[LENGTH], candidates), gather(scores, candidates - first)
    limit = _widened(np.float64(_ranked(where(is_listed, fma(lengths, rate, own_scores), np.inf), m)), norm)
    return extend(listed, int64(0), candidates, is_listed & (fma(lengths, -rate, own_scores) <= limit))


@helper
def _cost(sums: Lanes, price: float) -> float:
    """A difference that overflows in a column of weight 0 makes NaN, which could not be sorted."""
    cost = total(sums) + price
    return cost if cost < np.inf else np.inf


@unswitched
def _measure(
    row: Row,
    centers: np.ndarray,
    weights: np.ndarray,
    prices: np.ndarray,
    candidates: np.ndarray,
    count: int,
    costs: np.ndarray,
) -> None:
    """The costs of candidates[:count]. Each sum is in the order of `squared_distance`, so it has the same bits."""
    store(candidates, count, splat(at(candidates, 0), _MEASURED_AT_ONCE))
    for place in range(0, count, _MEASURED_AT_ONCE):
        a, b, c, e = load_tuple(candidates, place, _MEASURED_AT_ONCE)
        sum_a = sum_b = sum_c = sum_e = zeros(np.float64, EXACT_LANES)
        for j in range(0, row.length, EXACT_LANES):
            x = read(row, j, EXACT_LANES)
            sum_a += weighted_squares(x, centers, a, weights, j)
            sum_b += weighted_squares(x, centers, b, weights, j)
            sum_c += weighted_squares(x, centers, c, weights, j)
            sum_e += weighted_squares(x, centers, e, weights, j)
        put(costs, place, _cost(sum_a, at(prices, a)))
        put(costs, place + 1, _cost(sum_b, at(prices, b)))
        put(costs, place + 2, _cost(sum_c, at(prices, c)))
        put(costs, place + 3, _cost(sum_e, at(prices, e)))


@kernel
def find_nearest(
    pool: np.ndarray,
    rows: Rows,  # in
    encoded: EncodedCenters,  # in
    needs_costs: bool,  # If not, a row with a single candidate is not measured, and its cost is left unset.
    all_words: np.ndarray,  # scratch [thread, block's rows + 1, feature + terms]
    all_scores: np.ndarray,  # scratch [thread, block's rows, part's centres + LANES]
    all_candidates: np.ndarray,  # scratch [thread, part's centres + LANES]
    all_costs: np.ndarray,  # scratch [thread, part's centres + LANES]
    labels: np.ndarray,  # out [row, part, m]
    costs: np.ndarray,  # out [row, part, m]
    counts: np.ndarray,  # out [NOT_FINITE (set if a row may hold NaN or infinity) or MEASURED, thread]
    first_task: int,
    end_task: int,
) -> None:
    """The m centres of least cost, lowest index first on a tie, in each of some equal parts of the centres.

    A task is a block of rows and a part. Several parts let threads share the work on a few rows.
    """
    worker = parallel_region(pool)
    thread, panels, terms = worker[THREAD], encoded.panels, encoded.terms
    words, scores, candidates, measured = (
        all_words[thread],
        all_scores[thread],
        all_candidates[thread],
        all_costs[thread],
    )
    rates, norms = on_stack(np.float64, MAX_ROWS), on_stack(np.float64, MAX_ROWS)
    _, n_parts, m = labels.shape
    n_blocks = ceil_div(rows.n, len(scores))
    for task in tasks(worker, end_task - first_task):
        part, start = (first_task + task) // n_blocks, (first_task + task) % n_blocks * len(scores)
        size = min(len(scores), rows.n - start)
        first, end = len(panels) * part // n_parts * LANES, len(panels) * (part + 1) // n_parts * LANES
        for r in range(size):
            rate, norm = _encode_row(locate(rows, start + r), encoded, words, r)
            put(rates, r, rate)
            put(norms, r, norm)
        _score_block(words, size, encoded, first, end, scores)
        n_measured = int64(0)
        for r in range(size):
            i, rate, norm = start + r, at(rates, r), at(norms, r)
            limit = _widened(_score_limit(scores, r, terms, first, end, rate, m), norm)
            count = _list_within(scores, r, terms, first, end, rate, limit, m, candidates)
            if 1 < m < count <= LANES and rows.d >= _SHORTENING_PAYS:
                count = _shorten(scores[r], terms, first, rate, norm, m, candidates, count)
            if rate == np.inf:
                put(counts, (NOT_FINITE, thread), 1)
            if count == 1 and not needs_costs:
                put(labels, (i, part, 0), at(candidates, 0))
            else:
                _measure(locate(rows, i), encoded.centers, encoded.weights, encoded.prices, candidates, count, measured)
                write_least(measured, candidates, count, labels[i, part], costs[i, part])
                n_measured += count
        counts[MEASURED, thread] += n_measured
