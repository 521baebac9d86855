"""A SciPy sparse matrix. A canonical CSR matrix of floats is read where it lies, and any other is converted to one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastkm.backends.base import LocalPoints, LocalSource
from fastkm.core.lazy import lazy
from fastkm.core.memory import MemoryPlan, fits, free_bytes
from fastkm.core.moments import Moments
from fastkm.core.validation import (
    NotANumberError,
    TooLargeError,
    as_sample_weight,
    check_shape,
    not_finite_error,
    weights_for_kernels,
)
from fastkm.kernels.dense.moments import N_MOMENTS
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.sparse import plusplus as sparse_plusplus
from fastkm.kernels.sparse.canonical import ColumnSets, check_rows, sort_columns
from fastkm.kernels.sparse.moments import RECORD, column_moments
from fastkm.kernels.sparse.rows import Centers, SparseRows
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.objectives.space import Space

from .assigner import SparseAssigner
from .layout import SparseLayout, as_csr, prepare_centers, view_sparse_rows

_FLOATS = np.float32, np.float64
_MOST_SLABS = 16
_SLAB_VALUES_PER_COLUMN = 32
_MOST_COLUMNS = 2**31 - 2**10
# A fit holds this many float64 copies of the centres at its peak, and this much more for each column.
_CENTER_COPIES = 4
_BYTES_PER_COLUMN = 400


def compress(X: np.ndarray) -> Any:
    """A dense array of any dtype as a CSR matrix."""
    rows, columns = np.nonzero(X != 0)
    values = X[rows, columns].astype(np.float32 if X.dtype == np.float32 else np.float64)
    return sparse.csr_array((values, columns, np.searchsorted(rows, np.arange(len(X) + 1))), shape=X.shape)


def _sorted(matrix: Any) -> Any:
    """A copy in canonical form. Vectorisers leave their rows unsorted, and SciPy sorts them slowly."""
    if matrix.dtype in _FLOATS:
        pool, d = pool_for(30 * matrix.nnz), matrix.shape[1]
        marks = (np.zeros((pool[SIZE], round_up(-(-d // step), 8)), np.int64) for step in (64, 64 * 64))
        sets = ColumnSets(np.empty((pool[SIZE], d), np.int32), *marks)
        columns, values, has_repeats = np.empty(matrix.nnz, np.int32), np.empty_like(matrix.data), np.zeros(1, bool)
        sort_columns(pool, view_sparse_rows(matrix), sets, columns, values, has_repeats)
        if not has_repeats[0]:
            return sparse.csr_array((values, columns, matrix.indptr), shape=matrix.shape)
    matrix = matrix.copy()
    matrix.sum_duplicates()
    return matrix


def _checked(X: Any) -> Any:
    """A CSR matrix of our own on X's memory, because SciPy's checks write to it and X's flags may be stale."""
    matrix = sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape)
    matrix.check_format()
    return matrix


def _canonical(X: Any, names: list[str] | None) -> SparseRows:
    """X as finite floats in CSR form, in ascending columns without repeats. It may share X's memory."""
    if X.dtype.kind == "c":
        raise NotANumberError(f"X holds {X.dtype} values: Complex data not supported.")
    X = X.tocsr()
    if X.dtype in _FLOATS:
        starts = X.indptr
        is_whole = len(starts) == X.shape[0] + 1 and starts[0] == 0 and starts[-1] == len(X.indices) == len(X.data)
        # Narrowing to int32 could turn a wrong index into a valid one.
        stored = view_sparse_rows(X if is_whole and X.indices.dtype == starts.dtype == np.int32 else _checked(X))
        is_flawed = np.zeros(1, bool)
        check_rows(pool_for(len(stored.values)), stored, X.shape[1], is_flawed)
        if not is_flawed[0]:
            return stored
    matrix = _checked(X)
    if not matrix.has_canonical_format:
        matrix = _sorted(matrix)
    if matrix.dtype not in _FLOATS:
        matrix.data = matrix.data.astype(np.float64)
    finite = np.isfinite(matrix.data)
    if not finite.all():
        place = int(np.argmin(finite))
        row = int(np.searchsorted(matrix.indptr, place, "right")) - 1
        raise not_finite_error(matrix.data[place], row, matrix.indices[place], names)
    return view_sparse_rows(matrix)


class SparseSource(LocalSource):
    is_sparse = True

    def __init__(self, X: Any, sample_weight: Any = None, names: list[str] | None = None) -> None:
        check_shape(X.shape)
        self.X, self.shape, self.names = X, X.shape, names
        if X.shape[1] > _MOST_COLUMNS:
            self.check_memory(1)
        self.stored = _canonical(X, names)
        self.dtype = self.stored.values.dtype
        self.sample_weight = as_sample_weight(sample_weight, X.shape[0])

    @lazy
    def matrix(self) -> Any:
        return as_csr(self.stored, self.shape[1])

    def check_memory(self, k: int) -> None:
        d = self.shape[1]
        needed = d * (8 * _CENTER_COPIES * k + _BYTES_PER_COLUMN)
        if not fits(needed, 1):
            raise TooLargeError(
                f"The centres are dense: {k:,} of {d:,} features need about {needed / 1e9:,.1f} GB of memory, but "
                f"{free_bytes() / 1e9:,.1f} GB are free. Use fewer clusters, or fewer features (drop rare terms)."
            )
        if d > _MOST_COLUMNS:
            raise TooLargeError(f"Expected at most {_MOST_COLUMNS:,} features; got {d:,}.")

    def moments(self, unit: float, origin: np.ndarray | None) -> Moments:
        self.check_memory(1)
        (n, d), weights = self.shape, self.sample_weight
        origin = np.zeros(d) if origin is None else origin
        n_slabs = max(1, min(_MOST_SLABS, len(self.stored.values) // (_SLAB_VALUES_PER_COLUMN * d)))
        records, out = aligned((n_slabs, d, RECORD), np.float64, np.empty), np.empty((N_MOMENTS, d))
        weight, count = (float(weights.sum()), int(np.count_nonzero(weights))) if len(weights) else (float(n), n)
        pool = pool_for(10 * (len(self.stored.values) + d))
        column_moments(pool, self.stored, unit, weights, weight, count, origin, records, out)
        return Moments(unit, origin, weight, *out)

    def euclidean_points(self, space: Space, algorithm: str, memory: MemoryPlan) -> "SparsePoints":
        return SparsePoints(self, space, algorithm)


class SparsePoints(LocalPoints):
    is_sparse = True
    source: SparseSource

    def __init__(self, source: SparseSource, space: Space, algorithm: str) -> None:
        self.source, self.space, self.algorithm = source, space, algorithm
        self.n, self.sample_weight = source.shape[0], source.sample_weight
        self.layout = SparseLayout(source.stored, space)
        if space.objective.normalizes_rows:
            factors = self.normalising_factors(self.layout.rows.squares)
            self.layout = SparseLayout(source.stored, space, factors)

    @lazy
    def row_cost(self) -> float:  # type: ignore[override]
        """Each step also pays for the dense centres."""
        return float(np.count_nonzero(self.source.matrix.data) / 4 + 4 * self.space.d) / self.n + 2

    def prepare(self, centers: np.ndarray | Centers) -> Centers:
        """A form of the centres that `nearest`, `nearest_centers` and `distances` need not go over again."""
        return prepare_centers(centers, self.space)

    def careful_lengths(self, indices: np.ndarray) -> np.ndarray:
        part, lengths = self.source.matrix[indices].tocoo(), np.zeros(len(indices))
        np.hypot.at(lengths, part.row, part.data * np.sqrt(self.space.feature_weights[part.col]))
        return lengths

    def assigner(self, k: int, near_convergence: bool = False) -> SparseAssigner:
        return SparseAssigner(self.layout, self.sample_weight, k)

    def nearest(self, centers: np.ndarray | Centers) -> np.ndarray:
        labels = np.empty(round_up(self.n), np.int32)
        self.layout.label(self.prepare(centers), labels)
        return self.final_labels(labels[: self.n])

    def nearest_centers(self, centers: np.ndarray | Centers, m: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's m nearest centres and their squared distances, nearest first and the lowest index on a tie."""
        labels, distances = self.layout.nearest_centers(self.prepare(centers), m)
        labels[self.directionless], distances[self.directionless] = np.arange(m), 2  # That is 1 - cos = 1.
        return labels, distances

    def distances(self, centers: np.ndarray | Centers, dtype: Any) -> np.ndarray:
        space = self.space
        out = self.layout.distances(self.prepare(centers), space.objective.takes_root, space.distance_factor, dtype)
        out[self.directionless] = 1
        return out

    def rows(self, indices: np.ndarray) -> Any:
        return self.source.matrix[indices]

    def from_rows(self, parts: Sequence[Any], weights: np.ndarray) -> LocalPoints:
        (matrix,) = parts  # Sparse rows are always one block.
        source = SparseSource(matrix)
        source.sample_weight = weights_for_kernels(weights)
        return source.bind(self.space, self.algorithm)

    def values(self, indices: np.ndarray) -> np.ndarray:
        return self.layout.values(indices)

    def own_distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.layout.own_distances(self.prepare(centers), labels)

    def plusplus(self, first: int, draws: np.ndarray) -> np.ndarray:
        (k, n_trials), matrix = draws.shape, self.layout.euclidean_matrix
        weights, current, running = np.zeros((3, round_up(self.n)))
        weights[: self.n], current[: self.n] = self.weights / self.weights.max(), np.inf
        nearest, rows = aligned((n_trials, len(weights)), np.float64), np.full(n_trials, first)
        trials = sparse_plusplus.Trials(nearest, np.zeros(n_trials), rows, current, running)
        transposed, chosen = view_sparse_rows(matrix.tocsc()), np.zeros(k, np.intp)
        round_work = n_trials * (self.n + 2 * np.square(np.diff(transposed.starts), dtype=float).sum() / self.n)
        pool = pool_for(round_work)
        for span in spans(k, k * round_work, pool):
            sparse_plusplus.greedy_rounds(
                pool, self.layout.euclidean_rows, transposed, weights, draws, trials, chosen, *span
            )
        return chosen
