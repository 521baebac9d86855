"""Listing the rows near the boundaries between clusters, which alone enter the transportation problem."""

import numpy as np

from fastkm.kernels.dense.distance import inlined_distance
from fastkm.kernels.dense.rows import Rows, locate, unswitched
from fastkm.kernels.runtime.jit import int64, kernel
from fastkm.kernels.simd.memory import at, put
from fastkm.kernels.threads.parallel import ceil_div, parallel_region, tasks

#: Sums of a cost and a price that differ by less than this share are equal but for rounding.
ROUNDING = 1e-12
# A row's gap is between its two least sums, and its gain is from its label to the least.
_GAP, _N_NEAREST, _GAIN, _SQUARED_GAIN, _N_MISPLACED, _N_LABELLED, N_GAP_SUMS = range(7)
_ROUTES_PER_TASK, _ROUTES_AHEAD = 512, 12


@kernel
def list_boundary_rows(
    nearest: np.ndarray,  # in [row, rank]: the centres of least cost plus price.
    priced: np.ndarray,  # in [row, rank]: those sums. No price is negative.
    labels: np.ndarray,  # in [row]: an earlier assignment, or -1 for a row of no weight.
    own: np.ndarray,  # in [row]: the cost plus price of that label.
    width: float,  # Of the boundary, as a share of a cluster's mean gap between its rows' two least sums.
    lists_few: bool,  # Whether to list only the most misplaced rows of a cluster that most rows would leave.
    gaps: np.ndarray,  # scratch [cluster, N_GAP_SUMS]: zeros.
    rows: np.ndarray,  # out [route]
    clusters: np.ndarray,  # out [route]
    sums: np.ndarray,  # out [route]
) -> tuple[int, int]:
    """List the routes of the rows near a boundary, and of those that have a better cluster than their label.

    Returns the number of routes, and that of the rows with a better cluster.
    """
    n, m = nearest.shape
    second = min(m - 1, int64(1))
    for i in range(n):
        if at(labels, i) >= 0 and at(priced, (i, m - 1)) < np.inf:
            c, label, gain = at(nearest, (i, 0)), at(labels, i), at(own, i) - at(priced, (i, 0))
            gaps[c, _GAP] += at(priced, (i, second)) - at(priced, (i, 0))
            gaps[c, _N_NEAREST] += 1
            gaps[label, _GAIN] += gain
            gaps[label, _SQUARED_GAIN] += gain * gain
            gaps[label, _N_MISPLACED] += at(own, i) > at(priced, (i, 0)) * (1 + ROUNDING)
            gaps[label, _N_LABELLED] += 1
    for c in range(len(gaps)):
        gaps[c, _GAP] *= width / max(gaps[c, _N_NEAREST], 1.0)
        # So many rows would leave only because a price is wrong, and a few of them are enough to set it right.
        size = gaps[c, _N_LABELLED]
        is_mispriced = lists_few and gaps[c, _N_MISPLACED] > size / 2
        gaps[c, _GAIN] = (1 - ROUNDING * size) * gaps[c, _SQUARED_GAIN] / gaps[c, _GAIN] if is_mispriced else -np.inf
    count = n_misplaced = int64(0)
    for i in range(n):
        label, least, reach = at(labels, i), at(priced, (i, 0)), at(gaps, (at(nearest, (i, 0)), _GAP))
        is_misplaced = label >= 0 and at(own, i) > least * (1 + ROUNDING)
        n_misplaced += is_misplaced
        is_near = is_misplaced or (label >= 0 and at(priced, (i, second)) <= least + reach)
        if is_near and not at(own, i) - least < at(gaps, (label, _GAIN)):
            put(rows, count, i)
            put(clusters, count, label)
            put(sums, count, at(own, i))
            count += 1
            for rank in range(m):
                put(rows, count, i)
                put(clusters, count, at(nearest, (i, rank)))
                put(sums, count, at(priced, (i, rank)))
                count += (at(clusters, count) != label) & (at(sums, count) <= max(least + reach, at(own, i)))
    return count, n_misplaced


@unswitched
def _measure_some(
    rows: Rows,
    centers: np.ndarray,
    feature_weights: np.ndarray,
    indices: np.ndarray,
    clusters: np.ndarray,
    costs: np.ndarray,
    first: int,
) -> None:
    for r in range(first, min(first + _ROUTES_PER_TASK, len(costs))):
        row = locate(rows, at(indices, r), at(indices, min(r + _ROUTES_AHEAD, len(costs) - 1)))
        put(costs, r, inlined_distance(row, centers, int64(at(clusters, r)), feature_weights))


@kernel
def measure_routes(
    pool: np.ndarray,
    rows: Rows,  # in
    centers: np.ndarray,  # in [cluster, feature]
    feature_weights: np.ndarray,  # in [feature]
    indices: np.ndarray,  # in [route]: its row.
    clusters: np.ndarray,  # in [route]
    costs: np.ndarray,  # out [route]: the exact squared distance.
) -> None:
    worker = parallel_region(pool)
    for task in tasks(worker, ceil_div(len(costs), int64(_ROUTES_PER_TASK))):
        _measure_some(rows, centers, feature_weights, indices, clusters, costs, task * _ROUTES_PER_TASK)
