"""The global optimum of k-means on one column, where every cluster is a run of the sorted values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastkm.backends.base import LocalPoints, Points
from fastkm.kernels.one_column.scratch import WIDTH, new_scratch
from fastkm.kernels.one_column.solve import Columns, solve_columns
from fastkm.kernels.threads.limits import WORK_PER_CALL, limit_threads, pool_for, spans, thread_count
from fastkm.kernels.threads.parallel import SIZE
from fastkm.objectives.means import Objective
from fastkm.objectives.space import Space

from .driver import Observer, Rules, Run, converge
from .efforts import Effort
from .sampling import coreset, draw_all, gather

# Of rows on disk or in Dask, whatever the effort.
_MOST_GATHERED_ROWS = 1 << 23
# The largest value is scaled to 2 to this power, which leaves the most room for the squares of small gaps.
_SCALED_EXPONENT = 400
# Of the heaviest. Lighter weights count as this.
_LEAST_WEIGHT = 1e-200
# Rough cycles for each atom of a pass, and the passes of a search.
_ATOM_CYCLES, _PASSES = 80, 4
# Scratch is touched for so many bytes an atom. However small the data, threads may share the second number.
_ATOM_BYTES, _SCRATCH_BYTES = 64, 1 << 25


class Optimum(NamedTuple):
    """In the internal units of the space."""

    #: Ascending. If there are fewer distinct values than clusters, the last one repeats.
    centers: np.ndarray
    rss: float


def has_exact_optimum(space: Space, effort: Effort) -> bool:
    """Whether fits in this space use `optima`."""
    return space.d == 1 and effort.most_sorted_rows > 0 and type(space.objective) is Objective


def optima(points: Points, ks: Sequence[int], effort: Effort, rng: np.random.Generator) -> list[Optimum]:
    """The optimum for each k, from one sorting. If the rows are too many, it is that of a weighted sample."""
    space, rows = points.space, _rows_to_solve(points, max(ks), effort, rng)
    values = rows.rows(np.arange(rows.n)).toarray() if rows.is_sparse else rows.source.X  # type: ignore[attr-defined]
    weights = rows.sample_weight[None] if len(rows.sample_weight) else None
    centers, rss = solve(values.T, weights, np.array(ks), space.unit)
    return [
        Optimum(space.project_centers(line[:k, None]), float(cost * space.weights[0]))
        for k, line, cost in zip(ks, centers, rss, strict=True)
    ]


def optimal_run(
    points: Points, k: int, effort: Effort, rules: Rules, rng: np.random.Generator, observe: Observer | None
) -> Run:
    """The optimum with its labels and totals, which Lloyd's loop gives as it confirms the centres on all rows."""
    centers = optima(points, [k], effort, rng)[0].centers
    run = converge(points.assigner(k, near_convergence=True), centers, points.space, rules, observe)
    if (np.diff(run.centers[:, 0]) < 0).any():  # An empty cluster has been moved.
        centers = points.space.pad(np.sort(run.centers[:, :1], axis=0))
        totals = run.assigner.step(centers)
        return run._replace(centers=centers, totals=totals)
    return run


def _rows_to_solve(points: Points, k: int, effort: Effort, rng: np.random.Generator) -> LocalPoints:
    most_rows = effort.most_sorted_rows
    if not isinstance(points, LocalPoints):
        most_rows = min(most_rows, _MOST_GATHERED_ROWS)
    if points.n_positive <= most_rows:
        return points if isinstance(points, LocalPoints) else gather(points, draw_all).points
    return coreset(points, k, max(effort.sample_cells // 3, effort.sample_rows_per_cluster * k), rng).points


def solve(
    values: np.ndarray, weights: np.ndarray | None, ks: np.ndarray, unit: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The ascending centres [problem, cluster] and the RSS [problem] of the optima for values * unit.

    `values` and `weights` have a row for each k in `ks`, or one row for all. The values must be finite.
    """
    columns, heaviest = _sorted_columns(values, weights)
    n, k = values.shape[1], int(ks.max())
    n_atoms = min(n, 16 * k * k + 1024)
    work = len(ks) * (4 * n + _ATOM_CYCLES * _PASSES * n_atoms)
    pool = pool_within(work, len(ks), _ATOM_BYTES * n_atoms, 16 * values.size)
    scratch = new_scratch(int(pool[SIZE]), n)
    centers, rss = np.zeros((len(ks), k)), np.full(len(ks), -1.0)
    for first, end in spans(len(ks), work, pool):
        while rss[first:end].min() < 0:
            solve_columns(pool, columns, ks, scratch, centers, rss, first, end, WORK_PER_CALL // _ATOM_CYCLES)
    fractions, exponents = np.frexp(heaviest)
    exponents = exponents + 2 * (np.frexp(unit)[1] - np.frexp(columns.scales)[1])
    with np.errstate(over="ignore"):
        return centers * unit, np.ldexp(rss * fractions, exponents)


def pool_within(work: float, n_tasks: int, thread_bytes: int, spare_bytes: int) -> np.ndarray:
    """A pool with no more threads than have a task, and room for their scratch."""
    with limit_threads(min(thread_count(), n_tasks, max(1, (_SCRATCH_BYTES + spare_bytes) // thread_bytes))):
        return pool_for(work)


def _sorted_columns(values: np.ndarray, weights: np.ndarray | None) -> tuple[Columns, np.ndarray]:
    """The values of positive weight as the kernel takes them, and each column's largest weight."""
    p, n = values.shape
    ordered, ordered_weights = np.empty((p, n + WIDTH)), np.empty((p, 0 if weights is None else n + WIDTH))
    if weights is None:
        counts, heaviest = np.full(p, n), np.ones(p)
        if values.dtype == np.float32:  # Half the bytes sort twice as fast.
            ordered[:, :n] = np.sort(values)
        else:
            ordered[:, :n] = values
            ordered[:, :n].sort()
    else:
        counts, heaviest = np.count_nonzero(weights, axis=1), weights.max(axis=1)
        ordered[:, :n] = values
        np.copyto(ordered[:, :n], np.inf, where=weights == 0)
        order = ordered[:, :n].argsort()
        ordered[:, :n] = np.take_along_axis(ordered, order, 1)
        np.divide(np.take_along_axis(weights, order, 1), heaviest[:, None], out=ordered_weights[:, :n])
        np.maximum(ordered_weights[:, :n], _LEAST_WEIGHT, out=ordered_weights[:, :n])
    largest = np.maximum(-ordered[:, 0], ordered[np.arange(p), counts - 1])
    scales = np.ldexp(1.0, np.minimum(_SCALED_EXPONENT - np.frexp(largest)[1], 1000))
    return Columns(ordered, ordered_weights, counts, scales), heaviest
