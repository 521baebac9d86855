"""Sparse rows against all centres, a panel of centres at a time.

A panel holds WIDTH centres column by column, so each stored value costs one wide multiply and add.
It is small enough to stay in the cache while all rows pass, and its memory serves every panel in turn.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF
from fastkm.kernels.dense.rows import EXACT_LANES
from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import bits, count_bits, lowest_bit, smallest
from fastkm.kernels.simd.memory import address_of, at, load, on_stack, prefetch, store
from fastkm.kernels.simd.vector import LANES, Lanes, convert, lane_numbers, minimum, sqrt, where, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

from .rows import BLOCK, CANCELLATION, WORD_COLUMNS, Centers, SparseRows, exact_distance, expanded_distance

WIDTH = 32

# Stored values between asking for a column of the panel and using it.
_AHEAD = 32
_DOUBLE_ROUNDOFF = 2.0**-53
# More than underflow can take from one product of float32 factors up to 1, and from a float64 distance.
_SINGLE_UNDERFLOW, _DOUBLE_UNDERFLOW = 1e-37, 1e-300


class Contest(NamedTuple):
    """For each row, the centres so far that may be its nearest. Its label is one of them."""

    upper: np.ndarray  # Bounds on the least squared distance, less the row's squared norm.
    lower: np.ndarray
    counts: np.ndarray
    lanes: np.ndarray  # A bit for each lane that has a candidate,
    panels: np.ndarray  # and for each panel that has, modulo 64.


@helper
def _prefetch_column(panel: np.ndarray, j: int, first: int) -> None:
    prefetch(address_of(panel, (j, first)))
    prefetch(address_of(panel, (j, first + LANES)))


@helper
def dot_products(rows: SparseRows, i: int, factor: float, panel: np.ndarray, first: int) -> Lanes:
    """Stored row i times `factor`, against WIDTH lanes of panel[column, lane]. Every CPU rounds it alike."""
    even = odd = zeros(panel, WIDTH)
    start, end = at(rows.starts, i), at(rows.starts, i + 1)
    for e in range(start, end - 1, 2):
        if e + _AHEAD + 1 < len(rows.columns):
            _prefetch_column(panel, at(rows.columns, e + _AHEAD), first)
            _prefetch_column(panel, at(rows.columns, e + _AHEAD + 1), first)
        even += load(panel, (at(rows.columns, e), first), WIDTH) * (at(rows.values, e) * factor)
        odd += load(panel, (at(rows.columns, e + 1), first), WIDTH) * (at(rows.values, e + 1) * factor)
    if (end - start) & 1:
        even += load(panel, (at(rows.columns, end - 1), first), WIDTH) * (at(rows.values, end - 1) * factor)
    return convert(even + odd, np.float64)


@subroutine
def _fill(panel: np.ndarray, centers: Centers, p: int, word: int, zoom: float) -> None:
    """One word's columns of panel p: the centres times the feature weights and `zoom`."""
    staged = on_stack(panel, EXACT_LANES)
    start = word * WORD_COLUMNS
    size = min(WIDTH, len(centers.values) - p * WIDTH)
    for c in range(p * WIDTH, p * WIDTH + size):
        pending = at(centers.occupied, (c, word))
        while pending:
            prefetch(address_of(centers.values, (c, start + lowest_bit(pending) * EXACT_LANES)))
            pending &= pending - 1
    for j in range(start, min(start + WORD_COLUMNS, len(panel))):
        store(panel, (j, 0), zeros(panel, WIDTH))
    for lane in range(size):
        c = p * WIDTH + lane
        pending = at(centers.occupied, (c, word))
        while pending:
            j = start + lowest_bit(pending) * EXACT_LANES
            pending &= pending - 1
            values = load(centers.values, (c, j), EXACT_LANES) * load(centers.weights, j, EXACT_LANES)
            store(staged, 0, convert(values * zoom, panel))
            for step in range(EXACT_LANES):
                store(panel, (j + step, lane), load(staged, step, 1))


@subroutine
def _decide(rows: SparseRows, i: int, centers: Centers, lanes: int, panels: int) -> int:
    """The nearest of a row's candidates: by the expanded form where that is sure, else by the exact distance."""
    k, width = centers.values.shape
    rate = 4 * (width + 16) * _DOUBLE_ROUNDOFF
    limit, best_distance, best, n_close = np.inf, np.inf, int64(0), 0
    for sweep in range(3):  # Find the limit; count the centres within it; measure those.
        for p in range(ceil_div(k, WIDTH)):
            pending = lanes if panels >> (p & 63) & 1 else 0
            while pending and p * WIDTH + lowest_bit(pending) < k:
                c = p * WIDTH + lowest_bit(pending)
                pending &= pending - 1
                distance = expanded_distance(rows, i, centers, c)
                error = rate * (rows.squares[i] + centers.squares[c]) + _DOUBLE_UNDERFLOW
                if sweep == 0:
                    limit = distance + error if distance + error < limit else limit
                elif not distance - error > limit:
                    n_close += 1
                    distance = exact_distance(rows, i, centers, c) if sweep == 2 else np.inf
                    if distance < best_distance or n_close == 1:
                        best_distance, best = distance, c
        if n_close == 1:
            break
    return best


@kernel
def label_rows(
    pool: np.ndarray,
    rows: SparseRows,
    centers: Centers,
    row_reach: float,
    center_reach: float,
    panel: np.ndarray,
    contest: Contest,
    labels: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """Label a range of blocks. No value of a row, or of a weighted centre, may exceed its reach.

    The panel is float32, and `centers.squares` is padded to a multiple of WIDTH.
    """
    worker = parallel_region(pool)
    k, width = centers.values.shape
    n_panels, reach = ceil_div(k, WIDTH), row_reach * center_reach
    exact_rate = 4 * (width + 16) * _DOUBLE_ROUNDOFF
    for p in range(n_panels):
        for word in tasks(worker, centers.occupied.shape[1]):
            _fill(panel, centers, p, word, 1 / center_reach)
        for task in tasks(worker, end_block - first_block):
            squares, is_center = load(centers.squares, p * WIDTH, WIDTH), lane_numbers(WIDTH) < k - p * WIDTH
            lengths = sqrt(squares)
            for i in range((first_block + task) * BLOCK, min(len(labels), (first_block + task + 1) * BLOCK)):
                if p == 0:
                    contest.upper[i] = contest.lower[i] = np.inf
                    contest.counts[i] = contest.lanes[i] = contest.panels[i] = 0
                scores = squares - dot_products(rows, i, rows.factors[i] / row_reach, panel, int64(0)) * (2 * reach)
                count = rows.starts[i + 1] - rows.starts[i]
                rate = (count + 8) * ROUNDOFF / max(1 - (count + 8) * ROUNDOFF, 0.0)
                floor = exact_rate * rows.squares[i] + 8 * count * _SINGLE_UNDERFLOW * reach + _DOUBLE_UNDERFLOW
                errors = lengths * (2 * rate * math.sqrt(rows.squares[i])) + squares * exact_rate + floor
                # A bound that is NaN rules out no centre.
                upper = smallest(where(is_center, minimum(scores + errors, contest.upper[i]), np.inf))
                lowers = where(is_center, scores - errors, np.inf)
                lanes = bits(is_center) & ~bits(lowers > upper)
                if lanes:
                    if contest.lower[i] > upper:
                        contest.counts[i] = contest.lanes[i] = contest.panels[i] = 0
                    contest.upper[i] = upper
                    contest.lower[i] = min(contest.lower[i], smallest(where(lowers == lowers, lowers, -np.inf)))
                    contest.counts[i] += count_bits(lanes)
                    contest.lanes[i] |= lanes
                    contest.panels[i] |= 1 << (p & 63)
                    labels[i] = p * WIDTH + lowest_bit(lanes)
                if p == n_panels - 1 and contest.counts[i] > 1:
                    labels[i] = _decide(rows, i, centers, contest.lanes[i], contest.panels[i])


@kernel
def all_distances(
    pool: np.ndarray,
    rows: SparseRows,
    centers: Centers,
    panel: np.ndarray,
    root: bool,
    scale: float,
    out: np.ndarray,
    first_block: int,
    end_block: int,
) -> None:
    """out[i, c] = scale * the squared distance, or its root, for a range of blocks. The panel is float64."""
    worker = parallel_region(pool)
    n, k = out.shape
    distances = on_stack(np.float64, WIDTH)
    for p in range(ceil_div(k, WIDTH)):
        for word in tasks(worker, centers.occupied.shape[1]):
            _fill(panel, centers, p, word, 1.0)
        for task in tasks(worker, end_block - first_block):
            size = min(WIDTH, k - p * WIDTH)
            for i in range((first_block + task) * BLOCK, min(n, (first_block + task + 1) * BLOCK)):
                both = load(centers.squares, p * WIDTH, WIDTH) + rows.squares[i]
                squares = both - dot_products(rows, i, rows.factors[i], panel, int64(0)) * 2.0
                store(distances, 0, squares)
                unsure = ~bits(squares > both * CANCELLATION) & ((1 << size) - 1)
                while unsure:
                    distances[lowest_bit(unsure)] = exact_distance(rows, i, centers, p * WIDTH + lowest_bit(unsure))
                    unsure &= unsure - 1
                squares = load(distances, 0, WIDTH)
                store(distances, 0, (sqrt(squares) if root else squares) * scale)
                for lane in range(size):
                    out[i, p * WIDTH + lane] = at(distances, lane)
