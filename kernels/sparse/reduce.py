"""Cluster sums and means of sparse rows, at a cost that follows the stored values and not k * d.

As for dense rows, a sum is a pair of float64: a value and a carry, which collects its rounding errors.
While no addition to a carry has rounded either, the sums are exact. They can then be updated from
the rows that moved, and still equal sums made afresh.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.reduce import CARRY, COUNT, RSS, VALUE, WEIGHT, WEIGHT_CARRY, two_sum
from fastkm.kernels.dense.rows import EXACT_LANES
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, lowest_bit, total
from fastkm.kernels.simd.memory import CACHE_LINE, address_of, at, load, prefetch, put, store, tail
from fastkm.kernels.simd.vector import LANES, product_error, splat, zeros
from fastkm.kernels.threads.parallel import SIZE, THREAD, ceil_div, parallel_region, tasks

from .rows import CANCELLATION, WORD_COLUMNS, Centers, SparseRows, exact_distance, in_lane, row_factor

# The number of rows between prefetching a row and adding it.
_AHEAD = 6


class SparseSums(NamedTuple):
    """Each cluster's weighted sum as a sparse row: the entries from starts[c] to ends[c], in ascending columns."""

    starts: np.ndarray
    ends: np.ndarray
    columns: np.ndarray
    pairs: np.ndarray  # [entry, VALUE or CARRY]


class Moves(NamedTuple):
    """The rows of positive weight that change each cluster's sum: i for a row that joins, ~i for one that leaves."""

    rows: np.ndarray  # Those of cluster c are rows[starts[c] : starts[c + 1]], in ascending order of i.
    starts: np.ndarray  # [k + 2]
    n_values: np.ndarray  # [cluster]: the stored values of all its rows, which the moves are added to.


class Accumulators(NamedTuple):
    """Dense sums, all zeros at first. Incremental ones have a slot for each cluster, others one for each thread."""

    pairs: np.ndarray  # [slot, column, VALUE or CARRY]
    touched: np.ndarray  # [slot, word]: a bit for each column whose pair may not be 0.
    weights: np.ndarray  # [cluster, VALUE or CARRY]
    squares: np.ndarray  # [cluster, VALUE or CARRY]: the weighted sum of the rows' squared norms.
    counts: np.ndarray  # [cluster]: rows of positive weight.
    has_rounded: np.ndarray  # [cluster]: whether an addition to a carry has rounded.


@helper
def _product_error(a: float, b: float) -> float:
    return total(product_error(splat(a, 1), b))


@helper
def _add(value: float, carry: float, term: float) -> tuple[float, float, bool]:
    """`two_sum`, and whether its addition to the carry rounded."""
    value, error = two_sum(value, 0.0, term)
    added = carry + error
    return value, added, (added - carry != error) | (added - error != carry)


@helper
def _increase(counts: np.ndarray, c: int, amount: int) -> None:
    put(counts, c, at(counts, c) + amount)


@kernel
def list_moves(
    rows: SparseRows,  # in
    sample_weight: np.ndarray,  # in [row], or empty for ones
    labels: np.ndarray,  # in [row], padded with -1 to a multiple of LANES
    previous: np.ndarray,  # in and out, like `labels`: those of the last call, or -1
    is_incremental: bool,
    moves: Moves,  # in and out
    arrivals: np.ndarray,  # in and out [cluster]: the rows that are new to it are added
) -> None:
    """Sort the moves by cluster, by counting. Unless `is_incremental`, every row joins its cluster anew."""
    k, starts = len(arrivals), moves.starts
    for c in range(k + 2):
        starts[c] = 0
    for is_listing in range(2):  # The first pass counts in starts[c + 2]. The second advances starts[c + 1].
        places = tail(starts, 2 - is_listing)
        for first in range(0, len(labels), LANES):
            pending = bits(load(labels, first) != load(previous, first) if is_incremental else load(labels, first) >= 0)
            while pending:
                i = first + lowest_bit(pending)
                pending &= pending - 1
                new, old = at(labels, i), at(previous, i)
                if len(sample_weight) and not at(sample_weight, i) > 0:
                    continue
                if is_listing:
                    put(moves.rows, at(places, new), i)
                    put(previous, i, new)
                    _increase(moves.n_values, new, at(rows.starts, i + 1) - at(rows.starts, i))
                else:
                    _increase(arrivals, new, int64(new != old))
                _increase(places, new, int64(1))
                if is_incremental and old >= 0:
                    if is_listing:
                        put(moves.rows, at(places, old), ~i)
                        _increase(moves.n_values, old, at(rows.starts, i) - at(rows.starts, i + 1))
                    _increase(places, old, int64(1))
        for c in range(0 if is_listing else k):
            starts[c + 2] += starts[c + 1]


@helper
def _row_at(moves: Moves, place: int, end: int) -> int:
    move = at(moves.rows, min(place, end - 1))
    return max(move, ~move)


@helper
def _prefetch_rows(rows: SparseRows, near: int, far: int) -> None:
    """A cluster's rows lie scattered. Fetch where a far one starts, and the first values of a nearer one."""
    prefetch(address_of(rows.starts, far))
    prefetch(address_of(rows.factors, min(far, len(rows.factors) - 1)))
    prefetch(address_of(rows.squares, far))
    e = at(rows.starts, near)
    if e < len(rows.values):
        prefetch(address_of(rows.columns, e))
        prefetch(address_of(rows.values, e))
        prefetch(address_of(rows.values, e) + CACHE_LINE)


@helper
def _apply_moves(
    rows: SparseRows,
    sample_weight: np.ndarray,
    moves: Moves,
    c: int,
    totals: Accumulators,
    slot: int,
    is_incremental: bool,
) -> None:
    """Add the rows that join cluster c to its accumulators, and subtract those that leave."""
    pairs, touched, end, has_rounded = totals.pairs[slot], totals.touched[slot], moves.starts[c + 1], False
    mass, mass_carry, count = totals.weights[c, VALUE], totals.weights[c, CARRY], totals.counts[c]
    squares, squares_carry = totals.squares[c, VALUE], totals.squares[c, CARRY]
    for place in range(moves.starts[c], end):
        _prefetch_rows(rows, _row_at(moves, place + _AHEAD, end), _row_at(moves, place + 2 * _AHEAD, end))
        i, sign = _row_at(moves, place, end), at(moves.rows, place) >> 63 | 1
        weight, factor = sign * (at(sample_weight, i) if len(sample_weight) else 1.0), row_factor(rows, i)
        mass, mass_carry, mass_rounds = _add(mass, mass_carry, weight)
        squares, squares_carry, squares_round = _add(squares, squares_carry, weight * at(rows.squares, i))
        count, has_rounded = count + sign, has_rounded | mass_rounds | squares_round
        for e in range(at(rows.starts, i), at(rows.starts, i + 1)):
            j, x = at(rows.columns, e), at(rows.values, e) * factor
            carry = at(pairs, (j, CARRY))
            if len(sample_weight):
                carry, lost = two_sum(carry, 0.0, _product_error(x, weight))
                has_rounded |= lost != 0
            value, carry, rounds = _add(at(pairs, (j, VALUE)), carry, x * weight)
            if is_incremental and rounds:
                totals.has_rounded[c] = True
            put(pairs, (j, VALUE), value)
            put(pairs, (j, CARRY), carry)
            put(touched, j >> 6, at(touched, j >> 6) | 1 << (j & 63))
    totals.weights[c, VALUE], totals.weights[c, CARRY], totals.counts[c] = mass, mass_carry, count
    totals.squares[c, VALUE], totals.squares[c, CARRY] = squares, squares_carry
    totals.has_rounded[c] |= has_rounded


@helper
def _compress(totals: Accumulators, slot: int, keeps: bool, sums: SparseSums, centers: Centers, c: int) -> float:
    """Copy a slot's nonzero pairs to cluster c's sum, and clear it unless it `keeps` them. Returns sum · centre."""
    pairs, touched, entry, dot = totals.pairs[slot], totals.touched[slot], sums.starts[c], 0.0
    for word in range(ceil_div(centers.values.shape[1], 64)):
        pending = at(touched, word)
        kept = pending if keeps else 0
        while pending:
            j = 64 * word + lowest_bit(pending)
            pending &= pending - 1
            value, carry = at(pairs, (j, VALUE)), at(pairs, (j, CARRY))
            if keeps:  # The rows that left may have made the carry large beside the value.
                value, carry = two_sum(value, 0.0, carry)
            if not keeps or value == 0:
                store(pairs, (j, 0), zeros(np.float64, 2))
                kept &= ~(1 << (j & 63))
            if value + carry != 0:
                put(sums.pairs, (entry, VALUE), value)
                put(sums.pairs, (entry, CARRY), carry)
                put(sums.columns, entry, j)
                dot += (value + carry) * at(centers.weights, j) * at(centers.values, (c, j))
                entry += 1
        put(touched, word, kept)
    sums.ends[c] = entry
    return dot


@kernel
def sum_clusters(
    pool: np.ndarray,
    rows: SparseRows,  # in
    sample_weight: np.ndarray,  # in [row], or empty for ones
    centers: Centers,  # in
    moves: Moves,  # in
    is_incremental: bool,
    totals: Accumulators,  # in and out
    sums: SparseSums,  # out, but for its starts
    statistics: np.ndarray,  # out [cluster, statistic]
) -> None:
    """Apply the moves, and report each cluster. An RSS that has lost too many digits is NaN, for `measure_rss`."""
    worker = parallel_region(pool)
    for c in tasks(worker, len(statistics)):
        slot = c if is_incremental else worker[THREAD]
        _apply_moves(rows, sample_weight, moves, c, totals, slot, is_incremental)
        dot = _compress(totals, slot, is_incremental, sums, centers, c)
        norms = total(load(totals.squares, (c, 0), 2)) + total(load(totals.weights, (c, 0), 2)) * centers.squares[c]
        rss = norms - 2 * dot if norms - 2 * dot > CANCELLATION * norms else np.nan
        statistics[c, WEIGHT], statistics[c, WEIGHT_CARRY] = totals.weights[c, VALUE], totals.weights[c, CARRY]
        statistics[c, COUNT], statistics[c, RSS] = totals.counts[c], rss if totals.counts[c] else 0.0


@kernel
def measure_rss(
    pool: np.ndarray,
    rows: SparseRows,  # in
    sample_weight: np.ndarray,  # in [row], or empty for ones
    centers: Centers,  # in
    labels: np.ndarray,  # in [row]
    parts: np.ndarray,  # in [cluster]: the task that measures it, from 0 to the pool's size, or -1
    rss: np.ndarray,  # in and out [cluster]
) -> None:
    """Add the exact weighted distances of the rows of some clusters to their RSS."""
    worker = parallel_region(pool)
    for part in tasks(worker, pool[SIZE]):
        for i in range(len(labels)):
            c, weight = int64(at(labels, i)), at(sample_weight, i) if len(sample_weight) else 1.0
            if at(parts, c) == part and weight > 0:
                rss[c] += weight * exact_distance(rows, i, centers, c)


@helper
def _mean(sums: SparseSums, statistics: np.ndarray, c: int, feature_weights: np.ndarray, out: np.ndarray) -> float:
    """Divide cluster c's sum by its weight, with one step of refinement. Returns the result's squared norm."""
    mass, mass_carry = statistics[c, WEIGHT], statistics[c, WEIGHT_CARRY]
    inverse, squares = 1 / (mass + mass_carry), zeros(np.float64, EXACT_LANES)
    for e in range(sums.starts[c], sums.ends[c]):
        j, value, carry = at(sums.columns, e), at(sums.pairs, (e, VALUE)), at(sums.pairs, (e, CARRY))
        mean = (value + carry) * inverse
        mean += ((value - mean * mass) + (carry - (_product_error(mean, mass) + mean * mass_carry))) * inverse
        put(out, j, mean)
        squares += in_lane(j, at(feature_weights, j) * mean * mean)
    return total(squares)


@helper
def _squared_shift(sums: SparseSums, centers: Centers, c: int, mean: np.ndarray) -> float:
    """From centre c to its mean: first where the centre has a whole vector of zeros, and then elsewhere."""
    shift, shifts = 0.0, zeros(np.float64, EXACT_LANES)
    for e in range(sums.starts[c], sums.ends[c]):
        j = np.uint32(at(sums.columns, e))
        is_new = ~at(centers.occupied, (c, j // WORD_COLUMNS)) >> (j // EXACT_LANES & 63) & 1
        shift += is_new * at(centers.weights, j) * at(mean, j) * at(mean, j)
    for word in range(centers.occupied.shape[1]):
        pending = at(centers.occupied, (c, word))
        while pending:
            first = word * WORD_COLUMNS + lowest_bit(pending) * EXACT_LANES
            pending &= pending - 1
            move = load(mean, first, EXACT_LANES) - load(centers.values, (c, first), EXACT_LANES)
            shifts += load(centers.weights, first, EXACT_LANES) * move * move
    return shift + total(shifts)


@kernel
def move_centers(
    pool: np.ndarray,
    sums: SparseSums,  # in
    statistics: np.ndarray,  # in [cluster, statistic]
    centers: Centers,  # in
    single: bool,
    spherical: bool,
    means: np.ndarray,  # out [cluster, column], zeros at first
    shifts: np.ndarray,  # out [cluster], squared
) -> None:
    """Each cluster's mean, rounded as for dense rows: of unit length if `spherical`, and to float32 if `single`."""
    worker = parallel_region(pool)
    k, width = centers.values.shape
    for c in tasks(worker, k):
        mean = means[c]
        square = _mean(sums, statistics, c, centers.weights, mean)
        stretch = 1 / math.sqrt(square) if spherical else 1.0
        if statistics[c, COUNT] == 0 or not stretch < np.inf:  # Without rows or a direction, the centre stays.
            for first in range(0, width, EXACT_LANES):
                store(mean, first, load(centers.values, (c, first), EXACT_LANES))
            shifts[c] = 0
            continue
        for e in range(sums.starts[c], sums.ends[c] if single or spherical else 0):
            value = at(mean, at(sums.columns, e)) * stretch
            put(mean, at(sums.columns, e), np.float32(value) if single else value)
        shifts[c] = _squared_shift(sums, centers, c, mean)
