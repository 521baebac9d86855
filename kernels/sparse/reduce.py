"""Centroid reduction for sparse rows, at a cost that follows the stored values and not k * d.

Each cluster's sum is a sparse row itself, of pairs as in `reduce`, and is added up afresh at every step.
"""

import math
from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.reduce import ARRIVED, CARRY, COUNT, RSS, VALUE, WEIGHT, WEIGHT_CARRY, two_sum
from fastkm.kernels.dense.rows import EXACT_LANES
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import lowest_bit, total
from fastkm.kernels.simd.memory import CACHE_LINE, address_of, at, load, on_stack, prefetch, store
from fastkm.kernels.simd.vector import product_error, splat, zeros
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .rows import CANCELLATION, WORD_COLUMNS, Centers, SparseRows, exact_distance

_AHEAD = 6


class SparseSums(NamedTuple):
    """Cluster c has the entries from starts[c] to ends[c], in ascending columns."""

    starts: np.ndarray
    ends: np.ndarray
    columns: np.ndarray
    pairs: np.ndarray  # [entry, VALUE or CARRY]


class Workspace(NamedTuple):
    members: np.ndarray  # The rows of positive weight, cluster by cluster.
    firsts: np.ndarray  # [cluster] and two more: where its members start.
    pairs: np.ndarray  # [thread, column, VALUE or CARRY]: zeros between tasks,
    touched: np.ndarray  # as is this, which has a bit for each column.


@helper
def _product_error(a: float, b: float) -> float:
    return total(product_error(splat(a, 1), b))


@helper
def _prefetch_rows(rows: SparseRows, members: np.ndarray, place: int, end: int) -> None:
    """A cluster's rows lie scattered. Ask for the figures of a far one, and the start of a nearer one's values."""
    far, near = at(members, min(place + 2 * _AHEAD, end - 1)), at(members, min(place + _AHEAD, end - 1))
    prefetch(address_of(rows.starts, far))
    prefetch(address_of(rows.factors, far))
    prefetch(address_of(rows.squares, far))
    e = at(rows.starts, near)
    if e < len(rows.values):
        prefetch(address_of(rows.columns, e))
        prefetch(address_of(rows.values, e))
        prefetch(address_of(rows.values, e) + CACHE_LINE)


@kernel
def sum_clusters(
    pool: np.ndarray,
    rows: SparseRows,
    sample_weight: np.ndarray,
    centers: Centers,
    labels: np.ndarray,
    counted: np.ndarray,
    workspace: Workspace,
    sums: SparseSums,
    statistics: np.ndarray,
) -> None:
    """Make `sums` and `figures`, which must be zeros, those of `labels`. `counted` keeps the last call's labels."""
    worker = parallel_region(pool)
    k, width = centers.values.shape
    members, firsts = workspace.members, workspace.firsts
    pairs, touched = workspace.pairs[worker[THREAD]], workspace.touched[worker[THREAD]]

    for _ in tasks(worker, 1):
        for c in range(k):
            firsts[c + 2] = sums.ends[c] = 0
        for i in range(len(labels)):
            if len(sample_weight) == 0 or sample_weight[i] > 0:
                c = labels[i]
                firsts[c + 2] += 1
                sums.ends[c] += rows.starts[i + 1] - rows.starts[i]
                statistics[c, ARRIVED] += c != counted[i]
                counted[i] = c
        firsts[1] = room = 0
        for c in range(k):
            firsts[c + 2] += firsts[c + 1]
            sums.starts[c] = room
            room += min(sums.ends[c], width)
        for i in range(len(labels)):
            if len(sample_weight) == 0 or sample_weight[i] > 0:
                members[firsts[labels[i] + 1]] = i
                firsts[labels[i] + 1] += 1

    for c in tasks(worker, k):
        mass = mass_carry = squares = squares_carry = 0.0
        for place in range(firsts[c], firsts[c + 1]):
            i = members[place]
            _prefetch_rows(rows, members, place, firsts[c + 1])
            weight, factor = at(sample_weight, i) if len(sample_weight) else 1.0, at(rows.factors, i)
            mass, mass_carry = two_sum(mass, mass_carry, weight)
            squares, squares_carry = two_sum(squares, squares_carry, weight * at(rows.squares, i))
            for e in range(rows.starts[i], rows.starts[i + 1]):
                j, x = np.uint64(np.uint32(at(rows.columns, e))), at(rows.values, e) * factor
                carry = pairs[j, CARRY]
                if weight != 1:
                    carry += _product_error(x, weight)
                pairs[j, VALUE], pairs[j, CARRY] = two_sum(pairs[j, VALUE], carry, x * weight)
                touched[j >> np.uint64(6)] |= 1 << int64(j & np.uint64(63))

        entry, dot = sums.starts[c], 0.0
        for word in range(ceil_div(width, 64)):
            pending, touched[word] = touched[word], 0
            while pending:
                column = 64 * word + lowest_bit(pending)
                pending &= pending - 1
                pair = load(pairs, (column, 0), 2)
                store(pairs, (column, 0), zeros(np.float64, 2))
                store(sums.pairs, (entry, 0), pair)
                sums.columns[np.uint64(entry)] = column
                dot += total(pair) * at(centers.weights, column) * at(centers.values, (c, column))
                entry += 1
        sums.ends[c] = entry

        both = (squares + squares_carry) + (mass + mass_carry) * centers.squares[c]
        rss = both - 2 * dot
        if not rss > CANCELLATION * both:
            rss = 0.0
            for place in range(firsts[c], firsts[c + 1]):
                i = members[place]
                rss += (sample_weight[i] if len(sample_weight) else 1.0) * exact_distance(rows, i, centers, c)
        statistics[c, WEIGHT], statistics[c, WEIGHT_CARRY] = mass, mass_carry
        statistics[c, COUNT], statistics[c, RSS] = firsts[c + 1] - firsts[c], rss


@kernel
def move_centers(
    pool: np.ndarray,
    sums: SparseSums,
    statistics: np.ndarray,
    centers: Centers,
    single: bool,
    spherical: bool,
    means: np.ndarray,
    shifts: np.ndarray,
) -> None:
    """`reduce.move_centers` with the same roundings, for `means` that start as zeros."""
    worker = parallel_region(pool)
    (k, width), weights = centers.values.shape, centers.weights
    squares = on_stack(np.float64, EXACT_LANES)
    for c in tasks(worker, k):
        mass, mass_carry, center = statistics[c, WEIGHT], statistics[c, WEIGHT_CARRY], means[c]
        inverse = 1 / (mass + mass_carry)
        store(squares, 0, zeros(np.float64, EXACT_LANES))
        for e in range(sums.starts[c], sums.ends[c]):
            j, value, carry = np.uint32(at(sums.columns, e)), at(sums.pairs, (e, VALUE)), at(sums.pairs, (e, CARRY))
            mean = (value + carry) * inverse
            mean += ((value - mean * mass) + (carry - (_product_error(mean, mass) + mean * mass_carry))) * inverse
            center[j] = mean
            if spherical:
                squares[j & (EXACT_LANES - 1)] += at(weights, j) * mean * mean
        stretch = 1 / math.sqrt(total(load(squares, 0, EXACT_LANES))) if spherical else 1.0
        if statistics[c, COUNT] == 0 or not stretch < np.inf:
            for first in range(0, width, EXACT_LANES):
                store(center, first, load(centers.values, (c, first), EXACT_LANES))
            shifts[c] = 0
            continue
        shift = 0.0  # Where the old centre has a whole vector of zeros, and then elsewhere.
        for e in range(sums.starts[c], sums.ends[c]):
            j = np.uint32(at(sums.columns, e))
            center[j] = mean = np.float32(center[j] * stretch) if single else center[j] * stretch
            is_new = ~at(centers.occupied, (c, j // WORD_COLUMNS)) >> (j // EXACT_LANES & 63) & 1
            shift += is_new * at(weights, j) * mean * mean
        moves = zeros(np.float64, EXACT_LANES)
        for word in range(centers.occupied.shape[1]):
            pending = at(centers.occupied, (c, word))
            while pending:
                first = word * WORD_COLUMNS + lowest_bit(pending) * EXACT_LANES
                pending &= pending - 1
                move = load(center, first, EXACT_LANES) - load(centers.values, (c, first), EXACT_LANES)
                moves += load(weights, first, EXACT_LANES) * move * move
        shifts[c] = shift + total(moves)
