"""Hartigan's method on sparse rows: take a row out of its cluster, and put it where it does most good.

The RSS is a constant less the clusters' merits. With S a cluster's weighted sum and W its weight,
the merit is |S|² / W, or |S| for cosine. Nothing here is exact; it only proposes a partition.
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
    """What has an item for each cluster is padded to a multiple of WIDTH."""

    labels: np.ndarray
    runners_up: np.ndarray  # Each row's next best cluster.
    sums: np.ndarray  # [column, cluster], float32.
    squares: np.ndarray  # |S|².
    masses: np.ndarray
    counts: np.ndarray
    merits: np.ndarray  # Infinite for a cluster that takes no rows.
    losses: np.ndarray  # The merit that would be lost if the cluster's rows went to their runners-up.
    dots: np.ndarray  # Scratch, as is the next.
    gains: np.ndarray


@helper
def _merit(squares: Lanes, mass: Lanes, spherical: bool) -> Lanes:
    return sqrt(maximum(squares, 0.0)) if spherical else where(mass > 0.0, squares / mass, 0.0)


@helper
def _account(partition: Partition, c: int, squares: float, mass: float, count: int, spherical: bool) -> None:
    partition.squares[c], partition.masses[c] = (squares, mass) if count else (0.0, 0.0)
    partition.counts[c] = count
    if partition.merits[c] < np.inf:
        partition.merits[c] = total(_merit(load(partition.squares, c, 1), load(partition.masses, c, 1), spherical))


@helper
def _add(rows: SparseRows, i: int, weight: float, sums: np.ndarray, c: int) -> float:
    """Returns the row's dot product with the sum as it was."""
    dot = 0.0
    for e in range(rows.starts[i], rows.starts[i + 1]):
        j, x = np.uint32(at(rows.columns, e)), at(rows.values, e)
        dot += x * sums[j, c]
        sums[j, c] += weight * x
    return dot


@helper
def _join(rows: SparseRows, i: int, weight: float, partition: Partition, c: int, spherical: bool) -> None:
    squares = partition.squares[c] + weight * (2 * _add(rows, i, weight, partition.sums, c) + weight * rows.squares[i])
    _account(partition, c, squares, partition.masses[c] + weight, partition.counts[c] + 1, spherical)
    partition.labels[i] = c


@helper
def _best(gains: np.ndarray) -> int:
    highest, best = -np.inf, int64(0)
    for first in range(0, len(gains), WIDTH):
        values = load(gains, first, WIDTH)
        if bits(values > highest):
            highest = largest(maximum(values, highest))
            best = first + lowest_bit(bits(values == highest))
    return best


@kernel
def fill_partition(rows: SparseRows, weights: np.ndarray, partition: Partition, spherical: bool) -> None:
    """Add each row to the cluster that its label names. The rows' values include their factors and feature weights."""
    for i in range(len(partition.labels)):
        _join(rows, i, weights[i], partition, int64(partition.labels[i]), spherical)


@kernel
def move_rows(rows: SparseRows, weights: np.ndarray, order: np.ndarray, partition: Partition, spherical: bool) -> int:
    """Visit the rows in `order`, and count those that move."""
    squares, masses, counts, gains = partition.squares, partition.masses, partition.counts, partition.gains
    n_moved = 0
    for i in order:
        own, weight = int64(partition.labels[i]), weights[i]
        alone = weight * weight * rows.squares[i]
        for first in range(0, len(gains), WIDTH):
            store(partition.dots, first, convert(dot_products(rows, i, 1.0, partition.sums, first, WIDTH), np.float64))
        before = squares[own], masses[own], counts[own]
        partition.dots[own] = partition.dots[own] - weight * rows.squares[i] if counts[own] > 1 else 0.0
        without = squares[own] - 2 * weight * partition.dots[own] - alone
        _account(partition, own, without, masses[own] - weight, counts[own] - 1, spherical)

        for first in range(0, len(gains), WIDTH):
            joined = load(squares, first, WIDTH) + load(partition.dots, first, WIDTH) * (2 * weight) + alone
            merits = _merit(joined, load(masses, first, WIDTH) + weight, spherical)
            store(gains, first, merits - load(partition.merits, first, WIDTH))
        best = own if counts[own] == 0 and partition.merits[own] < np.inf else _best(gains)
        gain, gains[best] = gains[best], -np.inf
        partition.runners_up[i] = runner_up = _best(gains)
        partition.losses[best] += gain - gains[runner_up]

        if best == own:
            _account(partition, own, before[0], before[1], before[2], spherical)
        else:
            _add(rows, i, -weight, partition.sums, own)
            _join(rows, i, weight, partition, best, spherical)
            n_moved += 1
    return n_moved
