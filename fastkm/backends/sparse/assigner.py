"""The assigner for sparse rows in memory."""

from typing import Any

import numpy as np

from fastkm.backends.totals import FarRows, Totals, Update, farthest_first
from fastkm.kernels.dense import reduce
from fastkm.kernels.dense.rows import EXACT_LANES
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.sparse import reduce as sparse_reduce
from fastkm.kernels.sparse.reduce import Accumulators, Moves, SparseSums
from fastkm.kernels.sparse.rows import Centers
from fastkm.kernels.threads.limits import pool_for
from fastkm.kernels.threads.parallel import SIZE
from fastkm.objectives.space import Space

from .layout import SparseLayout, prepare_centers

# Distances that are closer than this may be in another order once they are exact.
_NEAR_TIE = 1e-9
# Incremental sums take 16 bytes for each cluster and column. They pay while those cells are not many more than
# the stored values. They fit if there are few cells, or few clusters: `check_memory` allows 400 bytes for each column.
_CELLS_PER_VALUE, _FEW_CELLS, _FEW_CLUSTERS = 8, 1 << 21, 16
# Unused items between the accumulators of two threads, so that they share no cache line.
_GAP = 32


class SparseTotals(Totals):
    """Totals that hold their sums as sparse rows. Reading `sums` makes a dense copy."""

    sparse_sums: SparseSums
    d: int
    #: The centres that the RSS was measured from.
    centers: Centers

    @property
    def sums(self) -> np.ndarray:  # type: ignore[override]
        starts, ends, columns, pairs = self.sparse_sums
        sums = aligned((len(starts), 2, round_up(self.d, EXACT_LANES)), np.float64)
        for cluster, start, end in zip(sums, starts, ends, strict=True):
            cluster[:, columns[start:end]] = pairs[start:end].T
        return sums

    def means(self, centers: np.ndarray, space: Space) -> Update:
        means, shifts = aligned(centers.shape, np.float64), np.empty(len(centers))
        prepared = self.centers if centers is self.centers.values else prepare_centers(centers, space)
        sparse_reduce.move_centers(
            pool_for(2 * centers.size), self.sparse_sums, self.statistics, prepared,
            space.dtype.itemsize == 4, space.objective.normalizes_rows, means, shifts,
        )  # fmt: skip
        n_moved, n_empty = int(self.arrivals.sum()), int((self.counts == 0).sum())
        return Update(means, float(self.rss.sum()), n_moved, n_empty, float(shifts.sum()))


class SparseAssigner:
    """Labels all rows at each step. The sums are updated from the rows that moved where that is exact and fits."""

    def __init__(self, layout: SparseLayout, sample_weight: np.ndarray, k: int) -> None:
        self._layout, self._sample_weight, self._pool, self._k = layout, sample_weight, layout.pool(k), k
        self._padded, self._previous = np.full((2, round_up(layout.n)), -1, np.int32)
        self.labels = self._padded[: layout.n]
        nnz, cells = len(layout.rows.values), k * len(layout.space.weights)
        fits = cells <= _CELLS_PER_VALUE * nnz and (k <= _FEW_CLUSTERS or cells <= _FEW_CELLS + nnz // 8)
        self._start_sums(is_incremental=fits and bool((sample_weight == sample_weight.round()).all()))

    def _start_sums(self, is_incremental: bool) -> None:
        layout, k, self._is_incremental = self._layout, self._k, is_incremental
        width, n_slots = len(layout.space.weights), k if is_incremental else int(self._pool[SIZE])
        self._moves = Moves(
            np.empty(layout.n * (1 + is_incremental), np.int64), np.zeros(k + 2, np.int64), np.zeros(k, np.int64)
        )
        pairs = aligned((n_slots, width + _GAP, 2), np.float64)
        touched = aligned((n_slots, width // 64 + _GAP), np.int64)
        self._totals = Accumulators(pairs, touched, *np.zeros((2, k, 2)), *np.zeros((2, k), np.int64))
        capacity, (starts, ends) = min(len(layout.rows.values), k * width), np.zeros((2, k), np.int64)
        self._sums = SparseSums(starts, ends, np.empty(capacity, np.int32), np.empty((capacity, 2)))

    def step(self, centers: np.ndarray) -> Totals:
        prepared = prepare_centers(centers, self._layout.space)
        self._layout.label(prepared, self._padded)
        return self.total(prepared)

    def total(self, centers: Centers) -> Totals:
        """The totals of `labels` as they stand."""
        self._centers, statistics = centers, np.zeros((self._k, reduce.N_STATISTICS))
        self._sum(statistics)
        if self._is_incremental and self._totals.has_rounded.any():
            self._start_sums(is_incremental=False)
            self._sum(statistics)
        self._measure_cancelled(statistics)
        totals = SparseTotals(np.zeros(0), statistics)
        totals.sparse_sums, totals.centers = self._sums, centers
        totals.d = self._layout.space.d
        return totals

    def _sum(self, statistics: np.ndarray) -> None:
        rows, weights, moves, totals = self._layout.rows, self._sample_weight, self._moves, self._totals
        if not self._is_incremental:
            totals.weights[:] = totals.squares[:] = totals.counts[:] = moves.n_values[:] = 0
        arrivals = np.zeros(self._k, np.int64)
        sparse_reduce.list_moves(rows, weights, self._padded, self._previous, self._is_incremental, moves, arrivals)
        statistics[:, reduce.ARRIVED] += arrivals
        most_entries = np.minimum(moves.n_values, len(self._layout.space.weights))
        self._sums.starts[:] = most_entries.cumsum() - most_entries
        sparse_reduce.sum_clusters(
            self._pool, rows, weights, self._centers, moves, self._is_incremental, totals, self._sums, statistics
        )

    def _measure_cancelled(self, statistics: np.ndarray) -> None:
        """Measure row by row where the RSS is tiny beside the norms, as in a cluster of one row."""
        is_cancelled = np.isnan(statistics[:, reduce.RSS])
        if is_cancelled.any():
            rss = np.where(is_cancelled, 0, statistics[:, reduce.RSS])
            pool = pool_for(100 * statistics[is_cancelled, reduce.COUNT].sum())
            parts = np.where(is_cancelled, is_cancelled.cumsum() % pool[SIZE], -1)
            rows, weights = self._layout.rows, self._sample_weight
            sparse_reduce.measure_rss(pool, rows, weights, self._centers, self.labels, parts, rss)
            statistics[:, reduce.RSS] = rss

    def distances(self, exact_above: float = np.inf) -> np.ndarray:
        """Each row's squared distance to its centre, as of the last step."""
        return self._layout.own_distances(self._centers, self.labels, exact_above)

    def release_buffers(self) -> None:
        """It keeps nothing that only saves time."""

    def farthest(self, count: int) -> FarRows:
        weights = self._sample_weight if len(self._sample_weight) else np.ones(self._layout.n)
        distances = np.where(weights > 0, self.distances(), 0)
        nearest = distances[farthest_first(distances, count)].min(initial=np.inf)
        distances = np.where(weights > 0, self.distances(nearest * (1 - _NEAR_TIE)), 0)
        rows = farthest_first(distances, count)
        return FarRows(distances[rows], _RowValues(self._layout, rows), weights[rows], self.labels[rows])  # type: ignore[arg-type]


class _RowValues:
    """Dense forms of rows, made as they are asked for: repair looks at many more than it could hold."""

    def __init__(self, layout: SparseLayout, rows: np.ndarray) -> None:
        self._layout, self._rows = layout, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, place: int) -> np.ndarray:
        return self._layout.values(self._rows[[place]])[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._layout.values(self._rows)
