"""Fitting many small problems, one to a task: copy the rows to tiles, seed, iterate, and take exact means."""

import numpy as np

from fastkm.kernels.dense.frame import GAIN, ORIGIN
from fastkm.kernels.dense.rows import EXACT_LANES, Rows, locate, read
from fastkm.kernels.narrow.tiles import TILE, fill_tile
from fastkm.kernels.runtime.jit import helper, int64, kernel
from fastkm.kernels.simd.across import largest, total
from fastkm.kernels.simd.memory import at, load, put, store
from fastkm.kernels.simd.vector import absolute, maximum, zeros
from fastkm.kernels.threads.parallel import THREAD, ceil_div, parallel_region, tasks

from .lloyd import iterate
from .scan import NO_ORDER, moved_rows
from .scratch import LABEL, ROW, WEIGHT, Clusters, Plan, Scratch, Slots, clusters_of, slots_of
from .seeding import seed

# Beyond this factor from 1, the squares of a problem's spread leave float64's range.
_SAFE = 1e100
# Float32 tells rows apart if the RSS is more than this share of their squared norms in the frame,
_RESOLUTION = 1e-10
# and if it is this far, for the heaviest row's weight and the widest column's spread, from underflow.
_LEAST_RSS = 1e-25
# Dot products need it to be this share.
_DOTS_RESOLUTION = 1e-3


@helper
def _measure(rows: Rows, weights: np.ndarray, frame: np.ndarray) -> tuple[float, float, float]:
    """Put the frame's origin on the heaviest row. Gives its weight, and the largest offset and the RSS about it."""
    heaviest = int64(0)
    for i in range(len(weights)):
        heaviest = i if at(weights, i) > at(weights, heaviest) else heaviest
    peak = squares = zeros(np.float64, EXACT_LANES)
    for j in range(0, rows.d, EXACT_LANES):
        store(frame, (ORIGIN, j), read(locate(rows, heaviest), j, EXACT_LANES))
    for i in range(rows.n):
        weight, row = at(weights, i) if len(weights) else 1.0, locate(rows, i, i + 16)
        for j in range(0, rows.d if weight > 0 else 0, EXACT_LANES):
            offset = read(row, j, EXACT_LANES) - load(frame, (ORIGIN, j), EXACT_LANES)
            peak, squares = maximum(absolute(offset), peak), squares + offset * offset * weight
    return at(weights, heaviest) if len(weights) else 1.0, largest(peak), total(squares)


@helper
def _fill_slots(rows: Rows, weights: np.ndarray, heaviest: float, frame: np.ndarray, slots: Slots) -> int:
    n_tiles = ceil_div(rows.n, TILE)
    for t in range(n_tiles):
        fill_tile(rows, NO_ORDER, frame, t, slots.tiles, t)
    for i in range(n_tiles * TILE):
        put(slots.floats, (WEIGHT, i), 0.0 if i >= rows.n else at(weights, i) / heaviest if len(weights) else 1.0)
        put(slots.integers, (ROW, i), i)
    return n_tiles


@helper
def _write_means(
    rows: Rows, weights: np.ndarray, frame: np.ndarray, slots: Slots, n_tiles: int, clusters: Clusters, out: np.ndarray
) -> None:
    """The means of the rows as given, in float64. Each is summed about one of its rows, so equal rows give that."""
    sums, totals, k = clusters.sums, clusters.weights, len(out)
    for c in range(k):
        put(totals, c, 0.0)
        for f in range(rows.d):  # An empty cluster keeps this.
            put(out, (c, f), at(frame, (ORIGIN, f)) + at(clusters.centers, (c, f)) / at(frame, (GAIN, f)))
    for slot in range(n_tiles * TILE):
        if at(slots.floats, (WEIGHT, slot)) > 0:
            i, c = at(slots.integers, (ROW, slot)), at(slots.integers, (LABEL, slot))
            is_first, weight = at(totals, c) == 0, at(weights, i) if len(weights) else 1.0
            row = locate(rows, i, at(slots.integers, (ROW, min(slot + 16, n_tiles * TILE - 1))))
            for j in range(0, rows.d, EXACT_LANES):
                x = read(row, j, EXACT_LANES)
                if is_first:
                    store(sums, (k + c, j), x)
                    store(sums, (c, j), zeros(np.float64, EXACT_LANES))
                store(
                    sums, (c, j), load(sums, (c, j), EXACT_LANES) + (x - load(sums, (k + c, j), EXACT_LANES)) * weight
                )
            put(totals, c, at(totals, c) + weight)
    for c in range(k):
        for f in range(rows.d if at(totals, c) else 0):
            put(out, (c, f), at(sums, (k + c, f)) + at(sums, (c, f)) / at(totals, c))


@kernel
def fit_problems(
    pool: np.ndarray,
    first_rows: Rows,  # in: of problem 0.
    problem_stride: int,
    sample_weight: np.ndarray,  # in [problem or 1, row]; no rows means ones.
    plan: Plan,
    scratch: Scratch,
    centers: np.ndarray,  # out [problem, cluster, feature]
    least_rss: np.ndarray,  # out [problem]: float32 was too coarse for a lower RSS but 0. NaN if not fitted.
    first: int,
    end: int,
) -> None:
    worker = parallel_region(pool)
    thread = worker[THREAD]
    slots, spare = slots_of(scratch.slots, thread), slots_of(scratch.spare, thread)
    clusters, frame = clusters_of(scratch.clusters, thread), scratch.frames[thread]
    for task in tasks(worker, end - first):
        problem = first + task
        rows, weights = (
            moved_rows(first_rows, problem * problem_stride, 1.0),
            sample_weight[problem % len(sample_weight)],
        )
        heaviest, peak, squares = _measure(rows, weights, frame)
        if not (squares < np.inf and (peak == 0 or 1 / _SAFE < peak < _SAFE)):
            put(least_rss, problem, np.nan)
            continue
        put(least_rss, problem, max(_RESOLUTION * squares, _LEAST_RSS * heaviest * peak * peak))
        for f in range(rows.d):
            put(frame, (GAIN, f), 1 / peak if peak else 1.0)
        n_tiles = _fill_slots(rows, weights, heaviest, frame, slots)
        dots_rss = _DOTS_RESOLUTION * squares / heaviest / peak / peak
        rss = seed(slots, n_tiles, spare, plan.sample_size, plan.draws, clusters, dots_rss)
        last, n_tiles = iterate(slots, n_tiles, spare, clusters, plan, rss, dots_rss)
        _write_means(rows, weights, frame, last, n_tiles, clusters, centers[problem])
