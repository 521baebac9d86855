"""The second stage of labelling sparse rows: choose among a row's candidates in float64."""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.rows import EXACT_LANES
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, lowest_bit, smallest
from fastkm.kernels.simd.memory import at, load, on_stack, put, store
from fastkm.kernels.simd.vector import LANES, Lanes, lane_numbers, where, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

from .panel import WIDTH
from .rows import Centers, SparseRows, exact_distance, expanded_distance, expansion_error, row_factor
from .scan import Candidates

_ROWS_PER_TASK = 32


class ShortCenters(NamedTuple):
    """Centres with few nonzero values, in groups of LANES. A centre's values are listed by lane, in ascending order."""

    columns: np.ndarray  # [group, column % EXACT_LANES, place in the list, centre], as floats. Unused places hold -1.
    values: np.ndarray
    squares: np.ndarray  # Feature weight * value * value.
    lengths: np.ndarray  # [group, column % EXACT_LANES]: of the longest list.


@helper
def _nearest_candidate(rows: SparseRows, i: int, centers: Centers, lanes: int, panels: int) -> int:
    """The first pass bounds the distances by their expanded form. If several may be least, the second measures them."""
    k, best = len(centers.values), int64(-1)
    upper = lowest = second_lowest = least = np.inf
    for is_second_pass in range(2):
        for first in range(0, k, WIDTH):
            pending = lanes & (1 << WIDTH) - 1 if panels >> (first // WIDTH & 31) & 1 else 0
            while pending and first + lowest_bit(pending) < k:
                c = first + lowest_bit(pending)
                pending &= pending - 1
                distance = expanded_distance(rows, i, centers, c)
                error = expansion_error(rows, i, centers, at(centers.squares, c))
                lower = distance - error if distance - error < np.inf else -np.inf
                if not is_second_pass:
                    best = c if lower < lowest else best
                    upper = distance + error if distance + error < upper else upper
                    lowest, second_lowest = min(lowest, lower), min(second_lowest, max(lowest, lower))
                elif lower <= upper:
                    distance = exact_distance(rows, i, centers, c)
                    if distance < least or best < 0:
                        least, best = distance, c
        if is_second_pass or second_lowest > upper:
            break
        best = -1
    return best


@kernel
def recheck_rows(
    pool: np.ndarray,
    rows: SparseRows,  # in
    centers: Centers,  # in
    candidates: Candidates,  # in [row]
    indices: np.ndarray,  # in: the rows to label
    labels: np.ndarray,  # out [row]
) -> None:
    """Label rows with their nearest candidate, the lowest index on a tie."""
    worker = parallel_region(pool)
    for task in tasks(worker, ceil_div(len(indices), _ROWS_PER_TASK)):
        for place in range(task * _ROWS_PER_TASK, min(len(indices), (task + 1) * _ROWS_PER_TASK)):
            i = at(indices, place)
            put(labels, i, _nearest_candidate(rows, i, centers, at(candidates.lanes, i), at(candidates.panels, i)))


@helper
def _exact_distances(rows: SparseRows, i: int, weights: np.ndarray, short: ShortCenters, group: int) -> Lanes:
    """`exact_distance` to a group of centres at once: the same additions in the same order, and some of 0."""
    sums, summed_to = on_stack(np.float64, EXACT_LANES, LANES), on_stack(np.float64, EXACT_LANES)
    for lane in range(EXACT_LANES):
        store(sums, (lane, 0), zeros(np.float64, LANES))
        put(summed_to, lane, -1.0)
    for e in range(at(rows.starts, i), at(rows.starts, i + 1)):
        j = at(rows.columns, e)
        lane = j & (EXACT_LANES - 1)
        partial, center = load(sums, (lane, 0)), zeros(np.float64, LANES)
        for place in range(at(short.lengths, (group, lane))):
            index = group, lane, place, 0
            columns = load(short.columns, index)
            partial += where((columns > at(summed_to, lane)) & (columns < j), load(short.squares, index), 0.0)
            center += where(columns == j, load(short.values, index), 0.0)
        difference = center - at(rows.values, e) * row_factor(rows, i)
        store(sums, (lane, 0), partial + difference * at(weights, j) * difference)
        put(summed_to, lane, j)
    for lane in range(EXACT_LANES):
        partial = load(sums, (lane, 0))
        for place in range(at(short.lengths, (group, lane))):
            index = group, lane, place, 0
            partial += where(load(short.columns, index) > at(summed_to, lane), load(short.squares, index), 0.0)
        store(sums, (lane, 0), partial)
    even = (load(sums, (0, 0)) + load(sums, (4, 0))) + (load(sums, (2, 0)) + load(sums, (6, 0)))
    return even + ((load(sums, (1, 0)) + load(sums, (5, 0))) + (load(sums, (3, 0)) + load(sums, (7, 0))))


@kernel
def recheck_short_centers(
    pool: np.ndarray,
    rows: SparseRows,  # in
    centers: Centers,  # in
    short: ShortCenters,  # in: the same centres
    candidates: Candidates,  # in [row]
    indices: np.ndarray,  # in: the rows to label
    labels: np.ndarray,  # out [row]
) -> None:
    """`recheck_rows` for centres that are short rows themselves, as seeds are. Most rows are tied between them all."""
    worker = parallel_region(pool)
    k = len(centers.values)
    for task in tasks(worker, ceil_div(len(indices), _ROWS_PER_TASK)):
        for place in range(task * _ROWS_PER_TASK, min(len(indices), (task + 1) * _ROWS_PER_TASK)):
            i, least, best = at(indices, place), np.inf, int64(0)
            for first in range(0, k, LANES):
                lanes = at(candidates.lanes, i) >> first % WIDTH & (1 << LANES) - 1
                if lanes and at(candidates.panels, i) >> (first // WIDTH & 31) & 1:
                    distances = _exact_distances(rows, i, centers.weights, short, first // LANES)
                    distances = where((lane_numbers(LANES) < k - first) & (distances < least), distances, least)
                    if bits(distances < least):
                        least = smallest(distances)
                        best = first + lowest_bit(bits(distances == least))
            put(labels, i, best)
