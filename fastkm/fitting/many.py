"""Fitting and labelling many small problems of one shape, with no Python for each. X is [problem, row, feature]."""

import math

import numpy as np

from fastkm.kernels.dense.rows import view_rows
from fastkm.kernels.many.fit import fit_problems
from fastkm.kernels.many.labels import BLOCK_ROWS, Codebooks, LabelScratch, label_problems
from fastkm.kernels.many.scratch import Plan, new_scratch
from fastkm.kernels.narrow.tiles import TILE
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE

from .one_column import pool_within, solve

# Seeding samples this many rows for each cluster, and at least the second number.
_SAMPLE_ROWS_PER_CLUSTER, _LEAST_SAMPLE_ROWS = 8, 1024
# A row tries this many centres for each feature, if that is at most half of them and they fill their tiles.
_NEIGHBOURS_PER_FEATURE, _LEAST_ROWS_PER_CLUSTER = 6, TILE // 2
# A fit ends once an iteration gains less than a share of the RSS, which grows with the rows, within these limits.
_GAIN_PER_ROW, _LEAST_GAIN, _MOST_GAIN = 1e-7, 1e-5, 1.3e-3
# Roughly, in passes over all rows and centres.
_FIT_PASSES = 10
# One-column problems are sorted about this many values at a time.
_SORTED_VALUES = 1 << 19
# Centres within this factor of 1 have distances that float64 holds.
_SAFE = 1e100


def scan_cycles(n: int, d: int, k: int) -> float:
    """Of one pass over a problem's rows and centres."""
    return n * (k * (d + 2) / 16 + d + 20)


def fit_one_column(X: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
    """The optimal centres [problem, cluster, 1]. `weights` is [problem or 1, row], and without rows means ones."""
    (p, n, _), centers = X.shape, np.empty((len(X), k, 1))
    step = max(1, _SORTED_VALUES // n)
    for first in range(0, p, step):
        values = X[first : first + step, :, 0]
        part = np.broadcast_to(weights, (p, n))[first : first + step] if weights.size else None
        centers[first : first + step, :, 0] = solve(values, part, np.full(len(values), k))[0]
    return centers


def fit_small(
    X: np.ndarray, weights: np.ndarray, k: int, max_iter: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The centres [problem, cluster, feature], and each problem's `least_rss` of `fit_problems`."""
    p, n, d = X.shape
    n_neighbours = _NEIGHBOURS_PER_FEATURE * d
    n_neighbours *= k >= 2 * n_neighbours and n >= _LEAST_ROWS_PER_CLUSTER * k
    plan = Plan(
        draws=rng.random((k, 3 + int(math.log(k)))),
        sample_size=round_up(min(n, max(_SAMPLE_ROWS_PER_CLUSTER * k, _LEAST_SAMPLE_ROWS)), TILE),
        n_neighbours=n_neighbours,
        max_iter=max_iter,
        least_gain=min(max(_GAIN_PER_ROW * n, _LEAST_GAIN), _MOST_GAIN),
    )
    n_slots = round_up(n, TILE) + (k * TILE if n_neighbours else 0)
    # A sample is followed by a tile of padding, and by its tiles' costs.
    n_spare = max(round_up(plan.sample_size + plan.sample_size // TILE, TILE) + TILE, n_slots * bool(n_neighbours))
    work = p * _FIT_PASSES * scan_cycles(n, d, k)
    pool = pool_within(work, p, (n_slots + n_spare) * (4 * d + 20) + 24 * k * d, X.nbytes // 2 + 32 * p * n)
    scratch = new_scratch(int(pool[SIZE]), n_slots, n_spare, d, k, n_neighbours)
    centers, least_rss = np.zeros((p, k, d)), np.empty(p)
    for span in spans(p, work, pool):
        fit_problems(pool, view_rows(X[0]), X.strides[0], weights, plan, scratch, centers, least_rss, *span)
    return centers, least_rss


def label_small(X: np.ndarray, weights: np.ndarray, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The exact labels [problem, row] and the RSS [problem], which is NaN if some row has no finite distance."""
    (p, n, d), k = X.shape, centers.shape[1]
    work = p * scan_cycles(n, d, k)
    pool, codebooks = pool_for(work), _codebooks(centers)
    n_threads = int(pool[SIZE])
    scratch = LabelScratch(
        exact=aligned((n_threads, k, round_up(d)), np.float64),
        framed=apart(n_threads, (k, d + 1), np.float32),
        frames=aligned((n_threads, 2, round_up(d)), np.float64),
        tiles=apart(n_threads, (1, d, TILE), np.float32),
        indices=np.arange(k, dtype=np.int32),
        ones=np.ones(round_up(d)),
    )
    labels, rss = np.empty((p, n), np.int32), np.empty((p, -(-n // BLOCK_ROWS)))
    for span in spans(rss.size, work, pool):
        label_problems(pool, view_rows(X[0]), X.strides[0], weights, codebooks, scratch, labels, rss, *span)
    with np.errstate(over="ignore"):
        return labels, rss.sum(axis=1) / codebooks.units / codebooks.units


def _codebooks(centers: np.ndarray) -> Codebooks:
    centers = np.ascontiguousarray(centers, np.float64)
    sizes = np.abs(centers).max(axis=(1, 2))
    units = np.where((sizes > 1 / _SAFE) & (sizes < _SAFE), 1, _inverse_power(sizes))
    # The median is near the bulk of the rows, where float32 should be finest.
    origins = np.sort(centers, axis=1)[:, centers.shape[1] // 2] * units[:, None]
    spreads = np.abs(centers * units[:, None, None] - origins[:, None]).max(axis=(1, 2))
    return Codebooks(centers, units, origins, _inverse_power(spreads))


def _inverse_power(sizes: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.minimum(-np.frexp(sizes)[1], 1000))
