"""A SciPy sparse matrix. A canonical CSR matrix of floats is read where it lies, and any other is converted to one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastkm.backends.base import LocalPoints, LocalSource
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
from fastkm.kernels.dense.moments import HIGH, LOW
from fastkm.kernels.simd.memory import aligned, round_up
from fastkm.kernels.sparse import plusplus as sparse_plusplus
from fastkm.kernels.sparse import rows as sparse_rows
from fastkm.kernels.sparse import sort as sparse_sort
from fastkm.kernels.threads.limits import pool_for, spans
from fastkm.kernels.threads.parallel import SIZE
from fastkm.objectives.space import Space

from .assigner import SparseAssigner
from .layout import SparseLayout, view_sparse_rows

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
        places = np.empty((pool[SIZE], d), np.int32)
        marks = (np.zeros((pool[SIZE], round_up(-(-d // step), 8)), np.int64) for step in (64, 64 * 64))
        columns, values, repeats = np.empty(matrix.nnz, np.int32), np.empty_like(matrix.data), np.zeros(1, np.int64)
        sparse_sort.sort_columns(pool, view_sparse_rows(matrix), places, *marks, columns, values, repeats)
        if not repeats[0]:
            return sparse.csr_array((values, columns, matrix.indptr), shape=matrix.shape)
    matrix = matrix.copy()
    matrix.sum_duplicates()
    return matrix


def _canonical(X: Any) -> Any:
    """Finite floats in CSR form, in ascending columns without repeats. It shares X's memory, but never writes to it."""
    if X.dtype.kind == "c":
        raise NotANumberError(f"X holds {X.dtype} values: Complex data not supported.")
    X = X.tocsr()
    # A matrix of our own, because SciPy's checks write to it, and its flags may be out of date.
    matrix = sparse.csr_array((X.data, X.indices, X.indptr), shape=X.shape)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = _sorted(matrix)
    if matrix.dtype not in _FLOATS:
        matrix.data = matrix.data.astype(np.float64)
    finite = np.isfinite(matrix.data)
    if not finite.all():
        place = int(np.argmin(finite))
        row = int(np.searchsorted(matrix.indptr, place, "right")) - 1
        raise not_finite_error(matrix.data[place], row, matrix.indices[place], None)
    return matrix


class SparseSource(LocalSource):
    is_sparse = True

    def __init__(self, X: Any, sample_weight: Any = None) -> None:
        check_shape(X.shape)
        self.X, self.shape, self.names = X, X.shape, None
        self.check_memory(1)
        self.matrix = _canonical(X)
        self.dtype = self.matrix.dtype
        self.sample_weight = as_sample_weight(sample_weight, X.shape[0])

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
        (n, d), weights = self.shape, self.sample_weight
        origin = np.zeros(d) if origin is None else origin
        n_slabs = max(1, min(_MOST_SLABS, self.matrix.nnz // (_SLAB_VALUES_PER_COLUMN * d)))
        slabs = aligned((n_slabs, d, sparse_rows.N_RECORDS), np.float64)
        slabs[..., LOW], slabs[..., HIGH] = np.inf, -np.inf
        pool = pool_for(10 * self.matrix.nnz * (n_slabs > 1))
        sparse_rows.stored_moments(pool, view_sparse_rows(self.matrix), unit, weights, origin, slabs)
        weight, count = (weights.sum(), np.count_nonzero(weights)) if len(weights) else (n, n)
        with np.errstate(all="ignore"):
            _, _, sums, squares, absolute, stored_weight, stored_count, _ = slabs.sum(axis=0).T
            has_zeros = stored_count < count
            of_zeros = -origin * np.where(has_zeros, np.maximum(weight - stored_weight, 0), 0)
            sums, squares, absolute = sums + of_zeros, squares - of_zeros * origin, absolute + np.abs(of_zeros)
        low = np.minimum(slabs[..., LOW].min(axis=0), np.where(has_zeros, 0, np.inf))
        high = np.maximum(slabs[..., HIGH].max(axis=0), np.where(has_zeros, 0, -np.inf))
        return Moments(unit, origin, weight, low, high, sums, squares, absolute)

    def euclidean_points(self, space: Space, algorithm: str, memory: MemoryPlan) -> "SparsePoints":
        return SparsePoints(self, space, algorithm)


class SparsePoints(LocalPoints):
    is_sparse = True
    source: SparseSource

    def __init__(self, source: SparseSource, space: Space, algorithm: str) -> None:
        self.source, self.space, self.algorithm = source, space, algorithm
        self.n, self.sample_weight = source.shape[0], source.sample_weight
        self.layout = SparseLayout(source.matrix, space)
        if space.objective.normalizes_rows:
            self.layout = SparseLayout(source.matrix, space, self.normalising_factors(self.layout.rows.squares))
        # Each step also pays for the dense centres.
        self.row_cost = (np.count_nonzero(source.matrix.data) / 4 + 4 * space.d) / self.n + 2

    def careful_lengths(self, indices: np.ndarray) -> np.ndarray:
        part, lengths = self.source.matrix[indices].tocoo(), np.zeros(len(indices))
        np.hypot.at(lengths, part.row, part.data * np.sqrt(self.space.feature_weights[part.col]))
        return lengths

    def assigner(self, k: int, near_convergence: bool = False) -> SparseAssigner:
        return SparseAssigner(self.layout, self.sample_weight, k)

    def nearest(self, centers: np.ndarray) -> np.ndarray:
        labels = np.empty(self.n, np.int32)
        self.layout.label(self.layout.survey(centers), labels)
        return self.final_labels(labels)

    def nearest_centers(self, centers: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's m nearest centres and their squared distances, nearest first and the lowest index on a tie."""
        labels, distances = self.layout.nearest_centers(self.layout.survey(centers), m)
        labels[self.directionless], distances[self.directionless] = np.arange(m), 2  # That is 1 - cos = 1.
        return labels, distances

    def distances(self, centers: np.ndarray, dtype: Any) -> np.ndarray:
        space = self.space
        out = self.layout.distances(
            self.layout.survey(centers), space.objective.takes_root, space.distance_factor, dtype
        )
        out[self.directionless] = 1
        return out

    def rows(self, indices: np.ndarray) -> Any:
        return self.source.matrix[indices]

    def like(self, parts: Sequence[Any], weights: np.ndarray) -> LocalPoints:
        (matrix,) = parts  # Sparse rows are always one block.
        source = SparseSource(matrix)
        source.sample_weight = weights_for_kernels(weights)
        return source.bind(self.space, self.algorithm)

    def values(self, indices: np.ndarray) -> np.ndarray:
        return self.layout.values(indices)

    def own_distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.layout.own_distances(self.layout.survey(centers), labels)

    def plusplus(self, first: int, draws: np.ndarray) -> np.ndarray:
        (k, n_trials), plain = draws.shape, self.layout.plain
        weights, current, running = np.zeros((3, round_up(self.n)))
        weights[: self.n], current[: self.n] = self.weights / self.weights.max(), np.inf
        nearest, rows = aligned((n_trials, len(weights)), np.float64), np.full(n_trials, first)
        trials = sparse_plusplus.Trials(nearest, np.zeros(n_trials), rows, current, running)
        transposed, chosen = view_sparse_rows(plain.tocsc()), np.zeros(k, np.intp)
        round_work = n_trials * (self.n + 2 * np.square(np.diff(transposed.starts), dtype=float).sum() / self.n)
        pool = pool_for(round_work)
        for span in spans(k, k * round_work, pool):
            sparse_plusplus.greedy_rounds(
                pool, self.layout.plain_rows, transposed, weights, draws, trials, chosen, *span
            )
        return chosen
