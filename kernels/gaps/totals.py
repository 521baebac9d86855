"""Running totals of rows with missing cells, updated from the rows that moved, as in `dense/reduce.py`.

Each column of a cluster has a weight of its own. Sums and weights are pairs of a value and its rounding error.
"""

from typing import NamedTuple

import numpy as np

from fastkm.kernels.dense.distance import weighted_squares
from fastkm.kernels.dense.reduce import (
    ARRIVED,
    CARRY,
    COUNT,
    GROSS,
    N_STATISTICS,
    RSS,
    VALUE,
    WEIGHT,
    WEIGHT_CARRY,
    two_sum,
)
from fastkm.kernels.dense.rows import EXACT_LANES, Row, Rows, read, rows_ahead, unswitched
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import bits, total
from fastkm.kernels.simd.memory import at, load, put, store
from fastkm.kernels.simd.vector import Lanes, product_error, where, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

from .exact import locate_listed

#: After VALUE and CARRY: the pair for the weight of the cells that are present.
CELL_WEIGHT, N_PARTS = 2, 4

_CLUSTERS_PER_TASK = 16
_MOST_CANCELLATION = 1e3
# A cell weight below this share of the cluster's may be what rounding has left of none.
_LEAST_SHARE = 1e-20


class RunningTotals(NamedTuple):
    """All zeros at the start, but for `counted`. Slab 0 has the totals, and each other the changes in some rows."""

    sums: np.ndarray  # [slab, cluster, part, padded feature]
    statistics: np.ndarray  # [slab, cluster, statistic]
    anchors: np.ndarray  # [cluster, padded feature]: the centres that RSS is measured from.
    counted: np.ndarray  # [place]: the cluster that each row is counted in, or -1.
    is_stale: np.ndarray  # [1]: whether too many digits have cancelled, so that all must be counted afresh.


@helper
def _add_pair(sums: np.ndarray, c: int, part: int, j: int, value: Lanes, carry: Lanes) -> None:
    carry += load(sums, (c, part + 1, j), EXACT_LANES)
    value, carry = two_sum(load(sums, (c, part, j), EXACT_LANES), carry, value)
    store(sums, (c, part, j), value)
    store(sums, (c, part + 1, j), carry)


@helper
def _add_weight(statistics: np.ndarray, c: int, weight: float, carry: float) -> None:
    weight, carry = two_sum(at(statistics, (c, WEIGHT)), at(statistics, (c, WEIGHT_CARRY)) + carry, weight)
    put(statistics, (c, WEIGHT), weight)
    put(statistics, (c, WEIGHT_CARRY), carry)


@helper
def _add_row(
    row: Row, weight: float, c: int, centers: np.ndarray, feature_weights: np.ndarray, sums: np.ndarray
) -> float:
    """Add a row to a cluster's sums, or with a negative weight take it out. Returns its squared distance."""
    squares = nothing = zeros(np.float64, EXACT_LANES)
    for j in range(0, row.length, EXACT_LANES):
        x = read(row, j, EXACT_LANES)
        squares += where(x == x, weighted_squares(x, centers, c, feature_weights, j), nothing)
        _add_pair(sums, c, int64(CELL_WEIGHT), j, where(x == x, weight, nothing), nothing)
        x = where(x == x, x, nothing)
        _add_pair(sums, c, int64(VALUE), j, x * weight, product_error(x, weight))
    return total(squares)


@unswitched
def _enter_moves(
    rows: Rows,
    listed: np.ndarray,
    sample_weight: np.ndarray,
    labels: np.ndarray,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    running: RunningTotals,
    slab: int,
) -> None:
    n, n_slabs, ahead = len(listed), len(running.sums) - 1, rows_ahead(rows.d)
    sums, statistics = running.sums[slab + 1], running.statistics[slab + 1]
    for place in range(n * slab // n_slabs, n * (slab + 1) // n_slabs):
        old, new = int64(at(running.counted, place)), int64(at(labels, place))
        if old == new:
            continue
        put(running.counted, place, new)
        row, weight = locate_listed(rows, listed, place, ahead), at(sample_weight, place) if len(sample_weight) else 1.0
        for side in range(int64(old < 0), 1 + int64(new >= 0) if weight > 0 else 0):
            c, sign = new if side else old, 2.0 * side - 1
            cost = weight * _add_row(row, sign * weight, c, centers, feature_weights, sums)
            _add_weight(statistics, c, sign * weight, 0.0)
            put(statistics, (c, COUNT), at(statistics, (c, COUNT)) + sign)
            put(statistics, (c, ARRIVED), at(statistics, (c, ARRIVED)) + side)
            put(statistics, (c, RSS), at(statistics, (c, RSS)) + sign * cost)
            put(statistics, (c, GROSS), at(statistics, (c, GROSS)) + cost)


@helper
def _residual(sums: np.ndarray, c: int, j: int, center: Lanes) -> Lanes:
    """The weighted sum of (cell - center) over cluster c."""
    weight = load(sums, (c, CELL_WEIGHT, j), EXACT_LANES)
    small = product_error(center, weight) + center * load(sums, (c, CELL_WEIGHT + 1, j), EXACT_LANES)
    return (load(sums, (c, VALUE, j), EXACT_LANES) - center * weight) + (load(sums, (c, CARRY, j), EXACT_LANES) - small)


@helper
def _move_anchor(running: RunningTotals, c: int, centers: np.ndarray, feature_weights: np.ndarray) -> None:
    """Measure the RSS of the rows that are counted in cluster c from its new centre."""
    sums, statistics, change = running.sums[0], running.statistics[0], zeros(np.float64, EXACT_LANES)
    for j in range(0, sums.shape[2], EXACT_LANES):
        anchor, center = load(running.anchors, (c, j), EXACT_LANES), load(centers, (c, j), EXACT_LANES)
        step, weight = center - anchor, load(sums, (c, CELL_WEIGHT, j), EXACT_LANES)
        pull = step * weight - _residual(sums, c, j, anchor) * 2.0
        change += load(feature_weights, j, EXACT_LANES) * step * pull
        store(running.anchors, (c, j), center)
    if at(statistics, (c, COUNT)):
        put(statistics, (c, RSS), at(statistics, (c, RSS)) + total(change))
        put(statistics, (c, GROSS), at(statistics, (c, GROSS)) + max(total(change), 0.0))
    put(statistics, (c, ARRIVED), 0.0)


@helper
def _join_slabs(running: RunningTotals, c: int) -> None:
    """Move the changes of cluster c into its totals."""
    sums, statistics, nothing = running.sums, running.statistics, zeros(np.float64, EXACT_LANES)
    for slab in range(1, len(sums)):
        for j in range(0, sums.shape[3], EXACT_LANES):
            for part in range(0, N_PARTS, 2):
                value, carry = (
                    load(sums, (slab, c, part, j), EXACT_LANES),
                    load(sums, (slab, c, part + 1, j), EXACT_LANES),
                )
                _add_pair(sums[0], c, part, j, value, carry)
                store(sums, (slab, c, part, j), zeros(np.float64, EXACT_LANES, 2))
        _add_weight(statistics[0], c, at(statistics, (slab, c, WEIGHT)), at(statistics, (slab, c, WEIGHT_CARRY)))
        for statistic in range(COUNT, ARRIVED + 1):
            statistics[0, c, statistic] += statistics[slab, c, statistic]
        store(statistics, (slab, c, 0), zeros(np.float64, N_STATISTICS))
    is_empty = at(statistics, (0, c, COUNT)) == 0
    if is_empty:
        store(statistics, (0, c, 0), zeros(np.float64, N_STATISTICS))
    is_stale = not at(statistics, (0, c, GROSS)) <= _MOST_CANCELLATION * at(statistics, (0, c, RSS))
    for j in range(0, sums.shape[3], EXACT_LANES):
        if is_empty:
            store(sums, (0, c, 0, j), zeros(np.float64, EXACT_LANES, N_PARTS))
        weight = load(sums, (0, c, CELL_WEIGHT, j), EXACT_LANES) + load(sums, (0, c, CELL_WEIGHT + 1, j), EXACT_LANES)
        is_stale |= bits((weight != nothing) & (weight < _LEAST_SHARE * at(statistics, (0, c, WEIGHT)))) != 0
    if is_stale:
        running.is_stale[0] = 1


@kernel
def update_totals(
    pool: np.ndarray,
    rows: Rows,  # in
    listed: np.ndarray,  # in [place]
    sample_weight: np.ndarray,  # in [place]; empty means ones.
    labels: np.ndarray,  # in [place]: -1 for no cluster.
    centers: np.ndarray,  # in [cluster, padded feature]
    feature_weights: np.ndarray,  # in [padded feature]
    running: RunningTotals,  # in and out
) -> None:
    """Make the totals those of `labels`. The slabs are fixed, so no sum depends on the number of threads."""
    worker = parallel_region(pool)
    for slab in tasks(worker, len(running.sums) - 1):
        _enter_moves(rows, listed, sample_weight, labels, centers, feature_weights, running, slab)
    for task in tasks(worker, ceil_div(len(centers), _CLUSTERS_PER_TASK)):
        for c in range(task * _CLUSTERS_PER_TASK, min(len(centers), (task + 1) * _CLUSTERS_PER_TASK)):
            _move_anchor(running, c, centers, feature_weights)
            _join_slabs(running, c)


@kernel
def present_means(
    sums: np.ndarray,  # in [cluster, VALUE or CARRY, padded feature]
    cell_weights: np.ndarray,  # in [cluster, padded feature]
    statistics: np.ndarray,  # in [cluster, statistic]
    means: np.ndarray,  # the centres in, and their means out [cluster, padded feature]
) -> None:
    """A cluster that has rows, but no cell in a column, gets the column's overall mean. An empty one stays."""
    for j in range(0, sums.shape[2], EXACT_LANES):
        overall = overall_weight = zeros(np.float64, EXACT_LANES)
        for c in range(len(means)):
            value, carry = load(sums, (c, VALUE, j), EXACT_LANES), load(sums, (c, CARRY, j), EXACT_LANES)
            weight = load(cell_weights, (c, j), EXACT_LANES)
            mean = (value + carry) / weight
            mean += ((value - mean * weight) + (carry - product_error(mean, weight))) / weight
            store(means, (c, j), where(weight > 0.0, mean, load(means, (c, j), EXACT_LANES)))
            overall, overall_weight = overall + (value + carry), overall_weight + weight
        for c in range(len(means)):
            is_lacking = (load(cell_weights, (c, j), EXACT_LANES) == 0.0) & (overall_weight > 0.0)
            if at(statistics, (c, COUNT)):
                store(means, (c, j), where(is_lacking, overall / overall_weight, load(means, (c, j), EXACT_LANES)))
