"""Sparse rows in a space, and the measurements that need no state."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from fastkm.core.lazy import lazy
from fastkm.kernels.dense.rows import NO_VALUES
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.sparse import distances as sparse_distances
from fastkm.kernels.sparse import rows as sparse_rows
from fastkm.kernels.sparse import scan as sparse_scan
from fastkm.kernels.sparse.panel import WIDTH
from fastkm.kernels.sparse.rows import BLOCK, WORD_COLUMNS, Centers, SparseRows
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.objectives.space import Space

# The inverse of a reach must be finite.
_LEAST_REACH = 1e-300


def view_sparse_rows(matrix: Any, factors: np.ndarray = NO_VALUES, squares: np.ndarray = NO_VALUES) -> SparseRows:
    """A canonical CSR matrix in the one form that the kernels compile for, whether or not it is writable."""
    columns, values = np.ascontiguousarray(matrix.indices, np.int32).view(), np.ascontiguousarray(matrix.data).view()
    columns.flags.writeable = values.flags.writeable = False
    return SparseRows(matrix.indptr.astype(np.int64), columns, values, factors, squares)


class SparseLayout:
    def __init__(self, matrix: Any, space: Space, factors: np.ndarray | None = None) -> None:
        """Row i counts as matrix[i] * factors[i], by default times the space's unit."""
        self.matrix, self.space, self.n = matrix, space, matrix.shape[0]
        self.rows = view_sparse_rows(
            matrix, np.full(self.n, space.unit) if factors is None else factors, np.empty(self.n)
        )
        peaks = np.empty(-(-self.n // BLOCK))
        sparse_rows.survey_rows(self.pool(), self.rows, space.weights, peaks)
        self._reach = max(float(peaks.max()), _LEAST_REACH)

    def pool(self, k: int = 0) -> np.ndarray:
        """For a pass over the rows, and over k centres."""
        return pool_for(4 * self.matrix.nnz + 20 * self.n + k * self.space.d / 2)

    def _scaled(self, indices: Any) -> Any:
        part = sparse.csr_array(self.matrix[indices], dtype=np.float64)
        part.data = part.data * np.repeat(self.rows.factors[indices], np.diff(part.indptr))
        return part

    def values(self, indices: np.ndarray) -> np.ndarray:
        """Some rows in internal units, padded as centres are."""
        part, out = self._scaled(indices).tocoo(), aligned((len(indices), len(self.space.weights)), np.float64)
        out[part.row, part.col] = part.data
        return out

    @lazy
    def plain(self) -> Any:
        """A copy without stored zeros, in which plain Euclidean distance is proportional to the space's."""
        plain = self._scaled(np.arange(self.n))
        plain.data *= (np.sqrt(self.space.weights) / (math.sqrt(self.rows.squares.max()) or 1.0))[plain.indices]
        plain.eliminate_zeros()
        return plain

    @lazy
    def plain_rows(self) -> SparseRows:
        squares = np.zeros(round_up(self.n))
        squares[: self.n] = self.rows.squares / (self.rows.squares.max() or 1.0)
        return view_sparse_rows(self.plain, squares=squares)

    def survey(self, values: np.ndarray) -> Centers:
        k, width = values.shape
        occupied = np.empty((k, -(-width // WORD_COLUMNS)), np.int64)
        centers = Centers(values, self.space.weights, np.zeros(round_up(k, WIDTH)), occupied)
        sparse_rows.survey_centers(pool_for(values.size / 2), centers)
        return centers

    def own_distances(self, centers: Centers, labels: np.ndarray, exact_above: float = np.inf) -> np.ndarray:
        out = np.empty(self.n)
        sparse_rows.own_distances(self.pool(), self.rows, centers, labels, exact_above, out)
        return out

    def _scans(self, k: int) -> list[tuple[np.ndarray, int, int]]:
        """A pool and a range of blocks for each kernel call."""
        # Every call fills the panels again, so a range must be long beside that.
        work = -(-k // WIDTH) * (4 * self.matrix.nnz + 60 * self.n)
        pool = self.pool(k)
        n_blocks = -(-self.n // BLOCK)
        return [(pool, *span) for span in spans(n_blocks, work / (2 + k * self.space.d / 2e7), pool)]

    @lazy
    def _screen(self) -> tuple[np.ndarray, sparse_scan.Contest]:
        contest = sparse_scan.Contest(*np.empty((2, self.n)), *np.empty((3, self.n), np.int64))
        return aligned((len(self.space.weights), WIDTH), np.float32), contest

    def label(self, centers: Centers, labels: np.ndarray) -> None:
        # weight * |value| is at most sqrt(weight) * the centre's length, which may have underflowed.
        reach = math.sqrt(self.space.weights.max() * (centers.squares.max() + _LEAST_REACH))
        for pool, first, end in self._scans(len(centers.values)):
            sparse_scan.label_rows(pool, self.rows, centers, self._reach, reach, *self._screen, labels, first, end)

    def distances(self, centers: Centers, root: bool, scale: float, dtype: Any) -> np.ndarray:
        k = len(centers.values)
        panel, out = aligned((len(self.space.weights), WIDTH), np.float64), np.empty((self.n, k), dtype)
        for pool, first, end in self._scans(k):
            sparse_distances.all_distances(pool, self.rows, centers, panel, root, scale, out, first, end)
        return out

    def nearest_centers(self, centers: Centers, m: int) -> tuple[np.ndarray, np.ndarray]:
        panel = aligned((len(self.space.weights), WIDTH), np.float64, np.empty)
        labels, distances = np.empty((self.n, m), np.int32), np.empty((self.n, m))
        for pool, first, end in self._scans(len(centers.values)):
            sparse_distances.nearest_centers(pool, self.rows, centers, panel, labels, distances, first, end)
        return labels, distances
