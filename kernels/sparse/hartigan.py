"""Hartigan's method on sparse rows: take a row out of its cluster, and put it where it does most good.

The RSS is a constant less the clusters' scores. With S a cluster's weighted sum and W its weight,
the score is |S|² / W, or |S| for cosine. Nothing here is exact; it only proposes a partition.
The rows come with their factors and the feature weights multiplied in.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, largest, lowest_bit, total
from fastkm.kernels.simd.memory import at, load, store
from fastkm.kernels.simd.vector import Lanes, convert, maximum, sqrt, where

from .panel import WIDTH, dot_products
from .rows import SparseRows


class Partition(NamedTuple):
    """The clusters of the rows, and their totals. Arrays over the clusters are padded to a multiple of WIDTH."""

    labels: np.ndarray
    runners_up: np.ndarray  # Each row's next best cluster.
    sums: np.ndarray  # [column, cluster], float32.
    squares: np.ndarray  # |S|².
    weights: np.ndarray
    counts: np.ndarray
    scores: np.ndarray  # Infinite for a cluster that takes no rows.
    losses: np.ndarray  # The score that would be lost if the cluster's rows went to their runners-up.
    dots: np.ndarray  # Scratch, as is the next.
    gains: np.ndarray


@helper
def _score(squares: Lanes, weight: Lanes, spherical: bool) -> Lanes:
    return sqrt(maximum(squares, 0.0)) if spherical else where(weight > 0.0, squares / weight, 0.0)


@helper
def _set_totals(partition: Partition, c: int, squares: float, weight: float, count: int, spherical: bool) -> None:
    partition.squares[c], partition.weights[c] = (squares, weight) if count else (0.0, 0.0)
    partition.counts[c] = count
    if partition.scores[c] < np.inf:
        partition.scores[c] = total(_score(load(partition.squares, c, 1), load(partition.weights, c, 1), spherical))


@helper
def _add(rows: SparseRows, i: int, weight: float, sums: np.ndarray, c: int) -> float:
    """Add weight * row i to cluster c's sum. Returns the row's dot product with the sum as it was."""
    dot = 0.0
    for e in range(rows.starts[i], rows.starts[i + 1]):
        j, x = np.uint32(at(rows.columns, e)), at(rows.values, e)
        dot += x * sums[j, c]
        sums[j, c] += weight * x
    return dot


@helper
def _join(rows: SparseRows, i: int, weight: float, partition: Partition, c: int, spherical: bool) -> None:
    squares = partition.squares[c] + weight * (2 * _add(rows, i, weight, partition.sums, c) + weight * rows.squares[i])
    _set_totals(partition, c, squares, partition.weights[c] + weight, partition.counts[c] + 1, spherical)
    partition.labels[i] = c


@helper
def _argmax(gains: np.ndarray) -> int:
    highest, best = -np.inf, int64(0)
    for first in range(0, len(gains), WIDTH):
        values = load(gains, first, WIDTH)
        if bits(values > highest):
            highest = largest(maximum(values, highest))
            best = first + lowest_bit(bits(values == highest))
    return best


@helper
def _fill_gains(rows: SparseRows, i: int, weight: float, partition: Partition, spherical: bool) -> None:
    """Take row i out of its cluster's totals, though not out of its sum, and find what each cluster gains from it."""
    own, dots, alone = int64(partition.labels[i]), partition.dots, weight * weight * rows.squares[i]
    for first in range(0, len(dots), WIDTH):
        store(dots, first, convert(dot_products(rows, i, 1.0, partition.sums, first, WIDTH), np.float64))
    dots[own] = dots[own] - weight * rows.squares[i] if partition.counts[own] > 1 else 0.0
    without = partition.squares[own] - 2 * weight * dots[own] - alone
    _set_totals(partition, own, without, partition.weights[own] - weight, partition.counts[own] - 1, spherical)
    for first in range(0, len(dots), WIDTH):
        joined = load(partition.squares, first, WIDTH) + load(dots, first, WIDTH) * (2 * weight) + alone
        scores = _score(joined, load(partition.weights, first, WIDTH) + weight, spherical)
        store(partition.gains, first, scores - load(partition.scores, first, WIDTH))


@kernel
def fill_partition(rows: SparseRows, sample_weight: np.ndarray, partition: Partition, spherical: bool) -> None:
    """Add each row to the cluster that its label names."""
    for i in range(len(partition.labels)):
        _join(rows, i, sample_weight[i], partition, int64(partition.labels[i]), spherical)


@kernel
def move_rows(
    rows: SparseRows,  # in
    sample_weight: np.ndarray,  # in [row]
    order: np.ndarray,  # in: the rows to visit
    partition: Partition,  # in and out
    spherical: bool,
) -> int:
    """Move each row to the cluster that gains most from it. Returns the number that moved."""
    gains, n_moved = partition.gains, 0
    for i in order:
        own, weight = int64(partition.labels[i]), sample_weight[i]
        own_square, own_weight, own_count = partition.squares[own], partition.weights[own], partition.counts[own]
        _fill_gains(rows, i, weight, partition, spherical)
        best = own if own_count == 1 and partition.scores[own] < np.inf else _argmax(gains)
        gain, gains[best] = gains[best], -np.inf
        partition.runners_up[i] = runner_up = _argmax(gains)
        partition.losses[best] += gain - gains[runner_up]
        if best == own:
            _set_totals(partition, own, own_square, own_weight, own_count, spherical)
        else:
            _add(rows, i, -weight, partition.sums, own)
            _join(rows, i, weight, partition, best, spherical)
            n_moved += 1
    return n_moved
