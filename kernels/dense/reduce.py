"""Centroid reduction: running totals for each cluster, updated from the rows that moved.

Sums are pairs of float64, a value and its rounding error. A row that leaves therefore takes out
what it brought, no error builds up, and the order of the rows all but ceases to matter.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from fastkm.kernels.runtime.jit import helper, int64, kernel, subroutine
from fastkm.kernels.simd.across import bits, count_bits, total
from fastkm.kernels.simd.lists import append
from fastkm.kernels.simd.memory import address_of, at, gather, load, on_stack, prefetch, put, store
from fastkm.kernels.simd.vector import LANES, Lanes, convert, fma, lane_numbers, product_error, splat, where, zeros
from fastkm.kernels.threads.parallel import SIZE, ceil_div, parallel_region, tasks

from .distance import weighted_squares
from .moves import KEY_SHIFT, MOST_ROWS, MOVE_SLOTS, ROW_MASK, ROW_SLOTS, bin_shift, sort_moves
from .rows import AHEAD_BYTES, EXACT_LANES, Rows, locate, read, rows_ahead, unswitched

VALUE, CARRY = range(2)
# A cluster's statistics. COUNT and ARRIVED are in rows of positive weight. GROSS is all that was
# ever added to RSS, which says how many of its digits are still good.
WEIGHT, WEIGHT_CARRY, COUNT, RSS, GROSS, ARRIVED, TOUCHED, N_STATISTICS = 0, 1, 2, 3, 4, 5, 6, 8

SHIFTS = 4

_MOST_SLABS = 64
# Slabs stay small beside X, and merging them stays cheap beside filling them.
_SLAB_ROWS_PER_CLUSTER = 256
_LEAST_SLAB_ROWS, _LEAST_SLAB_CELLS = 4096, 1 << 19
_MOST_CANCELLATION = 1e3
_CLUSTERS_PER_TASK = 8
_SYNC_ROWS = 1 << 14
# A batch's rows are read twice, so they should stay in the cache. A run's rows are read side by side.
_BATCH_CELLS, _LEAST_BATCH_ROWS = 1 << 16, 128
_RUN_CELLS, _LEAST_RUN, _MOST_RUN = 1024, 8, 32
# Longer rows are each a stream that the CPU follows by itself.
_SHORT_ROW = 32
_MOVE_SLOTS = MOVE_SLOTS + _MOST_RUN

# What a row adds to the statistics as it leaves or arrives, in a count and in a recount; and each unit of its RSS.
_TALLIES, _RATES = np.zeros((2, 2, N_STATISTICS)), np.zeros((2, N_STATISTICS))
_TALLIES[:, :, TOUCHED], _TALLIES[:, :, COUNT], _TALLIES[0, 1, ARRIVED] = 1, (-1, 1), 1
_RATES[:, RSS], _RATES[1, GROSS] = (-1, 1), 1


class RunningTotals(NamedTuple):
    """Slab 0 holds the totals. Each other slab collects the changes in one fixed range of rows.

    The anchors and the sums of slab 0 need not be set at the start.
    """

    sums: np.ndarray  # [slab, cluster, VALUE or CARRY, feature]
    statistics: np.ndarray  # [slab, cluster, statistic]
    anchors: np.ndarray  # The centres that RSS is measured from.
    counted: np.ndarray  # The cluster that each row is counted in, or -1.
    stale: np.ndarray  # [cluster] and one more: whether it, and whether any, must be counted afresh.


@register_jitable
def slab_count(n: int, d: int, k: int) -> int:
    """It depends on the shape alone, so no sum depends on the number of threads."""
    most = min(_MOST_SLABS, max(n // _LEAST_SLAB_ROWS, n * d // _LEAST_SLAB_CELLS), n // (_SLAB_ROWS_PER_CLUSTER * k))
    return max(1, (most + 1) & -2)  # Two threads get equal shares of an even number.


@helper
def two_sum(value: Lanes, carry: Lanes, term: Lanes) -> tuple[Lanes, Lanes]:
    """Add `term` to value + carry, and lose nothing to rounding (Knuth)."""
    added = value + term
    share = added - value
    return added, carry + ((value - (added - share)) + (term - share))


@unswitched
def _add_rows(
    rows: Rows,
    moves: np.ndarray,
    first: int,
    end: int,
    ahead: int,
    next_row: int,
    sign: float,
    sample_weight: np.ndarray,
    sums: np.ndarray,
    c: int,
    centers: np.ndarray,
    feature_weights: np.ndarray,
) -> float:
    """Add sign * weight * row to cluster c's sum for moves[first:end], and give their RSS."""
    squares, one = zeros(np.float64, EXACT_LANES), sign * sign
    for j in range(0, rows.d, EXACT_LANES):
        value, carry = load(sums, (c, VALUE, j), EXACT_LANES), load(sums, (c, CARRY, j), EXACT_LANES)
        for place in range(first, end):
            i = at(moves, place) & ROW_MASK
            later = next_row + place if next_row else at(moves, place + ahead) & ROW_MASK
            x = read(locate(rows, i, later), j, EXACT_LANES)
            cost = weighted_squares(x, centers, c, feature_weights, j)
            if len(sample_weight):
                weight = at(sample_weight, i)
                x, carry, cost = x * weight, carry + product_error(x, sign * weight), cost * weight
            # two_sum, with half of its additions as exact products: some CPUs have separate units for those.
            added = fma(x, sign, value)
            share = added - value
            lost = fma(x, sign, share * -1.0) + fma(fma(share, -one, added), -one, value)
            value, carry, squares = added, carry + lost, fma(cost, one, squares)
        store(sums, (c, VALUE, j), value)
        store(sums, (c, CARRY, j), carry)
    return total(squares)


@helper
def _add_statistics(statistics: np.ndarray, c: int, weight: float, weight_carry: float, others: Lanes) -> None:
    """Add `weight` with its carry, and plainly every other lane of `others`."""
    statistic = lane_numbers(N_STATISTICS)
    _, carry = two_sum(at(statistics, (c, WEIGHT)), weight_carry, weight)
    terms = where(statistic == WEIGHT, weight, where(statistic == WEIGHT_CARRY, carry, others))
    store(statistics, (c, 0), load(statistics, (c, 0), N_STATISTICS) + terms)


@subroutine
def _enter_moves(
    rows: Rows,
    moves: np.ndarray,
    n_moves: int,
    next_row: int,
    recount: int,
    sample_weight: np.ndarray,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    sums: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Enter sorted moves in one slab, a run of one key at a time."""
    longest, first = min(max(_RUN_CELLS // rows.d, _LEAST_RUN), _MOST_RUN), int64(0)
    store(moves, n_moves, splat(at(moves, max(n_moves - 1, 0)) & ROW_MASK | -1 << KEY_SHIFT, _MOST_RUN))
    while first < n_moves:
        key, end = at(moves, first) >> KEY_SHIFT, first + 1
        while end < first + longest and at(moves, end) >> KEY_SHIFT == key:
            end += 1
        c, side, sign = key >> 1, key & 1, 2.0 * (key & 1) - 1
        ahead = max(end - first, rows_ahead(rows.d))
        cost = _add_rows(
            rows, moves, first, end, ahead, next_row, sign, sample_weight, sums, c, centers, feature_weights
        )
        mass, carry = 0.0 if len(sample_weight) else float(end - first), 0.0
        for place in range(first, end if len(sample_weight) else first):
            mass, carry = two_sum(mass, carry, at(sample_weight, at(moves, place) & ROW_MASK))
        tallies = load(_TALLIES, (recount, side, 0), N_STATISTICS) * float(end - first)
        _add_statistics(
            statistics, c, sign * mass, sign * carry, tallies + load(_RATES, (side, 0), N_STATISTICS) * cost
        )
        first = end


@helper
def _residual(sums: np.ndarray, statistics: np.ndarray, c: int, j: int, center: Lanes) -> Lanes:
    """The weighted sum of (row - center) over cluster c."""
    weight = at(statistics, (c, WEIGHT))
    small = product_error(center, weight) + center * at(statistics, (c, WEIGHT_CARRY))
    value, carry = load(sums, (c, VALUE, j), EXACT_LANES), load(sums, (c, CARRY, j), EXACT_LANES)
    return (value - center * weight) + (carry - small)


@helper
def _clear(sums: np.ndarray, statistics: np.ndarray, slab: int, c: int) -> None:
    for j in range(0, sums.shape[3], EXACT_LANES):
        store(sums, (slab, c, VALUE, j), zeros(np.float64, EXACT_LANES, 2))
    store(statistics, (slab, c, 0), zeros(np.float64, N_STATISTICS))


@helper
def _move_anchor(running: RunningTotals, c: int, centers: np.ndarray, feature_weights: np.ndarray, d: int) -> None:
    """Measure cluster c's RSS from its new centre, which takes only its sums."""
    sums, statistics, anchors, _, _ = running
    change = zeros(np.float64, EXACT_LANES)
    if not at(statistics, (0, c, COUNT)):
        _clear(sums, statistics, int64(0), c)
    for j in range(0, centers.shape[1], EXACT_LANES):
        center = load(centers, (c, j), EXACT_LANES)
        if at(statistics, (0, c, COUNT)) and j < d:
            anchor = load(anchors, (c, j), EXACT_LANES)
            step = center - anchor
            pull = step * at(statistics, (0, c, WEIGHT)) - _residual(sums[0], statistics[0], c, j, anchor) * 2.0
            change += load(feature_weights, j, EXACT_LANES) * step * pull
        store(anchors, (c, j), center)
    statistics[0, c, RSS] += total(change)
    statistics[0, c, GROSS] += max(total(change), 0.0)
    statistics[0, c, ARRIVED] = 0


@helper
def _list_moved(
    labels: np.ndarray, counted: np.ndarray, start: int, end: int, most: int, low: int, high: int, moved: np.ndarray
) -> tuple[int, int]:
    """List the rows from `start` on that left or joined a cluster from low to high. Gives their number and the end.

    An empty range stands for all clusters. The batch ends once `most` rows have moved between any clusters, so it
    ends at the same row for every range, and so does each run.
    """
    count = n_moved = int64(0)
    while start < end and n_moved < most:
        prefetch(address_of(labels, start) + AHEAD_BYTES)
        prefetch(address_of(counted, start) + AHEAD_BYTES)
        new, old = load(labels, start), load(counted, start)
        has_moved = (new != old) & (lane_numbers(LANES) < min(end - start, LANES))
        n_moved += count_bits(bits(has_moved))
        if low < high:
            has_moved = has_moved & (((old >= low) & (old < high)) | ((new >= low) & (new < high)))
        count = append(moved, count, start, has_moved)
        start += LANES
    return count, start


@helper
def _merge_slabs(running: RunningTotals, c: int, d: int) -> None:
    """Add the changes that the other slabs collected for cluster c to slab 0."""
    sums, statistics = running.sums, running.statistics
    for slab in range(1, len(sums)):
        if at(statistics, (slab, c, TOUCHED)):
            for j in range(0, d, EXACT_LANES):
                carry = load(sums, (0, c, CARRY, j), EXACT_LANES) + load(sums, (slab, c, CARRY, j), EXACT_LANES)
                more = load(sums, (slab, c, VALUE, j), EXACT_LANES)
                value, carry = two_sum(load(sums, (0, c, VALUE, j), EXACT_LANES), carry, more)
                store(sums, (0, c, VALUE, j), value)
                store(sums, (0, c, CARRY, j), carry)
            mass, mass_carry = at(statistics, (slab, c, WEIGHT)), at(statistics, (slab, c, WEIGHT_CARRY))
            _add_statistics(statistics[0], c, mass, mass_carry, load(statistics, (slab, c, 0), N_STATISTICS))
            _clear(sums, statistics, slab, c)


@helper
def _reset_if_stale(running: RunningTotals, c: int, may_recount: bool) -> None:
    """Clear an empty cluster, or one whose RSS has lost too many digits, which is then marked for a recount."""
    sums, statistics, _, _, stale = running
    is_empty, arrived = at(statistics, (0, c, COUNT)) == 0, at(statistics, (0, c, ARRIVED))
    is_stale = may_recount and at(statistics, (0, c, GROSS)) > _MOST_CANCELLATION * at(statistics, (0, c, RSS))
    put(stale, c, is_stale and not is_empty)
    if is_stale or is_empty:
        _clear(sums, statistics, int64(0), c)
        put(statistics, (0, c, ARRIVED), arrived)
    if at(stale, c):
        put(stale, statistics.shape[1], 1)


@kernel
def update_totals(
    pool: np.ndarray,
    rows: Rows,  # in
    sample_weight: np.ndarray,  # in [row], or empty
    centers: np.ndarray,  # in [centre, feature]
    feature_weights: np.ndarray,  # in
    labels: np.ndarray,  # in [row], padded like `running.counted` to a multiple of LANES.
    running: RunningTotals,  # in and out
) -> None:
    """Make the totals those of `labels`, with RSS measured from `centers`."""
    worker = parallel_region(pool)
    sums, statistics, _, counted, stale = running
    n_slabs, k, n_vectors = len(sums), len(centers), ceil_div(rows.n, LANES)
    n_cluster_tasks, shift = ceil_div(k, _CLUSTERS_PER_TASK), bin_shift(k)
    n_bins = ((k - 1) >> shift) + 1
    # With few slabs, threads share each by cluster. That changes no sum's order.
    n_parts = min(n_bins, ceil_div(pool[SIZE], n_slabs))
    batch_rows = min(max(_BATCH_CELLS // rows.d, _LEAST_BATCH_ROWS), MOST_ROWS)
    moved, moves = on_stack(np.int32, ROW_SLOTS), on_stack(np.int64, _MOVE_SLOTS)

    for task in tasks(worker, n_cluster_tasks):
        stale[k] = 0
        for c in range(task * _CLUSTERS_PER_TASK, min(k, (task + 1) * _CLUSTERS_PER_TASK)):
            _move_anchor(running, c, centers, feature_weights, rows.d)

    for recount in range(2):
        for task in tasks(worker, n_slabs * n_parts):
            slab, part = task // n_parts, task % n_parts
            low, high = n_bins * part // n_parts << shift, min(k, n_bins * (part + 1) // n_parts << shift)
            start, end = n_vectors * slab // n_slabs * LANES, min(rows.n, n_vectors * (slab + 1) // n_slabs * LANES)
            while start < end:
                count, start = _list_moved(labels, counted, start, end, batch_rows, low, high * (n_parts > 1), moved)
                n_moves = sort_moves(moved, count, counted, labels, sample_weight, low, high, shift, moves)
                # If most rows move, memory is asked for the next batch in its own order, which is quicker.
                is_dense = rows.d <= _SHORT_ROW and count > 0 and n_moves > start - LANES - at(moved, 0)
                _enter_moves(
                    rows, moves, n_moves, (start - LANES) * is_dense, recount, sample_weight, centers, feature_weights,
                    sums[slab], statistics[slab],
                )  # fmt: skip
                for place in range(count if n_parts == 1 else 0):  # Otherwise another part may need the old label.
                    put(counted, at(moved, place), at(labels, at(moved, place)))

        for task in tasks(worker, n_cluster_tasks):
            for c in range(task * _CLUSTERS_PER_TASK, min(k, (task + 1) * _CLUSTERS_PER_TASK)):
                _merge_slabs(running, c, rows.d)
                _reset_if_stale(running, c, recount == 0)

        again = recount == 0 and stale[k] != 0
        for task in tasks(worker, ceil_div(rows.n, _SYNC_ROWS) if again or n_parts > 1 else 0):
            for first in range(task * _SYNC_ROWS, min(rows.n, (task + 1) * _SYNC_ROWS), LANES):
                new = load(labels, first)
                if again:
                    new = where(gather(stale, where(new < 0, 0, new)) != 0, -1, new)
                if bits(new != load(counted, first)):
                    store(counted, first, new)
        if not again:
            return


@kernel
def move_centers(
    pool: np.ndarray,
    sums: np.ndarray,
    statistics: np.ndarray,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    single: bool,
    spherical: bool,
    means: np.ndarray,
    summary: np.ndarray,
) -> None:
    """Each cluster's mean: of unit length if `spherical`, and rounded to float32 if `single`.

    A cluster without rows, or without a direction, keeps its centre. `summary` gets the total RSS,
    the rows that moved, the empty clusters and the total squared shift; the rest of it is scratch.
    """
    worker = parallel_region(pool)
    k, width = len(centers), sums.shape[2]
    for task in tasks(worker, ceil_div(k, _CLUSTERS_PER_TASK)):
        for c in range(task * _CLUSTERS_PER_TASK, min(k, (task + 1) * _CLUSTERS_PER_TASK)):
            inverse = 1 / (at(statistics, (c, WEIGHT)) + at(statistics, (c, WEIGHT_CARRY)))
            squares = zeros(np.float64, EXACT_LANES)
            for j in range(0, width, EXACT_LANES):
                mean = (load(sums, (c, VALUE, j), EXACT_LANES) + load(sums, (c, CARRY, j), EXACT_LANES)) * inverse
                mean += _residual(sums, statistics, c, j, mean) * inverse
                store(means, (c, j), mean)
                squares += load(feature_weights, j, EXACT_LANES) * mean * mean
            stretch = 1 / math.sqrt(total(squares)) if spherical else 1.0
            squares = zeros(np.float64, EXACT_LANES)
            for j in range(0, width, EXACT_LANES):
                mean = center = load(centers, (c, j), EXACT_LANES)
                if at(statistics, (c, COUNT)) and stretch < np.inf:
                    mean = load(means, (c, j), EXACT_LANES) * stretch
                    if single:
                        mean = convert(convert(mean, np.float32), np.float64)
                store(means, (c, j), mean)
                squares += load(feature_weights, j, EXACT_LANES) * (mean - center) * (mean - center)
            if width < means.shape[1]:
                store(means, (c, width), zeros(np.float64, EXACT_LANES))
            summary[SHIFTS + c] = total(squares)
    for _ in tasks(worker, 1):
        rss = moved = empty = shift = 0.0
        for c in range(k):
            rss, moved = rss + at(statistics, (c, RSS)), moved + at(statistics, (c, ARRIVED))
            empty, shift = empty + (at(statistics, (c, COUNT)) == 0), shift + at(summary, SHIFTS + c)
        summary[0], summary[1], summary[2], summary[3] = rss, moved, empty, shift
