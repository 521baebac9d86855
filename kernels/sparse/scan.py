"""Sparse rows against all centres, a panel of centres at a time.

A panel holds WIDTH centres column by column, so each stored value costs one wide multiply and add.
It is small enough to stay in the cache while all rows pass, and its memory serves every panel in turn.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.frame import ROUNDOFF
from fastkm.kernels.runtime.jit import int64, kernel, subroutine
from fastkm.kernels.simd.across import bits, count_bits, lowest_bit, smallest
from fastkm.kernels.simd.memory import load
from fastkm.kernels.simd.vector import convert, lane_numbers, minimum, sqrt, where
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

from .panel import WIDTH, dot_products, fill_panel
from .rows import BLOCK, Centers, SparseRows, exact_distance, expanded_distance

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
            fill_panel(panel, centers, p * WIDTH, word, 1 / center_reach)
        for task in tasks(worker, end_block - first_block):
            squares, is_center = load(centers.squares, p * WIDTH, WIDTH), lane_numbers(WIDTH) < k - p * WIDTH
            lengths = sqrt(squares)
            for i in range((first_block + task) * BLOCK, min(len(labels), (first_block + task + 1) * BLOCK)):
                if p == 0:
                    contest.upper[i] = contest.lower[i] = np.inf
                    contest.counts[i] = contest.lanes[i] = contest.panels[i] = 0
                dots = dot_products(rows, i, rows.factors[i] / row_reach, panel, int64(0), WIDTH)
                scores = squares - convert(dots, np.float64) * (2 * reach)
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
