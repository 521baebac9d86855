"""The assigner for sparse rows in memory."""

from typing import Any

import numpy as np

from fastkm.backends.totals import FarRows, Totals, Update, farthest_first
from fastkm.kernels.dense import reduce
from fastkm.kernels.dense.rows import EXACT_LANES
from fastkm.kernels.simd.memory import aligned, apart, round_up
from fastkm.kernels.sparse import reduce as sparse_reduce
from fastkm.kernels.sparse.reduce import SparseSums
from fastkm.kernels.sparse.rows import Centers
from fastkm.kernels.threads.limits import pool_for
from fastkm.kernels.threads.parallel import SIZE
from fastkm.objectives.space import Space

from .layout import SparseLayout

# Distances that are closer than this may be in another order once they are exact.
_NEAR_TIE = 1e-9


class SparseTotals(Totals):
    """Totals whose sums stay sparse unless somebody asks for them."""

    sparse_sums: SparseSums
    layout: SparseLayout
    #: Those of the step.
    centers: Centers

    @property
    def sums(self) -> np.ndarray:  # type: ignore[override]
        starts, ends, columns, pairs = self.sparse_sums
        sums = aligned((len(starts), 2, round_up(self.layout.space.d, EXACT_LANES)), np.float64)
        for cluster, start, end in zip(sums, starts, ends, strict=True):
            cluster[:, columns[start:end]] = pairs[start:end].T
        return sums

    def means(self, centers: np.ndarray, space: Space) -> Update:
        means, shifts = aligned(centers.shape, np.float64), np.empty(len(centers))
        surveyed = self.centers if centers is self.centers.values else self.layout.survey(centers)
        sparse_reduce.move_centers(
            pool_for(2 * centers.size), self.sparse_sums, self.statistics, surveyed,
            space.dtype.itemsize == 4, space.objective.normalizes_rows, means, shifts,
        )  # fmt: skip
        n_moved, n_empty = int(self.arrivals.sum()), int((self.counts == 0).sum())
        return Update(means, float(self.rss.sum()), n_moved, n_empty, float(shifts.sum()))


class SparseAssigner:
    def __init__(self, layout: SparseLayout, sample_weight: np.ndarray, k: int) -> None:
        self._layout, self._sample_weight, self._pool = layout, sample_weight, layout.pool()
        self.labels, self._counted = np.full((2, layout.n), -1, np.int32)
        n_threads, width = int(self._pool[SIZE]), len(layout.space.weights)
        self._workspace = sparse_reduce.Workspace(
            members=np.empty(layout.n, np.int64),
            firsts=np.zeros(k + 2, np.int64),
            pairs=apart(n_threads, (width, 2), np.float64),
            touched=apart(n_threads, (-(-width // 64),), np.int64),
        )
        room = min(layout.matrix.nnz, k * width)
        starts, ends = np.zeros((2, k), np.int64)
        self._sums = SparseSums(starts, ends, np.empty(room, np.int32), np.empty((room, 2)))

    def step(self, centers: np.ndarray) -> Totals:
        surveyed = self._layout.survey(centers)
        self._layout.label(surveyed, self.labels)
        return self.total(surveyed)

    def total(self, centers: Centers) -> Totals:
        """The totals of `labels` as they stand."""
        self._centers, statistics = centers, np.zeros((len(centers.values), reduce.N_STATISTICS))
        sparse_reduce.sum_clusters(
            self._pool, self._layout.rows, self._sample_weight, centers, self.labels, self._counted,
            self._workspace, self._sums, statistics,
        )  # fmt: skip
        totals = SparseTotals(np.zeros(0), statistics)
        totals.sparse_sums, totals.layout, totals.centers = self._sums, self._layout, centers
        return totals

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
