"""The exact distance over the cells that a row has, and the clusters' totals under it.

Each kernel works on the rows that `listed` names. Its other arrays have an item for each place in that list.
"""

import numpy as np

from fastkm.kernels.dense.distance import weighted_squares
from fastkm.kernels.dense.reduce import ARRIVED, CARRY, COUNT, N_STATISTICS, RSS, VALUE, WEIGHT
from fastkm.kernels.dense.rows import EXACT_LANES, Row, Rows, locate, read, rows_ahead, unswitched
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import total
from fastkm.kernels.simd.memory import at, load, put, store
from fastkm.kernels.simd.vector import where, zeros
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

#: While a slab is summed, for each cluster and column: the sum of (cell - centre), and the weight of its cells.
RESIDUAL, CELL_WEIGHT = range(2)

_BLOCK = 64


@helper
def locate_listed(rows: Rows, listed: np.ndarray, place: int, ahead: int) -> Row:
    return locate(rows, at(listed, place), at(listed, min(place + ahead, len(listed) - 1)))


@helper
def present_distance(row: Row, centers: np.ndarray, c: int, feature_weights: np.ndarray) -> float:
    """For a complete row, it has the very bits of the ordinary squared distance."""
    sums = zeros(np.float64, EXACT_LANES)
    for j in range(0, row.length, EXACT_LANES):
        x = read(row, j, EXACT_LANES)
        sums += where(x == x, weighted_squares(x, centers, c, feature_weights, j), 0.0)
    return total(sums)


@unswitched
def _measure(
    rows: Rows,
    listed: np.ndarray,
    first: int,
    end: int,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    chosen: np.ndarray,
    out: np.ndarray,
) -> None:
    ahead = rows_ahead(rows.d)
    for place in range(first, end):
        row = locate_listed(rows, listed, place, ahead)
        for choice in range(out.shape[1]):
            c = int64(at(chosen, (place, choice))) if len(chosen) else choice
            put(out, (place, choice), present_distance(row, centers, c, feature_weights))


@kernel
def measure_rows(
    pool: np.ndarray,
    rows: Rows,  # in
    listed: np.ndarray,  # in [place]
    centers: np.ndarray,  # in [cluster, padded feature]
    feature_weights: np.ndarray,  # in [padded feature]
    chosen: np.ndarray,  # in [place, choice]: indices of centres. Empty means all, in order.
    out: np.ndarray,  # out [place, choice]
) -> None:
    """The squared distance from each row to the centres that are chosen for it."""
    worker = parallel_region(pool)
    for block in tasks(worker, ceil_div(len(listed), _BLOCK)):
        end = min(len(listed), (block + 1) * _BLOCK)
        _measure(rows, listed, block * _BLOCK, end, centers, feature_weights, chosen, out)


@unswitched
def _add(
    rows: Rows,
    listed: np.ndarray,
    first: int,
    end: int,
    sample_weight: np.ndarray,
    labels: np.ndarray,
    counted: np.ndarray,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    sums: np.ndarray,
    statistics: np.ndarray,
) -> None:
    ahead = rows_ahead(rows.d)
    for place in range(first, end):
        c, weight = int64(at(labels, place)), at(sample_weight, place) if len(sample_weight) else 1.0
        if c >= 0 and weight > 0:
            row, squares = locate_listed(rows, listed, place, ahead), zeros(np.float64, EXACT_LANES)
            for j in range(0, rows.d, EXACT_LANES):
                x = read(row, j, EXACT_LANES)
                residual = where(x == x, x - load(centers, (c, j), EXACT_LANES), 0.0)
                squares += load(feature_weights, j, EXACT_LANES) * residual * residual
                store(sums, (c, RESIDUAL, j), load(sums, (c, RESIDUAL, j), EXACT_LANES) + residual * weight)
                present = load(sums, (c, CELL_WEIGHT, j), EXACT_LANES)
                store(sums, (c, CELL_WEIGHT, j), where(x == x, present + weight, present))
            put(statistics, (c, WEIGHT), at(statistics, (c, WEIGHT)) + weight)
            put(statistics, (c, COUNT), at(statistics, (c, COUNT)) + 1)
            put(statistics, (c, ARRIVED), at(statistics, (c, ARRIVED)) + (at(counted, place) != c))
            put(counted, place, c)
            put(statistics, (c, RSS), at(statistics, (c, RSS)) + weight * total(squares))


@helper
def _join_slabs(
    c: int, centers: np.ndarray, sums: np.ndarray, statistics: np.ndarray, cell_weights: np.ndarray
) -> None:
    """Add up a cluster's slabs in the first, and turn its residuals into sums of cells."""
    for j in range(0, sums.shape[3], EXACT_LANES):
        residual = weight = zeros(np.float64, EXACT_LANES)
        for slab in range(len(sums)):
            residual += load(sums, (slab, c, RESIDUAL, j), EXACT_LANES)
            weight += load(sums, (slab, c, CELL_WEIGHT, j), EXACT_LANES)
        store(cell_weights, (c, j), weight)
        store(sums, (0, c, VALUE, j), weight * load(centers, (c, j), EXACT_LANES))
        store(sums, (0, c, CARRY, j), residual)
    joined = zeros(np.float64, N_STATISTICS)
    for slab in range(len(sums)):
        joined += load(statistics, (slab, c, 0), N_STATISTICS)
    store(statistics, (0, c, 0), joined)


@kernel
def total_rows(
    pool: np.ndarray,
    rows: Rows,  # in
    listed: np.ndarray,  # in [place]
    sample_weight: np.ndarray,  # in [place]; empty means ones.
    labels: np.ndarray,  # in [place]: -1 for no cluster.
    counted: np.ndarray,  # in and out [place]: the labels of the last call.
    centers: np.ndarray,  # in [cluster, padded feature]
    feature_weights: np.ndarray,  # in [padded feature]
    sums: np.ndarray,  # zeros in, and out [slab, cluster, VALUE or CARRY, padded feature]: the totals in slab 0.
    statistics: np.ndarray,  # zeros in, and out [slab, cluster, statistic]: likewise.
    cell_weights: np.ndarray,  # out [cluster, padded feature]
) -> None:
    """Total up the clusters. Each slab of rows is summed on its own, so no sum depends on the number of threads."""
    worker = parallel_region(pool)
    n, n_slabs = len(listed), len(sums)
    for slab in tasks(worker, n_slabs):
        first, end = n * slab // n_slabs, n * (slab + 1) // n_slabs
        _add(
            rows,
            listed,
            first,
            end,
            sample_weight,
            labels,
            counted,
            centers,
            feature_weights,
            sums[slab],
            statistics[slab],
        )
    for block in tasks(worker, ceil_div(len(centers), _BLOCK)):
        for c in range(block * _BLOCK, min(len(centers), (block + 1) * _BLOCK)):
            _join_slabs(c, centers, sums, statistics, cell_weights)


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
            center, weight = load(means, (c, j), EXACT_LANES), load(cell_weights, (c, j), EXACT_LANES)
            value, carry = load(sums, (c, VALUE, j), EXACT_LANES), load(sums, (c, CARRY, j), EXACT_LANES)
            store(means, (c, j), where(weight > 0.0, center + ((value - weight * center) + carry) / weight, center))
            overall, overall_weight = overall + (value + carry), overall_weight + weight
        for c in range(len(means)):
            is_lacking = (load(cell_weights, (c, j), EXACT_LANES) == 0.0) & (overall_weight > 0.0)
            if at(statistics, (c, COUNT)):
                store(means, (c, j), where(is_lacking, overall / overall_weight, load(means, (c, j), EXACT_LANES)))
